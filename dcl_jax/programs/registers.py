"""Where a program's results are kept. The compiler's `Layout` numbers the registers."""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from dcl_jax.programs.operators import Operands, row
from dcl_jax.programs.pipeline import FILLED, STEPS, Step
from dcl_jax.programs.tracks import WHOLE_VIDEO


class Registers(NamedTuple):
    """Arrays of a fixed size, which a loop can carry."""

    objects: Float[Array, "object_registers views N"]
    events: Float[Array, "event_registers views X"]
    frames: Int[Array, " event_registers"] | None

    @classmethod
    def with_room(
        cls, objects: Float[Array, "filled views N"], events: Float[Array, "constants views X"], room: int, timed: bool
    ) -> Self:
        """Adds an empty register of each kind for each of `room` instructions."""
        objects, events = (jnp.pad(filled, ((0, room), (0, 0), (0, 0))) for filled in (objects, events))
        return cls(objects, events, jnp.full(len(events), WHOLE_VIDEO, int) if timed else None)

    def read(self, sources: Int[Array, " 6"]) -> Operands:
        objects, events, event = sources[:3]
        return Operands(row(self.objects, objects), row(self.events, events), row(self.events, event))


class Results(NamedTuple):
    """The same for the pipeline. Each step's result stays an array of its own, so that none is ever copied."""

    objects: Float[Array, "filled views N"]  # The constants, and the first section's.
    events: Float[Array, "constants views X"]
    split: int  # The first slot after that section.
    # Each step's slot, and what it gave.
    steps: tuple[tuple[Int[Array, ""], Float[Array, "views slots"]], ...] = ()

    def add(self, slot: Int[Array, ""], result: Float[Array, "views slots"]) -> Self:
        return self._replace(steps=(*self.steps, (slot, result)))

    def read(self, sources: Int[Array, " 6"], step: Step) -> Operands:
        def pick(filled: Array, source: Array, origins: tuple[int, ...], index: Callable[..., Array]) -> Array:
            value = index(filled, source) if FILLED in origins else jnp.zeros_like(filled[0])
            for slot, result in (self.steps[origin] for origin in origins if origin != FILLED):
                value = jnp.where(source == self._register(filled, slot), result, value)
            return value

        return Operands(
            pick(self.objects, sources[0], step.objects, row),
            pick(self.events, sources[1], step.events, _shared_row),
            pick(jax.lax.stop_gradient(self.events), sources[2], step.event, row),  # The start and the end are certain.
        )

    def registers(self, length: int) -> Registers:
        """Only for those who read the steps. Training does not, so XLA drops it there."""
        objects, events, _ = Registers.with_room(self.objects, self.events, length - 1 - self.split, timed=False)
        for step, (slot, result) in zip(STEPS, self.steps, strict=True):
            if step.gives_objects:
                objects = objects.at[self._register(self.objects, slot)].set(result, mode="drop")
            else:
                events = events.at[self._register(self.events, slot)].set(result, mode="drop")
        return Registers(objects, events, None)

    def _register(self, filled: Array, slot: Int[Array, ""]) -> Int[Array, ""]:
        return len(filled) + slot - self.split


def _shared_row(table: Float[Array, "rows ..."], index: Int[Array, ""]) -> Array:
    """For a table that all programs share. Its gradient is a sum over them, which a product does fastest."""
    return jnp.tensordot(jax.nn.one_hot(index, len(table)), table, 1)
