"""Stage 1: learns every concept from answers alone (eq. 10-11), on tracks that are linked by overlap (eq. 1).

The concept learner scores a video's tracks, the executor runs the questions' programs on those scores, and the loss on
the answers flows back through both. The stages 2 and 4 use the same task and records.
"""

import dataclasses
import operator
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, Key
from scipy.ndimage import gaussian_filter1d

from dcl_jax.concepts.learner import ConceptLearner
from dcl_jax.concepts.vocabulary import Vocabulary, clevrer_vocabulary
from dcl_jax.data.questions import Key as QuestionKey
from dcl_jax.data.questions import VideoQuestions, complete_programs
from dcl_jax.data.scenes import read_scene
from dcl_jax.dynamics.routes import UNSEEN_KINDS
from dcl_jax.evaluation.perception import aligned
from dcl_jax.perception.augmentation import color_jitter, mirrored
from dcl_jax.perception.boxes import box_iou
from dcl_jax.perception.detections import Detections
from dcl_jax.perception.observation import NO_FRAMES, Observation, pad_observation
from dcl_jax.programs.codes import NO_CODE, encode_answer
from dcl_jax.programs.compiler import Program, compile_program, compiles, stack_programs
from dcl_jax.programs.executor import execute
from dcl_jax.programs.language import needs_dynamics
from dcl_jax.programs.losses import answer_losses
from dcl_jax.programs.tables import within_attribute
from dcl_jax.scene import NO_OBJECT, Scene
from dcl_jax.training.new_concepts import Teacher
from dcl_jax.training.oracle import label_loss, padded_labels, track_labels
from dcl_jax.training.run import Run
from dcl_jax.training.settings import Supervision
from dcl_jax.training.split import Merged, Record, from_record
from dcl_visa.errors import InputError
from dcl_visa.io.cache import CachedSource, Computed, on_threads
from dcl_visa.padding import pad_to
from dcl_visa.training.task import Batch, Example, Params, Source

_PADDING_PROGRAM = ("objects", "count")


def train_concepts(run: Run) -> None:
    """Trains the "concepts" weights from scratch. Inherited ones already know the attributes, and go to stage 2."""
    if "concepts" not in run.plan.inherited:
        tracks = link_tracks(run, by_attributes=False)
        run.fit("concepts", "concepts", ConceptTask.sized_for(run, tracks), concept_records(run, tracks))


def link_tracks(run: Run, *, by_attributes: bool) -> CachedSource:
    """Each video's `tracks` by eq. 1 or eq. 2, with the fields of their `Observation` and any oracle's labels."""
    split, encoder, oracle = run.split, run.encoder(), run.plan.supervision.oracle
    detected, is_frozen = split.detections(encoder), encoder.config.concepts.is_frozen

    def link(index: int) -> Record:
        detections = from_record(Detections, detected[index])
        frames = split.frames(index, encoder) if by_attributes or is_frozen else NO_FRAMES
        attributes = encoder.attributes(detections, frames) if by_attributes else None
        tracks = split.checked_tracks(
            index, encoder, encoder.track(detections, attributes, returns=False, given=split.data["use_proposals"])
        )
        observation = encoder.observe(detections, tracks, frames if is_frozen else NO_FRAMES)
        record = vars(observation) | {"tracks": tracks}
        if oracle:
            annotation = read_scene(cast(Path, split.files(index).annotation), encoder.vocabulary)
            record |= track_labels(observation, aligned(annotation, detected[index]["source_frames"]), detections.size)
        return record

    weights = by_attributes and encoder.params["concepts"], encoder.params.get("backbone")
    key = detected.folder.name, encoder.config, oracle, weights, split.data["skip_bad"]
    return split.cached(f"stage {1 + by_attributes} tracks", link, *key)


def concept_records(run: Run, tracks: Source, *more: Source) -> Source:
    """Joins each video's tracks with its answered programs, with whole frames if the model reads any, and `more`."""
    split, encoder = run.split, run.encoder()
    config = encoder.config

    def sample(index: int) -> Record:
        return {"pictures": encoder.pictures(split.frames(index, encoder))}

    if config.concepts.trains_resnet:  # Its pictures would fill 15 MB a video.
        more += (Computed(sample, len(split)),)
    elif config.concepts.reads_pictures:
        more += (split.cached("pictures", sample, config.fps, config.camera, config.concepts.sampled_frames),)
    records, most = Merged((tracks, run.programs, *more)), run.plan.supervision.max_objects
    counts = on_threads(lambda index: len(tracks[index]["visible"]), range(len(split)))  # They may be in a bucket.
    if not (kept := [index for index, count in enumerate(counts) if count <= most]):
        raise InputError(f"Every training video has over {most} tracks. Raise config.supervision.max_objects.")
    return Computed(lambda index: records[kept[index]], len(kept))


