"""The TFDS builder for temporal grounding: annotation files, with features, videos, detections or captions."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from dcl_visa.errors import InputError
from dcl_visa.io import files
from dcl_visa.io.cache import on_threads
from dcl_visa.io.problems import Problems
from dcl_visa.io.tables import WORKBOOK_SUFFIX
from visa_jax.data.annotations import read_annotations
from visa_jax.data.clips import ClipFiles, Sources
from visa_jax.data.records import record_of

from ..worlds.stories.generate import CAPTIONS, DETECTIONS, FEATURES, generate
from .sharded import Recipe, ShardedBuilder, checksums


class Grounding(ShardedBuilder):
    """One record a video, with the problems that its files have. The attribute `files` says where its data lies.

    Args:
        root: The data set's folder, to which the paths below are relative.
        prepared: Where the records go.
        splits: Each split's annotation file. For a CSV that is missing, a workbook of the same name will do.
        folder_fps: The frame rate of a video that is a folder of images.
        problems: Collects the problems that belong to no one video.
        features: A feature store. This, `videos` or `captions` must be given.
        videos: A folder of videos.
        detections: The objects and actions detected in each video.
        captions: Each video's captions.
        durations: The videos' lengths, for annotations that lack them.
    """

    def __init__(
        self,
        *,
        root: str,
        prepared: str,
        splits: Mapping[str, str],
        folder_fps: float,
        problems: Problems,
        features: str = "",
        videos: str = "",
        detections: str = "",
        captions: str = "",
        durations: str = "",
    ) -> None:
        def place(name: str) -> Path | None:
            return Path(root, name) if name else None

        if not (features or videos or captions):
            raise InputError("config.data.options names no features, videos or captions. Give one of them.")
        sources = Sources(place(features), place(videos), place(detections), place(captions), problems)
        self.files: dict[str, list[ClipFiles]] = {}
        for split, name in splits.items():
            with problems.collect():
                if queries := read_annotations(_annotation_file(Path(root, name)), place(durations), problems):
                    self.files[split] = sources.find(queries)
        found = [clip for split in self.files.values() for clip in split]
        # One HDF5 file serves many videos, and is read once.
        stores = list(
            {clip.features.path for clip in found if clip.features} | {clip.videos for clip in found if clip.videos}
        )
        sums = dict(zip(stores, on_threads(checksums, stores, "checksums"), strict=True))

        def recipe(clip: ClipFiles) -> Recipe:
            stored = clip.features and (sums[clip.features.path], clip.features.key), clip.videos and sums[clip.videos]
            lines = [line and line.text for line in (clip.detections, clip.captions)]
            key = files.fingerprint(clip.queries, stored, lines, clip.problems, folder_fps)
            return Recipe(functools.partial(record_of, clip, folder_fps), key)

        recipes = {split: list(map(recipe, clips)) for split, clips in self.files.items()}
        super().__init__(recipes, prepared)

    def _features(self) -> dict[str, tfds.features.FeatureConnector]:
        return {
            "texts": tfds.features.Tensor(shape=(), dtype=np.str_),
            "features": tfds.features.Tensor(shape=(None, None), dtype=np.float32, encoding="bytes"),
        }


def _annotation_file(named: Path) -> Path:
    workbook = named.parent / f"{named.stem}{WORKBOOK_SUFFIX}"
    return workbook if named.suffix == ".csv" and not named.exists() and workbook.exists() else named


def generated_stories(
    *, root: str, training_videos: int, test_videos: int, seed: int, captioned: bool = False, **settings: Any
) -> Grounding:
    """Generates the world if it is missing, and gives its builder: of its features, or else of its captions."""
    generate(Path(root), training_videos, test_videos, seed)
    sources: dict[str, Any] = {"captions": CAPTIONS} if captioned else {"features": FEATURES, "detections": DETECTIONS}
    return Grounding(root=root, **sources, **settings)
