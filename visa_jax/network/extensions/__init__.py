"""Layers that the paper lacks. The `paper` variant of a config runs none of them.

`matching` is the two graphs in the pretrained space, `similarity` compares segments with each other and with the
sentence, and `spans` is a head that scores every span and ranks several moments. `local_fusion` adds to the paper's
layers, as does `word_context` in `GraphEncoder`. Training with the prior is in `Visa.losses`.
"""
