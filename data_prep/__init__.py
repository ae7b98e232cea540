"""Makes the data that the models train on. It installs as `dcl_visa.data_prep`, and `cli` is `dcl-visa-data`.

    worlds/       a seed in; a generated data set out, in the layout of the real one that it imitates
    builders/     a data set's files in; TensorFlow Datasets records for the input pipeline out
    resplit/      temporal-grounding annotations in; VISA's compositional splits out
    expressions   CLEVRER's annotations in; expressions to ground and retrieve out

`workers` spreads the generators' and the builders' jobs over the cores.
"""
