"""The TFDS builder for videos and questions: CLEVRER's files, in zips or any tree, or a user's."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.inspection import VideoFiles, find_files, inspect
from dcl_jax.data.question_files import entry_of, read_questions
from dcl_jax.data.questions import VideoQuestions
from dcl_visa.errors import InputError
from dcl_visa.io import files
from dcl_visa.io.cache import on_threads
from dcl_visa.io.catalog import file_catalog, preferred, walk
from dcl_visa.io.problems import Problems
from dcl_visa.io.tables import WORKBOOK_SUFFIX, without_exported

from ..worlds.clevrer.generate import generate
from ..worlds.towers.generate import generate as generate_towers
from ..worlds.varied.generate import generate as generate_varied
from .sharded import Recipe, ShardedBuilder, checksums

_QUESTION_SUFFIXES = WORKBOOK_SUFFIX, *(kind + gzip for kind in (".json", ".csv", ".tsv") for gzip in ("", ".gz"))


class Clevrer(ShardedBuilder):
    """One record a video: its questions, its proposals' boxes, and the problems that its files have.

    The 23 GB of videos are not copied: the attribute `files` says where each lies. The attribute `questions` has the
    records' questions, with their rows in the file.

    Args:
        root: The data set's folder.
        prepared: Where the records go.
        videos: How many to take from the start of each split, or -1 for all.
        vocabulary: The concepts that the questions may use.
        max_seconds: A longer video counts as a problem.
        folder_fps: The frame rate of a video that is a folder of images.
        problems: Collects what is wrong with the question files.
    """

    def __init__(
        self,
        *,
        root: str,
        prepared: str,
        videos: Mapping[str, int],
        vocabulary: Vocabulary,
        max_seconds: float,
        folder_fps: float,
        problems: Problems,
    ) -> None:
        paths, limits = walk(root, problems), (vocabulary, max_seconds, folder_fps)
        catalog = file_catalog(paths, root)
        self.files: dict[str, list[VideoFiles]] = {}
        self.questions: dict[str, list[VideoQuestions]] = {}
        recipes = {}

        def recipe(pair: tuple[VideoQuestions, VideoFiles]) -> Recipe:
            entry, video = json.dumps(entry_of(pair[0])), pair[1]
            key = files.fingerprint(
                entry, checksums(video.video, video.proposals, video.annotation, video.truth), video.problems, limits
            )
            return Recipe(functools.partial(_record, entry, video, *limits), key)

        for split in filter(videos.get, videos):
            with problems.collect():
                if asked := _questions(paths, root, split, videos[split], vocabulary, problems):
                    self.files[split], self.questions[split] = find_files(asked, catalog, paths), asked
                    pairs = list(zip(asked, self.files[split], strict=True))
                    recipes[split] = list(on_threads(recipe, pairs, f"{split} checksums"))
        super().__init__(recipes, prepared)

    def _features(self) -> dict[str, tfds.features.FeatureConnector]:
        text = tfds.features.Tensor(shape=(), dtype=np.str_)
        boxes = tfds.features.Tensor(shape=(None, None, 5), dtype=np.float32, encoding="bytes")
        return {"questions": text, "proposals": boxes, "problems": text}


def generated_clevrer(*, root: str, videos: Mapping[str, int], seed: int, **settings: Any) -> Clevrer:
    """Generates the videos that are missing, and gives their builder."""
    generate(Path(root), videos, seed, settings["vocabulary"])
    return Clevrer(root=root, videos=videos, **settings)


def generated_varied(*, root: str, videos: Mapping[str, int], seed: int, **settings: Any) -> Clevrer:
    """As `generated_clevrer`, for the world of varied cameras."""
    generate_varied(Path(root), videos, seed)
    return Clevrer(root=root, videos=videos, **settings)


def generated_towers(*, root: str, videos: Mapping[str, int], seed: int, **settings: Any) -> Clevrer:
    """As `generated_clevrer`, for the block towers."""
    generate_towers(Path(root), videos, seed)
    return Clevrer(root=root, videos=videos, **settings)


def _questions(
    paths: list[Path], root: str, split: str, count: int, vocabulary: Vocabulary, problems: Problems
) -> list[VideoQuestions]:
    names = [split + suffix for suffix in _QUESTION_SUFFIXES]
    candidates = preferred(without_exported([path for path in paths if path.name.lower() in names]))
    if len(candidates) != 1:
        remedy = "Keep one" if candidates else f"Add one, or set config.data.videos.{split} to 0"
        named = f"named {split}.json, {split}.csv or {split}.xlsx"
        raise InputError(f"{root} holds {len(candidates)} question files {named}. {remedy}.")
    asked = read_questions(candidates[0], vocabulary, problems, limit=count if count > 0 else None)
    if len(asked) < count and not problems.found:
        raise InputError(f"{candidates[0]} does not list {count} videos. Lower config.data.videos.{split}.")
    return asked


def _record(entry: str, video: VideoFiles, *limits: Any) -> dict[str, Any]:
    problems, proposals = inspect(video, *limits)
    boxes = np.zeros((1, 1, 5), np.float32) if proposals is None else proposals
    return {"questions": entry, "proposals": boxes, "problems": json.dumps(problems)}
