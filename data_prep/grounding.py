"""The TFDS builder for temporal grounding: annotation files, with features and detections or with captions."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from dcl_visa import files
from visa_jax.formats.annotations import read_annotations
from visa_jax.formats.records import record_of
from visa_jax.formats.videos import Clips, open_clips

from .stories.generate import DETECTIONS, FEATURES, generate


class Grounding(tfds.core.GeneratorBasedBuilder):
    """One record a video. Paths are relative to `root`. The prepared copy is named after the contents of its files."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(
        self,
        *,
        root: str,
        prepared: str,
        splits: Mapping[str, str],
        features: str = "",
        detections: str = "",
        captions: str = "",
    ) -> None:
        sources = [Path(root, name) if name else None for name in (features, detections, captions)]
        self._clips = {
            split: open_clips(read_annotations(Path(root, name)), *sources) for split, name in splits.items()
        }
        paths = [Path(root, name) for name in (*splits.values(), detections, captions) if name]
        paths += [path for clips in self._clips.values() for path in clips.feature_files.values()]
        self.identity = files.fingerprint(list(splits), [_stamp(path) for path in paths])
        super().__init__(data_dir=f"{prepared}/{self.identity}", file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "texts": tfds.features.Tensor(shape=(), dtype=np.str_),
            "features": tfds.features.Tensor(shape=(None, None), dtype=np.float32, encoding="bytes"),
        }
        return tfds.core.DatasetInfo(
            builder=self, features=tfds.features.FeaturesDict(features), disable_shuffling=True
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        return {split: self._generate_examples(clips) for split, clips in self._clips.items()}

    def _generate_examples(self, clips: Clips) -> Iterator[tuple[int, dict[str, Any]]]:
        for index in range(len(clips)):
            yield index, record_of(clips[index])


def generated_stories(
    *, root: str, prepared: str, splits: Mapping[str, str], training_videos: int, test_videos: int, seed: int
) -> Grounding:
    """Generates the world if it is missing, and gives its builder."""
    generate(Path(root), training_videos, test_videos, seed)
    return Grounding(root=root, prepared=prepared, splits=splits, features=FEATURES, detections=DETECTIONS)


def captioned_stories(*, root: str, prepared: str, splits: Mapping[str, str], captions: str) -> Grounding:
    """A tiny generated world, through its captions."""
    generate(Path(root), training_videos=12, test_videos=3, seed=0)
    return Grounding(root=root, prepared=prepared, splits=splits, captions=captions)


def _stamp(path: Path) -> str:
    with files.reading(path) as file:
        return files.fingerprint(file.read())
