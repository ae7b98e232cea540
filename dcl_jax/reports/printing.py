"""Results and descriptions as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from dcl_visa.reports.sections import Section


def result_sections(results: Mapping[str, Any]) -> list[Section]:
    sections = [_answers(results)] if results["questions"] else []
    counts = (
        "{videos} videos. Of their questions and choices, {unparsed} had no program, and {unclear_referents} named "
        "something absent or ambiguous."
    )
    if results["skipped_videos"]:
        counts += " {skipped_videos} videos were skipped, and their questions count as wrong."
    sections.append(Section(notes=[counts.format(**results)]))
    if concepts := results.get("concepts"):
        sections.append(_concepts(concepts))
    if tracking := results.get("tracking"):
        rows = [
            [name, *("{precision:.1f} / {recall:.1f}".format(**cell) for cell in row.values())]
            for name, row in tracking.items()
        ]
        sections.append(
            Section("Table 10: tracks, precision / recall", ["IoU above", *next(iter(tracking.values()))], rows)
        )
    if rollouts := results.get("rollouts"):
        rows = [[steps, *row.values()] for steps, row in rollouts.items()]
        sections.append(
            Section("Rollouts: mean error in pixels", ["steps", "tracks", "PropNet", "constant velocity"], rows)
        )
    return sections


def _answers(results: Mapping[str, Any]) -> Section:
    fields, accuracies, notes = ["questions", "per_option", "per_question"], results["questions"], []
    rows = [[kind, *map(row.get, fields)] for kind, row in accuracies.items()]
    if baseline := results.get("question_only"):
        rows = [[*row, baseline[row[0]]["per_question"]] for row in rows]
        fields.append("question_only")
    if subtypes := results.get("descriptive"):
        notes.append(f"Descriptive questions: {', '.join(f'{name} {own:.1f}' for name, own in subtypes.items())}.")
    if {"predictive", "counterfactual"} & set(accuracies) and results["dynamics"] == "observed":
        notes.append("The model has no dynamics: it answers about the unseen from observed collisions alone.")
    if forced := results.get("one_right_choice"):
        notes.append(
            "With exactly one right choice assumed, predictive questions score "
            "{per_option:.1f} per option and {per_question:.1f} per question.".format(**forced)
        )
    return Section("Table 1: answers, % right", ["type", *(field.replace("_", " ") for field in fields)], rows, notes)


def _concepts(concepts: Mapping[str, Any]) -> Section:
    accuracy, counts = concepts["accuracy"], concepts["counts"]
    notes = [
        f"Of {counts['objects']} objects in {counts['videos']} videos, {counts['objects_right']} were right "
        f"in all attributes and {counts['objects_missed']} missed; {counts['objects_spurious']} more were spurious."
    ]
    if concepts["collision_f1"] is not None:
        notes.append(
            f"Of {counts['collisions']} collisions, {counts['collisions_matched']} were among the "
            f"{counts['collisions_found']} found (F1 {concepts['collision_f1']:.3f})."
        )
    return Section("Table 2: concepts, % right", list(accuracy), [list(accuracy.values())], notes)


def expression_sections(results: Mapping[str, Any]) -> list[Section]:
    sections = []
    for title, key, fields in (
        ("Table 3: grounding", "grounding", ["expressions", "accuracy", "miou", "frame_difference"]),
        ("Table 4: retrieval", "retrieval", ["queries", "map"]),
    ):
        if rows := [[kind.replace("_", " "), *map(row.get, fields)] for kind, row in results[key].items()]:
            sections.append(Section(title, ["type", *(field.replace("_", " ") for field in fields)], rows))
    counts = "{videos} videos, of which {skipped_videos} were skipped. {unparsed} expressions had no program."
    return [*sections, Section(notes=[counts.format(**results)])]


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
