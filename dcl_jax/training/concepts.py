"""Learns every concept from answers alone (eq. 10-11). DCL-Oracle adds labels."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Literal, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Key
from scipy.ndimage import gaussian_filter1d

from dcl_jax.concepts.learner import ConceptLearner
from dcl_jax.concepts.vocabulary import Vocabulary, clevrer_vocabulary
from dcl_jax.data.questions import Key as QuestionKey
from dcl_jax.data.questions import VideoQuestions, complete_programs
from dcl_jax.dynamics.routes import UNSEEN_KINDS
from dcl_jax.perception.augmentation import disturb, mirrored
from dcl_jax.perception.boxes import box_iou
from dcl_jax.perception.observation import Observation, pad_observation
from dcl_jax.programs.codes import NO_CODE, encode_answer
from dcl_jax.programs.compiler import Program, compile_program, compiles, stack_programs
from dcl_jax.programs.executor import execute
from dcl_jax.programs.losses import answer_losses
from dcl_jax.programs.operators import Conjunction
from dcl_jax.programs.tables import within_attribute
from dcl_jax.scene import NO_OBJECT, Scene
from dcl_jax.training.distillation import Teacher
from dcl_jax.training.oracle import label_loss, padded_labels
from dcl_visa.training.task import Batch, Example, Params, Source

_FILLER = ("objects", "count")


@dataclasses.dataclass(frozen=True)
class Supervision:
    """What the model learns from."""

    programs_per_type: int = 1000  # The annotated programs that the parser learns from.
    # The data's "given" ones, those of "templates", or "both" in that order. Expressions have only templates.
    programs: Literal["given", "templates", "both"] = "both"
    answers_per_example: int = 48
    crops_per_example: int = 12  # Shared among the video's tracks.
    conjunction: Conjunction = "product"  # "min" is the paper's.
    consistency: float = 0.1  # The weight of each crop's agreement with its track. It needs no labels.
    retention: float = 1.0  # The weight of the old concepts' drift, while a model learns new ones.
    imagined_objects: int = 6  # In stage 4, a video with more tracks teaches only by what was observed.
    oracle: bool = False  # Also learn from the annotations' attributes and collisions.


def answered_programs(video: VideoQuestions, vocabulary: Vocabulary) -> dict[str, np.ndarray]:
    """Compiles a video's answered programs, after one unanswered filler so that the list is never empty.

    Those from the row `observed` on need dynamics.
    """
    answers: dict[QuestionKey, str | None] = {}
    for question in video.questions:
        key = QuestionKey(video.scene_index, question.question_id)
        answers |= {key: question.answer} | {key._replace(choice_id=c.choice_id): c.answer for c in question.choices}
    unseen = {question.question_id for question in video.questions if question.kind in UNSEEN_KINDS}
    complete = complete_programs(video)
    keys = sorted(
        (key for key in complete if answers[key] and compiles(complete[key], vocabulary)),
        key=lambda key: key.question_id in unseen,
    )
    known = [(complete[key], str(answers[key])) for key in keys]
    programs = stack_programs([compile_program(tokens, vocabulary) for tokens, _ in [(_FILLER, ""), *known]])
    codes = [NO_CODE, *(encode_answer(text, vocabulary) for _, text in known)]
    observed = 1 + sum(key.question_id not in unseen for key in keys)
    return vars(programs) | {"answers": np.array(codes, np.int32), "observed": np.array(observed)}


def from_record(kind: Any, record: Mapping[str, Any]) -> Any:
    return kind(**{field.name: record[field.name] for field in dataclasses.fields(kind)})


@dataclasses.dataclass(frozen=True)
class ConceptTask:
    """A record holds the fields of an `Observation`, its `answered_programs` and, for the oracle, its labels."""

    learner: ConceptLearner
    supervision: Supervision
    objects: int  # Examples are padded to these sizes.
    frames: int
    teacher: Teacher | None = dataclasses.field(default=None, kw_only=True)
    wide_layers: ClassVar[str] = "^(frame_)?backbone/"

    @classmethod
    def fitting(
        cls, learner: ConceptLearner, supervision: Supervision, observations: Source, teacher: Teacher | None = None
    ) -> "ConceptTask":
        """A task whose examples have room for every one of the observations."""
        sizes = [observations[index]["visible"].shape for index in range(len(observations))]
        return cls(learner, supervision, *np.max([*sizes, (2, 1)], 0).tolist(), teacher=teacher)

    @property
    def may_mirror(self) -> bool:
        """A declared position or motion may tell left from right."""
        own = self.learner.vocabulary
        return not own.positional and set(own.motions) <= set(clevrer_vocabulary().motions)

    def example(self, record: Any, rng: np.random.Generator) -> Example:
        crops, answers = self.supervision.crops_per_example, self.supervision.answers_per_example
        observation = pad_observation(
            self._vary(from_record(Observation, record), rng), self.objects, self.frames, crops
        )
        rows = np.zeros(answers, int)
        chosen = self.choose(record, rng)[:answers]
        rows[: len(chosen)] = chosen
        programs = jax.tree.map(lambda array: array[rows], from_record(Program, record))
        example = {"observation": observation, "programs": programs, "answers": record["answers"][rows]}
        return example | (padded_labels(record, self.objects) if self.supervision.oracle else {})

    def choose(self, record: Mapping[str, Any], rng: np.random.Generator) -> Int[np.ndarray, " Q"]:
        """The rows of the lessons, as an example takes them."""
        return 1 + rng.permutation(int(record["observed"]) - 1)

    def complete(self, params: Params, scene: Scene, example: Example) -> Scene:
        """The scene that the programs run on."""
        return scene

    def _vary(self, observation: Any, rng: np.random.Generator) -> Observation:
        """Deals the crops out among the tracks, shakes the boxes, disturbs the pixels, and mirrors half the videos."""
        owners = observation.owners
        order = np.lexsort((rng.random(len(owners)), owners))
        turns = np.arange(len(owners)) - np.searchsorted(owners, owners)
        picks = order[np.argsort(turns + rng.random(len(owners)))[: self.supervision.crops_per_example]]
        boxes = observation.boxes + _box_errors(observation, rng)
        dealt = {name: getattr(observation, name)[picks] for name in ("crops", "owners", "crop_frames")}
        observation = observation.replace(boxes=boxes, **dealt | {"crops": disturb(rng, dealt["crops"])})
        if rng.random() < 0.5 and self.may_mirror:
            return mirrored(observation, self.learner.camera.width)
        return observation.replace(boxes=boxes.astype(np.float32))

    def init(self, key: Key[Array, ""], batch: Batch) -> Params:
        return self.learner.init(key, jax.tree.map(lambda array: array[0], batch["observation"]))["params"]

    def losses(self, params: Params, batch: Batch, keys: Key[Array, " B"]) -> Mapping[str, Float[Array, " B"]]:
        def losses_of(example: Example) -> dict[str, Float[Array, ""]]:
            observation, programs, answers = example["observation"], example["programs"], example["answers"]
            scene, singles = cast(tuple[Scene, Array], self.learner.apply({"params": params}, observation))
            drift = self.teacher.drift(scene, observation, self.learner.vocabulary) if self.teacher else 0.0
            scene = self.complete(params, scene, example)
            execution = execute(scene, programs, self.learner.vocabulary, False, self.supervision.conjunction)
            losses, correct = answer_losses(execution, programs, answers)
            asked = jnp.maximum(jnp.sum(answers != NO_CODE), 1)
            labelled = label_loss(scene, example, self.learner.vocabulary) if self.supervision.oracle else 0.0
            disagreement = _disagreement(singles, scene, observation.owners, self.learner.vocabulary.looks)
            loss = losses.sum() / asked + self.supervision.consistency * disagreement + labelled
            loss += self.supervision.retention * drift
            return {"loss": loss, "accuracy": correct.sum() / asked, "disagreement": disagreement}

        return jax.vmap(losses_of)(batch)


def _box_errors(observation: Any, rng: np.random.Generator) -> Float[np.ndarray, "N T 4"]:
    """A detector's errors on unfamiliar video: a slight jitter, and slow drifts while boxes overlap."""
    boxes = observation.boxes
    crowding = (box_iou(boxes[:, None], boxes) * observation.visible).sum(1) - 1
    drift = gaussian_filter1d(rng.normal(0, rng.uniform(0, 5), boxes.shape), sigma=2, axis=1)
    return rng.normal(0, rng.uniform(0, 0.3), boxes.shape) + drift * np.clip(4 * crowding, 0, 1)[..., None]


def _disagreement(
    singles: Float[Array, "R C"], scene: Scene, owners: Int[Array, " R"], vocabulary: Vocabulary
) -> Float[Array, ""]:
    """The divergence of each crop's attributes from its track's, so that eq. 3 can trust a half-hidden detection."""
    tracks = jax.lax.stop_gradient(scene.attributes[owners, : singles.shape[1]])
    own, wanted = (
        jax.nn.log_softmax(within_attribute(logits[:, None], vocabulary.membership)) for logits in (singles, tracks)
    )
    return jnp.sum(jnp.exp(wanted) * (wanted - own), where=(owners != NO_OBJECT)[:, None, None]) / len(owners)
