"""Every training stage of a config, with a made-up batch of the real shapes. No data set is read."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from dcl_jax.data.questions import Question, VideoQuestions
from dcl_jax.dynamics.propnet.network import PropNet, init_propnet
from dcl_jax.dynamics.propnet.trajectories import PATCH_SIZE, Trajectories, states_at
from dcl_jax.dynamics.routes import Dynamics
from dcl_jax.encoding.encoder import VideoEncoder
from dcl_jax.parser.roles import EXPRESSION
from dcl_jax.perception.detections import collect_detections
from dcl_jax.perception.regions import with_blank_features
from dcl_jax.training.detector import DetectorTask
from dcl_jax.training.parser import ParserTask, parser_words, templated_examples
from dcl_jax.training.physics import PhysicsTask
from dcl_jax.training.physics_worlds import generate_worlds
from dcl_jax.training.plan import Plan
from dcl_jax.training.stage1_concepts import ConceptTask, answered_programs
from dcl_jax.training.stage3_dynamics import DynamicsTask
from dcl_jax.training.stage4_all_questions import AllQuestionsTask, rollout_record
from dcl_jax.training.windows import cut_windows
from dcl_visa.settings import build_settings
from dcl_visa.training import parallel
from dcl_visa.training.schedule import Schedule
from dcl_visa.training.task import Batch, Example, Params, Task
from visa_jax.network.inputs import KINDS, MatchInput, SentenceInput, VideoInput
from visa_jax.storage import ModelConfig
from visa_jax.task import GroundingTask, Objective

OBJECTS, FRAMES = 6, 128  # CLEVRER's most.
WORDS, PREDICATES, ARGUMENTS, WORD_WIDTH = 16, 2, 12, 384
_I3D, _C3D = 1024, 500  # The widths of the benchmarks' features.


class Stage(NamedTuple):
    name: str
    task: Task
    schedule: Schedule
    example: Example
    earlier: "Stage | None" = None  # The stage whose weights this one adds to.

    def batch(self, size: int) -> Batch:
        return parallel.stack([self.example] * size)

    def draw(self, key: Any) -> Params:
        params = self.task.init(key, jax.device_put(self.batch(1)))
        return params | (self.earlier.draw(key) if self.earlier else {})


def stages_of(config: ConfigDict) -> list[Stage]:
    if "objective" not in config:
        return list(dcl_stages(config))
    return [visa_stage(config, _C3D if "c3d" in config.data.options.get("features", "") else _I3D)]


def visa_stage(config: ConfigDict, feature_width: int = _I3D) -> Stage:
    """Every segment, label and word is real, so no operation is spent on padding."""
    values, rng = config.to_dict(), np.random.default_rng(0)
    model, objective = build_settings(ModelConfig, values["model"], ""), Objective(**values["objective"])
    sizes = model.frontend

    def vectors(*shape: int) -> Any:
        return rng.standard_normal(shape, np.float32) / np.float32(shape[-1] ** 0.5)

    def numbers(count: int, below: int) -> Any:
        return np.arange(count, dtype=np.int32) % below

    real: Any = np.ones(sizes.segments, bool)
    labels = (
        vectors(sizes.segments, count * model.network.reads_labels, WORD_WIDTH)
        for count in (sizes.objects, sizes.actions)
    )
    video = VideoInput(vectors(sizes.segments, sizes.frames_per_segment, feature_width), real, *labels)
    nodes = numbers(PREDICATES, WORDS), *(numbers(ARGUMENTS, below) for below in (WORDS, PREDICATES, 3))
    sentence = SentenceInput(vectors(WORDS, WORD_WIDTH), vectors(WORD_WIDTH), *nodes)
    size, kinds = 1 + 2 * PREDICATES + ARGUMENTS, len(KINDS)
    scores = vectors(size, 1, sizes.neighbours, sizes.segments)
    edges = scores[..., 0], np.zeros(scores.shape[:-1], np.int32), scores, np.ones(scores.shape, bool)
    tree = numbers(size, kinds), numbers(size, PREDICATES)
    matches = MatchInput._make([vectors(size, WORD_WIDTH), *tree, *edges, vectors(size, sizes.segments)])
    query = {
        "sentence": sentence,
        "matches": matches,
        "windows": np.array([[0.2, 0.5]], np.float32),
        "use_prior": np.array(False),
    }
    example = {"video": video, **parallel.stack([query] * objective.queries_per_video)}
    no_corpus: Any = None
    task = GroundingTask(model.network, objective, no_corpus, 1)
    return Stage("grounding", task, Schedule(**values["stages"]["grounding"]), example)


def dcl_stages(config: ConfigDict) -> Iterator[Stage]:
    """Stage 2 is left out: its step is stage 1's."""
    plan, rng = Plan.of(config), np.random.default_rng(0)
    model, vocabulary = plan.model, plan.vocabulary
    encoder = VideoEncoder(model.perception, vocabulary, {})
    camera = model.perception.camera

    def stage(name: str, task: Task, record: Any) -> Stage:
        return Stage(name, task, plan.schedules[name], task.example(record, rng))

    annotations = templated_examples(vocabulary, model.parser, {EXPRESSION: 100, "descriptive": 100}, 0)
    yield stage("parser", ParserTask(model.parser, vocabulary, parser_words(annotations, vocabulary)), annotations[0])

    frames = np.broadcast_to(
        rng.integers(0, 255, (camera.height, camera.width, 3), np.uint8), (FRAMES, camera.height, camera.width, 3)
    )
    corners = rng.uniform(40, 150, (OBJECTS, 2)) + rng.uniform(0, 1, (OBJECTS, 2)) * np.arange(FRAMES)[:, None, None]
    corners[..., 0] = corners[..., 0] / 8 + 60 * np.arange(OBJECTS)  # Side by side.
    proposals = np.concatenate([corners, corners + 30, np.ones((FRAMES, OBJECTS, 1))], -1)
    yield stage(
        "detector", DetectorTask(encoder.detector), cut_windows(frames, (camera.width, camera.height), proposals, rng)
    )

    tracks = np.arange(FRAMES * OBJECTS).reshape(FRAMES, OBJECTS).T
    observation: Any = encoder.observe(collect_detections(frames, proposals), tracks)
    if is_frozen := model.perception.concepts.is_frozen:
        observation = with_blank_features(observation, model.perception.concepts.sampled_frames)
    question = Question(0, "How many objects are there?", "descriptive", program=("objects", "count"), answer="6")
    record = vars(observation) | answered_programs(VideoQuestions(0, "video", (question,)), vocabulary)
    if model.perception.concepts.reads_pictures:
        record["pictures"] = encoder.pictures(frames)
    task = ConceptTask(encoder.learner, plan.supervision, OBJECTS, FRAMES, pipelined=True)
    yield (concepts := stage("concepts", task, record))

    propnet, scene_predictor = model.dynamics.propnet, Dynamics(model.dynamics, encoder.learner, {}).scene_predictor
    patches = rng.integers(0, 255, (OBJECTS, -(-FRAMES // propnet.stride), PATCH_SIZE, PATCH_SIZE, 3), np.uint8)
    trajectories = Trajectories(observation.boxes, observation.visible, observation.imputed, patches)
    tracked = trajectories._asdict() | {
        "states": states_at(trajectories, scene_predictor.coordinates, np.arange(FRAMES)),
        "shots": observation.shots,
    }
    for name, with_patches in (("box_dynamics", False), ("patch_dynamics", True)):
        yield stage(name, DynamicsTask(PropNet(propnet), plan.rehearsal, with_patches), tracked)

    yield stage("physics", PhysicsTask(model.dynamics.rigid), generate_worlds(1, seed=0)[0])

    def predict(key: Any) -> Any:
        last = model.dynamics.last_frame(FRAMES - 1)
        return scene_predictor(init_propnet(propnet, key), trajectories, plan.supervision.imagined_objects, last, None)

    blank = jax.tree.map(lambda leaf: np.ones(leaf.shape, leaf.dtype), jax.eval_shape(predict, jax.random.key(0)))
    if is_frozen:
        observations = with_blank_features(blank.observations, model.perception.concepts.sampled_frames)
        blank = blank._replace(observations=observations, patches=blank.patches[:, :0])
    rollouts = rollout_record(blank)
    all_questions = AllQuestionsTask.extending(task, [rollouts], propnet.stride)
    yield stage("all_questions", all_questions, record | rollouts)._replace(earlier=concepts)
