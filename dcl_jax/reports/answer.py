"""The page of `dcl-jax ask --report`."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dcl_jax.asking import Reply
from dcl_jax.dynamics.forecast import Rollout
from dcl_jax.encoded import EncodedVideo
from dcl_jax.encoding.settings import PerceptionConfig
from dcl_jax.facts import Event, EventKind
from dcl_jax.programs.phrases import EVENT_NOUNS
from dcl_jax.reports.causes import causal_graph
from dcl_jax.reports.overlay import draw_video
from dcl_jax.reports.steps import trace
from dcl_jax.reports.timeline import ObjectStyle, Timeline, object_styles, observed_timeline, predicted_timeline
from dcl_visa.reports.media import even_size
from dcl_visa.reports.page import Report, data_url, render

_LONGER_SIDE = 960  # Pixels. Enlarged, so that the labels stay sharp.


def answer_report(reply: Reply, rollout: Rollout | None, route: str, config: PerceptionConfig) -> Report:
    """Makes the page.

    Args:
        reply: The question, the video and the answers.
        rollout: The predicted run, if the question is about the future or a removal.
        route: The name of the dynamics that predicted it.
        config: Gives the camera and the frame rate.

    Returns:
        One HTML file, with its videos inside.
    """
    video, styles = reply.video, object_styles(reply.video)
    timelines = {"Observed": observed_timeline(video, config.camera)}
    if rollout is not None:
        name = "Predicted" if reply.removed is None else f"Without the {video.object_name(reply.removed)}"
        timelines[name] = predicted_timeline(reply, rollout, config.camera)
    size, runs = even_size(video.source_size, _LONGER_SIDE), []
    for number, (name, timeline) in enumerate(timelines.items()):
        url = data_url("video/mp4", draw_video(video, timeline, config, size, plain=number > 0))
        runs.append({"name": name, "url": url, "timeline": timeline, "lanes": list(_lanes(timeline, size))})
    return render(
        __package__,
        "answer.html",
        reply.document(),
        title=reply.question.text,
        subject=video.name,
        styles=styles,
        runs=runs,
        size=size,
        fps=config.fps,
        route=route,
        programs=list(
            trace(reply.scene, reply.answers[1:] if reply.question.choices else reply.answers[:1], video.vocabulary)
        ),
        causes=causal_graph(len(styles), [event for event, _ in timelines["Observed"].events]),
        names=_Names(video, styles),
    )


@dataclasses.dataclass(frozen=True)
class _Names:
    """What the page calls an object's slot or an `Event`."""

    video: EncodedVideo
    styles: Sequence[ObjectStyle]

    def key(self, thing: int | Event) -> str:
        if not isinstance(thing, Event):
            return f"o{thing}"
        return "-".join(map(str, (thing.kind.name, *sorted(thing.objects), thing.frame)))

    def slots(self, thing: int | Event) -> tuple[int, ...]:
        return thing.objects if isinstance(thing, Event) else (thing,)

    def lights(self, things: Sequence[int | Event]) -> str:
        """The things' keys, and their objects'."""
        return " ".join(dict.fromkeys(map(self.key, [*things, *(n for thing in things for n in self.slots(thing))])))

    def noun(self, event: Event) -> str:
        return EVENT_NOUNS.get(event.kind, event.kind.name.lower())

    def text(self, thing: int | Event) -> str:
        if not isinstance(thing, Event):
            return self.styles[thing].label
        who = " and ".join(str(self.video.object_ids[slot]) for slot in thing.objects)
        when = "" if thing.frame is None else f", frame {self.video.frame_id(thing.frame)}"
        return f"{self.noun(thing)}{f' of {who}' if who else ''}{when}"

    def glyph(self, event: Event) -> str:
        return event.kind.name.lower() if event.kind in (EventKind.IN, EventKind.OUT) else "hit"


def _lanes(timeline: Timeline, size: tuple[int, int]) -> Iterator[dict[str, Any]]:
    """For each object: the stretches in which it is observed or predicted, and the ring round it in each frame."""
    corners = timeline.boxes.reshape(*timeline.visible.shape, 2, 2) * size
    rings = np.dstack([corners.mean(2), 0.85 * np.ptp(corners, axis=2).max(-1)]).round().astype(int)
    for ring, visible, predicted in zip(rings, timeline.visible, timeline.predicted, strict=True):
        stretches = [
            (kind, start, stop - 1)
            for kind, frames in (("observed", visible & ~predicted), ("predicted", visible & predicted))
            for start, stop in np.flatnonzero(np.diff(np.r_[0, frames, 0])).reshape(-1, 2).tolist()
        ]
        yield {
            "stretches": stretches,
            "path": [place if seen else None for place, seen in zip(ring.tolist(), visible, strict=True)],
        }
