"""Runs programs on scenes (appendix E): a program's tokens and a `Scene` in, an answer out.

`signatures` is the one typed table of operators, and `language` checks programs against it. `compiler` turns tokens
into instruction arrays, and `executor` runs them under `jit`, with `operators` for each instruction, `tables` for what
those read of the scene, and `registers` for their results. `pipeline` is the short cut for CLEVRER's programs. The
operators that CLEVRER lacks are in `extended_operators`, which also reads `tracks` and `motion_events`. `losses` turns
the soft results into the training loss. `answer` runs the executor from the host, and reads its result back as text
and steps.

`interpreter`, with the `plain_*` files, is the language in plain Python. The tests hold the executor to it, and the
generated worlds use it to label their questions. `matching` scores expressions on many scenes at once, for grounding
and retrieval. `phrases` puts a program back into English, and `nearest` finds others to offer if it has no answer.
"""
