"""The accuracies of table 1, and a baseline that sees only the questions."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.data.questions import Key, Question, VideoQuestions
from dcl_jax.data.submissions import Predictions
from dcl_jax.parser.roles import DESCRIPTIVE, KINDS


def question_accuracies(videos: Iterable[VideoQuestions], predictions: Predictions) -> dict[str, dict[str, Any]]:
    """For each kind that has labels: `questions` and `per_question`; with choices, `options` and `per_option` too.

    Accuracies are in percent. A missing prediction is wrong, and so is a question without choices. A question counts
    only if all its choices have labels, and a question without choices only if others of its file have them.
    """
    marks: dict[str, list[list[bool | None]]] = defaultdict(list)
    for video in videos:
        for question in video.questions:
            items = labelled_items(video, question)
            row = [None if label is None else predictions.get(key) == label for key, _, label in items]
            marks[question.kind].append(row)
    if all(mark is None for rows in marks.values() for row in rows for mark in row):
        return {}

    table = {}
    for kind in KINDS:
        questions = [bool(row) and all(row) for row in marks[kind] if None not in row]
        options = [mark for row in marks[kind] for mark in row if mark is not None]
        if questions or options:
            table[kind] = {"questions": len(questions), "per_question": _percent(questions)}
            if kind != DESCRIPTIVE:
                table[kind] |= {"options": len(options), "per_option": _percent(options)}
    return table


def descriptive_accuracies(videos: Iterable[VideoQuestions], predictions: Predictions) -> dict[str, float | None]:
    """Table 5's columns, which the labels tell apart."""
    marks = defaultdict(list)
    for video in videos:
        for question in filter(lambda question: question.answer, video.questions):
            subtype = descriptive_subtype(str(question.answer))
            marks[subtype].append(predictions.get(Key(video.scene_index, question.question_id)) == question.answer)
    return {subtype: _percent(marks[subtype]) for subtype in ("query", "exist", "count") if subtype in marks}


def descriptive_subtype(answer: str) -> str:
    return "exist" if answer in ("yes", "no") else "count" if answer.isdecimal() else "query"


def question_only_baseline(
    training: Iterable[VideoQuestions], videos: Iterable[VideoQuestions], vocabulary: Vocabulary
) -> dict[Key, str]:
    """Predicts the commonest training answer for each wording, apart from the words that describe objects.

    A wording that training never saw gets the commonest answer to those that begin alike, or else to its kind.
    """
    naming = {"object", *vocabulary.concepts}
    naming |= {word for concept, words in vocabulary.synonyms if concept in naming for word in words}

    def contexts(kind: str, text: str) -> list[tuple[str, ...]]:
        words = [word for word in re.findall(r"\w+", text.lower()) if not {word, word.removesuffix("s")} & naming]
        return [(kind, *words), (kind, *words[:4]), (kind, *words[:2]), (kind,)]

    seen: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for video in training:
        for question in video.questions:
            for _, text, label in labelled_items(video, question):
                if label is not None:
                    for context in set(contexts(question.kind, text)):
                        seen[context][label] += 1

    predictions = {}
    for video in videos:
        for question in video.questions:
            for key, text, _ in labelled_items(video, question):
                if known := [context for context in contexts(question.kind, text) if context in seen]:
                    predictions[key] = seen[known[0]].most_common(1)[0][0]
    return predictions


def labelled_items(video: VideoQuestions, question: Question) -> Iterator[tuple[Key, str, str | None]]:
    """The key, text and label of each thing that a question wants predicted."""
    if question.kind == DESCRIPTIVE:
        yield Key(video.scene_index, question.question_id), question.text, question.answer
    for choice in question.choices:
        key = Key(video.scene_index, question.question_id, choice.choice_id)
        yield key, f"{question.text} {choice.text}", choice.answer


def _percent(marks: list[bool]) -> float | None:
    return 100 * sum(marks) / len(marks) if marks else None
