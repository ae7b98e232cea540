"""One split of a data set, and what training derives from it and caches."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
from jaxtyping import Float, UInt8

from dcl_jax.data.inspection import VideoFiles
from dcl_jax.data.parsed_programs import Programs
from dcl_jax.data.questions import VideoQuestions, parse_questions
from dcl_jax.data.scenes import read_scene
from dcl_jax.dynamics.propnet import route
from dcl_jax.dynamics.propnet.rollouts import ScenePredictor
from dcl_jax.dynamics.propnet.trajectories import Trajectories, states_at, trajectories_of
from dcl_jax.dynamics.routes import Dynamics
from dcl_jax.encoder import VideoEncoder
from dcl_jax.parser.parser import Parser
from dcl_jax.perception.detections import Detections
from dcl_jax.perception.observation import NO_FRAMES, Observation
from dcl_jax.training.all_questions import imagined_record
from dcl_jax.training.concepts import answered_programs, from_record
from dcl_jax.training.detector import cut_windows
from dcl_jax.training.oracle import track_labels
from dcl_visa.errors import InputError
from dcl_visa.io.cache import CachedSource, Computed
from dcl_visa.training.preprocessing import materialize
from dcl_visa.training.task import Source

CACHE_VERSION = 4  # Raise it when the code comes to derive other arrays from the same inputs.
_log = logging.getLogger(__name__)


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
    """The first three sequences have an entry for every video. What is derived has one for each usable video."""

    name: str
    records: Source
    files: Sequence[VideoFiles]
    asked: Sequence[VideoQuestions]
    usable: Sequence[int]
    programs: Programs  # Given ones, in place of the parser's.
    identity: str  # Of the prepared data set.
    data: Mapping[str, Any]  # The config's section.

    @functools.cached_property
    def questions(self) -> list[VideoQuestions]:
        return [self.asked[index] for index in self.usable]

    def files_of(self, index: int) -> VideoFiles:
        return self.files[self.usable[index]]

    def frames(self, index: int, encoder: VideoEncoder) -> UInt8[np.ndarray, "T H W 3"]:
        """Decoded anew, and only for a model that reads whole frames."""
        if not encoder.config.concepts.frame_features:
            return NO_FRAMES
        return encoder.read(self._path(index), self.data["folder_fps"]).frames

    def windows(self, encoder: VideoEncoder, seed: int) -> Source:
        """The detector's training images."""

        def compute(index: int) -> Mapping[str, Any]:
            video = encoder.read(self._path(index), self.data["folder_fps"])
            proposals = encoder.in_pixels(self._proposals(index), video, self._name(index))
            return cut_windows(video.frames, proposals, np.random.default_rng([seed, index]))

        return self._derive("windows", compute, encoder.config.fps, encoder.config.camera, seed)

    def detections(self, encoder: VideoEncoder) -> Source:
        stored = self._watched(encoder)
        return Computed(lambda index: Detections(*map(stored[index].get, Detections._fields)), len(stored))

    def appearances(self, encoder: VideoEncoder) -> Float[np.ndarray, "B F"]:
        stored = self._watched(encoder)
        return np.stack([stored[index]["appearance"] for index in range(len(stored))])

    def pictures(self, encoder: VideoEncoder) -> Source:
        """A ResNet's would fill 15 MB a video, so they are not cached."""
        config = encoder.config

        def compute(index: int) -> Mapping[str, Any]:
            return {"pictures": encoder.pictures(self.frames(index, encoder))}

        if config.concepts.has_resnet or not config.concepts.frame_features:
            return Computed(compute, len(self.usable))
        return self._derive("pictures", compute, config.fps, config.camera, config.concepts.sampled_frames)

    def tracks(self, index: int, encoder: VideoEncoder, tracks: Any) -> Any:
        """With `skip_bad`, a video with too many objects is left with none."""
        try:
            encoder.check_count(tracks, self._name(index))
        except InputError as error:
            if not self.data["skip_bad"]:
                raise InputError(f"{error} Or set config.data.skip_bad, in a new workdir.") from None
            _log.warning("Skipped: %s", error)
            return tracks[:0]
        return tracks

    def observations(self, encoder: VideoEncoder, *, refined: bool, oracle: bool) -> CachedSource:
        """Tracks by eq. 1, or if `refined` by eq. 2, with the oracle's labels where it is asked for."""
        stored = self.detections(encoder)

        def compute(index: int) -> Mapping[str, Any]:
            detections = stored[index]
            attributes = encoder.attributes(detections, self.frames(index, encoder)) if refined else None
            tracks = self.tracks(index, encoder, encoder.track(detections, attributes))
            observation = encoder.observe(detections, tracks)
            record = vars(observation) | {"tracks": tracks}
            if not oracle:
                return record
            annotation = read_scene(cast(Path, self.files_of(index).annotation), encoder.vocabulary)
            return record | track_labels(observation, annotation, encoder.config.camera)

        key = self._detection_key(encoder), encoder.config, oracle, refined and encoder.params["concepts"]
        return self._derive(f"stage {1 + refined} tracks", compute, key, self.data["skip_bad"])

    def trajectories(
        self, encoder: VideoEncoder, observations: CachedSource, scene_predictor: ScenePredictor
    ) -> CachedSource:
        """What PropNet learns from: the same tracks, with their patches."""
        stored, coordinates, stride = (
            self.detections(encoder),
            scene_predictor.coordinates,
            scene_predictor.config.stride,
        )

        def compute(index: int) -> Mapping[str, Any]:
            record = observations[index]
            trajectories = trajectories_of(stored[index], record["tracks"], from_record(Observation, record), stride)
            return trajectories._asdict() | {
                "states": states_at(trajectories, coordinates, np.arange(int(record["length"])))
            }

        return self._derive("patches", compute, observations.folder.name, coordinates, stride)

    def rollouts(self, trajectories: CachedSource, dynamics: Dynamics, objects: int) -> Source:
        """The paper's predicted scenes: empty ones for a video with over `objects` tracks, or with too many frames."""
        scene_predictor, params = dynamics.scene_predictor, dynamics.params["propnet"]

        def compute(index: int) -> Mapping[str, Any]:
            record = trajectories[index]
            own = Trajectories(*(record[name] for name in Trajectories._fields))
            count, length = own.visible.shape
            if count > objects or length > route.MAX_FRAMES:
                message = "%s has %d tracks in %d frames, too many for stage 4. It teaches only by what was observed."
                _log.warning(message, self._name(index), count, length)
                own = Trajectories(*(part[:0, :1] for part in own))
            last = dynamics.config.last_frame(own.visible.shape[1] - 1)
            return imagined_record(scene_predictor(params, own, objects, last, None))

        key = trajectories.folder.name, scene_predictor, params, dynamics.config.future_frames, objects
        return self._derive("rollouts", compute, key)

    def answered_programs(self, parser: Parser) -> Source:
        """The answers, with programs from the parser: the data set's own programs teach only the parser."""

        def compute(index: int) -> Mapping[str, Any]:
            return answered_programs(parse_questions(parser, [self.questions[index]])[0], parser.vocabulary)

        return self._derive("lessons", compute, parser.config, parser.vocabulary, parser.words, parser.params)

    def _watched(self, encoder: VideoEncoder) -> Source:
        def compute(index: int) -> Mapping[str, Any]:
            given = self._proposals(index) if self.data["use_proposals"] else None
            watched = encoder.watch(self._path(index), given, self.data["folder_fps"])
            return watched.detections._asdict() | {"appearance": watched.appearance}

        return self._derive("detections", compute, self._detection_key(encoder))

    def _derive(self, what: str, compute: Callable[[int], Mapping[str, Any]], *key: Any) -> CachedSource:
        folder = f"{self.data['cache']}/{what.replace(' ', '_')}"
        key = CACHE_VERSION, self.identity, self.name, list(self.usable), *key
        return materialize(range(len(self.usable)), compute, folder, key, f"{self.name} {what}")

    def _detection_key(self, encoder: VideoEncoder) -> tuple[Any, ...]:
        config = encoder.config
        return config.fps, config.camera, self.data["use_proposals"] or encoder.params["detector"]

    def _name(self, index: int) -> str:
        return self.questions[index].video_filename

    def _path(self, index: int) -> Path:
        return cast(Path, self.files_of(index).video)

    def _proposals(self, index: int) -> Float[np.ndarray, "T D 5"]:
        return self.records[self.usable[index]]["proposals"]
