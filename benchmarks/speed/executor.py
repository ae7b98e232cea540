"""The baseline's work: from features of the release's widths, through concept scores and programs, to the loss."""

import itertools
from collections.abc import Iterator
from typing import Any, cast

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dcl_jax.concepts.embeddings import ConceptEmbeddings
from dcl_jax.concepts.events import event_slots, find_peaks_in_time
from dcl_jax.concepts.learner import collision_slots
from dcl_jax.concepts.vocabulary import clevrer_vocabulary
from dcl_jax.data.question_files import parse_video_questions
from dcl_jax.programs.codes import NO_CODE
from dcl_jax.programs.compiler import Program
from dcl_jax.programs.executor import execute
from dcl_jax.programs.losses import answer_losses
from dcl_jax.scene import Scene, observed_counterfactual, pair_slots
from dcl_jax.training.split import from_record
from dcl_jax.training.stage1_concepts import answered_programs
from dcl_visa.data_prep.worlds.clevrer.questions import QuestionCounts, ask_about
from dcl_visa.data_prep.worlds.clevrer.world import sample_world
from dcl_visa.padding import pad_to
from dcl_visa.training import parallel
from dcl_visa.training.task import Batch, Params

from .measuring import Figure, ratio, unit

VIDEOS, OBJECTS, QUESTIONS, FRAMES = 32, 5, 15, 32
OBSERVED = 26  # A collision in a later frame is a predicted one.
OBJECT_WIDTH, PAIR_WIDTH, CONCEPT_WIDTH = 256, 324, 64
_ROUNDS = 8
_VOCABULARY, _PAIRS = clevrer_vocabulary(), pair_slots(OBJECTS)


class Scorer(nn.Module):
    """The paper's linear concept maps. Both orders of each pair are scored in every sampled frame."""

    @nn.compact
    def __call__(self, objects: Float[Array, "N K F"], pairs: Float[Array, "2 P K f"]) -> Scene:
        spaces = tuple(space for space, (_, values) in enumerate(_VOCABULARY.attributes) for _ in values)
        crossings = jnp.einsum("nee->en", ConceptEmbeddings((0, 1), CONCEPT_WIDTH)(objects[:, :: FRAMES - 1]))
        frames = jnp.broadcast_to(jnp.arange(FRAMES), (len(_PAIRS), FRAMES))
        scores = ConceptEmbeddings((0,), CONCEPT_WIDTH)(pairs)[..., 0].mean(0)
        collisions = *find_peaks_in_time(scores, frames, count=2, radius=3), collision_slots(OBJECTS, FRAMES)
        events = event_slots(jnp.array(OBSERVED), crossings, frames[:OBJECTS, :: OBSERVED - 1].T, _PAIRS, *collisions)
        return Scene(
            present=jnp.ones(OBJECTS, bool),
            attributes=ConceptEmbeddings(spaces, CONCEPT_WIDTH)(objects.mean(1)),
            centers=jnp.zeros((OBJECTS, FRAMES, 2)),
            visible=jnp.ones((OBJECTS, FRAMES), bool),
            motion=ConceptEmbeddings((0,) * len(_VOCABULARY.motions), CONCEPT_WIDTH)(objects),
            events=events,
            counterfactual=observed_counterfactual(events, OBJECTS),
        )


def loss(params: Params, features: tuple[Array, Array], asked: Batch) -> Float[Array, ""]:
    def loss_of(video: tuple[Array, Array], answered: Batch) -> Float[Array, ""]:
        scene, programs = (
            cast(Scene, Scorer().apply(params, *video)),
            from_record(Program, {**answered, "extended": False, "pipelined": True}),
        )
        return answer_losses(execute(scene, programs, _VOCABULARY, False), programs, answered["answers"])[0].sum()

    return jax.vmap(loss_of)(features, asked).mean()


def inputs(videos: int = VIDEOS) -> tuple[Params, Any, Batch]:
    """Random features, and generated questions of all four types. Each choice is a program of its own."""
    rng = np.random.default_rng(0)
    asked = list(itertools.islice(_answered_programs(rng), videos))
    size = max(len(rows["answers"]) for rows in asked)
    padded = [{name: pad_to(rows[name], size, value=NO_CODE * (name == "answers")) for name in rows} for rows in asked]
    shapes = (OBJECTS, FRAMES, OBJECT_WIDTH), (2, len(_PAIRS), FRAMES, PAIR_WIDTH)
    features = tuple(rng.standard_normal((videos, *shape), np.float32) for shape in shapes)
    params = jax.jit(Scorer().init)(jax.random.key(0), *(array[0] for array in features))
    return jax.device_get(params), features, parallel.stack(padded)


def figures() -> Iterator[Figure]:
    arguments = jax.device_put(inputs())
    programs = (arguments[2]["answers"] != NO_CODE).sum() / VIDEOS
    rows = (
        ("Executor, a video, forward and backward", jax.jit(jax.value_and_grad(loss, (0, 1))), 0.6),
        ("Executor, a video, forward", jax.jit(loss), 0.2),
    )
    for name, function, target in rows:
        units, taken = ratio(jax.tree_util.Partial(function, *arguments), unit, 25)
        yield Figure(name, units / VIDEOS, "U", target, f"{1000 * taken / VIDEOS:.2f} ms, {programs:.0f} programs")


def _answered_programs(rng: np.random.Generator) -> Iterator[dict[str, np.ndarray]]:
    """A world is slow to sample, so each is asked about anew several times."""
    while True:
        world = sample_world(rng)
        for _ in range(_ROUNDS * (len(world.bodies) == OBJECTS)):
            # A predictive question, which not every world offers, takes a descriptive one's place.
            if len(questions := ask_about(world, rng, QuestionCounts())[-QUESTIONS:]) == QUESTIONS:
                entry = {"scene_index": 0, "video_filename": "video.mp4", "questions": questions}
                rows = answered_programs(parse_video_questions(entry, "The benchmark"), _VOCABULARY)
                assert rows["pipelined"]
                yield {name: array[1:] for name, array in rows.items() if array.ndim}
