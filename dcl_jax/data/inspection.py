"""Finds each video's files, and reads them through before any long work."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.layout import numbered
from dcl_jax.data.proposals import read_proposals
from dcl_jax.data.questions import VideoQuestions
from dcl_jax.data.scenes import read_scene
from dcl_visa.errors import InputError
from dcl_visa.io.catalog import Catalog
from dcl_visa.io.problems import Problems
from dcl_visa.io.video import measure_video


class VideoFiles(NamedTuple):
    video: Path | None
    proposals: Path | None = None
    annotation: Path | None = None  # This and the truth are for evaluation and DCL-Oracle alone.
    truth: Path | None = None
    problems: tuple[str, ...] = ()  # Why there is no video.


def find_files(asked: Sequence[VideoQuestions], videos: Catalog[Path], others: Sequence[Path]) -> list[VideoFiles]:
    """A video is found by its name, and its other files by its number."""
    videos.require_any([video.video_filename for video in asked])
    beside = [numbered(others, prefix) for prefix in ("proposal", "annotation", "truth")]
    found = []
    for video in asked:
        proposals, annotation, truth = (paths.get(video.scene_index) for paths in beside)
        try:
            found.append(VideoFiles(videos.find(video.video_filename), proposals, annotation, truth))
        except InputError as error:
            found.append(VideoFiles(None, problems=(str(error),)))
    return found


def inspect(
    own: VideoFiles, vocabulary: Vocabulary, max_seconds: float, folder_fps: float
) -> tuple[list[str], Float[np.ndarray, "T D 5"] | None]:
    """Gives the files' problems, and the proposals."""
    problems, frames, proposals = Problems(), 0, None
    problems.add(own.problems)
    if own.video:
        with problems.noting():
            frames = measure_video(own.video, max_seconds, folder_fps)[1]
    if own.proposals:
        with problems.noting():
            proposals = read_proposals(own.proposals, str(own.video))
            if len(proposals) < frames:
                raise InputError(
                    f"{own.proposals} covers {len(proposals)} of its video's {frames} frames. Complete it."
                )
    if own.annotation:
        with problems.noting():
            read_scene(own.annotation, vocabulary)
    return problems.found, proposals
