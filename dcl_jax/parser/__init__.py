"""The program parsers: a question, a choice or an expression in, a program or a refusal out.

`parser.Parser` is what both are to their callers, and `kinds.build_parser` makes a stored one.

    english/     the default, which is built on a pretrained text model
    bilstm/      the paper's (appendix D), on the plain words of `text.py`
    templates/   CLEVRER's sentences with their programs, for training the BiLSTM and for the generated data sets

`names.py` adds the names that a user gives to a video's objects.
"""
