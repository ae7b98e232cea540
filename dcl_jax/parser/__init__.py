"""The program parser (appendix D): a question, a choice or an expression in, a program or a refusal out.

`parser.Parser` is the entry point, and takes each text through the other files:

    text.py      the text as typed -> plain words, one form for each
    lexicon.py   words -> the classes and numbers that the network reads
    model.py     the attention BiLSTM (eq. 7-8), which scores the next program token
    decoding.py  picks the likeliest token among those that the operators' types allow (grammar.py)
    checks.py    refuses a text that is outside the language, or that its program does not account for

`names.py` adds the names that a user gives to a video's objects.
`templates/` makes sentences together with their programs, for training the parser and for the generated data sets.
"""
