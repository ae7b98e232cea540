"""Numbers the texts of a corpus, so that each is embedded and kept once."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int, Shaped

from visa_jax.frontend.vectors import Vectors


class TextTable:
    """Collects texts until `embed` is called. Row 0 is the empty text, whose vector is zero."""

    texts: Shaped[np.ndarray, " S"]
    vectors: Float[np.ndarray, "S D"]

    def __init__(self) -> None:
        self._rows = {"": 0}

    def rows_of(self, texts: Sequence[str]) -> Int[np.ndarray, " s"]:
        return np.array([self._rows.setdefault(text, len(self._rows)) for text in texts], np.int32)

    def embed(self, source: Vectors) -> None:
        self.texts = np.array(list(self._rows), object)
        self.vectors = np.pad(source(list(self._rows)[1:]), ((1, 0), (0, 0)))
