"""What is known of each video: a folder of features with a file of detections, or a file of captions."""

import dataclasses
import math
import zipfile
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Float

from dcl_visa import files
from dcl_visa.errors import InputError
from dcl_visa.fields import field, list_field, malformed, name_field, number, require_distinct, text_field
from visa_jax.formats.annotations import Query

CAPTION_SECONDS = 2.0
_SLIVER = 0.25  # A rest of the video that is shorter, as a share of a caption, gets no caption.
LEVELS = ("objects", "actions")


class Detection(NamedTuple):
    level: str
    label: str
    start: float
    end: float
    score: float


class Clip(NamedTuple):
    """A video and its queries. It has either features or captions."""

    queries: tuple[Query, ...]
    features: Float[np.ndarray, "t F"] | None  # Evenly spread over the duration.
    captions: tuple[str, ...]  # The same.
    detections: tuple[Detection, ...]


class ClipSource(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Clip: ...

    def features(self, index: int, /) -> Float[np.ndarray, "t F"]:
        """All that a training step reads, without the cost of the rest."""


@dataclasses.dataclass(frozen=True)
class Clips:
    """Clips in the user's own files."""

    queries: Sequence[tuple[Query, ...]]
    feature_files: dict[str, Path]
    captions: dict[str, tuple[str, ...]]
    detections: dict[str, tuple[Detection, ...]]

    def __len__(self) -> int:
        return len(self.queries)

    def __getitem__(self, index: int) -> Clip:
        video = self.queries[index][0].video
        features = self.features(index) if self.feature_files else None
        return Clip(self.queries[index], features, self.captions.get(video, ()), self.detections.get(video, ()))

    def features(self, index: int) -> Float[np.ndarray, "t F"]:
        return read_features(self.feature_files[self.queries[index][0].video])


@dataclasses.dataclass(frozen=True)
class Subset:
    clips: ClipSource
    indices: Sequence[int]

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> Clip:
        return self.clips[self.indices[index]]

    def features(self, index: int) -> Float[np.ndarray, "t F"]:
        return self.clips.features(self.indices[index])


def open_clips(
    queries: Sequence[Query],
    features: files.PathLike | None = None,
    detections: files.PathLike | None = None,
    captions: files.PathLike | None = None,
) -> Clips:
    """Refuses a video that any of the given sources lacks."""
    if bool(features) == bool(captions) or (captions and detections):
        raise InputError("Give either captions, or features with or without detections.")
    by_video: dict[str, list[Query]] = {}
    for query in queries:
        by_video.setdefault(query.video, []).append(query)

    def entries(path: files.PathLike | None, read: Callable[[Any], dict[str, Any]]) -> dict[str, Any]:
        found = read(path) if path else {}
        if path and (missing := [video for video in by_video if video not in found]):
            names = ", ".join(missing[:3]) + (f" and {len(missing) - 3} more" if len(missing) > 3 else "")
            raise InputError(f"{path} has nothing for the video {names}. Add it, or remove its queries.")
        return {video: found[video] for video in by_video if found}

    def parse_lines(parse: Callable[[Any, float, str], Any]) -> Callable[[Any], dict[str, Any]]:
        def read(path: files.PathLike) -> dict[str, Any]:
            lines = [(name_field(record, "vid", where), record, where) for where, record in files.read_json_lines(path)]
            require_distinct((video for video, *_ in lines), "vid", str(path))
            return {
                video: parse(record, by_video[video][0].duration, f"{where} ({video})")
                for video, record, where in lines
                if video in by_video
            }

        return read

    return Clips(
        [tuple(own) for own in by_video.values()],
        entries(features, _feature_files),
        entries(captions, parse_lines(_captions)),
        entries(detections, parse_lines(_detections)),
    )


def read_features(path: Path) -> Float[np.ndarray, "t F"]:
    try:
        with files.reading(path) as file:
            stored = np.load(file, allow_pickle=False)
            values = np.asarray(stored if isinstance(stored, np.ndarray) else stored["features"], np.float32)
    except InputError:
        raise
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error, NotImplementedError):
        raise malformed(str(path), "expected an array of numbers, in a .npz under the key 'features'") from None
    if values.ndim < 2 or not values.size or values[0].size != max(values.shape[1:]):
        raise malformed(str(path), f"expected a vector for each time, not the shape {values.shape}")
    if not np.isfinite(values).all():
        raise malformed(str(path), "some of its numbers are not finite")
    return values.reshape(len(values), -1)


def _feature_files(folder: files.PathLike) -> dict[str, Path]:
    if not Path(folder).is_dir():
        raise InputError(f"{folder} is not a folder. Give one that holds VIDEO.npy or VIDEO.npz for each video.")
    paths = [path for path in Path(folder).iterdir() if path.suffix.lower() in (".npy", ".npz")]
    require_distinct((path.stem for path in paths), "the video", str(folder))
    return {path.stem: path for path in paths}


def _captions(record: Any, duration: float, where: str) -> tuple[str, ...]:
    """A list that is one too long or too short is cut, or its last caption repeated."""
    captions = list_field(record, "captions", where)
    if not all(isinstance(caption, str) for caption in captions):
        raise malformed(where, "'captions' must be a list of texts")
    seconds = number(record.get("seconds", CAPTION_SECONDS), "seconds", where)
    count = max(math.ceil(duration / seconds - _SLIVER), 1) if seconds > 0 else 0
    if not count or not captions or abs(len(captions) - count) > 1:
        cause = f"{len(captions)} captions of {seconds:g} 'seconds' each do not fill its {duration:g} seconds"
        raise malformed(where, cause)
    captions = [own.strip() and text_field({"caption": own}, "caption", where) for own in captions]
    return tuple(" ".join(caption.split()) for caption in (captions + captions[-1:])[:count])


def _detections(record: Any, duration: float, where: str) -> tuple[Detection, ...]:
    found = []
    for segment in list_field(record, "segments", where):
        start, end = (number(field(segment, key, where), key, where) for key in ("start", "end"))
        if end < start:
            raise malformed(where, f"a segment ends at {end:g}, before its start at {start:g}")
        if start > 1.1 * duration + 2:  # Durations in annotations are rough.
            raise malformed(where, f"a segment starts at {start:g}, and the video lasts {duration:g} seconds")
        if unknown := [key for key in segment if key not in ("start", "end", *LEVELS)]:
            raise malformed(where, f"a segment has {unknown[0]!r}, and may have only start, end, objects and actions")
        for level in LEVELS:
            for entry in list_field(segment, level, where) if segment.get(level) is not None else []:
                label = " ".join(text_field(entry, "label", where).lower().replace("_", " ").split())
                if (score := number(entry.get("score", 1), "score", where)) < 0:
                    raise malformed(where, f"'score' must be at least 0, as a probability is, not {score:g}")
                found.append(Detection(level, label, start, end, score))
    return tuple(found)
