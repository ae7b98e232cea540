"""A world as the questions see it: its facts, the ways to name its objects, and the answers to programs."""

from collections.abc import Mapping

import numpy as np

from dcl_jax.facts import Event, EventKind, Facts
from dcl_jax.parser.templates import wordings
from dcl_jax.parser.templates.wordings import Phrase
from dcl_jax.programs.interpreter import Result, interpret

from .simulation import MOVING_SPEED
from .world import World

DIRECTIONS: dict[int, str] = {EventKind.IN: "in", EventKind.OUT: "out"}
# Odds among the descriptions that single an object out. They give about the mix of real questions.
REFERENCE_WEIGHTS = {
    ("shape",): 12.0,
    ("material",): 1.0,
    ("material", "shape"): 0.8,
    ("color",): 1.0,
    ("color", "shape"): 1.2,
    ("color", "material"): 0.1,
    ("color", "material", "shape"): 0.08,
}


def facts_of(world: World) -> Facts:
    """The world as the interpreter reads it."""
    visible = world.run.visible[: world.run.observed].T
    moving = world.run.speeds[: world.run.observed].T > MOVING_SPEED
    events = [Event(EventKind.START, (), 0), Event(EventKind.END, (), world.run.observed - 1)]
    for index, frame in np.argwhere(visible[:, 1:] != visible[:, :-1]).tolist():
        events.append(Event(EventKind.OUT if visible[index, frame] else EventKind.IN, (index,), frame + 1))
    events += [Event(EventKind.COLLISION, (first, second), frame) for frame, first, second in world.run.collisions]
    return Facts(
        objects=[{"color": body.color, "material": body.material, "shape": body.shape} for body in world.bodies],
        visible=visible,
        motion={"moving": moving, "stationary": ~moving},
        events=events,
        counterfactual={
            index: {(first, second) for _, first, second in removal.collisions}
            for index, removal in enumerate(world.removals)
        },
    )


class GroundTruth:
    """Expects a world from `sample_world`, in which no pair collides twice and nothing comes back into view."""

    def __init__(self, world: World, rng: np.random.Generator) -> None:
        self.world, self.rng, self.facts = world, rng, facts_of(world)
        self.indices = range(len(world.bodies))
        self.events = [
            event for event in self.facts.events if event.objects and (event.frame or 0) < world.run.observed
        ]
        self.crossings = [event for event in self.events if event.kind in DIRECTIONS]
        self._references = [
            {
                attributes: wordings.the(description)
                for attributes in REFERENCE_WEIGHTS
                if self.matching(description := {name: values[name] for name in attributes}) == {index}
            }
            for index, values in enumerate(self.facts.objects)
        ]

    def matching(self, description: Mapping[str, str]) -> set[int]:
        return {index for index, values in enumerate(self.facts.objects) if description.items() <= values.items()}

    def name(self, index: int, avoid: str | None = None) -> Phrase:
        """Draws a reference to an object, other than by the attribute `avoid` alone."""
        references = self._references[index]
        options = [attributes for attributes in references if attributes != (avoid,)]
        return references[wordings.pick(self.rng, options, [REFERENCE_WEIGHTS[option] for option in options])]

    def names(self, pair: tuple[int, ...]) -> list[Phrase]:
        """Draws references in random order."""
        return [self.name(index) for index in wordings.pick(self.rng, (pair, pair[::-1]))]

    def run(self, *programs: str) -> Result:
        """Runs programs in turn on one stack."""
        result = interpret(" ".join(programs).split(), self.facts, self.world.vocabulary)
        assert result.problem is None, result.problem
        return result
