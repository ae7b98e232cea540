"""One split of a data set: its videos, their detections, and a cache for whatever a stage derives from them."""

import dataclasses
import functools
import inspect
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from jaxtyping import Float, Int, UInt8

from dcl_jax.data.inspection import VideoFiles
from dcl_jax.data.parsed_programs import Programs
from dcl_jax.data.picture import Picture
from dcl_jax.data.questions import VideoQuestions
from dcl_jax.encoding.encoder import VideoEncoder
from dcl_jax.perception.observation import NO_FRAMES
from dcl_visa.errors import InputError
from dcl_visa.io.cache import CachedSource, on_threads
from dcl_visa.training.preprocessing import materialize, on_demand
from dcl_visa.training.task import Source

CACHE_VERSION = 10  # Raise it when the code comes to derive other arrays from the same inputs.
Record = Mapping[str, Any]  # One video's arrays, by name.
Fields = TypeVar("Fields")
_log = logging.getLogger(__name__)


def from_record(kind: Callable[..., Fields], record: Record) -> Fields:
    """Builds a dataclass or a named tuple from its fields in a record."""
    return kind(**{name: record[name] for name in _fields(kind)})


@functools.cache
def _fields(kind: Callable[..., Any]) -> tuple[str, ...]:
    return tuple(inspect.signature(kind).parameters)


@dataclasses.dataclass(frozen=True)
class Merged:
    """The records of several sources, joined field by field."""

    sources: tuple[Source, ...]

    def __len__(self) -> int:
        return len(self.sources[0])

    def __getitem__(self, index: int) -> Record:
        return {name: value for source in self.sources for name, value in source[index].items()}


@dataclasses.dataclass(frozen=True)
class Split:
    """An `index` counts only the usable videos. The `all_` sequences also hold the missing and damaged ones."""

    name: str
    all_records: Source  # Of the prepared data set.
    all_files: Sequence[VideoFiles]
    all_questions: Sequence[VideoQuestions]
    usable: Sequence[int]
    given_programs: Programs  # In place of the parser's.
    identity: str  # Of the prepared data set.
    data: Mapping[str, Any]  # The config's section.

    def __len__(self) -> int:
        return len(self.usable)

    @functools.cached_property
    def questions(self) -> list[VideoQuestions]:
        return [self.all_questions[index] for index in self.usable]

    def files(self, index: int) -> VideoFiles:
        return self.all_files[self.usable[index]]

    def video_name(self, index: int) -> str:
        return self.questions[index].video_filename

    def proposals(self, index: int) -> Float[np.ndarray, "T D 5"]:
        return self.all_records[self.usable[index]]["proposals"]

    def picture(self, index: int, encoder: VideoEncoder) -> Picture:
        return encoder.open(cast(Path, self.files(index).video), self.data["folder_fps"])

    def frames(self, index: int, encoder: VideoEncoder) -> UInt8[np.ndarray, "T H W 3"]:
        """Decoded anew, and only for a model that reads whole frames."""
        return self.picture(index, encoder).read().frames if encoder.config.concepts.frame_features else NO_FRAMES

    def cached(self, name: str, compute: Callable[[int], Record], *key: Any) -> CachedSource:
        """Each video's `compute(index)`, kept on disk. `key` must hold all that it depends on, besides the split."""
        return materialize(range(len(self)), compute, *self._place(name, key), f"{self.name} {name}")

    def detections(self, encoder: VideoEncoder) -> CachedSource:
        """Each video's `Detections` and `source_frames`. Some have the `appearance`, to save a decoding."""
        detect, key = self._detection(encoder)
        return self.cached("detections", detect, *key)

    def detections_on_demand(self, encoder: VideoEncoder) -> Source:
        """The same, for a single pass. Detecting releases the GIL, so tracking can run beside it."""
        detect, key = self._detection(encoder)
        return on_demand(range(len(self)), detect, *self._place("detections", key))

    def _place(self, name: str, key: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
        folder = f"{self.data['cache']}/{name.replace(' ', '_')}"
        return folder, (CACHE_VERSION, self.identity, self.name, list(self.usable), *key)

    def _detection(self, encoder: VideoEncoder) -> tuple[Callable[[int], Record], tuple[Any, ...]]:
        """How to detect in a video, and all that the result depends on."""
        config, use_proposals = encoder.config, self.data["use_proposals"]
        has_appearance = self.name == "train" and not (config.any_camera or use_proposals)

        def detect(index: int) -> Record:
            proposals = self.proposals(index) if use_proposals else None
            video = encoder.detect(picture := self.picture(index, encoder), proposals)
            appearance = {"appearance": encoder.appearance(picture)} if has_appearance else {}
            return video.detections._asdict() | {"source_frames": video.source_frames} | appearance

        return detect, (*config.sizing, use_proposals or encoder.params["detector"])

    def appearances(self, encoder: VideoEncoder) -> Float[np.ndarray, "B F"]:
        """Each training video's, as the encoder's detector sees it."""
        config, detected = encoder.config, None if self.data["use_proposals"] else self.detections(encoder)

        def measure(index: int) -> Record:
            if detected is None:
                return {"appearance": encoder.appearance(self.picture(index, encoder))}
            return {"appearance": detected[index]["appearance"]}

        records = self.cached("appearances", measure, config.fps, config.camera, encoder.params["detector"])
        return np.stack(list(on_threads(lambda index: records[index]["appearance"], range(len(self)))))

    def checked_tracks(
        self, index: int, encoder: VideoEncoder, tracks: Int[np.ndarray, "N T"]
    ) -> Int[np.ndarray, "n T"]:
        """Refuses a video with too many objects, or with `skip_bad` leaves it with none."""
        try:
            encoder.check_count(len(tracks), self.video_name(index))
        except InputError as error:
            if not self.data["skip_bad"]:
                raise InputError(f"{error} Or set config.data.skip_bad, in a new workdir.") from None
            _log.warning("Skipped: %s", error)
            return tracks[:0]
        return tracks
