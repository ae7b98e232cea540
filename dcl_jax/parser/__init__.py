"""The program parser (appendix D)."""

from dcl_jax.parser.grammar import CHOICE, EXPRESSION, QUESTION
from dcl_jax.parser.lexicon import Words
from dcl_jax.parser.model import ParserConfig
from dcl_jax.parser.parser import Parse, Parser, parameter_shapes

__all__ = ["CHOICE", "EXPRESSION", "QUESTION", "Parse", "Parser", "ParserConfig", "Words", "parameter_shapes"]
