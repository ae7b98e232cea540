"""What a model's folder holds, and how it is written and read."""

import dataclasses
from importlib import resources
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array

from dcl_visa.io import export
from dcl_visa.io.files import PathLike
from dcl_visa.settings import build_settings
from dcl_visa.training.task import Params
from visa_jax.frontend.gallery import References
from visa_jax.frontend.metadata import Metadata
from visa_jax.frontend.pipeline import FrontendConfig
from visa_jax.frontend.probe import Probe, blank_probe
from visa_jax.network.config import NetworkConfig
from visa_jax.network.inputs import blank_inputs
from visa_jax.network.model import Visa

MODEL_KIND = "visa"
PACKAGED = str(resources.files("visa_jax") / "weights")


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    frontend: FrontendConfig = dataclasses.field(default_factory=FrontendConfig)
    network: NetworkConfig = dataclasses.field(default_factory=NetworkConfig)

    def has_probe(self, captions: bool, detections: bool) -> bool:
        """Captions need none, and the paper's layers read its labels only for want of detections."""
        return self.frontend.use_probe and not captions and (self.network.matching or not detections)


class Trained(NamedTuple):
    """All that training makes."""

    config: ModelConfig
    metadata: Metadata
    params: Params  # The network's.
    probe: Probe | None = None
    references: References | None = None  # With an encoder.

    def write(self, folder: PathLike) -> None:
        config, metadata = dataclasses.asdict(self.config), dataclasses.asdict(self.metadata)
        params = {**self.params, **({"probe": self.probe.arrays()} if self.probe else {})}
        params |= {"references": self.references._asdict()} if self.references else {}
        export.save_model(folder, kind=MODEL_KIND, config=config, metadata=metadata, params=params)


def read_trained(folder: PathLike) -> Trained:
    """Refuses weights that do not fit their settings."""
    stored = export.load_model(folder, kind=MODEL_KIND)
    config = build_settings(ModelConfig, stored.config, f"{folder}: config")
    metadata = build_settings(Metadata, stored.metadata, f"{folder}: metadata")
    has_probe = config.has_probe(metadata.source == "captions", metadata.detections)

    def init(key: Array) -> Params:
        inputs = blank_inputs(metadata.feature_width, metadata.word_width, 1 + (has_probe and metadata.detections))
        params = Visa(config.network).init(key, *inputs, np.zeros((1, 2)), method="losses")["params"]
        if has_probe:
            params["probe"] = blank_probe(metadata.feature_width, len(metadata.probe_labels) + metadata.word_width)
        return params

    params = dict(stored.params)
    references = References(**params.pop("references")) if "references" in params else None
    export.check_shapes(params, jax.eval_shape(init, jax.random.key(0)), folder)
    probe = Probe.from_arrays(metadata.probe_labels, params.pop("probe")) if has_probe else None
    return Trained(config, metadata, params, probe, references)
