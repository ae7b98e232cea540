"""Looks for sentences in videos.

`predictor` runs a trained network on clips. `indexing` keeps the features of a folder's videos, and `ranking` finds
those of them that show a sentence.
"""
