"""The default parser, which is built on a pretrained text model and reads free English about any vocabulary.

    mentions.py   the text as typed -> words, with typos mended and a stand-in for each concept or number
    network.py    a BERT encoder and a decoder that points, which score the next step of a sketch
    sketches.py   the steps that the operators' types allow, and the program that a sketch stands for
    decoding.py   takes the likeliest of those steps
    checks.py     refuses a sketch that leaves out part of the text
    parser.py     takes each text through those, and offers another question for one that it refuses

`grammar.py` draws the sentences that it is trained on, from the rules in `wordings/`.
"""
