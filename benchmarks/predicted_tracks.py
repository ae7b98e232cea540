"""Measures predicted tracks: hides all after one or two seconds of each video, and predicts the next second.

python benchmarks/predicted_tracks.py DATA [--sets tables hvcr pool] [--tuning]

The whole video is perceived once. Its tracks after the cut are the truth, and its camera and objects are kept.
"""

import argparse
import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from any_camera.labels import TUNING, videos_of
from calibration import ended_at
from tabulate import tabulate

import dcl_jax
from dcl_jax.data.picture import to_file
from dcl_jax.dynamics.routes import Dynamics
from dcl_jax.encoded import EncodedVideo
from dcl_visa.runtime import configure_runtime

ROUTES = "rigid", "learned"
SECOND = 25  # Frames at the model's rate.
_VELOCITY_FRAMES = 3
_MOVES = 0.1  # World units, or a quarter of an object's width.


def errors(dynamics: Dynamics, video: EncodedVideo, end: int) -> Iterator[list[float]]:
    """For each object that moves, in truth or in any prediction: each method's mean error, in the file's pixels."""
    camera, scene, future = video.cameras[0], video.scene, slice(end + 1, end + 1 + SECOND)
    centers, visible = np.asarray(scene.centers), np.asarray(scene.visible)
    ground = camera.lift(centers * camera.size, radius := dynamics.config.rigid.physics.radius)
    velocities = (ground[:, end] - ground[:, end - _VELOCITY_FRAMES]) / _VELOCITY_FRAMES
    straight = ground[:, end, None] + velocities[:, None] * np.arange(1, SECOND + 1)[:, None]
    tracks = [centers[:, future], camera.project(straight) / camera.size]
    for route in ROUTES:
        routed = dataclasses.replace(dynamics, config=dataclasses.replace(dynamics.config, route=route))  # type: ignore[arg-type]
        rollout = routed.rollout(ended_at(scene, end), video.name, None, None, (), [camera])
        tracks.append(rollout.centers[:, future])
    travel = np.linalg.norm(camera.lift(np.array(tracks) * camera.size, radius) - ground[:, end, None], axis=-1)
    truth, *predicted = to_file(np.array(tracks), video.regions[end, None]) * video.source_size
    for slot in np.flatnonzero(visible[:, end - _VELOCITY_FRAMES : end + 2].all(1)):
        shown = visible[slot, future]
        if travel[:, slot, shown].max() > _MOVES:
            yield [np.linalg.norm(track[slot] - truth[slot], axis=-1)[shown].mean() for track in predicted]


def summary(dynamics: Dynamics, videos: Iterable[EncodedVideo]) -> list[float]:
    """The numbers of videos and of tracks, and each method's mean error."""
    kept = [video for video in videos if len(video.shots) == 1 and len(video.source_frames) > 3 * SECOND]
    rows = [row for video in kept for end in (SECOND - 1, 2 * SECOND - 1) for row in errors(dynamics, video, end)]
    return [len(kept), len(rows), *np.mean(rows, 0)]


def encoded(model: "dcl_jax.Model", data: Path, name: str, tuning: bool) -> Iterator[EncodedVideo]:
    for path in videos_of(data, name, tuning):
        try:
            yield model.encode(path, objects="billiard ball" if name == "pool" else None)
        except dcl_jax.InputError as error:
            print(error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the folders tables, hvcr and pool")
    parser.add_argument("--sets", nargs="+", choices=list(TUNING), default=list(TUNING))
    parser.add_argument("--tuning", action="store_true", help="score the files on which settings were chosen")
    parser.add_argument("--model")
    args = parser.parse_args()
    configure_runtime()
    model = dcl_jax.load(args.model)
    rows = [[name, *summary(model.dynamics, encoded(model, args.data, name, args.tuning))] for name in args.sets]
    print(tabulate(rows, ["set", "videos", "tracks", "constant velocity", *ROUTES], "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
