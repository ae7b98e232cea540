"""Temporal-grounding annotations in; the compositional splits of VISA's section 3.2 out, or an audit of any splits.

`terms` parses each sentence into words and compositions (pairs such as verb-noun). `splitting` holds videos out so that
some of those occur only in testing, `audit` counts what leaks from training, and `commands` reads and writes the files.
"""
