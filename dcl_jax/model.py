"""A trained model: encode a video once, then describe it, ask about it or search it."""

import dataclasses
import functools
import logging
import os
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy.special import expit

from dcl_jax.asking import Question, Reply, answer_question, parse_question, program_question
from dcl_jax.concepts.arrays import check_answerable, check_values
from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.dynamics.forecast import Rollout
from dcl_jax.dynamics.propnet.trajectories import Trajectories
from dcl_jax.dynamics.routes import Dynamics, DynamicsConfig
from dcl_jax.encoded import EncodedVideo
from dcl_jax.encoding.encoder import VideoEncoder
from dcl_jax.encoding.reading import Sources, VideoReader
from dcl_jax.encoding.settings import PerceptionConfig
from dcl_jax.parser.kinds import build_parser
from dcl_jax.parser.names import named_parser, read_names
from dcl_jax.parser.parser import Parser, ParserConfig, Words
from dcl_jax.perception.domain import Domain
from dcl_jax.programs.language import Language
from dcl_jax.programs.matching import NEVER, Summary, summarize
from dcl_jax.programs.tables import Thresholds
from dcl_jax.reports.answer import answer_report
from dcl_jax.reports.overlay import check_overlay, write_overlay
from dcl_jax.reports.tracks import predicted_tracks
from dcl_jax.scene import Scene, end_frame
from dcl_jax.search.grounding import Expression, candidates, for_retrieval, locate, parse_expressions, referents
from dcl_jax.search.index import VideoIndex, index_folder
from dcl_visa.errors import InputError
from dcl_visa.io import export, files, versions
from dcl_visa.io.video import FOLDER_FPS
from dcl_visa.reports.page import Report
from dcl_visa.settings import build_settings
from dcl_visa.training.task import Params

MODEL_KIND = "dcl"
Video = EncodedVideo | Scene | files.PathLike  # A path is encoded anew at each call.
_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    perception: PerceptionConfig = dataclasses.field(default_factory=PerceptionConfig)
    parser: ParserConfig = dataclasses.field(default_factory=ParserConfig)
    dynamics: DynamicsConfig = dataclasses.field(default_factory=DynamicsConfig)


