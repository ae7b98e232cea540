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

from dcl_jax.asking import Asked, observed_reply, understand, unseen_reply
from dcl_jax.concepts.conversion import facts_of
from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.layout import JSON_SUFFIXES
from dcl_jax.data.proposals import read_proposals
from dcl_jax.data.scenes import read_object_ids, read_scene
from dcl_jax.dynamics.propnet.network import draw_weights
from dcl_jax.dynamics.propnet.trajectories import trajectories_of
from dcl_jax.dynamics.routes import Dynamics, DynamicsConfig
from dcl_jax.encoded import EncodedVideo
from dcl_jax.encoder import PerceptionConfig, VideoEncoder
from dcl_jax.facts import EventKind
from dcl_jax.parser import parser as parsing
from dcl_jax.parser.grammar import EXPRESSION
from dcl_jax.parser.lexicon import Words
from dcl_jax.parser.model import ParserConfig
from dcl_jax.parser.parser import Parser
from dcl_jax.perception.detections import Detections
from dcl_jax.perception.familiarity import Domain
from dcl_jax.perception.observation import NO_FRAMES
from dcl_jax.programs.language import Language, Node
from dcl_jax.programs.matching import NEVER, Summary, summarize
from dcl_jax.reports.answer import answer_report
from dcl_jax.reports.overlay import check_overlay, write_overlay
from dcl_jax.scene import Scene
from dcl_jax.search.grounding import Grounder
from dcl_jax.search.index import VideoIndex, update_index
from dcl_visa.errors import InputError
from dcl_visa.io import export, files
from dcl_visa.io.video import FOLDER_FPS
from dcl_visa.reports.page import Report
from dcl_visa.settings import build_settings
from dcl_visa.training.task import Params

MODEL_KIND = "dcl"
_log = logging.getLogger(__name__)
_EVENT_LISTS = {EventKind.COLLISION: "collisions", EventKind.IN: "entries", EventKind.OUT: "exits"}


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    perception: PerceptionConfig = dataclasses.field(default_factory=PerceptionConfig)
    parser: ParserConfig = dataclasses.field(default_factory=ParserConfig)
    dynamics: DynamicsConfig = dataclasses.field(default_factory=DynamicsConfig)


