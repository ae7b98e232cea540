"""Measures the packaged VISA on real video, with model-labelled sentences.

`clips` cuts Intel's sample videos into two halves that share no footage, and splices longer videos from them.
`calibrate` fits the model's few constants on the tuning half, and `python -m any_video` scores either half.
"""
