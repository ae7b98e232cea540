"""Places an expression's object or event in one video, in the video's own frames and pixels."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, logit

from dcl_jax.encoded import EncodedVideo
from dcl_jax.facts import Event, EventKind
from dcl_jax.parser.parser import Parser
from dcl_jax.parser.roles import EXPRESSION
from dcl_jax.programs.answer import Answer, answer_programs
from dcl_jax.programs.language import Language, Node
from dcl_jax.programs.matching import NEVER, match, stacked, summarize
from dcl_jax.programs.signatures import OBJECT
from dcl_jax.scene import NO_OBJECT
from dcl_visa.errors import InputError

_MATCHING = 0.51, 1 - 1e-6  # The least and the greatest score of a match.
_LISTED = 4  # Of an ambiguous expression's matches.


class Expression(NamedTuple):
    """An expression that was understood."""

    text: str
    program: tuple[str, ...]
    root: Node


class Candidate(NamedTuple):
    """An object or an event that an expression may name."""

    logit: float
    slots: tuple[int, ...]  # The object, or the event's.
    event: Event | None = None


def parse_expressions(parser: Parser, texts: Sequence[str]) -> list[Expression]:
    """Refuses the first that it does not understand."""
    parses, language = parser.parse(texts, [EXPRESSION] * len(texts)), Language(parser.vocabulary)
    if problem := next((parse.problem for parse in parses if parse.problem), None):
        raise InputError(problem)
    pairs = zip(texts, parses, strict=True)
    return [Expression(text, parse.program, language.parse(parse.program)) for text, parse in pairs]


def for_retrieval(expression: Expression) -> Expression:
    """Refuses an expression with our operators, which only run on a whole scene."""
    if expression.root.is_extended:
        raise InputError(
            f"The expression {expression.text!r:.120} needs a whole scene, which an index does not keep. Retrieve "
            "by looks, moving, resting, entries, exits and the first, second or last collisions, or use ground."
        )
    return expression


def candidates(video: EncodedVideo, expression: Node) -> list[Candidate]:
    """All that the expression could name, however unlikely, with the likeliest first."""
    if expression.is_extended:
        return _executed(video, expression)
    summary = summarize(video.scene, video.vocabulary)
    logits = match(expression, stacked([summary]))[:, 0]

    def candidate(slot: int) -> Candidate:
        if expression.signature.result == OBJECT:
            return Candidate(float(logits[slot]), (slot,))
        objects = tuple(n for n in summary.objects[:, slot].tolist() if n != NO_OBJECT)
        event = Event(EventKind(summary.kinds[slot]), objects, int(summary.frames[slot]))
        return Candidate(float(logits[slot]), objects, event)

    ranked = (candidate(slot) for slot in np.argsort(-logits, kind="stable").tolist() if logits[slot] > NEVER)
    return [found for found in ranked if found.slots]


def _execute(video: EncodedVideo, expression: Node) -> Answer:
    """Runs it without its last `unique`, so that it gives all its matches."""
    tokens = expression.tokens
    if tokens[-2:] == ("unique", "get_object"):
        tokens = (*tokens[:-2], "get_objects")
    program = tokens[:-1] if tokens[-1] == "unique" else tokens
    return answer_programs(video.with_geometry(video.scene), [program], video.vocabulary)[0]


def _executed(video: EncodedVideo, expression: Node) -> list[Candidate]:
    """Only the executor has our operators. It gives the matches, and no unlikely candidates."""
    answer = _execute(video, expression)
    value = () if answer.problem else answer.values[answer.root]
    found = []
    for member in value if type(value) is tuple else (value,):
        score = float(logit(np.clip(answer.member_probabilities.get(member, 0), *_MATCHING)))
        found.append(
            Candidate(score, member.objects, member) if isinstance(member, Event) else Candidate(score, (member,))
        )
    return sorted(found, key=lambda candidate: -candidate.logit)


def referents(video: EncodedVideo, expression: Expression) -> list[Candidate]:
    """The one thing that matches, or one pair's collisions with the likeliest first. It raises rather than guesses."""
    text, matches = expression.text, [found for found in candidates(video, expression.root) if found.logit > 0]
    for doubt, logits in video.alternatives(expression.program):
        other = dataclasses.replace(video, scene=video.scene.replace(attributes=logits))
        named = {found.slots for found in candidates(other, expression.root) if found.logit > 0}
        if len(named) <= 1 and named != {found.slots for found in matches}:
            raise InputError(doubt)
    if not matches:
        problem = _execute(video, expression.root).problem if expression.root.is_extended else None
        raise InputError(
            f"{video.name}: {problem or f'nothing matches {text!r}'}. `dcl-jax describe` lists what was seen."
        )
    if len({(found.event and found.event.kind, found.slots) for found in matches}) > 1:
        listed = "; ".join(_name(video, found) for found in matches[:_LISTED]) + "; ..." * (len(matches) > _LISTED)
        raise InputError(
            f"{video.name}: {text!r} is ambiguous. It matches {listed}. Say more about the one that you mean."
        )
    return matches


def locate(video: EncodedVideo, candidate: Candidate) -> dict[str, Any]:
    """The result of `Model.ground`, but for its program."""
    score, slots, event = candidate
    found = {"object_ids": video.ids(slots), "description": _name(video, candidate), "score": float(expit(score))}
    if event is None:
        return {"type": "object", **found, "track": video.track(slots[0])}
    found = {"type": event.kind.name.lower(), **found, "frame_id": video.frame_id(event.frame or 0)}
    if (boxes := video.pixel_boxes(list(slots))) is not None:
        boxes = boxes[:, event.frame]
        found["box"] = np.r_[boxes[:, :2].min(0), boxes[:, 2:].max(0)].round(1).tolist()
    return found


def _name(video: EncodedVideo, candidate: Candidate) -> str:
    if candidate.event:
        return video.event_name(candidate.event)
    return f"the {video.object_name(candidate.slots[0])} (object {video.object_ids[candidate.slots[0]]})"
