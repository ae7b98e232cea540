"""Results and descriptions as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from tabulate import tabulate


def _table(title: str, rows: list[list[Any]], headers: list[str]) -> str:
    return f"{title}\n{tabulate(rows, headers, floatfmt='.1f', missingval='-')}"


def format_results(results: Mapping[str, Any]) -> str:
    parts = []
    if accuracies := results["questions"]:
        fields = ["questions", "per_option", "per_question"]
        rows = [[kind, *map(row.get, fields)] for kind, row in accuracies.items()]
        if baseline := results.get("question_only"):
            rows = [[*row, baseline[row[0]]["per_question"]] for row in rows]
            fields.append("question_only")
        parts.append(_table("Table 1: answers, % right", rows, ["type", *(f.replace("_", " ") for f in fields)]))
        if subtypes := results.get("descriptive"):
            parts[-1] += f"\nDescriptive questions: {', '.join(f'{name} {own:.1f}' for name, own in subtypes.items())}."
        if {"predictive", "counterfactual"} & set(accuracies) and results["dynamics"] == "observed":
            parts[-1] += "\nThe model has no dynamics: it answers about the unseen from observed collisions alone."
        if forced := results.get("one_right_choice"):
            parts[-1] += (
                "\nWith exactly one right choice assumed, predictive questions score "
                "{per_option:.1f} per option and {per_question:.1f} per question.".format(**forced)
            )
    parts.append(
        f"{results['videos']} videos. Of their questions and choices, {results['unparsed']} had no program, and "
        f"{results['unclear_referents']} named something absent or ambiguous."
    )
    if skipped := results.get("skipped_videos"):
        parts[-1] += f" {skipped} videos were skipped, and their questions count as wrong."
    if concepts := results.get("concepts"):
        accuracy, counts = concepts["accuracy"], concepts["counts"]
        parts.append(_table("Table 2: concepts, % right", [list(accuracy.values())], list(accuracy)))
        parts[-1] += (
            f"\nOf {counts['objects']} objects in {counts['videos']} videos, {counts['objects_right']} were right "
            f"in all attributes and {counts['objects_missed']} missed; {counts['objects_spurious']} more were spurious."
        )
        if concepts["collision_f1"] is not None:
            parts[-1] += (
                f"\nOf {counts['collisions']} collisions, {counts['collisions_matched']} were among the "
                f"{counts['collisions_found']} found (F1 {concepts['collision_f1']:.3f})."
            )
    if tracking := results.get("tracking"):
        rows = [
            [name, *("{precision:.1f} / {recall:.1f}".format(**cell) for cell in row.values())]
            for name, row in tracking.items()
        ]
        parts.append(
            _table("Table 10: tracks, precision / recall", rows, ["IoU above", *next(iter(tracking.values()))])
        )
    if rollouts := results.get("rollouts"):
        rows = [[steps, *row.values()] for steps, row in rollouts.items()]
        parts.append(
            _table("Rollouts: mean error in pixels", rows, ["steps", "tracks", "PropNet", "constant velocity"])
        )
    return "\n\n".join(parts)


def format_expression_results(results: Mapping[str, Any]) -> str:
    parts = []
    for title, key, fields in (
        ("Table 3: grounding", "grounding", ["expressions", "accuracy", "miou", "frame_difference"]),
        ("Table 4: retrieval", "retrieval", ["queries", "map"]),
    ):
        if rows := [[kind.replace("_", " "), *map(row.get, fields)] for kind, row in results[key].items()]:
            parts.append(_table(title, rows, ["type", *(field.replace("_", " ") for field in fields)]))
    counts = "{videos} videos, of which {skipped_videos} were skipped. {unparsed} expressions had no program."
    return "\n\n".join([*parts, counts.format(**results)])


def format_grounding(found: Mapping[str, Any]) -> str:
    lines = [f"{found['description']} (score {found['score']:.2f})"]
    if track := found.get("track"):
        lines.append(f"in view from frame {track[0]['frame_id']} to {track[-1]['frame_id']}; --json gives the track")
    if "box" in found:
        lines.append("box: left {:.0f}, top {:.0f}, right {:.0f}, bottom {:.0f}".format(*found["box"]))
    return "\n".join(lines)


def format_ranking(ranked: Sequence[Mapping[str, Any]]) -> str:
    return "\n".join(f"{own['score']:.3f}  {own['path']}{'  (no match)' * (own['score'] <= 0.5)}" for own in ranked)


def format_description(description: Mapping[str, list[dict[str, Any]]]) -> str:
    names = {item["id"]: " ".join(item[key] for key in item if key != "id") for item in description["objects"]}
    events = [
        (event["frame_id"], f"the {names[event['object_id']]} {verb}")
        for key, verb in (("entries", "enters"), ("exits", "exits"))
        for event in description[key]
    ]
    events += [
        (event["frame_id"], "the {} collides with the {}".format(*map(names.get, event["object_ids"])))
        for event in description["collisions"]
    ]
    lines = [f"object {id_}: {name}" for id_, name in names.items()]
    return "\n".join(lines + [f"frame {frame}: {text}" for frame, text in sorted(events)]) or "no objects"


def format_reply(reply: Mapping[str, Any]) -> str:
    def chance(item: Mapping[str, Any]) -> str:
        return f" (probability {item['probability']:.2f})" if "probability" in item else ""

    if "events" in reply:
        return "\n".join(event["event"] + chance(event) for event in reply["events"]) or "no likely event"
    lines = [f"{choice['answer']}: {choice['choice']}{chance(choice)}" for choice in reply.get("choices", ())]
    # Said only where a verdict would else look like a mistake.
    low, high = sorted((0.5, reply.get("threshold", 0.5)))
    if any(low < choice.get("probability", 0) <= high for choice in reply.get("choices", ())):
        lines.append(f"A choice is correct above a probability of {reply['threshold']:.2f}.")
    return reply.get("answer") or "\n".join(lines)
