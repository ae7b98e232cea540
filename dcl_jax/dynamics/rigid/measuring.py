"""Lifts tracks from the picture to the ground plane, and says how far each position can be trusted."""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.ndimage import gaussian_filter1d

from dcl_jax.dynamics.rigid.fitting import UNOBSERVED, Measurements
from dcl_jax.perception.camera import Camera
from dcl_visa.padding import pad_to

_COVERED = 2.4  # Centres nearer than this many radii in the image belong to boxes that overlap.
_COVERED_NOISE = 3.5  # Such a centre, or one at the border, is this many times noisier.
_IMPACT_FRAMES = 1.2  # The standard deviation of a collision's frame.
_SIMULATED_JITTER = 0.1  # Tracks that jitter by fewer pixels come from a simulator and not from a detector.
_SIMULATED_NOISE = 0.3  # Their noise in pixels, covered or not.
_EDGE_MIDDLES = np.array([[0.5, 0], [1, 0.5], [0.5, 1], [0, 0.5]])


class Sightings(NamedTuple):
    """What one camera saw of some objects. Each is visible in some frame."""

    pixels: Float[np.ndarray, "N T 2"]
    visible: Bool[np.ndarray, "N T"]
    collisions: Float[np.ndarray, "T N N"]  # Probabilities.
    rolls: Bool[np.ndarray, " N"]
    angular: Bool[np.ndarray, " N"]
    camera: Camera

    def part(self, objects: Int[np.ndarray, " n"], frames: slice) -> "Sightings":
        return Sightings(
            self.pixels[objects, frames],
            self.visible[objects, frames],
            self.collisions[frames, objects[:, None], objects],
            self.rolls[objects],
            self.angular[objects],
            self.camera,
        )


def measure(sightings: Sightings, radius: float, tracking_noise: float, count: int, length: int) -> Measurements:
    """In NumPy arrays, padded to `count` objects and `length` frames."""
    pixels, visible, collisions, rolls, angular, camera = sightings
    # Moving down the image mostly changes x, and moving across it y.
    points, *shifted = camera.lift(pixels + np.array([[0, 0], [0, 1], [1, 0]])[:, None, None], radius)
    pixel = np.stack([np.linalg.norm(other - points, axis=-1) for other in shifted], -1)
    radii = radius * camera.focal_length / camera.depth(points)
    places = pixels @ [1, 1j]
    near = abs(places[:, None] - places) < _COVERED * (radii[:, None] + radii) / 2
    covered = ((near & visible).sum(1) > 1) | (np.minimum(pixels, camera.size - pixels).min(-1) < radii)
    simulated = _jitter(places, visible) < _SIMULATED_JITTER
    noise = _SIMULATED_NOISE if simulated else tracking_noise
    deviations = pixel * noise * np.where(covered & ~simulated, _COVERED_NOISE, 1)[..., None]

    def pad(values: Any, *shape: int, fill: float = 0) -> Any:
        return pad_to(values if values.dtype == bool else values.astype(np.float32), *shape, value=fill)

    seen, collisions = visible[..., None], pad(collisions, length, count, count)
    fields: dict[str, Any] = {
        "positions": pad(np.where(seen, points[..., :2], 0).T, 2, length, count),
        "variances": pad(np.where(seen, deviations**2 + 1e-8, UNOBSERVED).T, 2, length, count, fill=UNOBSERVED),
        "pixel": pad(((pixel * seen).sum(1) / seen.sum(1)).T, 2, count),
        "impacts": gaussian_filter1d(collisions.max(-1), _IMPACT_FRAMES, axis=0, mode="constant"),
        "collisions": collisions,
        "rolls": pad(rolls, count),
        "angular": pad(angular, count),
        "entries": pad_to(visible.argmax(1).astype(np.int32), count),
        "end": np.int32(visible.shape[1] - 1),
        "noise": np.float32(noise),
        "drifts": simulated,
        "border": pad(camera.lift(_EDGE_MIDDLES * camera.size, radius)[:, :2].T),
    }
    return Measurements(**fields)


def _jitter(places: Any, visible: Bool[np.ndarray, "N T"]) -> np.floating:
    """The median second difference of the centres (as complex numbers) that move, and infinite if none does."""
    moves = abs(places[:, 2:] - places[:, :-2]) > 1
    bends = np.diff(places, 2, axis=1)[moves & visible[:, 2:] & visible[:, 1:-1] & visible[:, :-2]]
    return np.median(abs(bends)) if len(bends) else np.float64(np.inf)
