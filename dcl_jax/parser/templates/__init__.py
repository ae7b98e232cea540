"""Sentences, each made together with its program. Imports no JAX, so that worker processes start quickly."""