class Model:
    """A trained DCL, from `load`. Its constructor, attributes, `perceived`, `grounder` and `check_*` are internal."""

    def __init__(
        self,
        config: ModelConfig,
        vocabulary: Vocabulary,
        words: Words,
        params: Params,
        domains: Sequence[Domain],
    ) -> None:
        self._config, self._vocabulary, self._words = config, vocabulary, words
        self.params, self.domains = params, tuple(domains)
        self.encoder = VideoEncoder(config.perception, vocabulary, params)
        self.parser = Parser(config.parser, vocabulary, words, params["parser"])
        self.dynamics = Dynamics(config.dynamics, self.encoder.learner, params)
        self._predicted: weakref.WeakKeyDictionary[EncodedVideo, Scene] = weakref.WeakKeyDictionary()

    def save(self, folder: files.PathLike) -> None:
        """Writes a portable model folder."""
        metadata = {
            "concepts": self._vocabulary.to_json(),
            "words": self._words,
            "domains": list(map(vars, self.domains)),
        }
        config = dataclasses.asdict(self._config)
        export.save_model(folder, kind=MODEL_KIND, config=config, metadata=metadata, params=self.params)

    def encode(
        self, video: files.PathLike, *, proposals: files.PathLike | None = None, fps: float = FOLDER_FPS
    ) -> EncodedVideo:
        """Reads a video, a scene file, or a folder of frames at `fps`. `proposals` take the detector's place."""
        name = os.fspath(video)
        if name.lower().endswith(JSON_SUFFIXES):
            if proposals is not None:
                raise InputError(f"{name} is a scene file, which has no pixels for proposals. Leave them out.")
            scene = read_scene(video, self._vocabulary)
            return EncodedVideo(name, scene, read_object_ids(video), np.arange(scene.visible.shape[1]))
        watched = self.encoder.watch(video, None if proposals is None else read_proposals(proposals, name), fps)
        if not any(domain.holds(watched.appearance) for domain in self.domains):
            _log.warning("%s is unlike the videos that the model was trained on, so its results may be wrong.", name)
        detections, frames = watched.detections, watched.frames
        tracks = self.encoder.track(detections, self.encoder.attributes(detections, frames))
        encoded = self.perceived(detections, tracks, name, watched.source_frames, frames)
        return dataclasses.replace(encoded, source_size=watched.source_size, folder_fps=fps)

    def perceived(
        self,
        detections: Detections,
        tracks: Int[np.ndarray, "N T"],
        name: str,
        source_frames: Int[np.ndarray, " T"],
        frames: UInt8[np.ndarray, "T H W 3"] = NO_FRAMES,
    ) -> EncodedVideo:
        self.encoder.check_count(tracks, name)
        observation = self.encoder.observe(detections, tracks, frames)
        trajectories = trajectories_of(detections, tracks, observation, self._config.dynamics.propnet.stride)
        return EncodedVideo(name, self.encoder.scene(observation), range(len(tracks)), source_frames, trajectories)

    def describe(self, video: EncodedVideo | files.PathLike) -> dict[str, list[dict[str, Any]]]:
        """Lists the objects, and the collisions, entries and exits in time order."""
        video = self._encoded(video)
        facts = facts_of(video.scene, self._vocabulary)
        objects = [{"id": id_, **looks} for id_, looks in zip(video.object_ids, facts.objects, strict=True)]
        description: dict[str, list[dict[str, Any]]] = {"objects": objects} | {key: [] for key in _EVENT_LISTS.values()}
        for event in sorted(facts.events, key=lambda event: (event.frame, event.objects)):
            if event.kind in _EVENT_LISTS:
                ids = sorted(video.object_ids[index] for index in event.objects)
                who = {"object_ids": ids} if event.kind == EventKind.COLLISION else {"object_id": ids[0]}
                description[_EVENT_LISTS[event.kind]].append(who | {"frame_id": video.frame_id(event.frame or 0)})
        return description

    def ask(self, video: EncodedVideo | files.PathLike, question: str, choices: Sequence[str] = ()) -> dict[str, Any]:
        """Gives `answer`, or a verdict on each of the `choices`, and the `program`. Raises rather than guesses.

        A question about the future or a removal gives each choice's `probability`, or without choices the `events`.
        """
        asked = understand(self.parser, question, choices)
        return self._reply(asked, self._encoded(video))

    def explain(self, video: EncodedVideo | files.PathLike, question: str, choices: Sequence[str] = ()) -> Report:
        """A page that shows how `ask` comes to its reply, which is the page's `result`."""
        asked, video = understand(self.parser, question, choices), self._encoded(video)
        reply = self._reply(asked, video)
        predicted = self._predicted[video] if asked.is_unseen else None
        return answer_report(asked, reply, video, predicted, self.dynamics, self._config.perception)

    def overlay(
        self, video: EncodedVideo | files.PathLike, path: files.PathLike, expression: str | None = None
    ) -> None:
        """Writes an mp4 with the tracks, attributes and events drawn on it, or only what the `expression` names."""
        check_overlay(path := os.path.expanduser(path), [video.name if isinstance(video, EncodedVideo) else video])
        nodes = [] if expression is None else self._read([expression])
        grounder = self.grounder(video)
        focus = grounder.only(nodes[0][1], str(expression), quiet=True) if nodes else None
        write_overlay(path, grounder.video, self._vocabulary, self._config.perception, focus)

    def ground(self, video: EncodedVideo | files.PathLike, expression: str) -> dict[str, Any]:
        """Gives the `object_ids`, with an object's `track` or an event's `frame_id` and `box`.

        Raises if nothing matches the expression, or if several things do.
        """
        ((program, node),) = self._read([expression])
        grounder = self.grounder(video)
        return grounder.report(grounder.only(node, expression)) | {"program": program}

    def index(
        self,
        folder: files.PathLike,
        *,
        index: files.PathLike | None = None,
        fps: float = FOLDER_FPS,
        skip_bad: bool = False,
    ) -> VideoIndex:
        """Brings a folder's index up to date. It is kept in the folder `index`, by default under the user's cache."""

        def summary(path: Path) -> Summary:
            return summarize(self.encode(path, fps=fps).scene, self._vocabulary)

        return update_index(folder, index, self._identity, summary, fps, skip_bad)

    def retrieve(self, videos: VideoIndex | files.PathLike, expression: str) -> list[dict[str, Any]]:
        """Each `video`, with its `path` and `score`, best first. It matches the expression if its score is over 0.5."""
        ((_, node),) = self._read([expression])
        videos = videos if isinstance(videos, VideoIndex) else self.index(videos)
        if videos.model != self._identity:
            raise InputError("The index was made by another model. Make one with this model's `index`.")
        scores = expit(videos.gallery.logits(node))
        if scores.max() <= 0.5:
            _log.warning("No video matches %r.", expression)
        ranked = ((videos.paths[index], scores[index]) for index in np.argsort(-scores, kind="stable").tolist())
        return [{"video": path.name, "path": str(path), "score": float(score)} for path, score in ranked]

    def rank_expressions(
        self, video: EncodedVideo | files.PathLike, expressions: Sequence[str]
    ) -> list[dict[str, Any]]:
        """Video to text: each `expression` with its `score`, best first."""
        expressions = [expressions] if isinstance(expressions, str) else list(expressions)
        parsed, grounder = self._read(expressions), self.grounder(video)
        logits = [max((own.logit for own in grounder.candidates(node)), default=float(NEVER)) for _, node in parsed]
        scored = (
            {"expression": own, "score": float(expit(logit))} for own, logit in zip(expressions, logits, strict=True)
        )
        return sorted(scored, key=lambda item: -item["score"])

    def grounder(self, video: EncodedVideo | files.PathLike) -> Grounder:
        return Grounder(self._encoded(video), self._vocabulary, self._config.perception.camera)

    def check_question(self, question: str, choices: Sequence[str]) -> None:
        """Raises if the parser refuses it."""
        understand(self.parser, question, choices)

    def check_expression(self, expression: str) -> None:
        """Raises if the parser refuses it."""
        self._read([expression])

    def _encoded(self, video: EncodedVideo | files.PathLike) -> EncodedVideo:
        return video if isinstance(video, EncodedVideo) else self.encode(video)

    def _reply(self, asked: Asked, video: EncodedVideo) -> dict[str, Any]:
        if asked.is_unseen:
            if video not in self._predicted:
                self._predicted[video] = self.dynamics(video.scene, video.name, video.trajectories)
            reply = unseen_reply(asked, video, self._predicted[video], self._config.dynamics, self._vocabulary)
        else:
            reply = observed_reply(asked, video, self._vocabulary)
        return reply | {"program": list(asked.question.program)}

    def _read(self, expressions: Sequence[str]) -> list[tuple[list[str], Node]]:
        parses = self.parser.parse(expressions, [EXPRESSION] * len(expressions))
        if problem := next((parse.problem for parse in parses if parse.problem), None):
            raise InputError(problem)
        return [(list(parse.program), Language(self._vocabulary).parse(parse.program)) for parse in parses]

    @functools.cached_property
    def _identity(self) -> str:
        """Stands for all that `encode` depends on. Synonyms and the parser are no part of it."""
        concepts = dataclasses.replace(self._vocabulary, synonyms=())
        return files.fingerprint(self._config.perception, concepts, self.params["detector"], self.params["concepts"])


