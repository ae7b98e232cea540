"""The TFDS builder for anything in CLEVRER's file layout, real or generated."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from dcl_jax.formats.layout import JSON_SUFFIXES, VIDEO_SUFFIXES, find_numbered, walk
from dcl_jax.formats.proposals import parse_proposals
from dcl_jax.formats.questions import parse_video_questions
from dcl_visa import files
from dcl_visa.errors import InputError

from .world.generate import generate

Scenes = list[tuple[Any, dict[str, Path]]]  # Each video's entry in the question file, and its files by feature.


class Clevrer(tfds.core.GeneratorBasedBuilder):
    """One record a video. A file that the data set lacks, such as a test video's annotation, gives empty bytes.

    `videos` is how many to take from the start of each split, or -1 for all. The prepared copy is named after the
    contents of its files, so an edit gives a new one.
    """

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, *, root: str, prepared: str, videos: Mapping[str, int]) -> None:
        found = {
            "video": find_numbered(root, "video", VIDEO_SUFFIXES),
            "proposals": find_numbered(root, "proposal", JSON_SUFFIXES),
            "annotation": find_numbered(root, "annotation", JSON_SUFFIXES),
            "truth": find_numbered(root, "truth", JSON_SUFFIXES),
        }
        self._scenes = {split: _scenes(root, split, count, found) for split, count in videos.items() if count}
        contents = {
            split: [(json.dumps(entry), list(map(_stamp, paths.values()))) for entry, paths in scenes]
            for split, scenes in self._scenes.items()
        }
        self.identity = files.fingerprint(contents)
        super().__init__(data_dir=f"{prepared}/{self.identity}", file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        data = tfds.features.Tensor(shape=(), dtype=np.str_)
        features = {
            "video": data,
            "questions": data,
            "proposals": tfds.features.Tensor(shape=(None, None, 5), dtype=np.float32, encoding="bytes"),
            "annotation": data,  # This and the truth are for evaluation and DCL-Oracle alone.
            "truth": data,
        }
        return tfds.core.DatasetInfo(
            builder=self, features=tfds.features.FeaturesDict(features), disable_shuffling=True
        )

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        return {split: self._generate_examples(scenes) for split, scenes in self._scenes.items()}

    def _generate_examples(self, scenes: Scenes) -> Iterator[tuple[int, dict[str, Any]]]:
        for position, (entry, paths) in enumerate(scenes):
            record: dict[str, Any] = {"questions": json.dumps(entry), "proposals": np.zeros((1, 1, 5), np.float32)}
            with files.reading(paths["video"]) as video:
                record["video"] = video.read()
            if path := paths.get("proposals"):
                record["proposals"] = parse_proposals(files.read_json(path), str(path))
            for name in ("annotation", "truth"):
                record[name] = files.read_text(paths[name]) if name in paths else ""
            yield position, record


def generated_clevrer(*, root: str, prepared: str, videos: Mapping[str, int], seed: int) -> Clevrer:
    """Generates the videos that are missing, and gives their builder."""
    generate(Path(root), videos, seed)
    return Clevrer(root=root, prepared=prepared, videos=videos)


def _scenes(root: str, split: str, count: int, found: Mapping[str, Mapping[int, Path]]) -> Scenes:
    names = [split + suffix for suffix in JSON_SUFFIXES]
    candidates = [path for path in walk(root) if path.name.lower() in names]
    if len(candidates) != 1:
        raise InputError(f"{root} holds {len(candidates)} question files named {split}.json. Keep exactly one there.")
    entries = files.read_json(candidates[0])
    if not isinstance(entries, list) or len(entries) < max(count, 1):
        raise InputError(f"{candidates[0]} does not list {max(count, 1)} videos. Lower data.videos.{split}.")
    scenes = []
    for entry in entries if count < 0 else entries[:count]:
        video = parse_video_questions(entry, str(candidates[0]))
        paths = {name: paths[video.scene_index] for name, paths in found.items() if video.scene_index in paths}
        if "video" not in paths:
            raise InputError(f"{root} lacks {video.video_filename}, which {candidates[0]} asks about. Unpack it there.")
        scenes.append((entry, paths))
    return scenes


def _stamp(path: Path) -> str:
    """CLEVRER's videos fill 23 GB, so each is known by its size and its start."""
    with files.reading(path) as file:
        return files.fingerprint(path.stat().st_size, file.read(2**16 if path.suffix in VIDEO_SUFFIXES else -1))
