"""The page of `dcl-jax ask --report`."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from dcl_jax.asking import Asked
from dcl_jax.dynamics.outlook import outlook
from dcl_jax.dynamics.routes import Dynamics
from dcl_jax.encoded import EncodedVideo
from dcl_jax.encoder import PerceptionConfig
from dcl_jax.facts import Event, EventKind
from dcl_jax.programs.phrases import EVENT_NOUNS
from dcl_jax.reports.causes import causal_graph
from dcl_jax.reports.overlay import film
from dcl_jax.reports.sketch import Actor, Sketch, actors_of, observed_sketch, unseen_sketch
from dcl_jax.reports.steps import trace
from dcl_jax.scene import Scene
from dcl_visa.reports.media import even_size
from dcl_visa.reports.page import Report, data_url, render

_LONGER_SIDE = 960  # Pixels. Enlarged, so that the labels stay sharp.


def answer_report(
    asked: Asked, reply: Any, video: EncodedVideo, predicted: Scene | None, dynamics: Dynamics, config: PerceptionConfig
) -> Report:
    """`predicted` is there if the question is about the future or a removal."""
    vocabulary = dynamics.learner.vocabulary
    actors, sketches = actors_of(video, vocabulary), {"Observed": observed_sketch(video, config.camera)}
    scene = judged = video.scene
    if predicted is not None:
        scene, judged = predicted, dynamics.for_verdicts(predicted)
        view = outlook(predicted, asked.question.program, vocabulary, video.name)
        replay = dynamics.replay(video.scene, video.name, video.trajectories, view.removed)
        name = "Predicted" if view.removed is None else f"Without the {actors[view.removed].name}"
        sketches[name] = unseen_sketch(video, predicted, replay, view, config.camera)
    size, runs = even_size(video.source_size, _LONGER_SIDE), []
    for number, (name, sketch) in enumerate(sketches.items()):
        url = data_url("video/mp4", film(video, sketch, actors, config, size, plain=number > 0))
        runs.append({"name": name, "url": url, "sketch": sketch, "lanes": list(_lanes(sketch, size))})
    programs = list(trace(scene, judged, asked.programs, vocabulary))
    return render(
        __package__,
        "answer.html",
        reply,
        title=asked.text,
        subject=video.name,
        actors=actors,
        runs=runs,
        size=size,
        fps=config.fps,
        route=dynamics.config.route,
        programs=programs,
        causes=causal_graph(len(actors), [own.event for own in sketches["Observed"].happenings]),
        names=_Names(video, actors),
    )


@dataclasses.dataclass(frozen=True)
class _Names:
    """What the page calls an object's slot or an `Event`."""

    video: EncodedVideo
    actors: Sequence[Actor]

    def key(self, thing: int | Event) -> str:
        if not isinstance(thing, Event):
            return f"o{thing}"
        return "-".join(map(str, (thing.kind.name, *sorted(thing.objects), thing.frame)))

    def slots(self, thing: int | Event) -> tuple[int, ...]:
        return thing.objects if isinstance(thing, Event) else (thing,)

    def lights(self, things: Sequence[int | Event]) -> str:
        """The things' keys, and their objects'."""
        return " ".join(dict.fromkeys(map(self.key, [*things, *(n for own in things for n in self.slots(own))])))

    def noun(self, event: Event) -> str:
        return EVENT_NOUNS.get(event.kind, event.kind.name.lower())

    def text(self, thing: int | Event) -> str:
        if not isinstance(thing, Event):
            return self.actors[thing].label
        who = " and ".join(str(self.video.object_ids[slot]) for slot in thing.objects)
        when = "" if thing.frame is None else f", frame {self.video.frame_id(thing.frame)}"
        return f"{self.noun(thing)}{f' of {who}' if who else ''}{when}"

    def glyph(self, event: Event) -> str:
        return {EventKind.IN: "in", EventKind.OUT: "out"}.get(event.kind, "hit")


def _lanes(sketch: Sketch, size: tuple[int, int]) -> Iterator[dict[str, Any]]:
    """For each object: the stretches in which it is observed or predicted, and the ring round it in each frame."""
    corners = sketch.boxes.reshape(*sketch.visible.shape, 2, 2) * size
    rings = np.dstack([corners.mean(2), 0.85 * np.ptp(corners, axis=2).max(-1)]).round().astype(int)
    for ring, visible, predicted in zip(rings, sketch.visible, sketch.predicted, strict=True):
        stretches = [
            (kind, start, stop - 1)
            for kind, frames in (("observed", visible & ~predicted), ("predicted", visible & predicted))
            for start, stop in np.flatnonzero(np.diff(np.r_[0, frames, 0])).reshape(-1, 2).tolist()
        ]
        yield {
            "stretches": stretches,
            "path": [own if seen else None for own, seen in zip(ring.tolist(), visible, strict=True)],
        }
