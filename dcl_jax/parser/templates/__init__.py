"""Sentence templates: a vocabulary and a random generator in, texts with their programs out.

wordings.py has CLEVRER's questions and choices, and expressions.py the expressions for grounding and retrieval.
examples.py samples both to train the parser. Nothing here imports JAX, so that worker processes start quickly.
"""
