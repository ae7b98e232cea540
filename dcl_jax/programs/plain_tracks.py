"""What the interpreter reads from the objects' tracks: places, speeds and motion events. Imports no JAX.

It defines them one object and one frame at a time. `tracks` and `motion_events` give the executor the same in arrays.
A frame of None stands for the whole video.
"""

import functools
import math
from typing import Any

import numpy as np
from jaxtyping import Float

from dcl_jax.facts import Event, EventKind, Facts, Geometry, MotionKind
from dcl_jax.perception.camera import Camera
from dcl_jax.programs.signatures import DIRECTIONS, PLACES, SIDES

MOVING = "moving"  # The concept that says when an object moves. A vocabulary without it has only the speed to go by.
WINDOW = 4  # A velocity is measured from this many frames before to as many after.
SHIFT = 6  # In frames: "just before" and "just after".
SUSTAINED = 5  # A shorter motion or rest is taken for a flicker.
NEAR_IMPACT = 8  # A start within this many frames of a collision is put just after it.
FRAME_SLACK, SECOND_SLACK = 2, 0.2  # Times that are this near are one.
LEAST_SPEED, LEAST_DISTANCE = 0.003, 0.1  # In world units, and a frame. Less is within a tracker's noise.
LEAST_CHANGE, LEAST_TURN = 0.15, math.radians(20)  # Drag alone takes up to a tenth of the speed in 2 * SHIFT frames.
DIAGONAL = math.tan(math.pi / 8)  # Divides the circle into eight equal directions.
_RATE, _HEIGHT = 25, 0.2  # CLEVRER's frames a second, and the height of its objects' centres.


def default_geometry(centers: Float[Any, "N T 2"]) -> Geometry:
    """CLEVRER's camera and clock."""
    camera, frames = Camera(), np.arange(centers.shape[1], dtype=np.float32)
    ground = camera.lift(centers * camera.size, _HEIGHT)[..., :2].astype(centers.dtype)
    return Geometry(ground, np.float32(camera.width / camera.height), frames, frames / _RATE)


