"""Finds each video's files, and reads them through before any long work."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.box_files import read_box_file
from dcl_jax.data.given_boxes import labelled_boxes
from dcl_jax.data.layout import numbered
from dcl_jax.data.proposals import read_proposals
from dcl_jax.data.questions import VideoQuestions
from dcl_jax.data.scenes import read_scene
from dcl_visa.errors import InputError
from dcl_visa.io.catalog import Catalog, tails
from dcl_visa.io.decoding import decode_frames
from dcl_visa.io.problems import Problems
from dcl_visa.io.video import measure_video

_BOXES, _BOX_SUFFIXES = "boxes", (".json", ".txt", ".csv", ".tsv", ".xlsx")


class VideoFiles(NamedTuple):
    video: Path | None
    proposals: Path | None = None  # CLEVRER's, or a file of boxes.
    annotation: Path | None = None  # This and the truth are for evaluation and DCL-Oracle alone.
    truth: Path | None = None
    problems: tuple[str, ...] = ()  # Why there is no video.


def find_files(asked: Sequence[VideoQuestions], videos: Catalog[Path], others: Sequence[Path]) -> list[VideoFiles]:
    """Finds each video by its name, and its other files by its number.

    Args:
        asked: The videos, with their questions.
        videos: The video files.
        others: Files among which to look for `proposal_N.json`, `annotation_N.json` and `truth_N.json`, and for
            files of boxes: those in a folder named `boxes` that have a video's name.

    Returns:
        The files of each of `asked`. A missing video is noted in its `problems`, and not raised.
    """
    videos.require_any([video.video_filename for video in asked])
    beside = [numbered(others, prefix) for prefix in ("proposal", "annotation", "truth")]
    boxes, found = _box_files(others), []
    for video in asked:
        proposals, annotation, truth = (paths.get(video.scene_index) for paths in beside)
        try:
            path = videos.find(video.video_filename)
            proposals = proposals or (boxes.find(video.video_filename) if boxes.matches(video.video_filename) else None)
            found.append(VideoFiles(path, proposals, annotation, truth))
        except InputError as error:
            found.append(VideoFiles(None, problems=(str(error),)))
    return found


def _box_files(paths: Sequence[Path]) -> Catalog[Path]:
    """Each by its path below the folder, without its suffix."""
    inside = [path for path in paths if path.suffix.lower() in _BOX_SUFFIXES and _BOXES in path.parts[-3:-1]]
    names = ((path.with_suffix("").as_posix().rpartition(f"{_BOXES}/")[2], path) for path in inside)
    return Catalog(((tail, path) for name, path in names for tail in tails(name)), f"The folder {_BOXES}")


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
    problems, frames, size, proposals = Problems(), 0, (0, 0), None
    problems.add(paths.problems)
    if paths.video:
        with problems.collect():
            frames = measure_video(paths.video, max_seconds, folder_fps)[1]
            size = next(decode_frames(paths.video, max_seconds, folder_fps)).size
    if paths.proposals and not numbered([paths.proposals], "proposal"):
        with problems.collect():
            file = read_box_file(paths.proposals)
            proposals = labelled_boxes(file, str(paths.proposals), size, frames).proposals if frames else None
    elif paths.proposals:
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
