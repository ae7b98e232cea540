"""VISA (Li et al., 2022): a video and a sentence in, the moment that the sentence describes out.

`__init__.pyi` lists the public names. Each is imported when first used, so that `--help` need not wait for JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
