"""One question on one video: its text or program in, the reply out. It raises rather than guesses.

`parse_question` or `program_question` gives a `Question`, before any time is spent on the video. `answer_question`
then runs it in the executor, whatever its type, and `Reply.document` words the result.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.questions import CORRECT, WRONG
from dcl_jax.encoded import EncodedVideo
from dcl_jax.facts import Event
from dcl_jax.parser.grammar import CHOICE, QUESTION
from dcl_jax.parser.parser import Parser
from dcl_jax.programs import language
from dcl_jax.programs.answer import MAX_LENGTH, Answer, answer_programs, compile_programs
from dcl_jax.programs.compiler import compiles
from dcl_jax.programs.language import Language, Node, Operator
from dcl_jax.programs.tables import Thresholds
from dcl_jax.scene import Scene
from dcl_visa.errors import InputError

Tokens = tuple[str, ...]
LISTED_PROBABILITY = 0.1  # Without choices, less likely events are left out.
_EVENT_TYPES = language.EVENT, language.EVENTS


class Question(NamedTuple):
    """A question that was understood."""

    text: str
    program: Tokens
    choices: list[tuple[str, Tokens]]  # Each one's text and program.
    candidates: Tokens | None  # For a multiple-choice question: the program for the events that a choice must be among.
    shows_steps: bool

    @property
    def programs(self) -> list[Tokens]:
        """What the executor runs. The question's own part comes first, then each choice followed by the question."""
        return [self.candidates or self.program, *(choice + self.program for _, choice in self.choices)]

    @property
    def needs_dynamics(self) -> bool:
        return language.needs_dynamics(self.program)

    @property
    def negated(self) -> bool:
        return self.program.count("negate") % 2 == 1


def parse_question(parser: Parser, text: str, choices: Sequence[str]) -> Question:
    """Parses a question and its choices, and refuses what it does not understand."""
    program, *offered = _parsed(parser, [text], choices)
    return _question(*program, offered, parser.vocabulary, shows_steps=False)


def program_question(parser: Parser, program: str | Iterable[str], choices: Sequence[str]) -> Question:
    """Takes a user's program in the question's place. The choices are still text."""
    tokens = language.normalize(language.tokenize(program))
    return _question(" ".join(tokens), tokens, _parsed(parser, [], choices), parser.vocabulary, shows_steps=True)


def names_a_collision(choice: Tokens, vocabulary: Vocabulary) -> bool:
    """Only such a choice can be judged by the dynamics."""
    node = Language(vocabulary).parse(choice)
    while node.arguments and node.token != "filter_collision" and node.signature.result in _EVENT_TYPES:
        node = node.arguments[0]
    return node.token == "filter_collision"


def _parsed(parser: Parser, questions: list[str], choices: Sequence[str]) -> list[tuple[str, Tokens]]:
    choices = [choices] if isinstance(choices, str) else list(choices)
    parses = parser.parse(questions + choices, [QUESTION] * len(questions) + [CHOICE] * len(choices))
    if problem := next((parse.problem for parse in parses if parse.problem), None):
        raise InputError(problem)
    return [(text, parse.program) for text, parse in zip(questions + choices, parses, strict=True)]


def _question(
    text: str, program: Tokens, choices: list[tuple[str, Tokens]], vocabulary: Vocabulary, shows_steps: bool
) -> Question:
    # A multiple-choice question ends in a `belong_to` whose first operand is left for a choice to give.
    *body, last = [token for token in program if token != "negate"] or [""]
    is_open = last == "belong_to" and compiles(tuple(body), vocabulary, MAX_LENGTH)
    question = Question(text, program, choices, tuple(body) if is_open else None, shows_steps)
    if choices and not is_open:
        raise InputError(f"The question {text!r} takes no choices. Omit them.")
    lists_events = body == ["unseen_events"] or (body[:1], body[-1:]) == (["all_events"], ["get_counterfact"])
    if is_open and not choices and not lists_events:
        raise InputError(f"The question {text!r} needs choices. Give each with --choice.")
    for choice, tokens in choices:
        if question.needs_dynamics and not names_a_collision(tokens, vocabulary):
            remedy = 'Write "The X and the Y collide".'
            raise InputError(f"Only collisions are predicted, and {choice!r} is none. {remedy}")
    compile_programs([*question.programs, *[("start", *program)] * is_open], vocabulary)  # Refuses an ill-formed one.
    return question


def answer_question(question: Question, video: EncodedVideo, scene: Scene, thresholds: Thresholds) -> "Reply":
    """`scene` is the video's, with its predicted events if the question needs them."""
    answers = answer_programs(scene, question.programs, video.vocabulary, thresholds)
    problem = next((answer.problem for answer in answers if answer.problem), None)
    for doubt, logits in video.alternatives({*itertools.chain(*question.programs)}):
        others = answer_programs(scene.replace(attributes=logits), question.programs, video.vocabulary, thresholds)
        if any(other.problem for other in others):
            # That a second object might fit as well does not matter, but that none might does.
            matters = not problem and any(other.is_absent for other in others)
        else:
            matters = bool(problem) or _results(others) != _results(answers)
        if matters:
            raise InputError(doubt)
    if problem:
        raise InputError(f"{video.name}: {problem}. `dcl-jax describe` lists what was seen.")
    return Reply(question, video, scene, answers, thresholds)


