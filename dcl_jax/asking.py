"""One question on one video: its text or program in, the reply out. It raises rather than guesses.

`parse_question` or `program_question` gives a `Question`, before any time is spent on the video. `answer_question`
then runs it in the executor, whatever its type, and `Reply.document` words the result.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.questions import CORRECT, WRONG
from dcl_jax.encoded import EncodedVideo, scored_events
from dcl_jax.facts import Event, EventKind
from dcl_jax.parser.options import NONE_OF_THEM, Option, is_right, read_options
from dcl_jax.parser.parser import Parser
from dcl_jax.parser.roles import CHOICE, QUESTION
from dcl_jax.programs import language, signatures
from dcl_jax.programs.answer import MAX_LENGTH, Answer, answer_programs, compile_programs
from dcl_jax.programs.compiler import compiles
from dcl_jax.programs.language import Language, Node
from dcl_jax.programs.nearest import nearby_programs, readings, substituted
from dcl_jax.programs.phrases import understood, understood_choice
from dcl_jax.programs.signatures import Operator
from dcl_jax.programs.tables import Thresholds
from dcl_jax.scene import Scene
from dcl_visa.errors import InputError

Tokens = tuple[str, ...]
LISTED_PROBABILITY = 0.1  # Without choices, less likely events are left out.
_MOST_REREAD = 3  # Of the things that one question and its choices name.
_EVENT_TYPES = signatures.EVENT, signatures.EVENTS
_TIME_TYPES = signatures.FRAME, signatures.MOMENT
_COLLIDING = "filter_collision", "filter_between"
_REMOVING = Operator.GET_COUNTERFACT, Operator.FILTER_MOVING_WITHOUT


class Question(NamedTuple):
    """A question that was understood."""

    text: str
    program: Tokens
    choices: list[tuple[str, Tokens]]  # Of a multiple-choice question: each one's text and program.
    options: list[tuple[str, Option]]  # The choices of a question that has an answer of its own.
    candidates: Tokens | None  # For a multiple-choice question: the program for the events that a choice must be among.
    shows_steps: bool

    @property
    def programs(self) -> list[Tokens]:
        """What the executor runs. The question's own part comes first, then each choice followed by the question."""
        if self.options and self.program[-1] == "get_direction":  # Choices may all be diagonal.
            return [self.program, (*self.program[:-1], "get_quadrant")]
        return [
            self.candidates or self.program,
            *(language.with_choice(choice, self.program) for _, choice in self.choices),
        ]

    @property
    def needs_dynamics(self) -> bool:
        return language.needs_dynamics(self.program)

    @property
    def shows_rollout(self) -> bool:
        """Whether it is about one predicted run. A question of cause is about them all."""
        return language.needs_dynamics(token for token in self.program if not token.endswith("_causes"))

    @property
    def negated(self) -> bool:
        return self.program.count("negate") % 2 == 1


def parse_question(parser: Parser, text: str, choices: Sequence[str]) -> Question:
    """Parses a question and its choices, and refuses what it does not understand."""
    (program,) = _parsed(parser, [text], QUESTION)
    return _question(parser, text, program, choices, shows_steps=False)


def program_question(parser: Parser, program: str | Iterable[str], choices: Sequence[str]) -> Question:
    """Takes a user's program in the question's place. The choices are still text."""
    tokens = language.normalize(language.tokenize(program))
    return _question(parser, " ".join(tokens), tokens, choices, shows_steps=True)


def names_a_collision(choice: Tokens, vocabulary: Vocabulary) -> bool:
    """Only such a choice can be judged by the dynamics."""
    node = Language(vocabulary).parse(choice)
    while node.arguments and node.token not in _COLLIDING and node.signature.result in _EVENT_TYPES:
        node = node.arguments[0]
    return node.token in _COLLIDING


def _parsed(parser: Parser, texts: Sequence[str], role: str) -> list[Tokens]:
    parses = parser.parse(texts, [role] * len(texts)) if texts else []
    if problem := next((parse.problem for parse in parses if parse.problem), None):
        raise InputError(problem)
    return [parse.program for parse in parses]


