"""A trained model: encode a video once, then describe it, ask about it or search it."""

import dataclasses
import functools
import logging
import os
import weakref
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Int, UInt8
from scipy.special import expit

from dcl_jax.asking import Question, Reply, answer_question, parse_question, program_question
from dcl_jax.concepts.arrays import check_answerable, check_values
from dcl_jax.concepts.events import check_room
from dcl_jax.concepts.learner import CORRECTION
from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.box_files import read_box_file
from dcl_jax.data.given_boxes import fit_boxes
from dcl_jax.data.layout import JSON_SUFFIXES
from dcl_jax.data.picture import Picture
from dcl_jax.data.proposals import read_proposals
from dcl_jax.data.scenes import read_object_ids, read_scene
from dcl_jax.dynamics.propnet.network import init_propnet
from dcl_jax.dynamics.propnet.trajectories import Trajectories, trajectories_of
from dcl_jax.dynamics.routes import Dynamics, DynamicsConfig
from dcl_jax.encoded import EncodedVideo
from dcl_jax.encoder import PerceptionConfig, VideoEncoder
from dcl_jax.parser import parser as parsing
from dcl_jax.parser.lexicon import Words
from dcl_jax.parser.model import ParserConfig
from dcl_jax.parser.parser import Parser
from dcl_jax.perception.detections import Detections
from dcl_jax.perception.domain import Domain, domain_shift
from dcl_jax.perception.observation import NO_FRAMES
from dcl_jax.perception.tracking import NO_DETECTION
from dcl_jax.programs.matching import NEVER, Summary, summarize
from dcl_jax.programs.tables import Thresholds
from dcl_jax.reports.answer import answer_report
from dcl_jax.reports.overlay import check_overlay, write_overlay
from dcl_jax.scene import LIMITS, Scene, end_frame
from dcl_jax.search.grounding import Expression, candidates, locate, parse_expressions, referents
from dcl_jax.search.index import VideoIndex, index_folder
from dcl_visa.errors import InputError
from dcl_visa.io import export, files, versions
from dcl_visa.io.video import FOLDER_FPS, measure_video
from dcl_visa.reports.page import Report
from dcl_visa.settings import build_settings
from dcl_visa.training.task import Params

