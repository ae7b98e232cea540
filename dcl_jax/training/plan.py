"""A config, checked before any work starts."""

import dataclasses
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from dcl_jax.concepts.vocabulary import Vocabulary, clevrer_vocabulary
from dcl_jax.data.concepts import read_concepts
from dcl_jax.data.resnet_weights import import_resnet
from dcl_jax.dynamics.propnet import route
from dcl_jax.encoder import VideoEncoder
from dcl_jax.model import Model, ModelConfig, load, parameter_shapes, trained_parts
from dcl_jax.perception.detector import STRIDE
from dcl_jax.training.concepts import Supervision
from dcl_jax.training.detector import SLACK, WINDOW
from dcl_jax.training.distillation import Teacher
from dcl_jax.training.dynamics import DynamicsTraining
from dcl_jax.training.extension import extended
from dcl_visa.errors import InputError
from dcl_visa.io import export
from dcl_visa.settings import build_settings, require_rules
from dcl_visa.training.input_pipeline import with_local_folders
from dcl_visa.training.schedule import Schedule
from dcl_visa.training.task import Params

PARTS = ("parser", "detector", "concepts", "propnet")


@dataclasses.dataclass(frozen=True)
class Start:
    """The weights that training starts from. `fixed` and `tuned` list parts of `model`, with commas between."""

    model: str = ""  # A workdir or an exported model, or else the packaged one.
    fixed: str = ""  # Taken as they are.
    tuned: str = ""  # Trained further.
    backbone: str = ""  # A ResNet's ImageNet weights: a safetensors file, its folder, or a name on the hub.
    extension_boost: float = 1.0  # Multiplies stage 2's learning rate if concepts are added to trained ones.


@dataclasses.dataclass(frozen=True)
class Plan:
    model: ModelConfig
    supervision: Supervision
    rehearsal: DynamicsTraining
    schedules: dict[str, Schedule]
    seed: int
    data: dict[str, Any]
    vocabulary: Vocabulary
    base: Model | None
    fixed: tuple[str, ...]
    tuned: tuple[str, ...]
    backbone: str

    @classmethod
    def of(cls, config: ConfigDict) -> "Plan":
        if not isinstance(config, ConfigDict):
            raise InputError(f"The config must be a ConfigDict, not {config!r:.40}. Get one from dcl_jax.load_config.")
        if "supervision" not in config:
            raise InputError("This is no config for DCL. Give one such as dcl_small, or train it with visa-jax.")
        values = config.to_dict()
        schedules = {name: Schedule(**fields) for name, fields in values["stages"].items()}
        for name, schedule in schedules.items():
            schedule.check(name)
        kinds = {"model": ModelConfig, "supervision": Supervision, "rehearsal": DynamicsTraining, "start": Start}
        sections: dict[str, Any] = {name: build_settings(kinds[name], values[name], f"config.{name}") for name in kinds}
        start = sections.pop("start")
        fixed, tuned = (tuple(names.replace(",", " ").split()) for names in (start.fixed, start.tuned))
        base = load(start.model or None) if fixed or tuned else None
        known = base.encoder.vocabulary if base and {"parser", "concepts"} & {*fixed, *tuned} else None
        vocabulary = read_concepts(values["concepts"], known) if values["concepts"] else known or clevrer_vocabulary()
        if known and vocabulary.attribute_names != known.attribute_names:  # Each attribute has its own class of words.
            fixed = tuple(part for part in fixed if part != "parser")
        plan = cls(
            **sections,
            schedules=schedules,
            seed=values["seed"],
            data=with_local_folders(values["data"]),
            vocabulary=vocabulary,
            base=base,
            fixed=fixed,
            tuned=tuned,
            backbone=start.backbone,
        )
        require_rules(
            plan._rules()
            | {
                "start.model needs some parts in fixed or tuned": fixed + tuned or not start.model,
                "start.extension_boost must be above 0": start.extension_boost > 0,
            }
        )
        if plan.adds_concepts:
            rate = schedules["refined_concepts"].learning_rate * start.extension_boost
            schedules["refined_concepts"] = dataclasses.replace(schedules["refined_concepts"], learning_rate=rate)
        return plan

    @property
    def adds_concepts(self) -> bool:
        """To the trained ones of the model that it starts from."""
        if self.base is None or "concepts" not in self.fixed + self.tuned:
            return False
        known, own = self.base.encoder.vocabulary, self.vocabulary
        return (known.concepts, known.motion_names) != (own.concepts, own.motion_names)

    @property
    def teacher(self) -> Teacher | None:
        if self.base and self.adds_concepts and self.supervision.retention:
            return Teacher(self.base.encoder.learner, self.base.params["concepts"])
        return None

    def initial_params(self) -> dict[str, Params]:
        """The parts, or the layers of a part, that are not drawn at random."""
        if self.base is not None:
            known = self.base.encoder.vocabulary
            shapes = parameter_shapes(self.model, known, self.base.parser.words)
            params = {part: own for part, own in self.base.params.items() if part in self.fixed + self.tuned}
            wanted = trained_parts({part: shapes[part] for part in params}, params)
            export.check_shapes(params, wanted, "config.start.model")
            if self.adds_concepts:
                params["concepts"] = extended(params["concepts"], known, self.vocabulary, self.seed)
        else:
            params = {}
        if self.backbone and "concepts" not in params:
            shapes = VideoEncoder(self.model.perception, self.vocabulary, {}).parameter_shapes()
            params["concepts"] = {"frame_backbone": import_resnet(self.backbone, shapes["concepts"]["frame_backbone"])}
        return jax.tree.map(np.asarray, params)

    def _rules(self) -> dict[str, Any]:
        perception, parser, taken = self.model.perception, self.model.parser, self.fixed + self.tuned
        camera, least = perception.camera, WINDOW + SLACK
        return {
            "seed must be at least 0": self.seed >= 0,
            "data.videos.train must not be 0": self.data["videos"]["train"],
            f"model.perception.camera's width and height must be multiples of {STRIDE}, and at least {least}": all(
                side % STRIDE == 0 and side >= least for side in (camera.width, camera.height)
            ),
            "model.perception.camera's distance and focal_length must be above 0": camera.distance
            * camera.focal_length,
            "model.perception.camera.elevation_degrees must be above 0, and at most 90": (
                0 < camera.elevation_degrees <= 90
            ),
            "model.perception.fps must be above 0": perception.fps > 0,
            "model.dynamics.propnet.history must be at least 2": self.model.dynamics.propnet.history > 1,
            "model.parser.min_confidence must be at most 1": parser.min_confidence <= 1,
            "model.parser.paraphrase_rate must be at most 1": parser.paraphrase_rate <= 1,
            "rehearsal.objects must be at least 2": self.rehearsal.objects > 1,
            f"supervision.imagined_objects must be from 2 to {route.SLOTS[-1]}": (
                1 < self.supervision.imagined_objects <= route.SLOTS[-1]
            ),
            f"start.fixed and start.tuned may each name other parts among {', '.join(PARTS)}": (
                len(set(taken) & set(PARTS)) == len(taken)
            ),
            "start.fixed cannot hold the concepts while new ones are declared": (
                "concepts" not in self.fixed or not self.adds_concepts
            ),
            "model.dynamics.route must be observed for concepts without events": (
                self.vocabulary.events or self.model.dynamics.route == "observed"
            ),
            "start.tuned cannot hold the parser, whose words are settled": "parser" not in self.tuned,
            "start.backbone must be empty unless the backbone is a ResNet": (
                perception.concepts.has_resnet or not self.backbone
            ),
        }