def _question(parser: Parser, text: str, program: Tokens, offered: Sequence[str], shows_steps: bool) -> Question:
    texts, vocabulary = [offered] if isinstance(offered, str) else list(offered), parser.vocabulary
    # A multiple-choice question ends in a `belong_to` whose first operand is left for a choice to give.
    *body, last = [token for token in program if token != "negate"] or [""]
    is_open = last == "belong_to" and compiles(tuple(body), vocabulary, MAX_LENGTH)
    if not is_open:
        kind = Language(vocabulary).parse(program).signature.result
        compile_programs([program], vocabulary)
        options = list(zip(texts, read_options(texts, text, kind, parser), strict=True)) if texts else []
        return Question(text, program, [], options, None, shows_steps)
    choices = list(zip(texts, _parsed(parser, texts, CHOICE), strict=True))
    question = Question(text, program, choices, [], tuple(body), shows_steps)
    lists_events = body == ["unseen_events"] or (body[:1], body[-1:]) == (["all_events"], ["get_counterfact"])
    if not choices and not lists_events:
        raise InputError(f"The question {text!r} needs choices. Give each with --choice.")
    for choice, tokens in choices:
        if question.needs_dynamics and not names_a_collision(tokens, vocabulary):
            remedy = "Write it as: The cube and the sphere collide."
            raise InputError(f"Only collisions are predicted, and {choice!r} is none. {remedy}")
    compile_programs([*question.programs, ("start", *program)], vocabulary)  # Refuses an ill-formed one.
    return question


def answer_question(question: Question, video: EncodedVideo, scene: Scene, thresholds: Thresholds) -> "Reply":
    """`scene` is the video's, with its predicted events if the question needs them."""
    scene = video.with_geometry(scene)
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
    if problem and (question.choices or question.options) and not question.shows_steps:
        replies = list(_other_readings(Reply(question, video, scene, answers, thresholds), _MOST_REREAD))
        verdicts = {tuple(choice["answer"] for choice in reply.document()["choices"]) for reply in replies}
        if len(verdicts) == 1:  # Whichever was meant.
            return answer_question(replies[0].question, video, scene, thresholds)
    if problem:
        remedy = _nearest_question(question, video, scene, answers[0]) or "`dcl-jax describe` lists what was seen."
        raise InputError(f"{video.name}: {problem}. {remedy}")
    return Reply(question, video, scene, answers, thresholds)


def _other_readings(reply: "Reply", depth: int) -> Iterator["Reply"]:
    """The replies without a problem, to each way of reading what is ambiguous or loosely said."""
    question, video = reply.question, reply.video
    answer = next((answer for answer in reply.answers if answer.culprit), None)
    if answer is None or answer.culprit is None:
        yield reply
        return
    culprit = answer.culprit
    is_object = culprit.token == "unique" and culprit.signature.result == signatures.OBJECT
    if not depth or not (is_object or "filter_ancestor" in question.program):
        return
    matches = [video.concepts[slot] for slot in answer.values[culprit.arguments[0]]] if is_object else []
    for meant in readings(culprit, matches, video.vocabulary):
        other = question._replace(
            program=substituted(question.program, culprit, meant),
            choices=[(text, substituted(program, culprit, meant)) for text, program in question.choices],
            candidates=question.candidates and substituted(question.candidates, culprit, meant),
        )
        answers = answer_programs(reply.scene, other.programs, video.vocabulary, reply.thresholds)
        yield from _other_readings(dataclasses.replace(reply, question=other, answers=answers), depth - 1)


def _nearest_question(question: Question, video: EncodedVideo, scene: Scene, answer: Answer) -> str | None:
    """One that is like it, and has an answer in this video."""
    if not answer.culprit or question.shows_steps:
        return None
    nearby = nearby_programs(answer.root, answer.culprit, video.concepts, video.vocabulary)
    programs = [program for program in nearby if compiles(program, video.vocabulary, MAX_LENGTH)]
    for program, other in zip(programs, answer_programs(scene, programs, video.vocabulary), strict=True):
        if not other.problem:
            return f"Try: {_in_english((*program, *question.program[len(answer.root.tokens) :]), question, video)}"
    return "Try: Which objects are there?"


def _in_english(program: Tokens, question: Question, video: EncodedVideo) -> str:
    chosen = ("start",) * bool(question.candidates)
    return understood(Language(video.vocabulary).parse((*chosen, *program)))


