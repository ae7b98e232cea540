"""Joins each video's queries to what is known of it: features, detections, captions, or the video itself."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from dcl_visa.errors import InputError
from dcl_visa.io import files
from dcl_visa.io.cache import Computed, on_threads
from dcl_visa.io.catalog import Catalog, video_catalog
from dcl_visa.io.problems import Problems, gathering
from dcl_visa.io.video import FOLDER_FPS, measure_video
from dcl_visa.training.task import Source
from visa_jax.data.features import Location, feature_catalog, read_features
from visa_jax.data.labels import Detection, Line, line_catalog, parse_captions, parse_detections
from visa_jax.data.query import Query

MAX_SECONDS = 4 * 3600  # Of a video file.


class Clip(NamedTuple):
    """A video and its queries. Features and captions are spread evenly over the duration."""

    queries: tuple[Query, ...]
    shape: tuple[int, ...] = ()  # Of its features, if it has any.
    captions: tuple[str, ...] = ()
    detections: tuple[Detection, ...] | None = None
    video: Path | None = None
    problems: tuple[str, ...] = ()  # With any, the clip cannot be used.


@dataclasses.dataclass(frozen=True)
class Clips:
    """Features are read apart from the rest, since a training step needs them alone."""

    clips: Source
    features: Callable[[int], Float[np.ndarray, "t F"]]

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> Clip:
        return self.clips[index]

    def subset(self, indices: Sequence[int]) -> "Clips":
        return Clips(
            Computed(lambda index: self[indices[index]], len(indices)), lambda index: self.features(indices[index])
        )


class ClipFiles(NamedTuple):
    """Where one video's data lies."""

    queries: tuple[Query, ...]
    features: Location | None = None
    videos: Path | None = None
    detections: Line | None = None
    captions: Line | None = None
    problems: tuple[str, ...] = ()

    def read(self, folder_fps: float) -> tuple[Clip, Float[np.ndarray, "t F"] | None]:
        """Reads all of it, and notes each problem in the clip."""
        problems, features, clip = Problems(), None, Clip(self.queries, video=self.videos)
        problems.add(self.problems)
        if self.features:
            with problems.collect():
                features = read_features(self.features)
                clip = clip._replace(shape=features.shape)
        with problems.collect():
            if self.videos or not self.problems:  # A video that is missing has no duration to speak of.
                duration = self._duration(folder_fps)
                clip = clip._replace(queries=tuple(query.with_default_duration(duration) for query in self.queries))
                if self.captions:
                    clip = clip._replace(captions=parse_captions(self.captions, duration))
                if self.detections:
                    clip = clip._replace(detections=parse_detections(self.detections, duration))
        return clip._replace(problems=tuple(problems.found)), features

    def _duration(self, folder_fps: float) -> float:
        name, stated = self.queries[0].video, self.queries[0].duration
        measured = measure_video(self.videos, MAX_SECONDS, folder_fps)[0] if self.videos else stated
        if not measured:
            raise InputError(
                f"The duration of {name} is unknown. Give the videos, a table of durations, or that column."
            )
        if stated and abs(measured - stated) > 0.1 * stated + 2:  # Durations in annotations are rough.
            remedy = "Give the frames' rate" if self.videos and self.videos.is_dir() else "Correct one of them"
            raise InputError(
                f"{self.videos} lasts {measured:.1f} seconds, and its annotations say {stated:g}. {remedy}."
            )
        return stated or measured


@dataclasses.dataclass(frozen=True)
class Sources:
    """The paths that hold the video side of a data set."""

    features: files.PathLike | None = None
    videos: files.PathLike | None = None
    detections: files.PathLike | None = None
    captions: files.PathLike | None = None
    problems: Problems = dataclasses.field(default_factory=Problems)  # Gets those that belong to no one video.

    def __post_init__(self) -> None:
        if self.captions and (self.features or self.detections):
            raise InputError("Captions take the place of features and detections. Give only one or the other.")

    def find(self, queries: Sequence[Query]) -> list[ClipFiles]:
        """Groups the queries by video, and looks each video up.

        Args:
            queries: As `read_annotations` gives them.

        Returns:
            Where each video's data lies. What is missing is noted in its `problems`, and not raised.
        """
        by_video: dict[str, list[Query]] = {}
        for query in queries:
            by_video.setdefault(query.video, []).append(query)
        with gathering() as wrong:
            for catalog in self._catalogs.values():
                with wrong.collect():
                    catalog.require_any(by_video)
        found = []
        for video, group in by_video.items():
            problems, entries = Problems(), {}
            for kind, catalog in self._catalogs.items():
                with problems.collect():
                    entries[kind] = catalog.find(video)
            found.append(ClipFiles(tuple(group), **entries, problems=tuple(problems.found)))
        return found

    @functools.cached_property
    def _catalogs(self) -> dict[str, Catalog[Any]]:
        lines = functools.partial(line_catalog, problems=self.problems)
        readers: dict[str, Any] = {
            "features": feature_catalog,
            "videos": functools.partial(video_catalog, problems=self.problems),
            "detections": lines,
            "captions": lines,
        }
        catalogs = {}
        with gathering() as wrong:
            for kind, read in readers.items():
                if path := getattr(self, kind):
                    with wrong.collect():
                        catalogs[kind] = read(path)
        return catalogs


def read_clips(found: Sequence[ClipFiles], folder_fps: float = FOLDER_FPS) -> Clips:
    """Reads and checks clips in place, with no prepared copy.

    Args:
        found: As `Sources.find` gives them.
        folder_fps: The frame rate of a folder of frames.

    Returns:
        The clips, each with its problems. Features are read again whenever they are asked for.
    """
    locations: list[Any] = [clip.features for clip in found]
    clips = list(on_threads(lambda clip: clip.read(folder_fps)[0], found, "checking"))
    return Clips(clips, lambda index: read_features(locations[index]))
