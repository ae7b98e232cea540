"""VISA (Li et al., 2022): a video and a sentence in, the moment that the sentence describes out.

`data` reads annotations, features and detections. `frontend` turns them, or raw text and video, into arrays, from
which `network` predicts a moment. `training` fits the network to the loss in `task`, `model` is the trained result,
and `evaluation` scores it by `metrics`. `reports` shows results as text and as pages, and `cli` is the command.
`storage` writes and reads a model, and `search` runs it on videos and folders. `pretraining` makes the packaged model,
which sees frames and phrases through `siglip`.

`__init__.pyi` lists the public names. Each is imported when first used, so that `--help` need not wait for JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