def parameter_shapes(config: ModelConfig, vocabulary: Vocabulary, words: Words) -> Params:
    return VideoEncoder(config.perception, vocabulary, {}).parameter_shapes() | {
        "parser": parsing.parameter_shapes(config.parser, vocabulary, words),
        "propnet": jax.eval_shape(functools.partial(draw_weights, config.dynamics.propnet), jax.random.key(0)),
    }


def trained_parts(shapes: Params, params: Params) -> Params:
    """A model has no weights for the stages 3 and 4 if it skipped them."""
    shapes = {part: own for part, own in shapes.items() if part != "propnet" or part in params}
    if "concepts" in shapes and "allowance" not in params.get("concepts", {}):
        shapes["concepts"] = {name: own for name, own in shapes["concepts"].items() if name != "allowance"}
    return shapes


def load(folder: files.PathLike | None = None, *, route: str | None = None, splice: bool | None = None) -> Model:
    """Loads a workdir's or an exported model, or by default the packaged one.

    `route` and `splice` replace the model's own choice of dynamics.
    """
    is_packaged = folder is None
    folder = str(resources.files("dcl_jax") / "weights") if folder is None else folder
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
        domains = [Domain(**own) for own in stored.metadata["domains"]]
        # Tracing every part takes seconds. The packaged weights have their checksum, and a test checks their shapes.
        expected = stored.params if is_packaged else parameter_shapes(config, vocabulary, words)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder} has a damaged vocabulary ({error!r}). Copy the model again.") from None
    export.check_shapes(stored.params, trained_parts(expected, stored.params), folder)
    return Model(config, vocabulary, words, stored.params, domains)
