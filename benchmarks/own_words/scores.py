"""Asks each set's questions as a user would, and counts the outcomes."""

import collections
import functools
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import dcl_jax
from dcl_jax.data.scenes import find_scene_files

RIGHT, WRONG, REFUSED = "right", "wrong", "refused"
_FRAMES_APART = 5
_SIDES = {"top": "up", "bottom": "down"}


class Outcome(NamedTuple):
    group: str
    verdict: str
    detail: str


def shares(outcomes: Sequence[Outcome], group: str | None = None) -> dict[str, float]:
    """The percentage of each verdict, and the `count`."""
    counts = collections.Counter(outcome.verdict for outcome in outcomes if group in (None, outcome.group))
    return {name: 100 * counts[name] / counts.total() for name in (RIGHT, WRONG, REFUSED)} | {"count": counts.total()}


def free_questions(model: dcl_jax.Model, file: Path, videos: Path) -> Iterator[Outcome]:
    """From pixels. To refuse is right for a REFUSE, and for nothing else."""
    encode = functools.cache(lambda number: model.encode(videos / f"video_{number}.mp4"))
    for line in file.read_text("utf-8").splitlines():
        number, question, expected = line.split("\t")
        reply, group = _ask(model, encode(number), question), "to refuse" if expected == "REFUSE" else "to answer"
        if isinstance(reply, str):
            yield Outcome(group, RIGHT if expected == "REFUSE" else REFUSED, f"{number} {question} {reply}")
        else:
            detail = f"{number} {question} [{reply['understood']}] {reply['answer']}, not {expected}"
            yield Outcome(group, RIGHT if _holds(reply, expected) else WRONG, detail)


def mvbench(model: dcl_jax.Model, folder: Path) -> Iterator[Outcome]:
    """On given scenes. The true option must be correct, and every other wrong."""
    encode = _scenes(model, folder)
    for row in map(json.loads, (folder / "mvbench.jsonl").read_text("utf-8").splitlines()):
        reply = _ask(model, encode(row["video"]), row["question"], row["options"])
        group = "direction" if "direction" in row["question"] else "other"
        chosen = (
            reply if isinstance(reply, str) else [c["choice"] for c in reply["choices"] if c["answer"] == "correct"]
        )
        verdict = REFUSED if isinstance(reply, str) else RIGHT if set(chosen) == {row["answer"]} else WRONG
        yield Outcome(group, verdict, f"{row['video']} {row['question']} {chosen}, not {row['answer']}")


def humans(model: dcl_jax.Model, folder: Path) -> Iterator[Outcome]:
    """On given scenes. Each question has an outcome, and so has each option of those that are answered."""
    encode = _scenes(model, folder)
    for row in map(json.loads, (folder / "humans.jsonl").read_text("utf-8").splitlines()):
        reply = _ask(model, encode(row["video"]), row["question"], [choice["choice"] for choice in row["choices"]])
        if isinstance(reply, str):
            yield Outcome("questions", REFUSED, reply)
            continue
        hits = [true["answer"] == found["answer"] for true, found in zip(row["choices"], reply["choices"], strict=True)]
        yield Outcome("questions", RIGHT if all(hits) else WRONG, row["question"])
        yield from (Outcome("options", RIGHT if hit else WRONG, row["question"]) for hit in hits)


def _scenes(model: dcl_jax.Model, folder: Path) -> Callable[[int], dcl_jax.EncodedVideo]:
    paths = find_scene_files(folder / "scenes")
    return functools.lru_cache(maxsize=1)(lambda number: model.encode(paths[number]))


def _ask(model: dcl_jax.Model, video: dcl_jax.EncodedVideo, question: str, choices: Sequence[str] = ()) -> Any:
    """The reply, or the text of the refusal."""
    try:
        return model.ask(video, question, choices)
    except dcl_jax.InputError as error:
        return str(error)


def _holds(reply: Mapping[str, Any], expected: str) -> bool:
    """An answer that lists more objects than the one expected is wrong."""
    if frame := re.fullmatch(r"frame (\d+)", expected):
        return "frame_id" in reply and abs(reply["frame_id"] - int(frame[1])) <= _FRAMES_APART
    words, shapes = set(re.findall(r"\w+", reply["answer"])), re.findall("sphere|cube|cylinder", expected)
    words |= {_SIDES[word] for word in words & _SIDES.keys()}
    return words >= set(re.findall(r"\w+", expected)) - {"and"} and len(reply.get("object_ids", ())) <= max(
        len(shapes), 1
    )