MODEL_KIND = "dcl"
Video = EncodedVideo | Scene | files.PathLike  # A path is encoded anew at each call.
_WAY_ON = (
    "Train the detector on videos like it. For a result that may be wrong, give --force to describe, ask or ground "
    "(in Python, force=True to encode)."
)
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
        self.parser = Parser(config.parser, vocabulary, words, params["parser"])
        self.dynamics = Dynamics(config.dynamics, self.encoder.learner, params)
        self.thresholds = Thresholds(config.dynamics.threshold(False), config.dynamics.threshold(True))
        self._predicted: weakref.WeakKeyDictionary[EncodedVideo, Scene] = weakref.WeakKeyDictionary()

    def encode(
        self,
        video: files.PathLike,
        *,
        proposals: files.PathLike | None = None,
        boxes: files.PathLike | None = None,
        fps: float = FOLDER_FPS,
        force: bool = False,
    ) -> EncodedVideo:
        """Detects and tracks the objects, and scores their concepts. It is the slow step, so do it once for a video.

        Args:
            video: A video file, a folder of frames, or a scene file.
            proposals: CLEVRER's proposal file, in the detector's place.
            boxes: COCO JSON, MOT text or a table, in the detector's place. With track ids, in the tracker's too.
            fps: The rate of a folder of frames.
            force: Encodes even a video that is unlike the training videos. Its results then say why under `forced`.

        Returns:
            The video's `Scene`, with the input's own ids and frame numbers.

        Raises:
            InputError: If the video is damaged, past a limit, or unlike those that the model was trained on.
        """
        name = os.fspath(video)
        if name.lower().endswith(JSON_SUFFIXES):
            if proposals is not None or boxes is not None:
                raise InputError(f"{name} is a scene file, which has no pixels for proposals or boxes. Leave them out.")
            scene = read_scene(video, self.vocabulary)
            return EncodedVideo(name, self.vocabulary, scene, read_object_ids(video), np.arange(scene.visible.shape[1]))
        if proposals is not None and boxes is not None:
            raise InputError("Proposals and boxes both take the detector's place. Give only one of them.")
        table = None if proposals is None else read_proposals(proposals, name)
        box_file = None if boxes is None else read_box_file(boxes)
        picture, given = self._picture(video, fps), None
        forced = self.screen(picture, fps, force)
        if box_file:
            length = measure_video(video, self.config.perception.max_seconds, fps)
            table = (given := fit_boxes(box_file, str(boxes), picture.source_size, *length)).proposals
        detected = self.encoder.detect(picture, table)
        detections, frames, ids = detected.detections, detected.frames, None
        if given and given.ids:
            tracks, ids = self.encoder.given_tracks(detections, given, picture)
            self.encoder.check_count(tracks, name)
        else:
            tracks = self.encoder.track(detections, self.encoder.attributes(detections, frames))
        if forced and len(tracks) > LIMITS.objects:
            forced += f" Of the {len(tracks)} objects that it seems to show, the {LIMITS.objects} likeliest were kept."
            tracks = _likeliest(tracks, detections)
        for first, last in picture.left_out:
            _log.warning("Frames %d to %d of %s are taken for a title, and left out.", first, last, name)
        if forced:
            _log.warning("%s The result is forced, and may be wrong.", forced)
        encoded = self.perceived(detections, tracks, name, detected.source_frames, frames)
        if not forced:
            check_room(encoded.scene.events, name)
        return dataclasses.replace(
            encoded.in_file(picture), object_ids=ids or encoded.object_ids, folder_fps=fps, forced=forced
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

    def ask(self, video: Video, question: str, choices: Sequence[str] = ()) -> dict[str, Any]:
        """Parses a question, and runs its program on the video's scene. It raises rather than guesses.

        Args:
            video: The video.
            question: In English.
            choices: The options of a multiple-choice question.

        Returns:
            The `answer`, or the `choices` with a verdict on each, and the `program`. About the future or a removal,
            each choice has a `probability`, and without choices there are the likely `events`.
        """
        return self.reply(parse_question(self.parser, question, choices), video).document()

    def run(self, video: Video, program: str | Sequence[str], choices: Sequence[str] = ()) -> dict[str, Any]:
        """As `ask`, with a program of your own in the question's place.

        Args:
            video: The video.
            program: Postfix tokens, in a list or with spaces between, such as a reply's `program`.
            choices: The options in English, if the program is a multiple-choice question's.

        Returns:
            The reply of `ask`, and the `steps`: each `token` with its `value`.
        """
        return self.reply(program_question(self.parser, program, choices), video).document()

    def explain(self, video: Video, question: str, choices: Sequence[str] = ()) -> Report:
        """Shows how `ask` comes to its reply.

        Args:
            video: The video.
            question: In English.
            choices: The options of a multiple-choice question.

        Returns:
            A page with the tracks, the events and the program's steps. Its `result` is the reply.
        """
        return self.report(self.reply(parse_question(self.parser, question, choices), video))

    def ground(self, video: Video, expression: str | Expression) -> dict[str, Any]:
        """Finds the one object or event that an expression names. It raises if there is none, or if there are several.

        Args:
            video: The video.
            expression: Such as "The first collision".

        Returns:
            The `object_ids`, with an object's `track` or an event's `frame_id` and `box`. If the pair collides more
            than once, that is its likeliest collision, and `other_frame_ids` has the rest.
        """
        expression, video = self.expression(expression), self._encoded(video)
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
        expression = None if expression is None else self.expression(expression)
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
            skip_bad: Goes on without the videos that are damaged, or unlike the training videos.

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
        expression = self.expression(expression)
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
        parsed = parse_expressions(self.parser, [expressions] if isinstance(expressions, str) else list(expressions))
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

    def screen(self, video: files.PathLike | Picture, fps: float, force: bool = False) -> str | None:
        """Refuses a video that is unlike the training videos, from a few of its frames. With `force`, it says why."""
        picture = self._picture(video, fps)
        cause = None if picture.edits.is_blank else domain_shift(self.domains, self.encoder.appearance(picture))
        if cause is None:
            return None
        reason = f"{picture.name} is unlike the videos that the model was trained on: {cause}."
        if not force:
            raise InputError(f"{reason} {_WAY_ON}")
        return reason

    def perceived(
        self,
        detections: Detections,
        tracks: Int[np.ndarray, "N T"],
        name: str,
        source_frames: Int[np.ndarray, " T"],
        frames: UInt8[np.ndarray, "T H W 3"] = NO_FRAMES,
    ) -> EncodedVideo:
        """The second half of `encode`, for tracks that are at hand."""
        self.encoder.check_count(tracks, name)
        observation = self.encoder.observe(detections, tracks, frames)
        scene, boxes = (
            self.encoder.scene(observation),
            np.asarray(observation.boxes) / np.tile(self.config.perception.camera.size, 2),
        )
        stride = self.config.dynamics.propnet.stride
        cut_patches = functools.partial(trajectories_of, detections, tracks, observation, stride)
        ids, shots = range(len(tracks)), [range(*shot) for shot in detections.shots.tolist()]
        return EncodedVideo(name, self.vocabulary, scene, ids, source_frames, boxes, cut_patches, shots=shots)

    def predicted_scene(self, video: EncodedVideo) -> Scene:
        """The video's scene with its future and counterfactual events. It is kept for as long as the video is."""
        if video not in self._predicted:
            self._predicted[video] = self.dynamics(video.scene, video.name, self._trajectories(video), video.shots)
        return self._predicted[video]

    def reply(self, question: Question, video: Video) -> Reply:
        """The one way from a question to its answer."""
        encoded, predicts = self._encoded(video), question.needs_dynamics
        if isinstance(video, Scene):
            predicts &= self.config.dynamics.route != "observed"  # Which leaves a user's predictions as they are.
            for program in question.programs:
                check_answerable(encoded.scene, program, self.vocabulary, predicts)
        scene = self.predicted_scene(encoded) if predicts else encoded.scene
        return answer_question(question, encoded, scene, self.thresholds)

    def report(self, reply: Reply) -> Report:
        """The page for a reply."""
        video, rollout = reply.video, None
        if reply.question.needs_dynamics:
            rollout = self.dynamics.rollout(
                video.scene, video.name, self._trajectories(video), reply.removed, video.shots
            )
        return answer_report(reply, rollout, self.config.dynamics.route, self.config.perception)

    def expression(self, text: str | Expression) -> Expression:
        """Parses it, unless that is done."""
        return text if isinstance(text, Expression) else parse_expressions(self.parser, [text])[0]

    def _picture(self, video: files.PathLike | Picture, fps: float) -> Picture:
        """Leaves out an animated title: the lesser part of a video, if only that is unlike the training videos."""
        picture = self.encoder.open(video, fps)
        if len(parts := picture.by_background()) > 1:
            main, title = sorted(parts, key=lambda part: -part.edits.shown.sum())
            is_foreign = [bool(domain_shift(self.domains, self.encoder.appearance(part))) for part in (main, title)]
            if is_foreign == [False, True]:
                return dataclasses.replace(main, left_out=picture.source_frames[title.edits.shots - [0, 1]].tolist())
        return picture

    def _trajectories(self, video: EncodedVideo) -> Trajectories | None:
        return video.trajectories if self.config.dynamics.needs_pixels else None

    def _encoded(self, video: Video) -> EncodedVideo:
        if isinstance(video, Scene):
            check_values(scene := jax.device_get(video), self.vocabulary)
            frames = np.arange(end_frame(scene) + 1)
            return EncodedVideo("The scene", self.vocabulary, scene, range(scene.present.sum()), frames)
        return video if isinstance(video, EncodedVideo) else self.encode(video)

    @functools.cached_property
    def _identities(self) -> list[str]:
        """Fingerprints of all that `encode` depends on: as it is today, and with release 0.1's defaults."""
        former = versions.with_old_defaults({"model": dataclasses.asdict(self.config)}, version=1)["model"]
        configs = self.config.perception, build_settings(PerceptionConfig, former["perception"], "perception")
        rest = dataclasses.replace(self.vocabulary, synonyms=()), self.params["detector"], self.params["concepts"]
        return [files.fingerprint(config, *rest) for config in configs]


def _likeliest(tracks: Int[np.ndarray, "N T"], detections: Detections) -> Int[np.ndarray, "n T"]:
    """As many as a scene may hold, in their order."""
    totals = np.sum(detections.scores[tracks], axis=1, where=tracks != NO_DETECTION)
    return tracks[np.sort(np.argsort(-totals, kind="stable")[: LIMITS.objects])]


def parameter_shapes(config: ModelConfig, vocabulary: Vocabulary, words: Words) -> Params:
    return VideoEncoder(config.perception, vocabulary, {}).parameter_shapes() | {
        "parser": parsing.parameter_shapes(config.parser, vocabulary, words),
        "propnet": jax.eval_shape(functools.partial(init_propnet, config.dynamics.propnet), jax.random.key(0)),
    }


def trained_parts(shapes: Params, params: Params) -> Params:
    """A model has no weights for the stages 3 and 4 if it skipped them."""
    shapes = {part: shape for part, shape in shapes.items() if part != "propnet" or part in params}
    if "concepts" in shapes and CORRECTION not in params.get("concepts", {}):
        shapes["concepts"] = {name: shape for name, shape in shapes["concepts"].items() if name != CORRECTION}
    return shapes


def _packaged_folder() -> str:
    return str(resources.files("dcl_jax") / "weights")


def _domain(fields: dict[str, Any]) -> Domain:
    """A model of release 0.1 that took the packaged detector stored only the first part of that one's domain."""
    (packaged,) = files.read_json(Path(_packaged_folder(), export.MANIFEST))["metadata"]["domains"]
    return Domain(**(packaged if packaged["mean"][: len(fields["mean"])] == fields["mean"] else fields))


def load(folder: files.PathLike | None = None, *, route: str | None = None, splice: bool | None = None) -> Model:
    """Loads a trained model.

    Args:
        folder: A workdir or an exported model. The default is the packaged weights.
        route: Other dynamics than the model's: "rigid", "propnet", "paper" or "observed".
        splice: Whether an object keeps to its observed track until a removal can reach it.

    Returns:
        The model.
    """
    is_packaged = folder is None
    folder = _packaged_folder() if folder is None else folder
    stored = export.load_model(folder, kind=MODEL_KIND)
    config = build_settings(ModelConfig, stored.config, f"{folder}: config")
    chosen: dict[str, Any] = {
        name: value for name, value in (("route", route), ("splice", splice)) if value is not None
    }
    build_settings(DynamicsConfig, chosen, "dynamics")
    config = dataclasses.replace(config, dynamics=dataclasses.replace(config.dynamics, **chosen))
    if splice and not config.dynamics.splices:
        raise InputError(f"The route {config.dynamics.route} never splices. Choose the route rigid or propnet.")
    try:
        vocabulary, words = Vocabulary.from_json(stored.metadata["concepts"]), stored.metadata["words"]
        domains = [_domain(fields) for fields in stored.metadata["domains"]]
        # Tracing every part takes seconds. The packaged weights have their checksum, and a test checks their shapes.
        expected = stored.params if is_packaged else parameter_shapes(config, vocabulary, words)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder} has a damaged vocabulary ({error!r}). Copy the model again.") from None
    export.check_shapes(stored.params, trained_parts(expected, stored.params), folder)
    return Model(config, vocabulary, words, stored.params, domains)
