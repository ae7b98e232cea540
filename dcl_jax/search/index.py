"""DCL's index of a folder, which holds each video's summary."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

from dcl_jax.data.layout import JSON_SUFFIXES, numbered
from dcl_jax.programs.matching import Summary
from dcl_jax.search.gallery import Gallery
from dcl_visa.errors import InputError
from dcl_visa.io import files
from dcl_visa.io.catalog import walk
from dcl_visa.io.index import Indexer, update_index, video_files
from dcl_visa.io.problems import Findings, Problems

ENCODING_VERSION = 2  # Raise it when the same video and weights come to give another summary.
_SCENE_FILE_VERSION = 1  # The same for a scene file.


@dataclasses.dataclass(frozen=True, eq=False)
class VideoIndex:
    """A folder's videos as `Model.index` found them. Its fields are internal."""

    paths: Sequence[Path]
    gallery: Gallery
    model: str


def index_folder(
    folder: files.PathLike,
    place: files.PathLike | None,
    identities: Sequence[str],
    summarize: Callable[[Path], Summary],
    fps: float,
    skip_bad: bool,
) -> VideoIndex:
    """Brings a folder's index up to date.

    Args:
        folder: Holds the videos.
        place: The folder for the index's file, or None for the user's cache.
        identities: The first stands for all that `summarize` depends on. The others did so in earlier releases.
        summarize: Encodes one video.
        fps: The rate of a folder of frames.
        skip_bad: Goes on without the videos that `summarize` refuses.

    Returns:
        The summaries of all the usable videos.
    """
    findings = Findings()
    paths = find_videos(folder, findings.skippable)
    indexer = Indexer(lambda path: _keys(path, identities), lambda path: summarize(path)._asdict())
    entries = update_index(folder, paths, place, indexer, fps, findings, skip_bad)
    return VideoIndex(list(entries), Gallery([Summary(**arrays) for arrays in entries.values()]), identities[0])


def find_videos(folder: files.PathLike, problems: Problems) -> list[Path]:
    """The video files at any depth. Only where there are none, the scene files, or else the folders of frames."""
    paths = walk(folder, problems)
    found = video_files(paths) or list(numbered(paths, "sim|annotation").values()) or [*filter(Path.is_dir, paths)]
    if not found:
        problems.raise_if_any()
        raise InputError(f"{folder} holds no videos, folders of frames or scene files. Check the path.")
    return found


def _keys(path: Path, identities: Sequence[str]) -> list[str]:
    """What a valid summary may be stored under. No change to perception outdates a scene file's."""
    if path.name.lower().endswith(JSON_SUFFIXES):
        return [f"{_SCENE_FILE_VERSION}:{identity}" for identity in identities]
    return [f"{ENCODING_VERSION}:{identities[0]}"]
