"""Results and descriptions as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from dcl_visa.io.problems import counted
from dcl_visa.reports.sections import Section

_PRIORS = {
    "repeat_penalty": "a pair is seldom seen to collide twice (its other collisions' logits lose {:g})",
    "staged": "what moves was aimed at something, and no pair will collide again",
    "future_threshold": "a future collision happens above a probability of {:g}",
    "removal_threshold": "a counterfactual one does above {:g}",
}


def result_sections(results: Mapping[str, Any]) -> list[Section]:
    sections = [_answers(results)] if results["questions"] else []
    counts = (
        f"{counted(results['videos'], 'video', 'videos')}. Of the questions and choices, {results['unparsed']} had no "
        f"program, and {results['unclear_referents']} named something absent or ambiguous."
    )
    if skipped := results["skipped_videos"]:
        subject = counted(skipped, "video was skipped, and its", "videos were skipped, and their")
        counts += f" {subject} questions count as wrong."
    sections.append(Section(notes=[counts]))
    if priors := results.get("clevrer_priors"):
        assumed = "; ".join(_PRIORS[name].format(value) for name, value in priors.items())
        sections.append(Section(notes=[f"CLEVRER's priors were assumed: {assumed}."]))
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
        notes.append(f"Descriptive questions: {', '.join(f'{name} {score:.1f}' for name, score in subtypes.items())}.")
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
    videos, skipped = counted(results["videos"], "video", "videos"), counted(results["skipped_videos"], "was", "were")
    unparsed = counted(results["unparsed"], "expression", "expressions")
    return [*sections, Section(notes=[f"{videos}, of which {skipped} skipped. {unparsed} had no program."])]


def format_grounding(found: Mapping[str, Any]) -> str:
    lines = [f"{found['description']} (score {found['score']:.2f})"]
    if track := found.get("track"):
        lines.append(_span(track, "in view"))
    if others := found.get("other_frame_ids"):
        lines.append(f"they also collide at frame {', '.join(map(str, others))}")
    if "box" in found:
        lines.append("box: left {:.0f}, top {:.0f}, right {:.0f}, bottom {:.0f}".format(*found["box"]))
    return "\n".join(lines)


def format_ranking(ranked: Sequence[Mapping[str, Any]]) -> str:
    return "\n".join(f"{row['score']:.3f}  {row['path']}{'  (no match)' * (row['score'] <= 0.5)}" for row in ranked)


def format_description(description: Mapping[str, list[Any]]) -> str:
    objects = {item["id"]: item for item in description["objects"]}
    names = {id_: _name(item) for id_, item in objects.items()}
    events = [
        (event["frame_id"], f"the {names[event['object_id']]} {verb}{_chance(event)}")
        for key, verb in (("entries", "enters"), ("exits", "exits"))
        for event in description[key]
    ]
    events += [
        (event["frame_id"], "the {} collides with the {}".format(*map(names.get, event["object_ids"])) + _chance(event))
        for event in description["collisions"]
    ]
    events += [(frame, "a cut starts a new shot") for frame in description["cuts"]]
    lines = [
        f"object {id_}: {name}{_untold(objects[id_])}{_track_summary(objects[id_])}" for id_, name in names.items()
    ]
    return "\n".join(lines + [f"frame {frame}: {text}" for frame, text in sorted(events)]) or "no objects"


def format_reply(reply: Mapping[str, Any]) -> str:
    lines = _steps(reply) if "answer" in reply else []
    if "events" in reply:
        lines += [event["event"] + _chance(event) for event in reply["events"]] or ["no likely event"]
    elif "answer" in reply:
        lines.append(reply["answer"] + _chance(reply))
    for choice in reply.get("choices", ()):
        lines += [*_steps(choice), f"{choice['answer']}: {choice['choice']}{_chance(choice)}"]
    # Said only where a verdict would else look like a mistake.
    low, high = sorted((0.5, reply.get("threshold", 0.5)))
    if any(low < verdict.get("probability", 0) <= high for verdict in reply.get("choices", [reply])):
        subject = "A choice is correct" if "choices" in reply else "The answer is yes"
        lines.append(f"{subject} above a probability of {reply['threshold']:.2f}.")
    lines += [f"object {item['object_id']}: {_span(item['track'], 'predicted')}" for item in reply.get("predicted", ())]
    return "\n".join(lines)


def _name(item: Mapping[str, Any]) -> str:
    words = [word for word in item.values() if isinstance(word, str)]
    if "name" in item and len(words) > 1:
        return f"{item['name']} [{' '.join(words[:-1])}]"
    is_vague = "name" not in item and item.get("shape", "") is None
    return " ".join(words + ["object"] * (is_vague or not words))


def _untold(item: Mapping[str, Any]) -> str:
    attributes = [name for name, value in item.items() if value is None]
    return f" (cannot tell its {' or '.join(attributes)})" if attributes else ""


def _chance(item: Mapping[str, Any]) -> str:
    return f" (probability {item['probability']:.2f})" if "probability" in item else ""


def _track_summary(item: Mapping[str, Any]) -> str:
    if "probabilities" not in item:
        return ""
    told = [(item[name], values) for name, values in item["probabilities"].items() if item[name] in values]
    chances = ", ".join(f"{value} {values[value]:.2f}" for value, values in told)
    return f"{f' ({chances})' * bool(told)}, {_span(item['track'], 'in view')}"


def _span(track: Sequence[Mapping[str, Any]], state: str) -> str:
    if not track:
        return f"never {state}"
    return f"{state} from frame {track[0]['frame_id']} to {track[-1]['frame_id']}; --json gives the track"


def _steps(reply: Mapping[str, Any]) -> list[str]:
    def text(value: Any) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(text, value))}]"
        if isinstance(value, dict):
            when = "" if value["frame_id"] is None else f" at frame {value['frame_id']}"
            return f"{value['type']}{text(value['object_ids']) if value['object_ids'] else ''}{when}"
        return str(value)

    return [f"  {step['token']}: {text(step['value'])}" for step in reply.get("steps", ())]
