"""Stacks two to four cubes, a little askew, and lets them go. They move in one upright plane."""

import dataclasses

import numpy as np
import pymunk
from jaxtyping import Bool, Float

FRAMES = 50
GRAVITY = 14.0
SIDES = (0.3, 0.42)
SKEW = 0.35  # The spread of the offsets, in sides.
_SUBSTEPS, _FRAME_TIME = 12, 0.04
_FALLING_SPEED = 0.3


@dataclasses.dataclass(frozen=True, eq=False)
class Tower:
    """Blocks are listed from the bottom up."""

    side: float
    places: Float[np.ndarray, "T N 2"]  # Across and up.
    tilts: Float[np.ndarray, "T N"]

    @property
    def falls(self) -> Bool[np.ndarray, " N"]:
        """It ends more than half its side lower than it began. A block that only slides or wobbles does not."""
        return self.places[0, :, 1] - self.places[-1, :, 1] > self.side / 2

    @property
    def falling(self) -> Bool[np.ndarray, "T N"]:
        return self.falls & (np.gradient(self.places[..., 1], _FRAME_TIME, axis=0) < -_FALLING_SPEED)


def sample_tower(rng: np.random.Generator) -> Tower:
    """Half the towers of each height fall."""
    count, should_fall = rng.integers(2, 5), rng.random() < 0.5
    while True:
        tower = simulate(rng.uniform(*SIDES), rng.normal(0, SKEW, count - 1).clip(-0.8, 0.8), rng.uniform(0.5, 0.9))
        if tower.falls.any() == should_fall:
            return tower


def simulate(side: float, offsets: Float[np.ndarray, " n"], friction: float) -> Tower:
    """`offsets` are each block's from the one below, in sides."""
    space = pymunk.Space()
    space.gravity, space.iterations, space.collision_slop = (0, -GRAVITY), 30, 0.002
    floor = pymunk.Segment(space.static_body, (-50, -1), (50, -1), 1)
    floor.friction, floor.elasticity = 1.0, 0.4
    space.add(floor)
    blocks = []
    for level, across in enumerate(np.cumsum([0, *offsets])):
        block = pymunk.Body()
        block.position = across * side, (level + 0.5) * side
        outline = pymunk.Poly.create_box(block, (side, side))
        outline.mass, outline.friction, outline.elasticity = 1.0, friction, 0.3
        space.add(block, outline)
        blocks.append(block)
    history = []
    for _ in range(FRAMES):
        history.append([(*block.position, block.angle) for block in blocks])
        for _ in range(_SUBSTEPS):
            space.step(_FRAME_TIME / _SUBSTEPS)
    table = np.array(history).round(3)  # So that a resting block is exactly still.
    return Tower(side, table[..., :2], table[..., 2])
