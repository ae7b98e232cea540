"""A seed in; a generated data set's files out, in the layout of the real data that it stands in for.

    clevrer/   colliding objects and questions about them, for DCL
    varied/    the same under any camera, surface and light, for DCL's packaged weights
    towers/    block towers that stand or fall, for DCL's new concepts
    stories/   features of short stories and sentences about their moments, for VISA

Each has a `generate` module, which writes what is missing and leaves the rest alone. The first three write through
`clevrer_layout`. `markers` keeps two worlds out of one folder. A seed fixes every byte, so the order of the random
draws is part of the format.
"""
