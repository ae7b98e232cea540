"""What the one training loop needs to know about a model."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np
from jaxtyping import Array, Float, Key, PyTree

Params: TypeAlias = PyTree[Array]
Example: TypeAlias = Mapping[str, Any]  # A tree of NumPy arrays of fixed shapes.
Batch: TypeAlias = Mapping[str, Any]  # Examples stacked on a leading axis B.


class Source(Protocol):
    """Records with random access, such as a TFDS data source or a list."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Any: ...


class Task(Protocol):
    """A trainable part. No example's result may depend on the others in its batch."""

    @property
    def wide_layers(self) -> str:
        """A pattern for the names of the weights that may be bfloat16. None may give a time, a box or a score."""

    def example(self, record: Any, rng: np.random.Generator) -> Example:
        """Samples and pads one training example on the host."""

    def init(self, key: Key[Array, ""], batch: Batch) -> Params:
        """Draws the initial weights."""

    def losses(self, params: Params, batch: Batch, keys: Key[Array, " B"]) -> Mapping[str, Float[Array, " B"]]:
        """Gives each example's `loss`, which is minimised, and any other values to log."""