def answered_programs(video: VideoQuestions, vocabulary: Vocabulary) -> dict[str, np.ndarray]:
    """Compiles a video's questions and choices that have an answer and a program.

    Returns:
        The fields of a `Program` and the `answers`, with a row for each. Row 0 is padding, and has no answer. The rows
        from `observed` on are predictive or counterfactual.
    """
    answers: dict[QuestionKey, str | None] = {}
    for question in video.questions:
        key = QuestionKey(video.scene_index, question.question_id)
        answers[key] = question.answer
        answers |= {key._replace(choice_id=choice.choice_id): choice.answer for choice in question.choices}
    unseen = {
        question.question_id
        for question in video.questions
        if question.kind in UNSEEN_KINDS or needs_dynamics(question.program or ())
    }
    programs = complete_programs(video)
    keys = [key for key in programs if answers[key] and compiles(programs[key], vocabulary)]
    keys.sort(key=lambda key: key.question_id in unseen)
    rows = [_PADDING_PROGRAM, *(programs[key] for key in keys)]
    compiled = stack_programs([compile_program(tokens, vocabulary) for tokens in rows])
    return vars(compiled) | {
        "extended": np.array(compiled.extended),
        "pipelined": np.array(compiled.pipelined),
        "answers": np.array([NO_CODE, *(encode_answer(str(answers[key]), vocabulary) for key in keys)], np.int32),
        "observed": np.array(1 + sum(key.question_id not in unseen for key in keys)),
    }


