"""A video with cuts is predicted shot by shot, since the objects of two shots were never on one floor."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from dcl_jax.dynamics.forecast import Rollout
from dcl_jax.dynamics.propnet.trajectories import Trajectories
from dcl_jax.facts import EventKind
from dcl_jax.scene import Scene, observed_counterfactual
from dcl_visa.padding import pad_to


def scene_of_shot(scene: Scene, shot: range) -> Scene:
    """The shot as a video by itself, with the same slots. The other shots' objects have no track in it."""
    events, frames = scene.events, slice(shot.start, shot.stop)
    times = np.clip(events.frames - shot.start, 0, len(shot) - 1)
    kept = (times == events.frames - shot.start) | np.isin(events.kinds, [EventKind.START, EventKind.END])
    return scene.replace(
        **{name: getattr(scene, name)[:, frames] for name in ("centers", "visible", "motion")},
        events=jax.tree.map(lambda part: part[kept], events.replace(frames=times)),
    )


def trajectories_of_shot(trajectories: Trajectories | None, shot: range, stride: int) -> Trajectories | None:
    """Their patches are those nearest to the steps that end at the shot's last frame."""
    if trajectories is None:
        return None
    *tracks, patches = trajectories
    steps = (np.array(shot[::-stride][::-1]) - (trajectories.visible.shape[1] - 1) % stride) / stride
    nearest = steps.round().astype(int).clip(0, patches.shape[1] - 1)
    return Trajectories._make([*(part[:, shot.start : shot.stop] for part in tracks), patches[:, nearest]])


def joined_forecasts(scene: Scene, shots: Sequence[range], predicted: Sequence[Scene]) -> Scene:
    """The scene with its last shot's future, and each pair's counterfactuals from the shot that shows it."""
    events = predicted[-1].events
    future = jax.tree.map(lambda part: part[events.frames >= len(shots[-1])], events)
    future = future.replace(frames=future.frames + shots[-1].start)
    tables: list[Any] = [predicted[-1].counterfactual]
    for shot, part in zip(shots[:-1], predicted, strict=False):
        # An earlier shot ends at its cut, and stays as it was seen unless one of its objects is removed.
        seen = observed_counterfactual(scene_of_shot(scene, shot).events, len(scene.present))
        tables.append(np.where(part.visible.any(1)[:, None, None], part.counterfactual, seen))
    return scene.replace(
        events=jax.tree.map(lambda *parts: np.concatenate(parts), scene.events, future),
        counterfactual=np.max(tables, 0),
    )


def joined_rollouts(shots: Sequence[range], rollouts: Sequence[Rollout]) -> Rollout:
    """Each shot's rollout until the next shot starts."""
    lengths = [*np.diff([shot.start for shot in shots]).tolist(), rollouts[-1].visible.shape[1]]
    parts = [
        [pad_to(part[:, :length], len(part), length) for part in rollout]
        for rollout, length in zip(rollouts, lengths, strict=True)
    ]
    return Rollout(*(np.concatenate(columns, 1) for columns in zip(*parts, strict=True)))
