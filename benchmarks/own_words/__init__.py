"""Scores DCL on questions that were worded apart from its grammar: `PYTHONPATH=benchmarks python -m own_words DATA`.

held_out.tsv and tuning.tsv are model-written and model-labelled, from the labels of five real CLEVRER videos. A row has
the video, the question, and the words that a right answer holds, or REFUSE. The grammar was widened with tuning.tsv in
view, and never with held_out.tsv.
"""