class PlainTracks:
    def __init__(self, facts: Facts, end: int) -> None:
        self.facts, self.end = facts, end
        self.centers = np.zeros((*facts.visible.shape, 2)) if facts.centers is None else facts.centers
        self.geometry = facts.geometry or default_geometry(self.centers)
        self.image = self.centers * (self.geometry.aspect, 1)  # In the image's heights.

    def frames(self, n: int) -> list[int]:
        return np.flatnonzero(self.facts.visible[n, : self.end + 1]).tolist()

    def is_seen(self, n: int, t: int | None) -> bool:
        return bool(self.frames(n)) if t is None else 0 <= t <= self.end and bool(self.facts.visible[n, t])

    def near(self, n: int, t: int, steps: int) -> int:
        """The frame this many steps on, or the last before it that keeps the object in view."""
        for _ in range(abs(steps)):
            t += np.sign(steps) * self.is_seen(n, t + np.sign(steps))
        return int(t)

    def velocity(self, n: int, t: int, points: Float[np.ndarray, "N T 2"]) -> Float[np.ndarray, " 2"]:
        first, last = self.near(n, t, -WINDOW), self.near(n, t, WINDOW)
        return (points[n, last] - points[n, first]) / max(last - first, 1)

    def moves(self, n: int, t: int) -> bool:
        if MOVING in self.facts.motion:
            return bool(self.facts.motion[MOVING][n, t])
        return math.hypot(*self.velocity(n, t, self.geometry.ground)) > LEAST_SPEED

    def speed(self, n: int, t: int | None) -> float:
        if t is None:
            return max(self.speed(n, frame) for frame in self.frames(n))
        return math.hypot(*self.velocity(n, t, self.geometry.ground)) * self.moves(n, t)

    def place(self, n: int, t: int | None, points: Float[np.ndarray, "N T 2"]) -> Float[np.ndarray, " 2"]:
        return points[n, self.frames(n)].mean(0) if t is None else points[n, t]

    def heading(self, n: int, t: int | None, least: float = DIAGONAL) -> tuple[int, int]:
        """The signs of x and y. One that is under `least` of the other counts as 0."""
        if t is None:
            first, last = self.frames(n)[0], self.frames(n)[-1]
            distance = math.dist(*self.geometry.ground[n, [first, last]])
            shift = (self.image[n, last] - self.image[n, first]) * (distance > LEAST_DISTANCE and self.speed(n, t) > 0)
        else:
            shift = self.velocity(n, t, self.image) * self.moves(n, t)
        x, y = np.sign(shift) * (abs(shift) > least * abs(shift).max())
        return int(x), int(y)

    def side(self, n: int, entering: bool) -> str | None:
        """The border that it comes in by, or goes out by."""
        t = self.frames(n)[0 if entering else -1]
        x, y = self.image[n, t]
        return None if t == (0 if entering else self.end) else SIDES[np.argmin([x, self.geometry.aspect - x, y, 1 - y])]

    def label(self, name: str, n: int, t: int | None) -> str | None:
        if not self.is_seen(n, t):
            return None
        if name.endswith("_side"):
            return self.side(n, name == "entry_side")
        if name in ("direction", "quadrant"):
            x, y = self.heading(n, t, DIAGONAL * (name == "direction"))
            return DIRECTIONS[3 * y + x + 4]
        place = self.place(n, t, self.centers)
        column, row = (3 * place).clip(0, 2).astype(int)
        return PLACES[3 * row + column] if name == "place" else SIDES[int(place[0] > 0.5)]

    def passes(self, test: str, n: int, t: int | None) -> bool:
        if not self.is_seen(n, t):
            return False
        kind, _, name = test.rpartition("_")
        (x, y), first, last = self.place(n, t, self.centers), self.frames(n)[0], self.frames(n)[-1]
        if kind == "going":
            return name in DIRECTIONS[np.dot(self.heading(n, t), (1, 3)) + 4]
        if kind == "at":
            halves = {"left": x < 0.5, "right": x > 0.5, "top": y < 0.5, "bottom": y > 0.5}
            return bool(halves.get(name, self.label("place", n, t) == "center"))
        if kind in ("in_by", "out_by"):
            return self.side(n, kind == "in_by") == name
        if kind == "ending":
            return _is_faster(*(self.speed(n, frame) for frame in (last, first)[:: 1 if name == "faster" else -1]))
        if test == "in_view":
            return True
        if t is not None:
            return self._changes(test, n, t)
        if test == "slowing_down":
            return _is_faster(self.speed(n, None), self.speed(n, last))
        return any(self._changes(test, n, frame) for frame in self.frames(n) if self._is_clear(n, frame))

    def _changes(self, test: str, n: int, t: int) -> bool:
        frames = self.near(n, t, -SHIFT), self.near(n, t, SHIFT)
        before, after = (self.speed(n, frame) for frame in frames)
        if test != "changing_direction":
            return _is_faster(before, after) if test == "slowing_down" else _is_faster(after, before)
        one, other = (self.velocity(n, frame, self.geometry.ground) for frame in frames)
        return min(before, after) > 2 * LEAST_SPEED and bool(one @ other < math.cos(LEAST_TURN) * before * after)

    def _is_clear(self, n: int, t: int) -> bool:
        """An object that the border cuts seems to change its speed."""
        reach = SHIFT + WINDOW
        return all(self.is_seen(n, frame) for frame in range(max(t - reach, 0), min(t + reach, self.end) + 1))

    def measure(self, name: str, n: int, t: int | None) -> float:
        """Higher for the object that is more so."""
        x, y = self.place(n, t, self.image)
        if name == "longest_path":
            return sum(self.speed(n, frame) for frame in self.frames(n))
        if name == "most_hit":
            return len(self.collisions(n))
        if name in ("fastest", "slowest"):
            return self.speed(n, t) * (1 if name == "fastest" else -1)
        places = {"leftmost": -x, "rightmost": x, "frontmost": y, "rearmost": -y}
        return float(places.get(name, -math.hypot(x - self.geometry.aspect / 2, y - 0.5)))

    def collisions(self, n: int) -> list[int]:
        """The frames of its observed ones, in order."""
        own = (
            event.frame or 0 for event in self.facts.events if event.kind == EventKind.COLLISION and n in event.objects
        )
        return sorted(frame for frame in own if frame <= self.end)

    @functools.cached_property
    def motion_events(self) -> list[Event]:
        return [
            Event(kind, (n,), frame)
            for n in range(len(self.facts.objects))
            for kind, frame in self._motion_frames(n).items()
            if frame is not None
        ]

    def _motion_frames(self, n: int) -> dict[MotionKind, int | None]:
        def lasting(moving: bool, step: int) -> list[int]:
            """The frames from which it moves, or rests, for `SUSTAINED` frames on, or back, or to the video's edge."""
            spans = {t: [u for u in range(t, t + step * SUSTAINED, step) if 0 <= u <= self.end] for t in self.frames(n)}
            return [
                t for t, span in spans.items() if all(self.is_seen(n, u) and self.moves(n, u) == moving for u in span)
            ]

        def first_change(moving: bool) -> int | None:
            earlier = lasting(not moving, -1)
            return next((t for t in lasting(moving, 1) if earlier and earlier[0] < t), None)

        hits, start, first = self.collisions(n), first_change(True), next(iter(lasting(True, 1)), None)
        near = [frame for frame in hits if start is not None and abs(frame - start) <= NEAR_IMPACT]
        pushed = min(near[0] + 1, self.end) if near else start
        met = [frame for frame in hits if self.is_seen(n, t := max(frame - SHIFT, 0)) and self.moves(n, t)]
        return {
            MotionKind.START_MOVING: pushed,
            MotionKind.STOP_MOVING: first_change(False),
            MotionKind.FIRST_MOTION: pushed if first == start else first,
            MotionKind.CHANGE_OF_COURSE: min(met[0] + 1, self.end) if met else None,
        }


def _is_faster(one: float, other: float) -> bool:
    return one - other > max(LEAST_CHANGE * one, LEAST_SPEED)
