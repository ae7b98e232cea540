"""The Dynamic Concept Learner (Chen et al., 2021): a video and a question in, an answer out.

    video ---- perception ---> tracks --- concepts ---> Scene --- dynamics ---> Scene with predicted events
    question ---- parser ----> program ---------------------- programs (the executor) ---> answer

`__init__.pyi` lists the public names. Each is imported when first used, so that `--help` need not wait for JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
