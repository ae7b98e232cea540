"""Finds a video's files by name, however people have arranged and spelt them."""

import copy
import difflib
import os
import unicodedata
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, Generic, TypeVar

from dcl_visa.errors import InputError
from dcl_visa.io import archives
from dcl_visa.io.files import PathLike
from dcl_visa.io.problems import Problems, gathering

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
    *(".wmv", ".asf", ".flv", ".ogv", ".3gp", ".mxf", ".vob", ".gif", ".y4m", ".h264"),
)
Entry = TypeVar("Entry")


def walk(folder: PathLike, problems: Problems | None = None) -> list[Path]:
    """Lists the files below a folder, through links and zips.

    Args:
        folder: A folder or a zip.
        problems: Gets each broken zip in the folder, and the walk goes on. Without it, the first is raised.

    Returns:
        The paths, without hidden ones. A folder of frames stands for its images.
    """
    if archives.is_archive(Path(folder)):
        return [path for path in archives.members(Path(folder)) if not path.name.startswith(".")]
    if not os.path.isdir(folder):
        raise InputError(f"{folder} is not a folder. Check the path.")
    found, visited = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (place := os.path.realpath(parent)) in visited:
            folders.clear()
            continue
        visited.add(place)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        names = [name for name in names if not name.startswith(".")]
        others = [Path(parent, name) for name in names if not name.lower().endswith(IMAGE_SUFFIXES)]
        found += [Path(parent)] * (len(others) < len(names))
        found += [path for path in others if not archives.is_archive(path)]
        for archive in filter(archives.is_archive, others):
            with gathering(problems):
                found += walk(archive)
    return sorted(found)


def preferred(paths: Iterable[Path]) -> list[Path]:
    """People keep an archive beside its contents, and frames beside their video. A plain file comes first."""
    ranks = {path: (path.is_dir(), archives.archive_of(path) is not None) for path in paths}
    return [path for path, rank in ranks.items() if rank == min(ranks.values())]


class Catalog(Generic[Entry]):
    """Entries by video id. An id may add or lack "v_" and a video's suffix, and as a last resort differ in case.

    No other near miss is taken, since video_00012 is as near as can be to video_00013.

    Args:
        entries: Each entry after its name.
        where: The file or folder that holds them, for messages.
        choose: Narrows down the entries that share a name.
    """

    def __init__(
        self,
        entries: Iterable[tuple[str, Entry]],
        where: object,
        choose: Callable[[list[Entry]], list[Entry]] = list,
    ) -> None:
        self.where, self.choose = where, choose
        self._exact: dict[str, list[Entry]] = {}
        self._loose: dict[str, list[Entry]] = {}
        self._folders: set[str] = set()
        for name, entry in entries:
            self._folders.update(_folded(name).split("/")[-2:-1])
            for key in dict.fromkeys((name, _stem(name))):
                self._exact.setdefault(key, []).append(entry)
                self._loose.setdefault(_folded(key), []).append(entry)

    def matches(self, video: str) -> list[Entry]:
        """The entries for the closest spelling of the id that has any."""
        *paths, name = tails(video)
        spellings = [spelling for path in paths for spelling in (path, _stem(path))]
        # If there is a folder test, then test/1.mp4 is in it or is missing. It is never train/1.mp4.
        if not paths or _folded(paths[-1]).partition("/")[0] not in self._folders:
            spellings += name, (stem := _stem(name)), f"v_{stem}", stem.removeprefix("v_")
        found = [self._exact.get(key) for key in spellings] + [self._loose.get(_folded(key)) for key in spellings]
        return self.choose(next(filter(None, found), []))

    def find(self, video: str) -> Entry:
        """The video's one entry. None, or several, is an InputError."""
        if not (found := self.matches(video)):
            raise InputError(f"{self.where} has nothing for the video {video}. Add it, or correct the name.")
        if len(found) > 1:
            places = " and ".join(f"{entry!s:.200}" for entry in found[:2])
            raise InputError(f"The video {video} appears {len(found)} times, as {places}. Keep one of them.")
        return found[0]

    def map(self, wrap: Callable[[Entry], Any]) -> "Catalog[Any]":
        """The same catalog, whose results pass through `wrap`."""
        wrapped = copy.copy(self)
        wrapped.choose = lambda entries: list(map(wrap, self.choose(entries)))
        return wrapped

    def require_any(self, videos: Collection[str]) -> None:
        """A wrong folder gets one message, and not one for each video."""
        if len(videos) > 1 and not any(map(self.matches, videos)):
            video = next(iter(videos))
            nearest = difflib.get_close_matches(video, self._exact, n=1, cutoff=0)
            raise InputError(
                f"{self.where} has nothing for any of the {len(videos)} videos, such as {video}: "
                f"it has {f'such as {nearest[0]}' if nearest else 'none'}. Check the path and the names."
            )


def file_catalog(paths: Iterable[Path], folder: PathLike, name_of: Callable[[Path], Path] = Path) -> Catalog[Path]:
    """Each file by its name, with any of its folders below `folder`."""
    entries = ((key, path) for path in paths for key in tails(name_of(path).relative_to(folder).as_posix()))
    return Catalog(entries, folder, preferred)


def video_catalog(folder: PathLike, problems: Problems | None = None) -> Catalog[Path]:
    """The videos and the folders of frames that `walk` finds, by id."""
    return file_catalog(walk(folder, problems), folder)


def tails(path: str) -> list[str]:
    """For "a/b/c": itself, "b/c" and "c"."""
    parts = path.replace("\\", "/").removeprefix("./").split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def plain_name(video: str) -> str:
    """The same for the spellings of one id, short of letter case."""
    return _stem(video).removeprefix("v_")


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(VIDEO_SUFFIXES) else name


def _folded(name: str) -> str:
    """macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name).casefold()
