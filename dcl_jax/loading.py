"""Loads a model's folder, and checks that its weights fit its config."""

import dataclasses
import functools
from importlib import resources
from pathlib import Path
from typing import Any

import jax

from dcl_jax.concepts.learner import CORRECTION
from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.dynamics.learned.network import init_network
from dcl_jax.dynamics.propnet.network import init_propnet
from dcl_jax.dynamics.routes import DynamicsConfig
from dcl_jax.encoding.encoder import VideoEncoder
from dcl_jax.model import MODEL_KIND, Model, ModelConfig
from dcl_jax.parser.kinds import parser_shapes
from dcl_jax.parser.parser import Words
from dcl_jax.perception.domain import Domain
from dcl_visa.errors import InputError
from dcl_visa.io import export, files
from dcl_visa.io.versions import FIXED_CAMERA
from dcl_visa.settings import build_settings
from dcl_visa.training.task import Params

_PACKAGED = {None: "weights", FIXED_CAMERA: "weights_fixed_camera"}


def parameter_shapes(config: ModelConfig, vocabulary: Vocabulary, words: Words) -> Params:
    return VideoEncoder(config.perception, vocabulary, {}).parameter_shapes() | {
        "parser": parser_shapes(config.parser, vocabulary, words),
        "propnet": jax.eval_shape(functools.partial(init_propnet, config.dynamics.propnet), jax.random.key(0)),
        "physics": jax.eval_shape(init_network, jax.random.key(0)),
    }


def trained_parts(shapes: Params, params: Params) -> Params:
    """A model has no weights for the dynamics and for stage 4 if it skipped their stages."""
    shapes = {part: shape for part, shape in shapes.items() if part not in ("propnet", "physics") or part in params}
    if "concepts" in shapes and CORRECTION not in params.get("concepts", {}):
        shapes["concepts"] = {name: shape for name, shape in shapes["concepts"].items() if name != CORRECTION}
    return shapes


def _packaged_folder(name: Any) -> str:
    return str(resources.files("dcl_jax") / _PACKAGED[name])


def _domain(fields: dict[str, Any]) -> Domain:
    """A model of release 0.1 that took the packaged detector stored only the first part of that one's domain."""
    (packaged,) = files.read_json(Path(_packaged_folder(FIXED_CAMERA), export.MANIFEST))["metadata"]["domains"]
    return Domain(**(packaged if packaged["mean"][: len(fields["mean"])] == fields["mean"] else fields))


def load(folder: files.PathLike | None = None, *, route: str | None = None, splice: bool | None = None) -> Model:
    """Loads a trained model.

    Args:
        folder: A workdir or an exported model. The default is the packaged weights, and "packaged:fixed_camera" is
            the packaged model that knows CLEVRER's camera alone.
        route: Other dynamics than the model's: "learned", "rigid", "propnet", "paper" or "observed".
        splice: Whether an object keeps to its observed track until a removal can reach it.

    Returns:
        The model.
    """
    is_packaged = folder in _PACKAGED
    folder = _packaged_folder(folder) if folder is None or is_packaged else folder
    stored = export.load_model(folder, kind=MODEL_KIND)
    config = build_settings(ModelConfig, stored.config, f"{folder}: config")
    chosen: dict[str, Any] = {
        name: value for name, value in (("route", route), ("splice", splice)) if value is not None
    }
    build_settings(DynamicsConfig, chosen, "dynamics")
    config = dataclasses.replace(config, dynamics=dataclasses.replace(config.dynamics, **chosen))
    if splice and not config.dynamics.splices:
        raise InputError(
            f"The route {config.dynamics.route} never splices. Choose the route learned, rigid or propnet."
        )
    try:
        vocabulary, words = Vocabulary.from_json(stored.metadata["concepts"]), stored.metadata["words"]
        domains = [_domain(fields) for fields in stored.metadata["domains"]]
        # Tracing every part takes seconds. The packaged weights have their checksum, and a test checks their shapes.
        expected = stored.params if is_packaged else parameter_shapes(config, vocabulary, words)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder} has a damaged vocabulary ({error!r}). Copy the model again.") from None
    export.check_shapes(stored.params, trained_parts(expected, stored.params), folder)
    return Model(config, vocabulary, words, stored.params, domains)
