"""A generated world: its bodies, what happens, and what would happen without each of them."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from .simulation import Body, Run, simulate
from .staging import stage_scene


@dataclasses.dataclass(frozen=True, eq=False)
class World:
    bodies: tuple[Body, ...]
    run: Run
    removals: tuple[Run, ...]  # Entry k is the run without body k.

    @classmethod
    def of(cls, bodies: Sequence[Body]) -> "World":
        removals = tuple(simulate(bodies, without=index) for index in range(len(bodies)))
        return cls(tuple(bodies), simulate(bodies), removals)


def sample_world(rng: np.random.Generator) -> World:
    bodies, _ = stage_scene(rng)
    return World.of(bodies)
