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
    """Finds each video by its name, and its other files by its number.

    Args:
        asked: The videos, with their questions.
        videos: The video files.
        others: Files among which to look for `proposal_N.json`, `annotation_N.json` and `truth_N.json`.

    Returns:
        The files of each of `asked`. A missing video is noted in its `problems`, and not raised.
    """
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
    paths: VideoFiles, vocabulary: Vocabulary, max_seconds: float, folder_fps: float
) -> tuple[list[str], Float[np.ndarray, "T D 5"] | None]:
    """Reads all of one video's files, and decodes every frame.

    Args:
        paths: As `find_files` gives them.
        vocabulary: The concepts that an annotation may use.
        max_seconds: The longest video allowed.
        folder_fps: The frame rate of a folder of frames.

    Returns:
        The files' problems, and the proposals' boxes and scores if there are any.
    """
    problems, frames, proposals = Problems(), 0, None
    problems.add(paths.problems)
    if paths.video:
        with problems.collect():
            frames = measure_video(paths.video, max_seconds, folder_fps)[1]
    if paths.proposals:
        with problems.collect():
            proposals = read_proposals(paths.proposals, str(paths.video))
            if len(proposals) < frames:
                raise InputError(
                    f"{paths.proposals} covers {len(proposals)} of its video's {frames} frames. Complete it."
                )
    if paths.annotation:
        with problems.collect():
            read_scene(paths.annotation, vocabulary)
    return problems.found, proposals
