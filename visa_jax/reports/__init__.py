"""Results for people: the documents of `ground`, `evaluate` and `score` enter, and text or an HTML page leaves.

`printing` gives the text. `moments` is the page of one sentence, with the diagram that `graphs` makes of both graphs
and their correspondence. `mistakes` is the page of an evaluation.
"""
