"""Grounding and retrieval (section 4.4): an expression and one or many videos in, what it names out.

`grounding` places it in one video. `index` keeps a summary of each of a folder's videos, and `gallery` scores the
expression on all those summaries at once.
"""
