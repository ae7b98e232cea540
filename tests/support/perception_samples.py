"""Hand-made detections, for tests that need no detector."""

import numpy as np

from dcl_jax.perception.detections import CROP_SIZE, Detections

SIZE = np.array([480.0, 320.0])


def path(start, stop, frames, side=40):
    """A box for each frame, as its centre goes from one point to the other."""
    centers = np.linspace(start, stop, len(frames))
    return {frame: np.r_[center - side / 2, center + side / 2] for frame, center in zip(frames, centers, strict=True)}


def pictures(count, shape=(80, 120)):
    return np.random.default_rng(0).integers(0, 255, (count, *shape, 3), np.uint8)


def detections_of(paths, length):
    """Gives the detections, in an order that says nothing of identity, and the path that each came from."""
    rng = np.random.default_rng(0)
    rows = [(frame, rng.random(), owner, box) for owner, boxes in enumerate(paths) for frame, box in boxes.items()]
    rows.sort(key=lambda row: row[:2])
    owners = np.array([row[2] for row in rows], int)
    pictures = rng.integers(0, 255, (len(paths), CROP_SIZE, CROP_SIZE, 3), np.uint8)
    detections = Detections(
        frames=np.array([row[0] for row in rows], int),
        boxes=np.array([row[3] for row in rows], np.float32).reshape(-1, 4).clip(0, np.tile(SIZE, 2)),
        scores=np.full(len(rows), 0.9, np.float32),
        crops=pictures[owners],
        times=np.array([row[0] for row in rows], float),
        length=np.array(length),
    )
    return detections, owners
