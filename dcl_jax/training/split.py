"""One split of a data set, and what training derives from it and caches."""

import dataclasses
import functools
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from dcl_jax.dynamics import learned
from dcl_jax.dynamics.footage import Coordinates, Footage, footage_of, states_at
from dcl_jax.dynamics.routes import Dynamics
from dcl_jax.formats.questions import VideoQuestions, parse_video_questions
from dcl_jax.formats.scenes import parse_scene
from dcl_jax.oracle import track_labels
from dcl_jax.parser.parser import Parser
from dcl_jax.perceiver import Perceiver
from dcl_jax.perception.detections import Detections
from dcl_jax.perception.observation import Observation
from dcl_jax.scene import Scene
from dcl_jax.tasks.concepts import lessons, pick
from dcl_jax.tasks.detector import cut_windows
from dcl_jax.tasks.foresight import imagined_record
from dcl_jax.vocabulary import Vocabulary
from dcl_visa.cache import CachedSource, materialize
from dcl_visa.errors import InputError
from dcl_visa.task import Source
from dcl_visa.video import Video

CACHE_VERSION = 1  # Raise it when the code comes to derive other arrays from the same inputs.


@dataclasses.dataclass(frozen=True)
class Merged:
    """The records of several sources, joined field by field."""

    sources: tuple[Source, ...]

    def __len__(self) -> int:
        return len(self.sources[0])

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {name: value for source in self.sources for name, value in source[index].items()}


@dataclasses.dataclass(frozen=True)
class Split:
    name: str
    records: Source
    identity: str  # Of the prepared data set.
    cache: str
    use_proposals: bool  # In place of the detector.

    @functools.cached_property
    def questions(self) -> list[VideoQuestions]:
        entries = (json.loads(self.records[index]["questions"]) for index in range(len(self.records)))
        return [parse_video_questions(entry, f"The {self.name} split") for entry in entries]

    def annotation(self, index: int, vocabulary: Vocabulary) -> Scene | None:
        text = self.records[index]["annotation"]
        return parse_scene(json.loads(text), vocabulary, f"The annotation of {self._name(index)}") if text else None

    def windows(self, perceiver: Perceiver, seed: int) -> Source:
        """The detector's training images."""

        def compute(index: int) -> Mapping[str, Any]:
            video = self._video(index, perceiver)
            return cut_windows(video.frames, self._given(index, video, perceiver), np.random.default_rng([seed, index]))

        return self._derive("windows", compute, perceiver.config.fps, perceiver.config.camera, seed)

    def detections(self, perceiver: Perceiver) -> Source:
        def compute(index: int) -> Mapping[str, Any]:
            video = self._video(index, perceiver)
            given = self._given(index, video, perceiver) if self.use_proposals else None
            return perceiver.detect(video.frames, given)._asdict()

        return self._derive("detections", compute, self._detection_key(perceiver))

    def observations(self, perceiver: Perceiver, *, refined: bool, oracle: bool) -> CachedSource:
        """Tracks by eq. 1, or if `refined` by eq. 2, with the oracle's labels where it is asked for."""
        stored = self.detections(perceiver)

        def compute(index: int) -> Mapping[str, Any]:
            detections = Detections(**stored[index])
            tracks = perceiver.track(detections, refined)
            observation = perceiver.observe(detections, tracks, self._name(index))
            record = vars(observation) | {"tracks": tracks}
            if not oracle:
                return record
            if (annotation := self.annotation(index, perceiver.vocabulary)) is None:
                raise InputError(f"DCL-Oracle needs an annotation for {self._name(index)}. Add it, or drop the oracle.")
            return record | track_labels(observation, annotation, perceiver.config.camera)

        key = self._detection_key(perceiver), perceiver.config, oracle, refined and perceiver.params["concepts"]
        return self._derive(f"stage {1 + refined} tracks", compute, key)

    def footage(self, perceiver: Perceiver, observations: CachedSource, coordinates: Coordinates) -> CachedSource:
        """What PropNet learns from: the same tracks, with their patches."""
        stored = self.detections(perceiver)

        def compute(index: int) -> Mapping[str, Any]:
            record = observations[index]
            footage = footage_of(Detections(**stored[index]), record["tracks"], pick(Observation, record))
            return footage._asdict() | {"states": states_at(footage, coordinates, np.arange(int(record["length"])))}

        return self._derive("patches", compute, observations.folder.name, coordinates)

    def rollouts(self, footage: CachedSource, dynamics: Dynamics, objects: int) -> Source:
        """The paper's predicted scenes: empty ones for a video with over `objects` tracks, or with too many frames."""
        imagination, params = dynamics.imagination, dynamics.params["propnet"]

        def compute(index: int) -> Mapping[str, Any]:
            record = footage[index]
            own = Footage(*(record[name] for name in Footage._fields))
            count, length = own.visible.shape
            if count > objects or length > learned.MAX_FRAMES:
                own = Footage(*(part[:0, :1] for part in own))
            last = dynamics.config.last_frame(own.visible.shape[1] - 1)
            return imagined_record(imagination(params, own, objects, last, None))

        key = footage.folder.name, imagination, params, dynamics.config.future_frames, objects
        return self._derive("rollouts", compute, key)

    def lessons(self, parser: Parser) -> Source:
        """The answers, with programs from the parser: the data set's own programs teach only the parser."""

        def compute(index: int) -> Mapping[str, Any]:
            return lessons(parser.parse_questions([self.questions[index]])[0], parser.vocabulary)

        return self._derive("lessons", compute, parser.config, parser.vocabulary, parser.words, parser.params)

    def _derive(self, what: str, compute: Callable[[int], Mapping[str, Any]], *key: Any) -> CachedSource:
        folder = f"{self.cache}/{what.replace(' ', '_')}"
        key = CACHE_VERSION, self.identity, self.name, *key
        return materialize(range(len(self.records)), compute, folder, key, f"{self.name} {what}")

    def _detection_key(self, perceiver: Perceiver) -> tuple[Any, ...]:
        config = perceiver.config
        thumbnails = config.concepts.frame_features and config.concepts.sampled_frames
        return config.fps, config.camera, thumbnails, self.use_proposals or perceiver.params["detector"]

    def _name(self, index: int) -> str:
        return self.questions[index].video_filename

    def _video(self, index: int, perceiver: Perceiver) -> Video:
        try:
            return perceiver.read(self.records[index]["video"])
        except InputError as error:
            raise InputError(f"{self._name(index)}: {error}") from None

    def _given(self, index: int, video: Video, perceiver: Perceiver) -> np.ndarray:
        return perceiver.in_pixels(self.records[index]["proposals"], video, self._name(index))