def _members(answer: Answer) -> tuple[Any, ...]:
    value = answer.values[answer.root]
    return value if answer.root.signature.result in (signatures.OBJECTS, signatures.EVENTS) else (value,)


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
        removals = (node for node in values if node.signature.operator in _REMOVING)
        return next((values[node.arguments[1]] for node in removals), None)

    @property
    def collision_probabilities(self) -> dict[tuple[int, ...], float]:
        """For each pair of objects that are not removed: whether its collision is among the question's candidates."""
        likeliest_last = list(self.answers[0].event_probabilities.items())
        if not self.question.candidates:  # Then every collision of the run counts.
            likeliest_last = self._predicted_collisions()
        found = {tuple(sorted(event.objects)): probability for event, probability in likeliest_last}
        pairs = itertools.combinations(range(len(self.video.object_ids)), 2)
        return {pair: found.get(pair, 0.0) for pair in pairs if self.removed not in pair}

    def _predicted_collisions(self) -> list[tuple[Event, float]]:
        if self.removed is None:
            future = (row for row in scored_events(self.scene) if (row[0].frame or 0) >= len(self.video.source_frames))
            return sorted(future, key=lambda row: row[1])
        chances = expit(np.asarray(self.scene.counterfactual[self.removed], float))
        return [(Event(EventKind.COLLISION, pair, None), float(chances[pair])) for pair in np.ndindex(chances.shape)]

    def document(self) -> dict[str, Any]:
        """The result of `Model.ask`."""
        question, (first, *verdicts) = self.question, self.answers
        if question.choices:
            pairs = zip(question.choices, verdicts, strict=True)
            reply: dict[str, Any] = {"choices": [self._choice(*choice, answer) for choice, answer in pairs]}
        elif question.candidates:
            events = self._events()
            likely = [event["event"] for event in events if event["probability"] > 0.5]
            reply = {"answer": "; ".join(likely) or "no collision", "events": events}
        else:
            reply = self._answer(first)
            reply |= {"choices": self._options(reply)} if question.options else {}
        if question.needs_dynamics and (question.choices or first.root.signature.result == signatures.BOOL):
            threshold = (
                self.thresholds.future
                if question.shows_rollout and self.removed is None
                else self.thresholds.counterfactual
            )
            reply["threshold"] = 1 - threshold if question.negated else threshold
        reply |= {"understood": _in_english(question.program, question, self.video), "program": list(question.program)}
        return reply | self._steps(first) | self.video.caveat

    def _choice(self, text: str, program: Tokens, answer: Answer) -> dict[str, Any]:
        verdict = {"choice": text, "answer": CORRECT if answer.text == "yes" else WRONG}
        meaning = {
            "understood": understood_choice(Language(self.video.vocabulary).parse(program)),
            "program": list(program),
        }
        return verdict | self._probability(answer) | meaning | self._steps(answer)

    def _options(self, reply: dict[str, Any]) -> list[dict[str, Any]]:
        first, *diagonal = self.answers
        named, options, video = [{first.text}], self.question.options, self.video
        if first.root.signature.result in (signatures.OBJECTS, signatures.OBJECT):
            named = [{*video.concepts[slot].values()} for slot in _members(first)]
            for slot, told in zip(_members(first), named, strict=True):
                unknown = {
                    name: values for name, values in video.vocabulary.attributes if name not in video.concepts[slot]
                }
                possible = told.union(*unknown.values())
                if any(d <= possible and not d <= told for _, option in options for d in option.descriptions):
                    raise InputError(video.doubt(unknown, [slot]))
        verdicts = [is_right(option, reply, named, diagonal[0].text if diagonal else None) for _, option in options]
        return [
            {
                "choice": text,
                "answer": CORRECT if verdict or (option == NONE_OF_THEM and not any(verdicts)) else WRONG,
                "understood": option.meaning,
            }
            for (text, option), verdict in zip(options, verdicts, strict=True)
        ]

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
        video, kind, value = self.video, answer.root.signature.result, answer.values[answer.root]
        if kind in signatures.ANSWER_TYPES:
            return {"answer": video.spelled(answer.text)} | (
                self._probability(answer) if kind == signatures.BOOL else {}
            )
        if kind in _TIME_TYPES:
            return {
                "answer": f"frame {video.frame_id(value)}",
                "frame_id": video.frame_id(value),
                "seconds": video.seconds(value),
            }
        members = _members(answer)
        if kind in _EVENT_TYPES:
            return {"answer": ", ".join(map(video.event_name, members)) or "none"}
        return {"answer": ", ".join(map(video.object_name, members)) or "none", "object_ids": video.ids(members)}

    def _steps(self, answer: Answer) -> dict[str, Any]:
        def value(node: Node) -> Any:
            kind, found = node.signature.result, answer.values.get(node, node.token)  # A literal is its own value.
            if kind == signatures.BOOL:
                return "yes" if found else "no"
            if kind in _TIME_TYPES:
                return self.video.frame_id(found)
            if kind in (signatures.OBJECTS, signatures.EVENTS):
                return list(map(self._member, found))
            return self._member(found) if kind in (signatures.OBJECT, signatures.EVENT) else found

        if not self.question.shows_steps:
            return {}
        return {"steps": [{"token": node.token, "value": value(node)} for node in answer.root.postfix()]}

    def _member(self, member: int | Event) -> Any:
        if not isinstance(member, Event):
            return self.video.object_ids[member]
        frame_id = None if member.frame is None else self.video.frame_id(member.frame)
        return {"type": member.kind.name.lower(), "object_ids": self.video.ids(member.objects), "frame_id": frame_id}
