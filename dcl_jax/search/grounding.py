"""Places an expression's object or event in one video, in the video's own frames and pixels."""

import dataclasses
import functools
import logging
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float
from scipy.special import expit

from dcl_jax.concepts.conversion import facts_of
from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.encoded import EncodedVideo
from dcl_jax.facts import EventKind
from dcl_jax.perception.camera import Camera
from dcl_jax.programs.language import OBJECT, Node
from dcl_jax.programs.matching import NEVER, Summary, match, stacked, summarize
from dcl_jax.programs.phrases import EVENT_NOUNS
from dcl_jax.scene import NO_OBJECT
from dcl_visa.errors import InputError

_LISTED = 4
_log = logging.getLogger(__name__)


class Candidate(NamedTuple):
    logit: float
    slots: tuple[int, ...]  # The object, or the event's.
    kind: EventKind | None = None
    frame: int = 0  # Of the scene.


@dataclasses.dataclass(frozen=True)
class Grounder:
    video: EncodedVideo
    vocabulary: Vocabulary
    camera: Camera

    @functools.cached_property
    def summary(self) -> Summary:
        return summarize(self.video.scene, self.vocabulary)

    def candidates(self, expression: Node) -> list[Candidate]:
        """All that the expression could name, however unlikely, with the likeliest first."""
        own, logits = self.summary, match(expression, stacked([self.summary]))[:, 0]
        ranked = [slot for slot in np.argsort(-logits, kind="stable").tolist() if logits[slot] > NEVER]
        if expression.signature.result == OBJECT:
            return [Candidate(float(logits[slot]), (slot,)) for slot in ranked]
        pairs = [tuple(n for n in pair if n != NO_OBJECT) for pair in own.objects.T.tolist()]
        events = [Candidate(float(logits[e]), pairs[e], EventKind(own.kinds[e]), int(own.frames[e])) for e in ranked]
        return [event for event in events if event.slots]

    def only(self, expression: Node, text: str, quiet: bool = False) -> Candidate:
        """Raises rather than guesses. Of one pair's several collisions, it takes the likeliest."""
        matches = [own for own in self.candidates(expression) if own.logit > 0]
        if not matches:
            raise InputError(f"{self.video.name}: nothing matches {text!r}. `dcl-jax describe` lists what was seen.")
        if len(matches) > 1:
            listed = "; ".join(map(self.name, matches[:_LISTED])) + "; ..." * (len(matches) > _LISTED)
            message = f"{self.video.name}: {text!r} is ambiguous. It matches {listed}."
            if len({(own.kind, own.slots) for own in matches}) > 1:
                raise InputError(f"{message} Say more about the one that you mean.")
            if not quiet:
                _log.warning("%s The likeliest is given: add 'first' or 'last' for another.", message)
        return matches[0]

    def name(self, candidate: Candidate) -> str:
        objects = facts_of(self.video.scene, self.vocabulary).objects
        names = " and ".join(f"the {self.vocabulary.name(objects[slot])}" for slot in candidate.slots)
        if candidate.kind is None:
            return f"{names} (object {self.video.object_ids[candidate.slots[0]]})"
        return f"the {EVENT_NOUNS[candidate.kind]} of {names} at frame {self.video.frame_id(candidate.frame)}"

    def report(self, candidate: Candidate) -> dict[str, Any]:
        ids = sorted(self.video.object_ids[slot] for slot in candidate.slots)
        found = {"object_ids": ids, "description": self.name(candidate), "score": float(expit(candidate.logit))}
        if candidate.kind is None:
            return {"type": "object", **found, "track": self._track(candidate.slots[0])}
        found = {
            "type": candidate.kind.name.lower(),
            **found,
            "frame_id": self.video.frame_id(candidate.frame),
        }
        if self.video.trajectories is None:
            return found
        boxes = self._boxes[list(candidate.slots), candidate.frame]
        return found | {"box": np.r_[boxes[:, :2].min(0), boxes[:, 2:].max(0)].round(1).tolist()}

    @functools.cached_property
    def _boxes(self) -> Float[np.ndarray, "N T 4"]:
        trajectories: Any = self.video.trajectories
        return (trajectories.boxes / np.tile(self.camera.size, 2)).clip(0, 1) * np.tile(self.video.source_size, 2)

    def _track(self, slot: int) -> list[dict[str, Any]]:
        """Resampling may have skipped or repeated the video's frames, and each is listed once."""
        video, length = self.video, len(self.video.source_frames)
        columns = {"center": np.asarray(video.scene.centers[slot, :length], float) * video.source_size}
        columns |= {} if video.trajectories is None else {"box": self._boxes[slot]}
        frames = np.arange(video.source_frames[-1] + 1)
        nearest = np.interp(frames, video.source_frames, np.arange(length)).round().astype(int)
        return [
            {"frame_id": frame} | {name: values[own].round(1).tolist() for name, values in columns.items()}
            for frame, own in enumerate(nearest)
            if video.scene.visible[slot, own]
        ]
