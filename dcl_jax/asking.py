"""One question on one video, from its text to the reply. It raises rather than guesses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.questions import CORRECT, WRONG
from dcl_jax.dynamics.outlook import LISTED_PROBABILITY, choice_probability, outlook
from dcl_jax.dynamics.routes import UNSEEN_KINDS, DynamicsConfig
from dcl_jax.encoded import EncodedVideo
from dcl_jax.parser.grammar import CHOICE, QUESTION
from dcl_jax.parser.parser import Parse, Parser
from dcl_jax.programs.answer import answer_programs
from dcl_jax.scene import Scene
from dcl_visa.errors import InputError


class Asked(NamedTuple):
    text: str
    question: Parse
    choices: list[tuple[str, Parse]]

    @property
    def is_unseen(self) -> bool:
        return self.question.kind in UNSEEN_KINDS

    @property
    def programs(self) -> list[tuple[str, ...]]:
        """One for each choice. Without choices, a question about the unseen ends at its events."""
        own = self.question.program
        alone = own[: own.index("belong_to")] if "belong_to" in own and self.is_unseen else own
        return [choice.program + own for _, choice in self.choices] or [alone]


def understand(parser: Parser, question: str, choices: Sequence[str]) -> Asked:
    choices = [choices] if isinstance(choices, str) else list(choices)
    parse, *offered = parser.parse([question, *choices], [QUESTION, *[CHOICE] * len(choices)])
    if problem := next((own.problem for own in (parse, *offered) if own.problem), None):
        raise InputError(problem)
    if parse.kind not in UNSEEN_KINDS and parse.needs_choices != bool(choices):
        remedy = "needs choices. Give each with --choice" if parse.needs_choices else "takes no choices. Omit them"
        raise InputError(f"The question {question!r} {remedy}.")
    return Asked(question, parse, list(zip(choices, offered, strict=True)))


def observed_reply(asked: Asked, video: EncodedVideo, vocabulary: Vocabulary) -> dict[str, Any]:
    answers = answer_programs(video.scene, asked.programs, vocabulary)
    if problem := next((answer.problem for answer in answers if answer.problem), None):
        raise InputError(f"{video.name}: {problem}. `dcl-jax describe` lists what was seen.")
    if not asked.choices:
        return {"answer": answers[0].text}
    pairs = zip(asked.choices, answers, strict=True)
    return {"choices": [_verdict(*choice, answer.text == "yes") for choice, answer in pairs]}


def unseen_reply(
    asked: Asked, video: EncodedVideo, predicted: Scene, config: DynamicsConfig, vocabulary: Vocabulary
) -> dict[str, Any]:
    view = outlook(predicted, asked.question.program, vocabulary, video.name)
    if asked.choices:
        threshold = config.threshold(removal=view.removed is not None)
        threshold, verdicts = 1 - threshold if view.negated else threshold, []
        for text, parse in asked.choices:
            probability = choice_probability(view, text, parse.program, vocabulary, video.name)
            verdicts.append(_verdict(text, parse, probability > threshold, probability=probability))
        return {"choices": verdicts, "threshold": threshold}
    names = list(map(vocabulary.name, view.facts.objects))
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


def _verdict(text: str, parse: Parse, holds: bool, **more: float) -> dict[str, Any]:
    return {"choice": text, "answer": CORRECT if holds else WRONG, **more, "program": list(parse.program)}
