"""The symbolic executor (appendix E): a register machine that one compilation fits to every program.

Soft mode keeps probabilities, for training. Hard mode runs two views side by side: one on truth values, which gives
the results, and one on probabilities, which only ranks the candidates for an absent or ambiguous referent.
"""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.programs import codes, operators
from dcl_jax.programs.compiler import Program, attribute_slots
from dcl_jax.programs.operators import Conjunction, Instruction, Operands, row
from dcl_jax.programs.tables import Tables, tabulate, within_attribute
from dcl_jax.scene import Scene


class Execution(struct.PyTreeNode):
    """Of `word_logits`, `truth` and `count`, the one that suits a program's last operator is meaningful."""

    answer: Int[Array, " Q"]  # As `encode_answer` gives it, or NO_CODE if the program ends in objects or events.
    word_logits: Float[Array, "Q C"]
    truth: Float[Array, " Q"]  # The logit of "yes".
    count: Float[Array, " Q"]
    objects: Float[Array, "Q object_registers N"]  # Every step's result, where the compiler's `Layout` says.
    events: Float[Array, "Q event_registers X"]
    absent: Bool[Array, "Q L"]  # The instruction found no referent, and went on with the likeliest.
    ambiguous: Bool[Array, "Q L"]  # It found several, and went on with the likeliest.


class _Registers(NamedTuple):
    objects: Float[Array, "object_registers views N"]
    events: Float[Array, "event_registers views X"]

    def read(self, sources: Int[Array, " 3"]) -> Operands:
        objects, events, event = sources
        return Operands(row(self.objects, objects), row(self.events, events), row(self.events, event))


@functools.partial(jax.jit, static_argnames=("vocabulary", "hard", "conjunction"))
def execute(
    scene: Scene, programs: Program, vocabulary: Vocabulary, hard: bool, conjunction: Conjunction = "product"
) -> Execution:
    """Runs Q programs on one scene. Map it over videos with `vmap`."""
    with jax.default_matmul_precision("highest"):  # Products stand in for indexing, and must be exact on a TPU too.
        views = [tabulate(scene, vocabulary, hard=view) for view in ((True, False) if hard else (False,))]
        machine = _Machine(jax.tree.map(lambda *arrays: jnp.stack(arrays), *views), hard, conjunction)
        return jax.vmap(lambda program: machine.run(program, scene.attributes, vocabulary))(programs)


@dataclasses.dataclass(frozen=True, eq=False)
class _Machine:
    tables: Tables  # With a leading axis of views.
    hard: bool
    conjunction: Conjunction

    def run(self, program: Program, attributes: Float[Array, "N C"], vocabulary: Vocabulary) -> Execution:
        length = len(program.operators)
        split = attribute_slots(length)
        instructions = Instruction(jnp.asarray(program.operators), jnp.asarray(program.literals))
        code = jnp.arange(length), instructions, program.sources

        def section(index: slice | int) -> Any:
            return jax.tree.map(lambda array: array[index], code)

        def general_step(registers: _Registers, line: Any) -> tuple[_Registers, Array]:
            slot, instruction, sources = line
            candidates = self.apply(operators.to_sets, instruction, registers.read(sources))
            (objects, object_matches), (events, event_matches) = (self.settle(instruction, own) for own in candidates)
            place = slot + 1 - length  # From the end of the registers, as the constants come first.
            registers = _Registers(registers.objects.at[place].set(objects), registers.events.at[place].set(events))
            return registers, object_matches + event_matches

        def with_room(*filled: Array) -> Array:
            return jnp.pad(jnp.concatenate(filled), ((0, length - 1 - split), (0, 0), (0, 0)))

        filtered = jax.vmap(operators.filter_all, (None, 0, None), 1)(program.filters, self.tables, self.conjunction)
        described, early_matches = jax.vmap(self.settle)(section(slice(split))[1], filtered)
        registers = _Registers(
            with_room(self.tables.object_constants.swapaxes(0, 1), described),
            with_room(self.tables.event_constants.swapaxes(0, 1)),
        )
        registers, late_matches = jax.lax.scan(general_step, registers, section(slice(split, -1)))
        matches = jnp.concatenate([early_matches, late_matches, jnp.ones(1, int)])
        chooses = jnp.isin(program.operators, jnp.array(operators.CHOOSING))

        _, last, sources = section(-1)
        operands = registers.read(sources)
        truth = self.apply(operators.to_truth, last, operands)[0] * jnp.where(program.negated, -1, 1)
        count = operands.objects[0].sum() + operands.events[0].sum()
        members = jnp.take(vocabulary.membership, last.literal, axis=0, mode="clip")
        word_logits = within_attribute(operands.objects[0] @ attributes, members)
        return Execution(
            answer=codes.likeliest(last.operator, word_logits, truth, count),
            word_logits=word_logits,
            truth=truth,
            count=count,
            objects=registers.objects[:, 0],
            events=registers.events[:, 0],
            absent=chooses & (matches == 0),
            ambiguous=chooses & (matches > 1),
        )

    def apply(self, operator: Any, instruction: Instruction, operands: Operands) -> Any:
        """Applies one of the functions of `operators` in each view."""
        return jax.vmap(lambda tables, view: operator(instruction, tables, view, self.conjunction))(
            self.tables, operands
        )

    def settle(
        self, instruction: Instruction, candidates: Float[Array, "views slots"]
    ) -> tuple[Float[Array, "views slots"], Int[Array, ""]]:
        """Chooses among the candidates if the operator gives a single thing, and counts those that match."""
        matches = candidates[0] > 0.5
        if self.hard:
            candidates = candidates.at[0].set(matches.astype(float))
            scores = jnp.where(matches.any(), matches * (1 + candidates[1]), candidates[1])
            chosen = jax.nn.one_hot(scores.argmax(), len(scores)) * (scores.max() > 0)
        else:
            # Each division can multiply the gradient of a vanishing candidate by 1 / TINY, and a chain would overflow.
            candidates = jnp.where(candidates > operators.TINY, candidates, 0.0)
            chosen = candidates / (candidates.sum() + operators.TINY)
        return jnp.where(instruction.among(*operators.CHOOSING), chosen, candidates), matches.sum()
