"""Scores descriptions against labels. A refusal finds nothing."""

import collections
import gzip
import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

import dcl_jax
from dcl_jax.perception.boxes import box_iou

TOLERANCE = 5  # Frames.
NOTHING: dict[str, list[Any]] = {"objects": [], "collisions": []}
Counts = collections.Counter[str]
# The files on which settings were chosen. All others are held out.
TUNING = {"hvcr": "*_0.mp4", "tables": "*_[01].mp4", "pool": "game1_*.mp4"}
PEOPLE = "classroom.gif", "one-by-one-person-detection.mp4", "people-detection.gif", "store-aisle-detection.gif"


def videos_of(data: Path, name: str, tuning: bool) -> list[Path]:
    return [path for path in sorted((data / name).glob("*.mp4")) if path.match(TUNING[name]) == tuning]


def described(model: "dcl_jax.Model", video: Path, **options: Any) -> dict[str, list[Any]]:
    try:
        return model.describe(model.encode(video, **options), tracks=True)
    except dcl_jax.InputError as error:
        print(error)
        return NOTHING


def f1(counts: Counts, kind: str) -> float:
    return 2 * counts[f"{kind} right"] / max(counts[f"{kind} found"] + counts[f"{kind} labelled"], 1)


def count_events(video: Path, description: dict[str, list[Any]]) -> Counts:
    """An object is right if every labelled attribute is, and a collision if its pair is, within the tolerance."""
    if (path := video.with_suffix(".json")).exists():
        labels = json.loads(path.read_text())
    else:
        labels = json.loads(gzip.decompress(video.with_suffix(".json.gz").read_bytes()))
        labels = {"objects": labels["object_property"], "collisions": labels["collision"]}
    attributes = [name for name in ("color", "material", "shape") if name in labels["objects"][0]]

    def named(document: dict[str, list[Any]]) -> tuple[collections.Counter[str], list[tuple[list[str], int]]]:
        names = {
            item.get("id", item.get("object_id")): " ".join(str(item[name]) for name in attributes)
            for item in document["objects"]
        }
        hits = [(sorted(names[id_] for id_ in hit["object_ids"]), hit["frame_id"]) for hit in document["collisions"]]
        return collections.Counter(names.values()), hits

    (true_objects, true_hits), (objects, hits) = named(labels), named(description)
    matches = [[pair == other and abs(frame - at) <= TOLERANCE for other, at in hits] for pair, frame in true_hits]
    counts = _counts("objects", (true_objects & objects).total(), objects.total(), true_objects.total())
    counts.update(_counts("collisions", _matched(matches, len(hits)), len(hits), len(true_hits)))
    if min(f1(counts, "objects"), f1(counts, "collisions")) < 1:
        print(f"{video.name}: missed {[*true_objects - objects]}, spurious {[*objects - true_objects]}")
        print(f"  labelled {true_hits}\n  found {hits}")
    return counts


def count_boxes(video: Path, description: dict[str, list[Any]], last: int) -> Counts:
    """A box is right at an IoU of 0.5, in the first frame and in the `last`."""
    labels, counts = json.loads(video.with_suffix(".json").read_text()), Counts()
    for name, frame in (("first", 0), ("last", last)):
        true = np.array(labels[name], float)[:, :4]
        true[:, 2:] += true[:, :2]
        rows = (row for item in description["objects"] for row in item["track"])
        found = np.reshape([row["box"] for row in rows if row["frame_id"] == frame], (-1, 4))
        counts.update(
            _counts("boxes", _matched(box_iou(true[:, None], found) >= 0.5, len(found)), len(found), len(true))
        )
    starts = {item["id"]: item["track"][0]["center"] for item in description["objects"]}
    hits = [(hit["frame_id"], *map(starts.get, hit["object_ids"])) for hit in description["collisions"]]
    print(f"{video.name}: {dict(counts)}, exits {description.get('exits')}")
    print(f"  collisions, with where the two began: {hits}")
    return counts


def _counts(kind: str, right: int, found: int, labelled: int) -> Counts:
    return Counts({f"{kind} right": right, f"{kind} found": found, f"{kind} labelled": labelled})


def _matched(allowed: Any, columns: int) -> int:
    table = np.reshape(allowed, (len(allowed), columns))
    return int(table[linear_sum_assignment(table, maximize=True)].sum())
