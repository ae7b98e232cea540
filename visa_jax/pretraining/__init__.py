"""Makes the packaged model: `python -m visa_jax.pretraining WORKDIR FOLDER`, which `make visa-weights` runs.

Its network reads only similarities, so it learns from generated ones alone. `curves` draws them, `task` has the loss,
and `recipe` the settings. `tuning` says when a user's training starts from the result, and `stretches`
then cuts the long clips.
"""
