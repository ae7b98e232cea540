"""The paper's parser (appendix D), which is trained on the programs of one data set, and reads only its wordings.

lexicon.py   plain words -> the classes and numbers that the network reads
network.py   the attention BiLSTM (eq. 7-8), which scores the next program token
decoding.py  picks the likeliest token among those that the operators' types allow (grammar.py)
checks.py    refuses a text that is outside the language, or that its program does not account for
parser.py    takes each text through those
"""
