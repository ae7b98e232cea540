"""A generated world: its bodies, what happens, and what would happen without each of them."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from dcl_jax.concepts.vocabulary import Vocabulary, clevrer_vocabulary

from .simulation import Body, Run, simulate
from .staging import stage_scene


@dataclasses.dataclass(frozen=True, eq=False)
class World:
    bodies: tuple[Body, ...]
    run: Run
    removals: tuple[Run, ...]  # Entry k is the run without body k.
    vocabulary: Vocabulary = dataclasses.field(default_factory=clevrer_vocabulary)

    @classmethod
    def of(cls, bodies: Sequence[Body], run: Run | None = None) -> "World":
        """Simulates the removals, and the factual run unless it is given."""
        run = run or simulate(bodies)
        return cls(tuple(bodies), run, tuple(_removal(bodies, run, index) for index in range(len(bodies))))


def sample_world(rng: np.random.Generator, vocabulary: Vocabulary | None = None) -> World:
    """Draws a scene of four to six bodies, and simulates it with and without each.

    Args:
        rng: Draws the bodies and their launches.
        vocabulary: The attributes to draw from, by default CLEVRER's.

    Returns:
        A world in which every body is seen, no pair collides twice, and the observed collisions are in view.
    """
    vocabulary = vocabulary or clevrer_vocabulary()
    return dataclasses.replace(World.of(*stage_scene(rng, vocabulary)), vocabulary=vocabulary)


def _removal(bodies: Sequence[Body], run: Run, index: int) -> Run:
    if any(index in (first, second) for _, first, second in run.collisions):
        return simulate(bodies, without=index)
    # A body that touches nothing changes nothing.
    return dataclasses.replace(run, visible=run.visible & (np.arange(len(bodies)) != index))
