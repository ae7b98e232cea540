"""A trained model: encode a video once, then describe it or ask about it."""

import dataclasses
import functools
import logging
import os
import weakref
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jax
import numpy as np
from jaxtyping import Int, UInt8

from dcl_jax.answering import answer_programs
from dcl_jax.dynamics.footage import Footage, footage_of
from dcl_jax.dynamics.outlook import choice_probability, outlook
from dcl_jax.dynamics.propnet import draw_weights
from dcl_jax.dynamics.routes import UNSEEN_KINDS, Dynamics, DynamicsConfig
from dcl_jax.facts import EventKind
from dcl_jax.formats.layout import JSON_SUFFIXES
from dcl_jax.formats.proposals import read_proposals
from dcl_jax.formats.questions import CORRECT, WRONG
from dcl_jax.formats.scenes import read_object_ids, read_scene
from dcl_jax.parser import parser as parsing
from dcl_jax.parser.grammar import CHOICE, QUESTION
from dcl_jax.parser.lexicon import Words
from dcl_jax.parser.model import ParserConfig
from dcl_jax.parser.parser import Parse, Parser
from dcl_jax.perceiver import Perceiver, PerceptionConfig
from dcl_jax.perception.detections import Detections
from dcl_jax.perception.familiarity import Domain
from dcl_jax.perception.observation import NO_FRAMES
from dcl_jax.programs.scenes import facts_of
from dcl_jax.scene import Scene
from dcl_jax.vocabulary import Vocabulary
from dcl_visa import export, files
from dcl_visa.errors import InputError
from dcl_visa.settings import build_settings
from dcl_visa.task import Params
from dcl_visa.video import FOLDER_FPS

MODEL_KIND = "dcl"
_log = logging.getLogger(__name__)
LISTED_PROBABILITY = 0.1  # Without choices, less likely events are left out.
_EVENT_LISTS = {EventKind.COLLISION: "collisions", EventKind.IN: "entries", EventKind.OUT: "exits"}


@dataclasses.dataclass(frozen=True)
class ModelConfig:
    perception: PerceptionConfig = dataclasses.field(default_factory=PerceptionConfig)
    parser: ParserConfig = dataclasses.field(default_factory=ParserConfig)
    dynamics: DynamicsConfig = dataclasses.field(default_factory=DynamicsConfig)


@dataclasses.dataclass(frozen=True, eq=False)
class EncodedVideo:
    """What `Model.encode` saw in a video, or read in a scene file. Its fields are internal."""

    name: str
    scene: Scene
    object_ids: Sequence[int]  # For each of the scene's objects.
    source_frames: Int[np.ndarray, " T"]  # The input's own number for each of the scene's frames.
    footage: Footage | None = None  # A scene file has none.


