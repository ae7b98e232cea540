"""Stage 4: the concepts learn from all the answers, through the scenes that PropNet predicted."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Int

from dcl_jax.dynamics.forecast import with_forecast
from dcl_jax.dynamics.propnet.rollouts import PredictedScenes
from dcl_jax.dynamics.propnet.route import read_runs
from dcl_jax.perception.augmentation import mirrored
from dcl_jax.perception.observation import Observation
from dcl_jax.scene import Scene
from dcl_jax.training.concepts import ConceptTask, from_record
from dcl_visa.padding import pad_to
from dcl_visa.training.task import Batch, Example, Params, Source

_PREFIX = "imagined_"


def imagined_record(imagined: PredictedScenes) -> dict[str, Any]:
    fields = imagined._asdict()
    return {_PREFIX + name: value for name, value in (vars(fields.pop("observations")) | fields).items()}


@dataclasses.dataclass(frozen=True)
class AllQuestionsTask(ConceptTask):
    """A record also holds an `imagined_record`. If that shows no object, the unseen is not asked about."""

    imagined_frames: int
    stride: int

    @classmethod
    def extending(cls, task: ConceptTask, rollouts: Source, stride: int) -> "AllQuestionsTask":
        frames = max(rollouts[index][_PREFIX + "ages"].shape[-1] for index in range(len(rollouts)))
        objects = max(task.objects, task.supervision.imagined_objects)
        return cls(task.learner, task.supervision, objects, task.frames, frames, stride, teacher=task.teacher)

    def example(self, record: Any, rng: np.random.Generator) -> Example:
        stored = {name.removeprefix(_PREFIX): value for name, value in record.items() if name.startswith(_PREFIX)}
        for name in ("boxes", "visible", "doubtful", "ages"):
            stored[name] = pad_to(stored[name], *stored[name].shape[:2], self.imagined_frames)
        observations, patches = from_record(Observation, stored), stored["patches"]
        if rng.random() < 0.5 and self.may_mirror:
            observations, patches = mirrored(observations, self.learner.camera.width), patches[..., ::-1, :]
        return {
            **super().example(record, rng),
            "imagined": PredictedScenes(observations, stored["ages"], patches, stored["floor"]),
        }

    def choose(self, record: Mapping[str, Any], rng: np.random.Generator) -> Int[np.ndarray, " Q"]:
        """Questions about the unseen are few, so they get up to half the places."""
        unseen = rng.permutation(np.arange(record["observed"], len(record["answers"])))
        places = self.supervision.answers_per_example // 2 * record[_PREFIX + "visible"].any()
        return np.concatenate([unseen[:places], super().choose(record, rng)])

    def init(self, key: Array, batch: Batch) -> Params:
        first = jax.tree.map(lambda array: array[0, 0], batch["imagined"])
        observation = first.painted(self.learner.camera, self.learner.config.picture_shrink)
        return self.learner.init(key, observation, first.ages, method="predicted_collisions")["params"]

    def complete(self, params: Params, scene: Scene, example: Example) -> Scene:
        end = example["observation"].length - 1
        forecast = read_runs(self.learner, params, example["imagined"], end, self.stride)
        return with_forecast(scene, forecast, np.arange(self.supervision.imagined_objects), end)
