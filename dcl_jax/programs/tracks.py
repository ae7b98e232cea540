"""Places, directions and speeds, as the viewer sees them, in a table with a row for each frame.

They are measured, and no learned concept has a gradient here. `plain_tracks` defines each of them.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.facts import EventKind, Geometry
from dcl_jax.programs import plain_tracks as rules
from dcl_jax.programs.signatures import LABELS, MEASURES, SIDES, TRACK_LABELS, TRACK_TESTS
from dcl_jax.scene import CERTAIN, Scene

WHOLE_VIDEO = -1  # In a frame's place.
NO_LABEL = -1


class TrackRow(NamedTuple):
    """The objects in one frame, or in the whole video. A table has a row for each frame, and one more."""

    seen: Bool[Array, "*T N"]
    ground: Float[Array, "*T N 2"]
    tests: Bool[Array, "*T N tests"]  # In the order of TRACK_TESTS.
    measures: Float[Array, "*T N measures"]  # Of MEASURES, but for the last, which counts collisions.
    labels: Int[Array, "*T N labels"]  # For each of TRACK_LABELS, an index into LABELS.


class Tracks:
    """One scene's, under `jit`."""

    def __init__(self, scene: Scene, vocabulary: Vocabulary) -> None:
        centers, geometry = jax.lax.stop_gradient((scene.centers, scene.geometry))
        self.scene, events = scene.replace(centers=centers), scene.events
        self.geometry: Geometry = jax.tree.map(jnp.asarray, geometry or rules.default_geometry(centers))
        self.end = jnp.sum(events.frames * ((events.kinds == EventKind.END) & (events.logits > 0)))
        self.frames = jnp.arange(scene.visible.shape[1])
        self.seen = scene.visible & scene.present[:, None] & (self.frames <= self.end)
        self.first, self.last = self.seen.argmax(1), self.frames[-1] - self.seen[:, ::-1].argmax(1)
        # The ends of the stretch in view that each frame lies in.
        self.low = jax.lax.cummax(jnp.where(self.seen, 0, self.frames + 1), axis=1)
        self.high = jax.lax.cummin(jnp.where(self.seen, self.frames[-1], self.frames - 1), axis=1, reverse=True)
        self.velocity = self._rate(self.geometry.ground)
        speed = jnp.linalg.norm(self.velocity, axis=-1)
        self.moving: Float[Array, "N T"] = jnp.where(speed > rules.LEAST_SPEED, CERTAIN, -CERTAIN)  # Logits.
        if rules.MOVING in vocabulary.motion_names:
            self.moving = scene.motion[..., vocabulary.motion_names.index(rules.MOVING)]
        self.speed = speed * (self.seen & (self.moving > 0))

    def table(self) -> TrackRow:
        centers, aspect, objects = self.scene.centers, self.geometry.aspect, jnp.arange(len(self.seen))
        scale, ground, peak = jnp.stack([aspect, 1]), self.geometry.ground, self.speed.max(1)

        def ends(values: Array) -> tuple[Array, Array]:
            return values[objects, self.first], values[objects, self.last]

        def with_mean(points: Float[Array, "N T 2"]) -> Float[Array, "N T+1 2"]:
            total = jnp.sum(points, 1, where=self.seen[..., None])
            return _and(points, total / jnp.maximum(self.seen.sum(1, keepdims=True), 1))

        has_gone = (jnp.linalg.norm(jnp.subtract(*ends(ground)), axis=-1) > rules.LEAST_DISTANCE) & (peak > 0)
        shifts = scale * _and(
            self._rate(centers) * (self.moving > 0)[..., None], -jnp.subtract(*ends(centers)) * has_gone[:, None]
        )
        heading = jnp.sign(shifts) * (abs(shifts) > rules.DIAGONAL * abs(shifts).max(-1, keepdims=True))
        places, speeds, (first_speed, last_speed) = with_mean(centers), _and(self.speed, peak), ends(self.speed)
        cell = (3 * places).clip(0, 2).astype(int) @ np.array([1, 3])
        sides = [
            jnp.where(
                frame == edge, NO_LABEL, jnp.stack([point * scale, (1 - point) * scale], -1).reshape(-1, 4).argmin(1)
            )[:, None]
            for point, frame, edge in zip(ends(centers), (self.first, self.last), (0, self.end), strict=True)
        ]
        (x, y), (dx, dy) = jnp.moveaxis(places, -1, 0), jnp.moveaxis(heading, -1, 0)
        tests = {
            **{"going_left": dx < 0, "going_right": dx > 0, "going_up": dy < 0, "going_down": dy > 0},
            **{
                "at_left": x < 0.5,
                "at_right": x > 0.5,
                "at_top": y < 0.5,
                "at_bottom": y > 0.5,
                "at_center": cell == 4,
            },
            **{
                f"{way}_by_{name}": side == index
                for way, side in zip(("in", "out"), sides, strict=True)
                for index, name in enumerate(SIDES)
            },
            "in_view": jnp.ones((), bool),
            "ending_faster": _is_faster(last_speed, first_speed)[:, None],
            "ending_slower": _is_faster(first_speed, last_speed)[:, None],
            **self._changes(_is_faster(peak, last_speed)),
        }
        measures = {
            **{"leftmost": -x, "rightmost": x, "frontmost": y, "rearmost": -y, "fastest": speeds, "slowest": -speeds},
            "longest_path": self.speed.sum(1, keepdims=True),
            "most_central": -jnp.linalg.norm((places - 0.5) * scale, axis=-1),
        }
        direction, quadrant = (signs.astype(int) @ np.array([1, 3]) + 4 for signs in (heading, jnp.sign(shifts)))
        options = {"direction": direction, "quadrant": quadrant, "place": cell, "half": (x > 0.5).astype(int)}
        options |= {"entry_side": sides[0], "exit_side": sides[1]}
        labels = [
            jnp.array([*map(LABELS.index, words), NO_LABEL])[options[name]] for name, words in TRACK_LABELS.items()
        ]

        def stacked(columns: list[Array]) -> Array:
            return jnp.stack([jnp.broadcast_to(column, x.shape) for column in columns], -1)

        seen = _and(self.seen, self.seen.any(1))
        by_object = TrackRow(
            seen=seen,
            ground=with_mean(ground),
            tests=stacked([tests[name] for name in TRACK_TESTS]) & seen[..., None],
            measures=stacked([measures[name] for name in list(MEASURES)[:-1]]),
            labels=jnp.where(seen[..., None], stacked(labels), NO_LABEL),
        )
        return TrackRow(*(array.swapaxes(0, 1) for array in by_object))

    def _changes(self, ends_slower: Bool[Array, " N"]) -> dict[str, Bool[Array, "N T+1"]]:
        before, after = (self._near(self.speed, steps) for steps in (-rules.SHIFT, rules.SHIFT))
        one, other = (self._near(self.velocity, steps) for steps in (-rules.SHIFT, rules.SHIFT))
        turns = jnp.sum(one * other, -1) < math.cos(rules.LEAST_TURN) * before * after
        turns &= jnp.minimum(before, after) > 2 * rules.LEAST_SPEED
        reach, gains = rules.SHIFT + rules.WINDOW, _is_faster(after, before)
        is_clear = (self.low <= jnp.maximum(self.frames - reach, 0)) & (
            self.high >= jnp.minimum(self.frames + reach, self.end)
        )
        return {
            "slowing_down": _and(_is_faster(before, after), ends_slower),
            "speeding_up": _and(gains, (gains & is_clear).any(1)),
            "changing_direction": _and(turns, (turns & is_clear).any(1)),
        }

    def _near(self, values: Array, steps: int) -> Array:
        return values[jnp.arange(len(values))[:, None], jnp.clip(self.frames + steps, self.low, self.high)]

    def _rate(self, points: Float[Array, "N T 2"]) -> Float[Array, "N T 2"]:
        first, last = (jnp.clip(self.frames + steps, self.low, self.high) for steps in (-rules.WINDOW, rules.WINDOW))
        change = self._near(points, rules.WINDOW) - self._near(points, -rules.WINDOW)
        return change / jnp.maximum(last - first, 1)[..., None]


def _and(by_frame: Array, overall: Array) -> Array:
    return jnp.concatenate([by_frame, overall[:, None]], 1)


def _is_faster(one: Array, other: Array) -> Array:
    return one - other > jnp.maximum(rules.LEAST_CHANGE * one, rules.LEAST_SPEED)
