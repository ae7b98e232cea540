"""The objects and actions that people marked in the training videos, as Charades has them. Only the probe sees them."""

import re

from pydantic import BaseModel

from dcl_visa.io import files
from dcl_visa.io.problems import Problems, malformed
from dcl_visa.io.schema import Id, Number, Text, validate
from visa_jax.data.clips import Clips
from visa_jax.data.labels import Detection, Line, line_catalog, plain_label


class _Labels(BaseModel, extra="forbid"):  # A misspelt key would otherwise go unseen.
    vid: Id
    objects: list[Text] | None = None
    actions: list[tuple[Id, Number, Number]] | None = None


def read_training_labels(
    path: files.PathLike, action_names: files.PathLike | None, clips: Clips, problems: Problems
) -> dict[int, list[Detection]]:
    """Reads the labels of these clips, and of no other video.

    Args:
        path: JSON lines of `vid`, `objects` and `actions`. An action is its class or name, its start and its end.
        action_names: Lines such as "c008 Opening a door", if the actions are classes.
        clips: The training clips.
        problems: Gets each bad line.

    Returns:
        The labels of each clip that has a line, by its index. An object lasts for the whole video.
    """
    names, catalog = _read_names(action_names) if action_names else {}, line_catalog(path, problems)
    queries = [clips[index].queries[0] for index in range(len(clips))]
    catalog.require_any([query.video for query in queries])
    labels = {}
    for index, query in enumerate(queries):
        if catalog.matches(query.video):
            with problems.collect():
                labels[index] = _parse(catalog.find(query.video), names, query.duration)
    return labels


def _parse(line: Line, names: dict[int, str], duration: float) -> list[Detection]:
    record = validate(_Labels, line.record, line.where)
    found = [Detection("objects", plain_label(name), 0, duration, 1) for name in record.objects or ()]
    for name, start, end in record.actions or ():
        if (number := _class_number(name)) is not None and number not in names:
            raise malformed(line.where, f"the action {name} has no name in the file of config.data.action_names")
        if min(start, end) > 1.1 * duration + 2:  # Durations in annotations are rough.
            raise malformed(line.where, f"an action starts at {start:g}, and the video lasts {duration:g} seconds")
        label = plain_label(name if number is None else names[number])
        found.append(Detection("actions", label, min(start, end), max(start, end), 1))  # As a moment is turned round.
    return found


def _read_names(path: files.PathLike) -> dict[int, str]:
    names = {}
    for where, line in files.numbered_lines(files.read_text(path), path):
        code, *words = line.split()
        if (number := _class_number(code)) is None or not words or number in names:
            raise malformed(where, f'expected a new class and its name, as in "c008 Opening a door", not {line!r:.40}')
        names[number] = " ".join(words)
    return names


def _class_number(code: str) -> int | None:
    return int(match[1]) if (match := re.fullmatch(r"c?(\d{1,9})", code)) else None