class Model:
    """A trained DCL, from `load`. Its results are the commands' JSON documents, and bad input raises `InputError`.

    Wherever a method takes a `video`, give the result of `encode`, a `Scene`, or a path to encode. The constructor is
    internal, as is each method whose docstring has no Args.

    Attributes:
        vocabulary: The concepts that the model knows.
    """

    def __init__(
        self, config: ModelConfig, vocabulary: Vocabulary, words: Words, params: Params, domains: Sequence[Domain]
    ) -> None:
        self.config, self.vocabulary, self.params, self.domains = config, vocabulary, params, tuple(domains)
        self.encoder = VideoEncoder(config.perception, vocabulary, params)
        self.reader = VideoReader(self.encoder, self.domains, config.dynamics.propnet.stride)
        self.parser = build_parser(config.parser, vocabulary, words, params["parser"])
        self._named_parser = functools.lru_cache(maxsize=8)(functools.partial(named_parser, self.parser))
        self.dynamics = Dynamics(config.dynamics, self.encoder.learner, params)
        self.thresholds = Thresholds(config.dynamics.threshold(False), config.dynamics.threshold(True))
        self._predicted: weakref.WeakKeyDictionary[EncodedVideo, Scene] = weakref.WeakKeyDictionary()

    def encode(
        self,
        video: files.PathLike,
        *,
        proposals: files.PathLike | None = None,
        boxes: files.PathLike | None = None,
        objects: str | Sequence[str] | None = None,
        fps: float = FOLDER_FPS,
        force: bool = False,
    ) -> EncodedVideo:
        """Detects and tracks the objects, and scores their concepts. It is the slow step, so do it once for a video.

        Args:
            video: A video file, a folder of frames, or a scene file.
            proposals: CLEVRER's proposal file, in the detector's place.
            boxes: COCO JSON, MOT text or a table, in the detector's place. With track ids, in the tracker's too.
            objects: The names of the objects to find, such as "white ball, red ball". Questions can then use them.
            fps: The rate of a folder of frames.
            force: Encodes even a video that the model would refuse. Its results then say why under `forced`.

        Returns:
            The video's `Scene`, with the input's own ids and frame numbers.

        Raises:
            InputError: If the video is damaged, past a limit, or shows what the model cannot read.
        """
        sources = Sources(proposals, boxes, () if objects is None else read_names(objects))
        encoded, perception = self.reader.read(video, sources, fps, force), self.config.perception
        return (
            encoded
            if encoded.boxes is None
            else dataclasses.replace(encoded, camera=perception.camera, fps=perception.fps)
        )

    def describe(self, video: Video, *, tracks: bool = False) -> dict[str, list[Any]]:
        """Lists what the model sees.

        Args:
            video: The video.
            tracks: Adds each object's `track` and `probabilities`, and each event's `probability`.

        Returns:
            The `objects`, and the `collisions`, `entries` and `exits` in time order. `cuts` has the frames at
            which a new shot starts.
        """
        return self._encoded(video).describe(tracks)

    def ask(self, video: Video, question: str, choices: Sequence[str] = (), *, tracks: bool = False) -> dict[str, Any]:
        """Parses a question, and runs its program on the video's scene. It raises rather than guesses.

        Args:
            video: The video.
            question: In English.
            choices: Answers or events to judge.
            tracks: Adds `predicted`: each `object_id` with its `track` in the future, or after the question's removal.

        Returns:
            The `answer`, any `choices` with a verdict on each, how the question was `understood`, and its `program`.
            About the future or a removal, a yes or no and each event that is offered have a `probability`.
        """
        return self.document(self.reply(parse_question(self._parser_of(video), question, choices), video), tracks)

    def run(self, video: Video, program: str | Sequence[str], choices: Sequence[str] = ()) -> dict[str, Any]:
        """As `ask`, with a program of your own in the question's place.

        Args:
            video: The video.
            program: Postfix tokens, in a list or with spaces between, such as a reply's `program`.
            choices: The options in English, if the program is a multiple-choice question's.

        Returns:
            The reply of `ask`, and the `steps`: each `token` with its `value`.
        """
        return self.reply(program_question(self._parser_of(video), program, choices), video).document()

    def explain(self, video: Video, question: str, choices: Sequence[str] = ()) -> Report:
        """Shows how `ask` comes to its reply.

        Args:
            video: The video.
            question: In English.
            choices: The options of a multiple-choice question.

        Returns:
            A page with the tracks, the events and the program's steps. Its `result` is the reply.
        """
        return self.report(self.reply(parse_question(self._parser_of(video), question, choices), video))

    def ground(self, video: Video, expression: str | Expression) -> dict[str, Any]:
        """Finds the one object or event that an expression names. It raises if there is none, or if there are several.

        Args:
            video: The video.
            expression: Such as "The first collision".

        Returns:
            The `object_ids`, with an object's `track` or an event's `frame_id` and `box`. If the pair collides more
            than once, that is its likeliest collision, and `other_frame_ids` has the rest.
        """
        expression, video = self.expression(expression, video), self._encoded(video)
        found, *repeats = referents(video, expression)
        others = {"other_frame_ids": sorted(locate(video, other)["frame_id"] for other in repeats)} if repeats else {}
        return locate(video, found) | others | {"program": list(expression.program)} | video.caveat

    def overlay(self, video: Video, path: files.PathLike, expression: str | Expression | None = None) -> None:
        """Draws the tracks, attributes and events on the video.

        Args:
            video: The video.
            path: The mp4 file to write.
            expression: Draws only what this names.
        """
        source = video.name if isinstance(video, EncodedVideo) else None if isinstance(video, Scene) else video
        check_overlay(path := os.path.expanduser(path), [source])
        expression = None if expression is None else self.expression(expression, video)
        video = self._encoded(video)
        focus = referents(video, expression)[0] if expression else None
        write_overlay(path, video, self.config.perception, focus)

    def index(
        self,
        folder: files.PathLike,
        *,
        index: files.PathLike | None = None,
        fps: float = FOLDER_FPS,
        skip_bad: bool = False,
    ) -> VideoIndex:
        """Brings a folder's index up to date. Only new and changed videos are encoded.

        Args:
            folder: Holds the videos, at any depth or in zips.
            index: The folder in which the index is kept. By default it is under the user's cache.
            fps: The rate of a folder of frames.
            skip_bad: Goes on without the videos that are damaged or refused.

        Returns:
            The index, for `retrieve`.
        """

        def summary(path: Path) -> Summary:
            return summarize(self.encode(path, fps=fps).scene, self.vocabulary)

        return index_folder(folder, index, self._identities, summary, fps, skip_bad)

    def retrieve(self, videos: VideoIndex | files.PathLike, expression: str | Expression) -> list[dict[str, Any]]:
        """Text to video: ranks videos by an expression.

        Args:
            videos: An index, or a folder to index.
            expression: Such as "A video in which a cube collides with a metal sphere".

        Returns:
            Each `video` with its `path` and `score`, best first. It matches if its score is over 0.5.
        """
        expression = for_retrieval(self.expression(expression))
        videos = videos if isinstance(videos, VideoIndex) else self.index(videos)
        if videos.model != self._identities[0]:
            raise InputError("The index was made by another model. Make one with this model's `index`.")
        scores = expit(videos.gallery.logits(expression.root))
        if scores.max() <= 0.5:
            _log.warning("No video matches %r.", expression.text)
        ranked = ((videos.paths[index], scores[index]) for index in np.argsort(-scores, kind="stable").tolist())
        return [{"video": path.name, "path": str(path), "score": float(score)} for path, score in ranked]

    def rank_expressions(self, video: Video, expressions: Sequence[str]) -> list[dict[str, Any]]:
        """Video to text: ranks expressions by a video.

        Args:
            video: The video.
            expressions: The texts.

        Returns:
            Each `expression` with its `score`, best first.
        """
        parsed = parse_expressions(
            self._parser_of(video), [expressions] if isinstance(expressions, str) else list(expressions)
        )
        video, scored = self._encoded(video), list[dict[str, Any]]()
        for text, _, root in parsed:
            logit = max((found.logit for found in candidates(video, root)), default=float(NEVER))
            scored.append({"expression": text, "score": float(expit(logit))} | video.caveat)
        return sorted(scored, key=lambda item: -item["score"])

    def save(self, folder: files.PathLike) -> None:
        """Exports the model.

        Args:
            folder: Gets all that `load` needs, and can be moved or copied alone.
        """
        domains = list(map(vars, self.domains))
        metadata = {"concepts": self.vocabulary.to_json(), "words": self.parser.words, "domains": domains}
        config = dataclasses.asdict(self.config)
        export.save_model(folder, kind=MODEL_KIND, config=config, metadata=metadata, params=self.params)

    def screen(self, video: files.PathLike, fps: float) -> None:
        """Refuses a video early, where a few of its frames are enough for that."""
        if self.domains:
            self.reader.screen(self.reader.picture(video, fps))

    def parser_for(self, names: Sequence[str]) -> Parser:
        """The parser for a video whose objects have these names, if any."""
        return self._named_parser(tuple(names)) if names else self.parser

    def predicted_scene(self, video: EncodedVideo) -> Scene:
        """The video's scene with its future and counterfactual events. It is kept for as long as the video is."""
        if video not in self._predicted:
            self._predicted[video] = self.dynamics(
                video.scene, video.name, self._trajectories(video), video.shots, video.cameras
            )
        return self._predicted[video]

    def reply(self, question: Question, video: Video) -> Reply:
        """The one way from a question to its answer."""
        encoded, predicts = self._encoded(video), question.needs_dynamics
        if isinstance(video, Scene):
            predicts &= self.config.dynamics.route != "observed"  # Which leaves a user's predictions as they are.
            for program in question.programs:
                measures = Language(self.vocabulary).parse(program).reads_tracks
                check_answerable(encoded.scene, program, self.vocabulary, measures, predicts)
        scene = self.predicted_scene(encoded) if predicts else encoded.scene
        return answer_question(question, encoded, scene, self.thresholds)

    def document(self, reply: Reply, tracks: bool) -> dict[str, Any]:
        """A reply's JSON, with or without the predicted tracks."""
        if not tracks:
            return reply.document()
        return reply.document() | {"predicted": predicted_tracks(reply.video, self._rollout(reply), reply.removed)}

    def report(self, reply: Reply) -> Report:
        """The page for a reply."""
        rollout = self._rollout(reply) if reply.question.shows_rollout else None
        return answer_report(reply, rollout, self.config.dynamics.route, self.config.perception)

    def expression(self, text: str | Expression, video: Any = None) -> Expression:
        """Parses it, unless that is done."""
        return text if isinstance(text, Expression) else parse_expressions(self._parser_of(video), [text])[0]

    def _parser_of(self, video: Video) -> Parser:
        return self.parser_for(video.names if isinstance(video, EncodedVideo) else ())

    def _rollout(self, reply: Reply) -> Rollout:
        video = reply.video
        return self.dynamics.rollout(
            video.scene, video.name, self._trajectories(video), reply.removed, video.shots, video.cameras
        )

    def _trajectories(self, video: EncodedVideo) -> Trajectories | None:
        return video.trajectories if self.config.dynamics.needs_pixels else None

    def _encoded(self, video: Video) -> EncodedVideo:
        if isinstance(video, Scene):
            check_values(scene := jax.device_get(video), self.vocabulary)
            frames = np.arange(end_frame(scene) + 1)
            return EncodedVideo(
                "The scene",
                self.vocabulary,
                scene,
                range(scene.present.sum()),
                frames,
                camera=self.config.perception.camera,
                fps=self.config.perception.fps,
            )
        return video if isinstance(video, EncodedVideo) else self.encode(video)

    @functools.cached_property
    def _identities(self) -> list[str]:
        """Fingerprints of all that `encode` depends on: as it is today, and with release 0.1's defaults."""
        former = versions.with_old_defaults({"model": dataclasses.asdict(self.config)}, version=1)["model"]
        fields = vars(build_settings(PerceptionConfig, former["perception"], "perception"))
        first = {name: value for name, value in fields.items() if name not in versions.FIRST_PERCEPTION}
        configs = self.config.perception, dataclasses.make_dataclass(PerceptionConfig.__name__, first)(**first)
        rest = dataclasses.replace(self.vocabulary, synonyms=()), self.params["detector"], self.params["concepts"]
        return [files.fingerprint(config, *rest) for config in configs]
