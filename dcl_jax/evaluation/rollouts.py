"""How far PropNet's rollouts drift from the observed tracks, beside constant velocity."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from dcl_jax.dynamics.propnet import route
from dcl_jax.dynamics.propnet.trajectories import Coordinates, Trajectories, states_at
from dcl_jax.dynamics.routes import Dynamics
from dcl_jax.perception.boxes import box_centers
from dcl_visa.padding import padded_size

HORIZONS = (5, 10, 20)


class RolloutError(NamedTuple):
    """The distances in pixels between one object's predicted and observed centre."""

    steps: int
    propnet: float
    constant_velocity: float  # From the same start, and on the ground plane, where it is at its best.


def rollout_errors(dynamics: Dynamics, trajectories: Trajectories) -> list[RolloutError]:
    """Predicts every object from its entry, as the paper does after a removal. Gives nothing past PropNet's limits."""
    (count, length), stride = trajectories.visible.shape, dynamics.config.propnet.stride
    if "propnet" not in dynamics.params or count >= route.SLOTS[-1] or length > route.MAX_FRAMES:
        return []
    slots = padded_size(count + 1, route.SLOTS[1:])  # The run that is read removes only padding.
    observations, horizons, *_ = jax.device_get(
        dynamics.scene_predictor(dynamics.params["propnet"], trajectories, slots, length, None)
    )
    ground = Coordinates(dynamics.learner.camera, ground=True)
    states, errors = states_at(trajectories, ground, np.arange(-stride, length)), []
    for steps in HORIZONS:
        objects, frames = np.nonzero((horizons[count, :count, :length] == steps * stride) & trajectories.visible)
        before, start = (states[objects, frames - steps * stride + shift] for shift in (0, stride))
        straight = ground.boxes(start + steps * (start - before) * [1, 1, 0, 0])
        guesses = box_centers(np.stack([observations.boxes[count, objects, frames], straight], 1))
        distances = np.linalg.norm(guesses - box_centers(trajectories.boxes)[objects, frames, None], axis=-1)
        errors += [RolloutError(steps, *row) for row in distances.tolist()]
    return errors


def mean_errors(errors: Sequence[RolloutError]) -> dict[str, dict[str, float]]:
    table = {}
    for steps in HORIZONS:
        if rows := [error[1:] for error in errors if error.steps == steps]:
            table[str(steps)] = {
                "tracks": len(rows),
                **dict(zip(RolloutError._fields[1:], np.mean(rows, 0).tolist(), strict=True)),
            }
    return table
