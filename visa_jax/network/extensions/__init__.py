"""Layers that the paper lacks. The `paper` variant of a config runs none of them.

`similarity` compares the pretrained vectors directly, `local_fusion` gives each segment a short path to its nodes and
to the sentence, and `spans` is a head that scores every span and ranks several moments. Two additions are too small
for a file: `word_context`, in `Visa.encode`, and training with the prior, in `Visa.losses`.
"""
