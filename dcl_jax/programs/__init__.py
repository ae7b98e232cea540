"""Runs programs on scenes (appendix E): a program's tokens and a `Scene` in, an answer out.

`language` is the one typed table of operators. `compiler` turns tokens into instruction arrays, and `executor` runs
them under `jit`, with `operators` for each instruction and `tables` for what those read of the scene. `losses` turns
its soft results into the training loss. `answer` runs it from the host and reads the result back as text and steps.

`interpreter` is the same language in plain Python. The tests hold the executor to it, and the generated worlds use it
to label their questions. `matching` scores expressions on many scenes at once, for grounding and retrieval.
"""
