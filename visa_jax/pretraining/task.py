"""Trains the packaged network on generated curves."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar

import jax
import numpy as np
from jaxtyping import Array, Float, Key

from dcl_visa.training.task import Batch, Example, Params
from visa_jax.network.config import NetworkConfig
from visa_jax.network.extensions.zero_shot import Curves, ZeroShot
from visa_jax.pretraining.curves import SEGMENTS, draw


@dataclasses.dataclass(frozen=True)
class CurvesTask:
    """Every example is new, so a record is only a number."""

    config: NetworkConfig
    wide_layers: ClassVar[str] = "^$"

    def example(self, record: Any, rng: np.random.Generator) -> Example:
        return dict(zip(("curves", "windows"), draw(rng), strict=True))

    def init(self, key: Key[Array, ""], batch: Batch) -> Params:
        return ZeroShot(self.config).init(key, jax.tree.map(lambda array: array[0], batch["curves"]), SEGMENTS)[
            "params"
        ]

    def losses(self, params: Params, batch: Batch, keys: Key[Array, " B"]) -> Mapping[str, Float[Array, " B"]]:
        def loss(curves: Curves, windows: Float[Array, "W 2"]) -> Float[Array, ""]:
            return ZeroShot(self.config).bind({"params": params})(curves, SEGMENTS).loss(windows)

        return {"loss": jax.vmap(loss)(batch["curves"], batch["windows"])}
