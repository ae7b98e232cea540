"""Stage 4: the concepts learn from the predictive and counterfactual answers too, through PropNet's rollouts."""

import dataclasses
import logging
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Int, Key

from dcl_jax.dynamics.forecast import with_forecast
from dcl_jax.dynamics.propnet import route
from dcl_jax.dynamics.propnet.rollouts import PredictedScenes
from dcl_jax.dynamics.propnet.trajectories import Trajectories
from dcl_jax.perception.augmentation import mirrored
from dcl_jax.perception.observation import Observation
from dcl_jax.scene import Scene
from dcl_jax.training.run import Run
from dcl_jax.training.split import Record, from_record
from dcl_jax.training.stage1_concepts import ConceptTask, concept_records
from dcl_jax.training.stage3_dynamics import trajectory_records
from dcl_visa.io.cache import on_threads
from dcl_visa.padding import pad_to
from dcl_visa.training.task import Batch, Example, Params, Source

_PREFIX = "predicted_"  # Keeps a record's predicted observations apart from its observed one.
_log = logging.getLogger(__name__)


def train_on_all_questions(run: Run) -> None:
    """Trains the "concepts" weights once more, if there are dynamics, and answers that need them."""
    videos = (run.programs[index] for index in range(len(run.split)))
    if not any(len(video["answers"]) > video["observed"] for video in videos):
        if run.plan.trains_dynamics:
            _log.warning("Stage 4 is left out, since no predictive or counterfactual answer has a program.")
    elif "propnet" in run.params and "concepts" not in run.plan.fixed:
        rollouts, stride = _rollouts(run), run.plan.model.dynamics.propnet.stride
        task = AllQuestionsTask.extending(ConceptTask.sized_for(run, run.tracks), rollouts, stride)
        run.fit("all_questions", "concepts", task, concept_records(run, run.tracks, rollouts))


def _rollouts(run: Run) -> Source:
    """Each video's future and counterfactual scenes. They are empty if it has a cut, or too many tracks or frames."""
    records, dynamics, objects = trajectory_records(run), run.dynamics(), run.plan.supervision.imagined_objects
    predictor, params = dynamics.scene_predictor, dynamics.params["propnet"]
    encoder = run.encoder()

    def roll_out(index: int) -> Record:
        trajectories = from_record(Trajectories, records[index])
        count, length = trajectories.visible.shape
        has_cut = (records[index]["shots"] != [0, length - 1]).any()
        if len(run.programs[index]["answers"]) == run.programs[index]["observed"]:  # Nothing unseen is asked.
            trajectories = Trajectories(*(array[:0, :1] for array in trajectories))
        elif has_cut or count > objects or length > route.MAX_FRAMES:
            cause = "several shots" if has_cut else f"{count} tracks in {length} frames"
            message = "%s has %s, which stage 4 cannot roll out. It teaches only by what was observed."
            _log.warning(message, run.split.video_name(index), cause)
            trajectories = Trajectories(*(array[:0, :1] for array in trajectories))
        last = dynamics.config.last_frame(trajectories.visible.shape[1] - 1)
        scenes = predictor(params, trajectories, objects, last, None)
        return rollout_record(scenes.with_features(encoder.backbone) if encoder.config.concepts.is_frozen else scenes)

    key = records.folder.name, predictor, params, dynamics.config.future_frames, objects, run.programs.folder.name
    return run.split.cached("rollouts", roll_out, *key)


def rollout_record(scenes: PredictedScenes) -> dict[str, Array]:
    """Flattens predicted scenes into named arrays."""
    fields = scenes._asdict()
    return {_PREFIX + name: value for name, value in (vars(fields.pop("observations")) | fields).items()}


@dataclasses.dataclass(frozen=True)
class AllQuestionsTask(ConceptTask):
    """A record also holds an `rollout_record`. If that shows no object, only observed events are asked about."""

    predicted_frames: int  # Rollouts are padded to this length.
    stride: int

    @classmethod
    def extending(cls, task: ConceptTask, rollouts: Source, stride: int) -> "AllQuestionsTask":
        """The task whose examples also have room for every video's rollouts."""
        frames = max(on_threads(lambda index: rollouts[index][_PREFIX + "horizons"].shape[-1], range(len(rollouts))))
        objects = max(task.objects, task.supervision.imagined_objects)
        fields: dict[str, Any] = vars(task) | {"objects": objects}
        return cls(**fields, predicted_frames=frames, stride=stride)

    def example(self, record: Record, rng: np.random.Generator) -> Example:
        fields = {name.removeprefix(_PREFIX): value for name, value in record.items() if name.startswith(_PREFIX)}
        for name in ("boxes", "visible", "imputed", "horizons"):
            fields[name] = pad_to(fields[name], *fields[name].shape[:2], self.predicted_frames)
        observations, patches = from_record(Observation, fields), fields["patches"]
        if rng.random() < 0.5 and self.may_mirror:
            observations, patches = mirrored(observations, self.learner.camera.width), patches[..., ::-1, :]
        scenes = PredictedScenes(observations, fields["horizons"], patches, fields["floor"])
        return {**super().example(record, rng), "predicted": scenes}

    def answer_order(self, record: Record, rng: np.random.Generator) -> Int[np.ndarray, " Q"]:
        """Predictive and counterfactual answers are few, so they get up to half of an example's rows."""
        unseen = rng.permutation(np.arange(record["observed"], len(record["answers"])))
        rows = self.supervision.answers_per_example // 2 if record[_PREFIX + "visible"].any() else 0
        return np.concatenate([unseen[:rows], super().answer_order(record, rng)])

    def with_predictions(self, params: Params, scene: Scene, example: Example) -> Scene:
        end = example["observation"].length - 1
        forecast = route.score_rollouts(self.learner, params, example["predicted"], end, self.stride)
        return with_forecast(scene, forecast, np.arange(self.supervision.imagined_objects), end)

    def init(self, key: Key[Array, ""], batch: Batch) -> Params:
        first = jax.tree.map(lambda array: array[0, 0], batch["predicted"])
        observation = first.with_pictures(self.learner.camera, self.learner.config.picture_shrink)
        return self.learner.init(key, observation, first.horizons, method="predicted_collisions")["params"]