def _results(answers: Sequence[Answer]) -> list[Any]:
    return [answer.values[answer.root] for answer in answers]


@dataclasses.dataclass(frozen=True)
class Reply:
    """The executor's answers to one question, in the order of `Question.programs`."""

    question: Question
    video: EncodedVideo
    scene: Scene
    answers: list[Answer]
    thresholds: Thresholds

    @property
    def removed(self) -> int | None:
        """The slot of the object that a counterfactual question takes away."""
        values = self.answers[0].values
        removals = (node for node in values if node.signature.operator == Operator.GET_COUNTERFACT)
        return next((values[node.arguments[1]] for node in removals), None)

    @property
    def collision_probabilities(self) -> dict[tuple[int, ...], float]:
        """For each pair of objects that are not removed: whether its collision is among the question's candidates."""
        likeliest_last = self.answers[0].event_probabilities.items()
        found = {tuple(sorted(event.objects)): probability for event, probability in likeliest_last}
        pairs = itertools.combinations(range(len(self.video.object_ids)), 2)
        return {pair: found.get(pair, 0.0) for pair in pairs if self.removed not in pair}

    def document(self) -> dict[str, Any]:
        """The result of `Model.ask`."""
        question, (first, *verdicts) = self.question, self.answers
        if question.choices:
            pairs = zip(question.choices, verdicts, strict=True)
            reply: dict[str, Any] = {"choices": [self._choice(*choice, answer) for choice, answer in pairs]}
        else:
            reply = {"events": self._events()} if question.candidates else self._answer(first)
        if question.needs_dynamics and (question.choices or first.root.signature.result == language.BOOL):
            threshold = self.thresholds.future if self.removed is None else self.thresholds.counterfactual
            reply["threshold"] = 1 - threshold if question.negated else threshold
        return reply | {"program": list(question.program)} | self._steps(first) | self.video.caveat

    def _choice(self, text: str, program: Tokens, answer: Answer) -> dict[str, Any]:
        verdict = {"choice": text, "answer": CORRECT if answer.text == "yes" else WRONG}
        return verdict | self._probability(answer) | {"program": list(program)} | self._steps(answer)

    def _probability(self, answer: Answer) -> dict[str, float]:
        return {"probability": answer.probability} if self.question.needs_dynamics else {}

    def _events(self) -> list[dict[str, Any]]:
        negated, name = self.question.negated, self.video.object_name
        events: list[dict[str, Any]] = [
            {
                "event": f"The {name(one)} and the {name(other)} {'do not collide' if negated else 'collide'}",
                "object_ids": self.video.ids((one, other)),
                "probability": 1 - probability if negated else probability,
            }
            for (one, other), probability in self.collision_probabilities.items()
        ]
        events.sort(key=lambda event: -event["probability"])
        return [event for event in events if event["probability"] >= LISTED_PROBABILITY]

    def _answer(self, answer: Answer) -> dict[str, Any]:
        """A user's program may also end in objects, events or a frame."""
        video, kind, value = self.video, answer.root.signature.result, answer.values[answer.root]
        if kind in language.ANSWER_TYPES:
            return {"answer": answer.text} | (self._probability(answer) if kind == language.BOOL else {})
        if kind == language.FRAME:
            return {"answer": f"frame {video.frame_id(value)}", "frame_id": video.frame_id(value)}
        members = value if kind in (language.OBJECTS, language.EVENTS) else (value,)
        if kind in _EVENT_TYPES:
            return {"answer": ", ".join(map(video.event_name, members)) or "none"}
        return {"answer": ", ".join(map(video.object_name, members)) or "none", "object_ids": video.ids(members)}

    def _steps(self, answer: Answer) -> dict[str, Any]:
        def value(node: Node) -> Any:
            kind, found = node.signature.result, answer.values.get(node, node.token)  # A literal is its own value.
            if kind == language.BOOL:
                return "yes" if found else "no"
            if kind == language.FRAME:
                return self.video.frame_id(found)
            if kind in (language.OBJECTS, language.EVENTS):
                return list(map(self._member, found))
            return self._member(found) if kind in (language.OBJECT, language.EVENT) else found

        if not self.question.shows_steps:
            return {}
        return {"steps": [{"token": node.token, "value": value(node)} for node in answer.root.postfix()]}

    def _member(self, member: int | Event) -> Any:
        if not isinstance(member, Event):
            return self.video.object_ids[member]
        frame_id = None if member.frame is None else self.video.frame_id(member.frame)
        return {"type": member.kind.name.lower(), "object_ids": self.video.ids(member.objects), "frame_id": frame_id}
