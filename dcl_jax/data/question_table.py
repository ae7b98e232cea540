"""Questions in a spreadsheet: a row for each question, or for each choice of one."""

import itertools
import re
from collections import Counter
from typing import Any

from dcl_jax.data.layout import video_number
from dcl_visa.io.files import PathLike
from dcl_visa.io.problems import Problems, malformed
from dcl_visa.io.tables import Row, read_table

_COLUMNS = {
    "video": ("video_filename", "video_name", "video_id", "clip", "file", "filename"),
    "question": ("questions",),
    "answer": ("answers",),
    "choice": ("choices", "option", "options"),
    "type": ("question_type",),
    "program": (),
    "choice_program": (),
}
_CUES = {"explanatory": "responsible", "counterfactual": "without|remov", "predictive": "next"}
_FIRST_SPARE_NUMBER = 100_000  # Past those of CLEVRER's names, which find their annotations and proposals by number.


def table_entries(text: str, path: PathLike, problems: Problems) -> list[dict[str, Any]]:
    """The table as the entries of CLEVRER's JSON. Bad rows go to `problems`."""
    rows = read_table(text, path, _COLUMNS, ("video", "question"))
    if rows is None:
        raise malformed(str(path), "expected CLEVRER's JSON, or a CSV whose header names 'video' and 'question'")
    videos: dict[str, list[dict[str, Any]]] = {}
    for row in rows:
        with problems.collect():
            video, record = row.text("video"), _record(row)
            _add(record, videos.setdefault(video, []))
    spare = itertools.count(_FIRST_SPARE_NUMBER)
    named = [video_number(video) for video in videos]
    counts = Counter(named)
    numbers = [next(spare) if number is None or counts[number] > 1 else number for number in named]
    return [
        {"scene_index": number, "video_filename": video, "questions": questions}
        for number, (video, questions) in zip(numbers, videos.items(), strict=True)
    ]


def _record(row: Row) -> dict[str, Any]:
    question, answer, choice = row.text("question"), row.text("answer", ""), row.text("choice", "")
    cued = next((kind for kind, cue in _CUES.items() if re.search(cue, question, re.IGNORECASE)), "")
    record = {"question": question, "program": row.text("program", "").split()}
    if not choice:
        if (kind := row.text("type", cued or "descriptive")).lower() in _CUES:
            raise malformed(row.where, "the question needs a row for each 'choice', or the 'type' descriptive")
        return record | {"question_type": kind, "answer": answer}
    if not (kind := row.text("type", cued)):
        raise malformed(row.where, f"the question has choices, and needs a 'type': {', '.join(_CUES)}")
    offered = {"choice_id": 0, "choice": choice, "answer": answer, "program": row.text("choice_program", "").split()}
    return record | {"question_type": kind, "choices": [offered]}


def _add(record: dict[str, Any], questions: list[dict[str, Any]]) -> None:
    """Choices with the same question join one another."""
    same = (other for other in questions if other["question"] == record["question"] and "choices" in other)
    if "choices" in record and (earlier := next(same, None)):
        earlier["choices"].append(record["choices"][0] | {"choice_id": len(earlier["choices"])})
    else:
        questions.append(record | {"question_id": len(questions)})
