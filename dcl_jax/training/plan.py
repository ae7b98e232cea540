"""A config, checked before any work starts."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from dcl_jax.concepts.vocabulary import Vocabulary, clevrer_vocabulary
from dcl_jax.data.concepts import read_concepts
from dcl_jax.data.resnet_weights import import_resnet
from dcl_jax.encoding.encoder import VideoEncoder
from dcl_jax.loading import load, parameter_shapes, trained_parts
from dcl_jax.model import Model, ModelConfig
from dcl_jax.parser.bilstm.parser import BiLSTMParser
from dcl_jax.parser.kinds import build_parser
from dcl_jax.parser.parser import Parser
from dcl_jax.perception.detector import STRIDE
from dcl_jax.perception.regions import init_backbone
from dcl_jax.training.new_concepts import Teacher, extend_params
from dcl_jax.training.settings import WINDOW, WINDOW_MARGIN, DynamicsTraining, Start, Supervision
from dcl_visa.errors import InputError
from dcl_visa.io import export
from dcl_visa.settings import build_settings, require_rules
from dcl_visa.training.input_pipeline import with_local_folders
from dcl_visa.training.schedule import Schedule
from dcl_visa.training.task import Params

PARTS = ("parser", "detector", "concepts", "propnet", "physics")


@dataclasses.dataclass(frozen=True)
class Plan:
    """A config's sections as typed settings, with the model and the concept file that it names read in."""

    model: ModelConfig
    supervision: Supervision
    rehearsal: DynamicsTraining
    start: Start
    schedules: dict[str, Schedule]
    seed: int
    data: dict[str, Any]
    vocabulary: Vocabulary
    base: Model | None  # The model that the `fixed` and `tuned` parts come from.
    fixed: tuple[str, ...]
    tuned: tuple[str, ...]

    @classmethod
    def of(cls, config: ConfigDict) -> "Plan":
        """Raises InputError, which names the setting, for a config that cannot be trained."""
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

        start = sections["start"]
        fixed, tuned = (tuple(names.replace(",", " ").split()) for names in (start.fixed, start.tuned))
        base = load(start.model or None) if fixed or tuned else None
        if base and "physics" in base.params and "physics" not in fixed + tuned:
            # To train it from scratch would only repeat the base's run, on the same worlds.
            if _trains_physics(sections["model"], schedules):
                tuned += ("physics",)
            elif "physics" in schedules:  # Another route does not train it, and the model keeps it.
                fixed += ("physics",)
        if base and "detector" in (*fixed, *tuned):
            perception = sections["model"].perception.with_detector_of(base.config.perception)
            sections["model"] = dataclasses.replace(sections["model"], perception=perception)
        known = base.encoder.vocabulary if base and {"parser", "concepts"} & {*fixed, *tuned} else None
        vocabulary = read_concepts(values["concepts"], known) if values["concepts"] else known or clevrer_vocabulary()
        has_bilstm = base and isinstance(base.parser, BiLSTMParser)  # It has weights for each attribute.
        if has_bilstm and known and vocabulary.attribute_names != known.attribute_names:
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
        )
        require_rules(plan._rules())
        if plan.adds_concepts:
            rate = schedules["refined_concepts"].learning_rate * start.extension_boost
            schedules["refined_concepts"] = dataclasses.replace(schedules["refined_concepts"], learning_rate=rate)
        return plan

    @property
    def inherited(self) -> tuple[str, ...]:
        """The parts that start from the base model's weights."""
        return self.fixed + self.tuned

    @functools.cached_property
    def trained_parser(self) -> Parser | None:
        """The base model's or the packaged one, for this vocabulary, unless the run trains its own."""
        is_inherited = self.base and "parser" in self.fixed
        if not is_inherited and self.supervision.programs != "pretrained":
            return None
        source = (self.base if self.base and is_inherited else load()).parser
        return build_parser(self.model.parser, self.vocabulary, source.words, source.params)

    @property
    def trains_dynamics(self) -> bool:
        return self.model.dynamics.route != "observed" and "propnet" not in self.fixed

    @property
    def trains_physics(self) -> bool:
        return _trains_physics(self.model, self.schedules) and "physics" not in self.fixed

    @property
    def adds_concepts(self) -> bool:
        """Whether the base model's concepts are joined by new ones."""
        if self.base is None or "concepts" not in self.inherited:
            return False
        old, new = self.base.encoder.vocabulary, self.vocabulary
        return (old.concepts, old.motion_names) != (new.concepts, new.motion_names)

    @property
    def teacher(self) -> Teacher | None:
        if self.base and self.adds_concepts and self.supervision.retention:
            return Teacher(self.base.encoder.learner, self.base.params["concepts"])
        return None

    def initial_params(self) -> dict[str, Params]:
        """The parts, or the layers of a part, that are not drawn at random."""
        params, concepts = {}, self.model.perception.concepts
        if self.base is not None:
            known = self.base.encoder.vocabulary
            shapes = parameter_shapes(self.model, known, self.base.parser.words)
            parts = {*self.inherited, *["backbone"] * (concepts.is_frozen and "concepts" in self.inherited)}
            params = {part: weights for part, weights in self.base.params.items() if part in parts}
            expected = trained_parts({part: shapes[part] for part in params}, params)
            export.check_shapes(params, expected, "config.start.model")
            if self.adds_concepts:
                params["concepts"] = extend_params(params["concepts"], known, self.vocabulary, self.seed)
        if concepts.is_frozen and "concepts" not in params:
            key, source = jax.random.key(self.seed), self.start.backbone
            params["backbone"] = (
                import_resnet(source, jax.eval_shape(init_backbone, key)) if source else jax.jit(init_backbone)(key)
            )
        elif self.start.backbone and "concepts" not in params:
            shapes = VideoEncoder(self.model.perception, self.vocabulary, {}).parameter_shapes()["concepts"]
            params["concepts"] = {"frame_backbone": import_resnet(self.start.backbone, shapes["frame_backbone"])}
        return jax.tree.map(np.asarray, params)

    def _rules(self) -> dict[str, Any]:
        """Each rule, and whether it holds."""
        perception, smallest = self.model.perception, WINDOW + WINDOW_MARGIN
        camera = perception.camera
        return {
            "seed must be at least 0": self.seed >= 0,
            "data.videos.train must not be 0": self.data["videos"]["train"],
            f"model.perception.camera's width and height must be multiples of {STRIDE}, and at least {smallest}": all(
                side % STRIDE == 0 and side >= smallest for side in (camera.width, camera.height)
            ),
            "model.perception.camera's distance and focal_length must be above 0": (
                camera.distance > 0 and camera.focal_length > 0
            ),
            "model.perception.camera.elevation_degrees must be above 0, and at most 90": (
                0 < camera.elevation_degrees <= 90
            ),
            "model.perception.fps must be above 0": perception.fps > 0,
            "model.dynamics.propnet.history must be at least 2": self.model.dynamics.propnet.history > 1,
            f"start.fixed and start.tuned may each name other parts among {', '.join(PARTS)}": (
                len(set(self.inherited) & set(PARTS)) == len(self.inherited)
            ),
            "start.fixed cannot hold the concepts while new ones are declared": (
                "concepts" not in self.fixed or not self.adds_concepts
            ),
            "model.dynamics.route must be observed for concepts without events": (
                self.vocabulary.events or self.model.dynamics.route == "observed"
            ),
            "start.fixed and start.tuned can hold the physics only if start.model has them": (
                "physics" not in self.inherited or (self.base and "physics" in self.base.params)
            ),
            "stages must have physics and tuned_physics for the route learned, as dcl_small does": (
                self.model.dynamics.route != "learned" or _trains_physics(self.model, self.schedules)
            ),
            "start.tuned cannot hold the parser, whose word list cannot change": "parser" not in self.tuned,
            "start.backbone must be empty unless the backbone is a ResNet": (
                perception.concepts.backbone != "small" or not self.start.backbone
            ),
            "start.model needs some parts in fixed or tuned": self.inherited or not self.start.model,
        }


def _trains_physics(model: ModelConfig, schedules: dict[str, Schedule]) -> bool:
    """Also for the route rigid, so that the model can take both. A config of an earlier release has no such stages."""
    return model.dynamics.simulates and schedules.keys() >= {"physics", "tuned_physics"}