class Model:
    """A trained DCL, made by `load`. Its constructor, its attributes and `perceived` are internal."""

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
        self.perceiver = Perceiver(config.perception, vocabulary, params)
        self.parser = Parser(config.parser, vocabulary, words, params["parser"])
        self.dynamics = Dynamics(config.dynamics, self.perceiver.learner, params)
        self._predicted: weakref.WeakKeyDictionary[EncodedVideo, Scene] = weakref.WeakKeyDictionary()

    def save(self, folder: files.PathLike) -> None:
        """Writes a portable model folder."""
        vocabulary = {
            "concepts": self._vocabulary.to_json(),
            "words": self._words,
            "domains": list(map(vars, self.domains)),
        }
        config = dataclasses.asdict(self._config)
        export.save_model(folder, kind=MODEL_KIND, config=config, vocabulary=vocabulary, params=self.params)

    def encode(
        self, path: files.PathLike, *, proposals: files.PathLike | None = None, fps: float = FOLDER_FPS
    ) -> EncodedVideo:
        """Reads a video, a scene file, or a folder of frames at `fps`. `proposals` take the detector's place."""
        name = os.fspath(path)
        if name.lower().endswith(JSON_SUFFIXES):
            if proposals is not None:
                raise InputError(f"{name} is a scene file, which has no pixels for proposals. Leave them out.")
            scene = read_scene(path, self._vocabulary)
            return EncodedVideo(name, scene, read_object_ids(path), np.arange(scene.visible.shape[1]))
        watched = self.perceiver.watch(path, None if proposals is None else read_proposals(proposals, name), fps)
        if not any(domain.holds(watched.appearance) for domain in self.domains):
            _log.warning("%s is unlike the videos that the model was trained on, so its results may be wrong.", name)
        detections, frames = watched.detections, watched.frames
        tracks = self.perceiver.track(detections, self.perceiver.attributes(detections, frames))
        return self.perceived(detections, tracks, name, watched.source_frames, frames)

    def perceived(
        self,
        detections: Detections,
        tracks: Int[np.ndarray, "N T"],
        name: str,
        source_frames: Int[np.ndarray, " T"],
        frames: UInt8[np.ndarray, "T H W 3"] = NO_FRAMES,
    ) -> EncodedVideo:
        self.perceiver.check_count(tracks, name)
        observation = self.perceiver.observe(detections, tracks, frames)
        footage = footage_of(detections, tracks, observation, self._config.dynamics.propnet.stride)
        return EncodedVideo(name, self.perceiver.scene(observation), range(len(tracks)), source_frames, footage)

    def describe(self, video: EncodedVideo | files.PathLike) -> dict[str, list[dict[str, Any]]]:
        """Lists the objects, and the collisions, entries and exits in time order."""
        video = video if isinstance(video, EncodedVideo) else self.encode(video)
        facts = facts_of(video.scene, self._vocabulary)
        objects = [{"id": id_, **looks} for id_, looks in zip(video.object_ids, facts.objects, strict=True)]
        description: dict[str, list[dict[str, Any]]] = {"objects": objects} | {key: [] for key in _EVENT_LISTS.values()}
        for event in sorted(facts.events, key=lambda event: (event.frame, event.objects)):
            if event.kind in _EVENT_LISTS:
                ids = sorted(video.object_ids[index] for index in event.objects)
                who = {"object_ids": ids} if event.kind == EventKind.COLLISION else {"object_id": ids[0]}
                description[_EVENT_LISTS[event.kind]].append(who | {"frame_id": int(video.source_frames[event.frame])})
        return description

    def ask(self, video: EncodedVideo | files.PathLike, question: str, choices: Sequence[str] = ()) -> dict[str, Any]:
        """Gives `answer`, or a verdict on each of the `choices`, and the `program`. Raises rather than guesses.

        A question about the future or a removal gives each choice's `probability`, or without choices the `events`.
        """
        choices = [choices] if isinstance(choices, str) else list(choices)
        asked, *offered = self.parser.parse([question, *choices], [QUESTION, *[CHOICE] * len(choices)])
        if problem := next((parse.problem for parse in (asked, *offered) if parse.problem), None):
            raise InputError(problem)
        if asked.kind not in UNSEEN_KINDS and asked.needs_choices != bool(choices):
            remedy = "needs choices. Give each with --choice" if asked.needs_choices else "takes no choices. Omit them"
            raise InputError(f"The question {question!r} {remedy}.")
        video = video if isinstance(video, EncodedVideo) else self.encode(video)
        if asked.kind in UNSEEN_KINDS:
            return self._foresee(video, asked, choices, offered) | {"program": list(asked.program)}
        programs = [choice.program + asked.program for choice in offered] or [asked.program]
        answers = answer_programs(video.scene, programs, self._vocabulary)
        if problem := next((answer.problem for answer in answers if answer.problem), None):
            raise InputError(f"{video.name}: {problem}. `dcl-jax describe` lists what was seen.")
        if not choices:
            return {"answer": answers[0].text, "program": list(asked.program)}
        verdicts = [
            {"choice": text, "answer": CORRECT if answer.text == "yes" else WRONG, "program": list(parse.program)}
            for text, parse, answer in zip(choices, offered, answers, strict=True)
        ]
        return {"choices": verdicts, "program": list(asked.program)}

    def _foresee(self, video: EncodedVideo, asked: Parse, choices: list[str], offered: list[Parse]) -> dict[str, Any]:
        if video not in self._predicted:
            self._predicted[video] = self.dynamics(video.scene, video.name, video.footage)
        view = outlook(self._predicted[video], asked.program, self._vocabulary, video.name)
        if choices:
            threshold = self._config.dynamics.threshold(removal=view.removed is not None)
            threshold = 1 - threshold if view.negated else threshold
            chances = [
                choice_probability(view, text, parse.program, self._vocabulary, video.name)
                for text, parse in zip(choices, offered, strict=True)
            ]
            verdicts = [
                {
                    "choice": text,
                    "answer": CORRECT if p > threshold else WRONG,
                    "probability": p,
                    "program": [*parse.program],
                }
                for text, parse, p in zip(choices, offered, chances, strict=True)
            ]
            return {"choices": verdicts, "threshold": threshold}
        names = [" ".join(looks.values()) for looks in view.facts.objects]
        verb = "do not collide" if view.negated else "collide"
        events = [
            {
                "event": f"The {names[pair[0]]} and the {names[pair[1]]} {verb}",
                "object_ids": sorted(video.object_ids[index] for index in pair),
                "probability": probability,
            }
            for pair, probability in sorted(view.probabilities.items(), key=lambda item: -item[1])
            if probability >= LISTED_PROBABILITY and view.removed not in pair
        ]
        return {"events": events}


def parameter_shapes(config: ModelConfig, vocabulary: Vocabulary, words: Words) -> Params:
    return Perceiver(config.perception, vocabulary, {}).parameter_shapes() | {
        "parser": parsing.parameter_shapes(config.parser, vocabulary, words),
        "propnet": jax.eval_shape(functools.partial(draw_weights, config.dynamics.propnet), jax.random.key(0)),
    }


def load(folder: files.PathLike | None = None, *, route: str | None = None, splice: bool | None = None) -> Model:
    """Loads a workdir's or an exported model, or by default the packaged one.

    `route` and `splice` replace the model's own choice of dynamics.
    """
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
        vocabulary, words = Vocabulary.from_json(stored.vocabulary["concepts"]), stored.vocabulary["words"]
        domains = [Domain(**own) for own in stored.vocabulary["domains"]]
        expected = parameter_shapes(config, vocabulary, words)
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder} has a damaged vocabulary ({error!r}). Copy the model again.") from None
    export.check_shapes(stored.params, expected, folder)
    return Model(config, vocabulary, words, stored.params, domains)
