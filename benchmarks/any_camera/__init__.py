"""How DCL reads videos that others rendered or filmed.

PYTHONPATH=benchmarks python -m any_camera DATA [--sets ...] [--tuning] [--model DIR]

`labels` scores the labelled sets, and `copies` changes CLEVRER's videos as users' files differ from them.
"""
