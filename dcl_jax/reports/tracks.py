"""A rollout's tracks, in the input's own frames and pixels."""

from typing import Any

import numpy as np
from jaxtyping import Float

from dcl_jax.data.picture import to_file
from dcl_jax.dynamics.forecast import Rollout
from dcl_jax.encoded import EncodedVideo
from dcl_jax.perception.boxes import box_sizes
from dcl_jax.perception.kinematics import CENTER_HEIGHT


def predicted_tracks(video: EncodedVideo, rollout: Rollout, removed: int | None) -> list[dict[str, Any]]:
    """Lists each `object_id` with its `track`, in the form of `EncodedVideo.track`.

    Args:
        video: As observed.
        rollout: Its future, or its run without an object.
        removed: That object's slot. The tracks then begin with the video, and else after its last frame.

    Returns:
        A row for each of the input's frames, also where the object is predicted to lie outside the picture.
    """
    frames = np.arange(rollout.visible.shape[1])
    shown, starts, counts = np.unique(list(map(video.frame_id, frames.tolist())), return_index=True, return_counts=True)
    frame_ids = np.arange(video.source_frames[-1] + 1 if removed is None else shown[0], shown[-1] + 1)
    times = np.interp(frame_ids, shown, starts + (counts - 1) / 2)
    earlier, later, shares = np.floor(times).astype(int), np.ceil(times).astype(int), times[:, None] % 1

    def track(slot: int) -> list[dict[str, Any]]:
        centers = to_file(np.asarray(rollout.centers[slot], float), video.regions) * video.source_size
        columns = {"center": centers}
        if video.boxes is not None:
            halves = _sizes(video, slot, rollout.centers[slot]) / 2
            columns["box"] = np.hstack([centers - halves, centers + halves])
        columns = {name: (1 - shares) * rows[earlier] + shares * rows[later] for name, rows in columns.items()}
        return [
            {"frame_id": int(frame_ids[row])} | {name: rows[row].round(1).tolist() for name, rows in columns.items()}
            for row in np.flatnonzero(rollout.visible[slot, earlier] & rollout.visible[slot, later])
        ]

    return [{"object_id": id_, "track": track(slot)} for slot, id_ in enumerate(video.object_ids) if slot != removed]


def _sizes(video: EncodedVideo, slot: int, centers: Float[np.ndarray, "T 2"]) -> Float[np.ndarray, "T 2"]:
    """The object's usual box, scaled by its distance from the camera."""
    seen = np.flatnonzero(video.scene.visible[slot, : len(video.source_frames)])
    if not len(seen):
        return np.zeros_like(centers)
    camera = next(camera for shot, camera in zip(video.shots, video.cameras, strict=True) if seen[-1] < shot.stop)
    then, now = (
        camera.depth(camera.lift(points * camera.size, CENTER_HEIGHT))[:, None]
        for points in (np.asarray(video.scene.centers)[slot, seen], centers)
    )
    return np.median(box_sizes(np.asarray(video.boxes)[slot, seen]) * then, 0) * video.source_size / now
