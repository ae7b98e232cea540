"""Builds a stored parser. Its word lists tell which of the two it is."""

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.parser.bilstm.parser import BiLSTMParser
from dcl_jax.parser.english.parser import EnglishParser
from dcl_jax.parser.parser import Parser, ParserConfig, Words
from dcl_visa.training.task import Params


def _kind(words: Words) -> type[BiLSTMParser] | type[EnglishParser]:
    return BiLSTMParser if "phrases" in words else EnglishParser


def build_parser(config: ParserConfig, vocabulary: Vocabulary, words: Words, params: Params) -> Parser:
    return _kind(words)(config, vocabulary, words, params)


def parser_shapes(config: ParserConfig, vocabulary: Vocabulary, words: Words) -> Params:
    """The tree of `jax.ShapeDtypeStruct` that a parser's weights must match."""
    return _kind(words).parameter_shapes(config, vocabulary, words)
