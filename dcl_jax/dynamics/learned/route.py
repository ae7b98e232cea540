"""The learned route: the rigid route, with each member's physics drawn from the network's belief."""

import dataclasses

import jax
import numpy as np
from jaxtyping import Array, Float
from scipy.special import ndtri

from dcl_jax.dynamics.learned.simulation import read_physics, sample_member
from dcl_jax.dynamics.learned.walls import WALLS
from dcl_jax.dynamics.rigid import fitting
from dcl_jax.dynamics.rigid.bodies import Physics
from dcl_jax.dynamics.rigid.ensemble import Outcomes
from dcl_jax.dynamics.rigid.members import Job, Member, Tracks, roll_out_members
from dcl_jax.dynamics.rigid.route import RigidRoute
from dcl_visa.training.task import Params


@dataclasses.dataclass(frozen=True)
class LearnedRoute(RigidRoute):
    """A `Route` that needs no pixels. The config's physics are its prior."""

    params: Params  # The network's.
    # The network's members show its doubt, so a miss says less where they disagree about its width.
    future_weights = -0.04, 1.21, -0.48, 0.98

    def _run_members(self, job: Job, perturbations: fitting.Perturbations) -> tuple[Outcomes, Tracks]:
        return run_members(job, perturbations, self.config.physics, self.params)


@jax.jit
def run_members(
    job: Job, perturbations: fitting.Perturbations, prior: Physics, params: Params
) -> tuple[Outcomes, Tracks]:
    """Reads the video's physics, and makes all rollouts of each member."""
    measured, members = job.measured, len(perturbations.bodies)
    reading = read_physics(params, measured, prior)

    def sample(draw: tuple[fitting.Perturbations, Float[Array, " 4"], Float[Array, ""]]) -> Member:
        normals, wall_normals, quantile = draw
        return sample_member(reading, normals, wall_normals, (reading.belief.chances.cumsum()[:-1] < quantile).sum())

    # Evenly spread and fixed, so that few members cover the walls' places, and an answer never changes.
    quantiles = np.random.default_rng(0).permuted(np.tile((np.arange(members) + 0.5) / members, (WALLS + 1, 1)), axis=1)
    return roll_out_members(sample, (perturbations, ndtri(quantiles[1:]).T, quantiles[0]), job, prior.radius)
