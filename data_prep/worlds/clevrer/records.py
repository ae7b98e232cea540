"""A world as JSON: CLEVRER's annotation, and the truth that CLEVRER withholds."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..clevrer_layout import trajectory
from .simulation import OBSERVED_FRAMES, SIMULATED_FRAMES, Collision, Run, centers
from .world import World

DECIMALS = 4


def annotation(world: World, scene_index: int) -> dict[str, Any]:
    """The observed frames, as in CLEVRER's annotation_*.json."""
    return {
        "scene_index": scene_index,
        "video_filename": f"video_{scene_index:05d}.mp4",
        "object_property": [
            {"object_id": index, "color": body.color, "material": body.material, "shape": body.shape}
            for index, body in enumerate(world.bodies)
        ],
        "motion_trajectory": _trajectory(world.run, range(OBSERVED_FRAMES)),
        "collision": _collisions(world.run, world.run.observed_collisions),
    }


def hidden_truth(world: World) -> dict[str, Any]:
    """Frames and collisions are in the annotation's schema. A removal lists its collisions of all frames."""
    run = world.run
    return {
        "object_property": [
            {"object_id": index, "mass": round(body.mass, DECIMALS), "restitution": round(body.restitution, DECIMALS)}
            for index, body in enumerate(world.bodies)
        ],
        "future_trajectory": _trajectory(run, range(OBSERVED_FRAMES, SIMULATED_FRAMES)),
        "future_collision": _collisions(run, run.collisions[len(run.observed_collisions) :]),
        "removals": [
            {"object_id": index, "collision": _collisions(removal, removal.collisions)}
            for index, removal in enumerate(world.removals)
        ],
    }


def _trajectory(run: Run, frames: range) -> list[dict[str, Any]]:
    upright = np.array([0.0, 0.0, 1.0])
    angles = (run.angles + np.pi) % (2 * np.pi) - np.pi
    columns = {
        "location": _rounded(centers(run.positions)),
        "orientation": _rounded(angles[..., None] * upright),
        "velocity": _rounded(np.pad(run.velocities, ((0, 0), (0, 0), (0, 1)))),
        "angular_velocity": _rounded(run.spins[..., None] * upright),
        "inside_camera_view": run.visible.tolist(),
    }
    return trajectory(columns, frames)


def _collisions(run: Run, collisions: Iterable[Collision]) -> list[dict[str, Any]]:
    """The location is midway between the two centres, which is the contact point of round bodies."""
    return [
        {"object_ids": pair, "frame_id": frame, "location": _rounded(centers(run.positions[frame, pair].mean(axis=0)))}
        for frame, *pair in collisions
    ]


def _rounded(values: np.ndarray) -> list[Any]:
    return (values.round(DECIMALS) + 0.0).tolist()  # Adding zero turns -0.0 into 0.0.
