"""The symbolic executor (appendix E): a register machine that one compilation fits to every program.

Soft mode keeps probabilities, for training. Hard mode runs two views side by side. One on truth values gives the
answers. One on probabilities says how likely they are, and ranks the candidates for an absent or ambiguous referent.
"""

import dataclasses
import functools
from typing import Any, NamedTuple, get_args

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.programs import codes, operators
from dcl_jax.programs.compiler import Program, attribute_slots
from dcl_jax.programs.language import Operator
from dcl_jax.programs.operators import Conjunction, Instruction, Operands, row
from dcl_jax.programs.tables import EVEN_ODDS, Tables, Thresholds, tabulate, within_attribute
from dcl_jax.scene import Scene
from dcl_visa.errors import InputError


class Execution(struct.PyTreeNode):
    """What programs give on a scene. Of `word_logits`, `truth` and `count`, a program's last operator picks one.

    Attributes:
        answer: The likeliest answer, for `decode_answer`. It is -1 if the program ends in objects or events.
        word_logits: A score for each concept, after a `query_*`.
        truth: The logit of "yes", after `exist` or `belong_to`.
        count: The expected number, after `count`.
        probability: The probability of "yes". In hard mode, it takes the chosen referents as given.
        objects: Each step's objects, in the registers that the compiler's `Layout` names.
        events: Each step's events, likewise.
        event_probabilities: As `events`, but never rounded to 0 or 1.
        absent: The instruction found no referent, and went on with the likeliest.
        ambiguous: It found several, or an order was a tie, and it went on with one.
    """

    answer: Int[Array, "*Q"]
    word_logits: Float[Array, "*Q C"]
    truth: Float[Array, "*Q"]
    count: Float[Array, "*Q"]
    probability: Float[Array, "*Q"]
    objects: Float[Array, "*Q object_registers N"]
    events: Float[Array, "*Q event_registers X"]
    event_probabilities: Float[Array, "*Q event_registers X"]
    absent: Bool[Array, "*Q L"]
    ambiguous: Bool[Array, "*Q L"]


class _Registers(NamedTuple):
    objects: Float[Array, "object_registers views N"]
    events: Float[Array, "event_registers views X"]

    def read(self, sources: Int[Array, " 3"]) -> Operands:
        objects, events, event = sources
        return Operands(row(self.objects, objects), row(self.events, events), row(self.events, event))


@functools.partial(jax.jit, static_argnames=("vocabulary", "hard", "conjunction"))
def execute(
    scene: Scene,
    programs: Program,
    vocabulary: Vocabulary,
    hard: bool = False,
    conjunction: Conjunction = "product",
    thresholds: Thresholds = EVEN_ODDS,
) -> Execution:
    """Runs programs on one scene. It is a pure function: map it over videos with `vmap`, and differentiate it.

    Args:
        scene: The objects and events, with a logit for each statement about them.
        programs: One program from `compile_program`, or Q of them from `stack_programs`.
        vocabulary: The one that the programs were compiled with. Under `jit` it is static, as are the next two.
        hard: Decides each statement as true or false, to answer. Otherwise the results have gradients, to train.
        conjunction: How "and" combines two probabilities: "product", or the paper's "min".
        thresholds: Where hard mode decides that a predicted collision happens.

    Returns:
        The results, with a leading axis Q if the programs have one.
    """
    if scene.attributes.ndim != 2 or programs.negated.ndim > 1:
        raise InputError("execute takes one scene, and one program or one stack. Map it over a batch with vmap.")
    if not scene.attributes.shape[1] == programs.filters.shape[-1] == len(vocabulary.concepts):
        raise InputError("The scene, the programs and the vocabulary differ in their concepts. Use one vocabulary.")
    if conjunction not in get_args(Conjunction):
        raise InputError(f'There is no conjunction {conjunction!r}. Choose "product" or "min".')
    with jax.default_matmul_precision("highest"):  # Products stand in for indexing, and must be exact on a TPU too.
        views = [tabulate(scene, vocabulary, thresholds, hard=view) for view in ((True, False) if hard else (False,))]
        machine = _Machine(jax.tree.map(lambda *arrays: jnp.stack(arrays), *views), hard, conjunction)
        run = functools.partial(machine.run, attributes=scene.attributes, vocabulary=vocabulary)
        return jax.vmap(run)(programs) if programs.negated.ndim else run(programs)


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
            operands = registers.read(sources)
            candidates = self.apply(operators.to_sets, instruction, operands)
            (objects, object_matches), (events, event_matches) = (self.choose(instruction, kind) for kind in candidates)
            if self.hard:  # An order is ambiguous if other events share the frame of the one that has it.
                tied = (events[0] @ self.tables.simultaneous[0] @ operands.events[0]).astype(int)
                event_matches *= jnp.where(instruction.operator == Operator.FILTER_ORDER, tied, 1)
            place = slot + 1 - length  # From the end of the registers, as the constants come first.
            registers = _Registers(registers.objects.at[place].set(objects), registers.events.at[place].set(events))
            return registers, object_matches + event_matches

        def with_room(*filled: Array) -> Array:
            return jnp.pad(jnp.concatenate(filled), ((0, length - 1 - split), (0, 0), (0, 0)))

        filtered = jax.vmap(operators.filter_all, (None, 0, None), 1)(program.filters, self.tables, self.conjunction)
        described, early_matches = jax.vmap(self.choose)(section(slice(split))[1], filtered)
        registers = _Registers(
            with_room(self.tables.object_constants.swapaxes(0, 1), described),
            with_room(self.tables.event_constants.swapaxes(0, 1)),
        )
        registers, late_matches = jax.lax.scan(general_step, registers, section(slice(split, -1)))
        matches = jnp.concatenate([early_matches, late_matches, jnp.ones(1, int)])
        chooses = jnp.isin(program.operators, jnp.array(operators.CHOOSING))

        _, last, sources = section(-1)
        operands = registers.read(sources)
        truths = self.apply(operators.to_truth, last, operands) * jnp.where(program.negated, -1, 1)
        count = operands.objects[0].sum() + operands.events[0].sum()
        members = jnp.take(vocabulary.membership, last.literal, axis=0, mode="clip")
        word_logits = within_attribute(operands.objects[0] @ attributes, members)
        return Execution(
            answer=codes.likeliest(last.operator, word_logits, truths[0], count),
            word_logits=word_logits,
            truth=truths[0],
            count=count,
            probability=jax.nn.sigmoid(truths[-1]),
            objects=registers.objects[:, 0],
            events=registers.events[:, 0],
            event_probabilities=registers.events[:, -1],
            absent=chooses & (matches == 0),
            ambiguous=chooses & (matches > 1),
        )

    def apply(self, operator: Any, instruction: Instruction, operands: Operands) -> Any:
        """Applies one of the functions of `operators` in each view."""
        return jax.vmap(lambda tables, view: operator(instruction, tables, view, self.conjunction))(
            self.tables, operands
        )

    def choose(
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