@dataclasses.dataclass(frozen=True)
class ConceptTask:
    """An example is one of the `concept_records`, augmented, with some of its descriptive and explanatory answers."""

    learner: ConceptLearner
    supervision: Supervision
    objects: int  # Examples are padded to these sizes.
    frames: int
    teacher: Teacher | None = dataclasses.field(default=None, kw_only=True)
    extended: bool = dataclasses.field(default=False, kw_only=True)  # Whether any video's programs are.
    pipelined: bool = dataclasses.field(default=False, kw_only=True)  # Whether all are.
    wide_layers: ClassVar[str] = "^(frame_)?backbone/"

    @staticmethod
    def sized_for(run: Run, tracks: Source) -> "ConceptTask":
        """The task whose examples have room for every video's tracks."""
        sizes = on_threads(lambda index: tracks[index]["visible"].shape, range(len(tracks)))  # They may be in a bucket.
        objects, frames = np.max([*sizes, (2, 1)], 0).tolist()
        objects = min(objects, run.plan.supervision.max_objects)
        kinds = operator.itemgetter("extended", "pipelined")
        extended, pipelined = zip(
            *on_threads(lambda index: kinds(run.programs[index]), range(len(tracks))), strict=True
        )
        task = ConceptTask(run.encoder().learner, run.plan.supervision, objects, frames, teacher=run.plan.teacher)
        return dataclasses.replace(task, extended=any(extended), pipelined=all(pipelined))

    @property
    def may_mirror(self) -> bool:
        """A declared position or motion may tell left from right, as our operators do."""
        vocabulary = self.learner.vocabulary
        return not (vocabulary.positional or self.extended) and set(vocabulary.motions) <= set(
            clevrer_vocabulary().motions
        )

    def example(self, record: Record, rng: np.random.Generator) -> Example:
        crops, answers = self.supervision.crops_per_example, self.supervision.answers_per_example
        observation = self._augment(from_record(Observation, record), rng)
        chosen = self.answer_order(record, rng)[:answers]
        rows = pad_to(chosen, answers)
        programs = from_record(Program, record).replace(extended=self.extended, pipelined=self.pipelined)
        return {
            "observation": pad_observation(observation, self.objects, self.frames, crops),
            "programs": jax.tree.map(lambda array: array[rows], programs),
            "answers": record["answers"][rows],
            **(padded_labels(record, self.objects, self.frames) if self.supervision.oracle else {}),
        }

    def answer_order(self, record: Record, rng: np.random.Generator) -> Int[np.ndarray, " Q"]:
        """Rows of the answered programs. An example takes as many of the first as it has room for."""
        return 1 + rng.permutation(int(record["observed"]) - 1)

    def with_predictions(self, params: Params, scene: Scene, example: Example) -> Scene:
        """The scene that the programs run on. Only stage 4 adds to it."""
        return scene

    def init(self, key: Key[Array, ""], batch: Batch) -> Params:
        return self.learner.init(key, jax.tree.map(lambda array: array[0], batch["observation"]))["params"]

    def losses(self, params: Params, batch: Batch, keys: Key[Array, " B"]) -> Mapping[str, Float[Array, " B"]]:
        vocabulary, supervision = self.learner.vocabulary, self.supervision

        def losses_of(example: Example) -> dict[str, Float[Array, ""]]:
            observation, programs, answers = example["observation"], example["programs"], example["answers"]
            (scene, crop_logits), sown = self.learner.apply({"params": params}, observation, mutable="intermediates")
            distillation = self.teacher.loss(scene, observation, vocabulary) if self.teacher else 0.0
            scene = self.with_predictions(params, scene, example)
            execution = execute(scene, programs, vocabulary, False, supervision.conjunction)
            losses, correct = answer_losses(execution, programs, answers)
            count = jnp.maximum(jnp.sum(answers != NO_CODE), 1)
            oracle = label_loss(scene, example, vocabulary) if supervision.oracle else 0.0
            disagreement = _disagreement(crop_logits, scene, observation.owners, vocabulary.visual)
            loss = losses.sum() / count + supervision.consistency * disagreement + oracle
            loss += supervision.retention * distillation
            if supervision.timing and vocabulary.events:
                loss += supervision.timing * sown["intermediates"]["timing_loss"][0]
            return {"loss": loss, "accuracy": correct.sum() / count, "disagreement": disagreement}

        return jax.vmap(losses_of)(batch)

    def _augment(self, observation: Any, rng: np.random.Generator) -> Observation:
        """Samples crops evenly among the tracks, adds noise to boxes and pixels, and mirrors half the videos."""
        owners = observation.owners
        shuffled = np.lexsort((rng.random(len(owners)), owners))
        rank_in_track = np.arange(len(owners)) - np.searchsorted(owners, owners)
        picks = shuffled[np.argsort(rank_in_track + rng.random(len(owners)))[: self.supervision.crops_per_example]]
        observation = observation.replace(
            boxes=observation.boxes + _box_noise(observation, rng),
            crops=color_jitter(rng, observation.crops[picks]),
            owners=owners[picks],
            crop_frames=observation.crop_frames[picks],
            crop_features=observation.crop_features[picks],
        )
        if rng.random() < 0.5 and self.may_mirror:
            return mirrored(observation, self.learner.camera.width)
        return observation.replace(boxes=observation.boxes.astype(np.float32))


def _box_noise(observation: Any, rng: np.random.Generator) -> Float[np.ndarray, "N T 4"]:
    """Mimics a detector's errors on unfamiliar video: a slight jitter, and slow drifts while boxes overlap."""
    boxes = observation.boxes
    overlap = (box_iou(boxes[:, None], boxes) * observation.visible).sum(1) - 1
    drift = gaussian_filter1d(rng.normal(0, rng.uniform(0, 5), boxes.shape), sigma=2, axis=1)
    return rng.normal(0, rng.uniform(0, 0.3), boxes.shape) + drift * np.clip(4 * overlap, 0, 1)[..., None]


def _disagreement(
    crop_logits: Float[Array, "R C"], scene: Scene, owners: Int[Array, " R"], vocabulary: Vocabulary
) -> Float[Array, ""]:
    """The KL divergence of each crop's attributes from its track's, so that eq. 3 can trust a half-hidden detection."""
    track_logits = jax.lax.stop_gradient(scene.attributes[owners, : crop_logits.shape[1]])
    crop, track = (
        jax.nn.log_softmax(within_attribute(logits[:, None], vocabulary.membership))
        for logits in (crop_logits, track_logits)
    )
    return jnp.sum(jnp.exp(track) * (track - crop), where=(owners != NO_OBJECT)[:, None, None]) / len(owners)
