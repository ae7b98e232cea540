"""The symbolic executor (appendix E): a register machine, so that a new program needs no new compilation.

Soft mode keeps probabilities, for training. Hard mode runs two views side by side. One on truth values gives the
answers. One on probabilities says how likely they are, and ranks the candidates for an absent or ambiguous referent.
"""

import dataclasses
import functools
from typing import Any, NamedTuple, cast, get_args

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.programs import codes, extended_operators, operators, pipeline
from dcl_jax.programs.compiler import Program, attribute_slots
from dcl_jax.programs.extended_operators import MoreOperands, MoreTables
from dcl_jax.programs.motion_events import with_motion_events
from dcl_jax.programs.operators import Conjunction, Instruction, Operands, row
from dcl_jax.programs.registers import Registers, Results
from dcl_jax.programs.signatures import Operator
from dcl_jax.programs.tables import EVEN_ODDS, Tables, Thresholds, tabulate, within_attribute
from dcl_jax.programs.tracks import TrackRow, Tracks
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
        object_probabilities: As `objects`, but never rounded. These three are None unless a program is extended.
        frames: The frame that each step gives, by its event register.
        event_frames: Each event slot's frame. The motion events' slots follow the scene's own.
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
    object_probabilities: Float[Array, "*Q object_registers N"] | None = None
    frames: Int[Array, "*Q event_registers"] | None = None
    event_frames: Int[Array, "*Q E"] | None = None


class _Extension(NamedTuple):
    """What our operators read of a scene."""

    tracks: Tracks
    table: TrackRow
    more: MoreTables  # With a leading axis of views.
    event_frames: Int[Array, " E"]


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
        tracks = Tracks(scene, vocabulary) if programs.extended else None
        scene = scene.replace(events=with_motion_events(tracks)) if tracks else scene
        views = {
            view: tabulate(scene, vocabulary, thresholds, hard=view) for view in ((True, False) if hard else (False,))
        }
        extension, frames = None, scene.events.frames
        if tracks:
            more = [extended_operators.tabulate_more(tracks, views[view], frames, conjunction, view) for view in views]
            extension = _Extension(tracks, tracks.table(), _stacked(more), frames)
        machine = _Machine(_stacked(list(views.values())), extension, vocabulary, hard, conjunction)
        run = functools.partial(machine.run, attributes=scene.attributes)
        return jax.vmap(run)(programs) if programs.negated.ndim else run(programs)


def _stacked(views: list[Any]) -> Any:
    return jax.tree.map(lambda *arrays: jnp.stack(arrays), *views)


@dataclasses.dataclass(frozen=True, eq=False)
class _Machine:
    tables: Tables  # With a leading axis of views.
    extension: _Extension | None
    vocabulary: Vocabulary
    hard: bool
    conjunction: Conjunction

    @property
    def choosing(self) -> tuple[Operator, ...]:
        return operators.CHOOSING + (extended_operators.CHOOSING if self.extension else ())

    def run(self, program: Program, attributes: Float[Array, "N C"]) -> Execution:
        length = len(program.operators)
        split = attribute_slots(length)
        instructions = Instruction(jnp.asarray(program.operators), jnp.asarray(program.literals))
        code = jnp.arange(length), instructions, jnp.asarray(program.sources)

        def section(index: slice | int) -> Any:
            return jax.tree.map(lambda array: array[index], code)

        filtered = jax.vmap(operators.filter_all, (None, 0, None), 1)(program.filters, self.tables, self.conjunction)
        described, early_matches = jax.vmap(self.choose)(section(slice(split))[1], filtered)
        objects = jnp.concatenate([self.tables.object_constants.swapaxes(0, 1), described])
        events = self.tables.event_constants.swapaxes(0, 1)
        _, last, sources = section(-1)
        if program.pipelined:
            results, late_matches = self.run_pipeline(Results(objects, events, split), code, program.steps)
            operands, registers = results.read(sources, pipeline.LAST), results.registers(length)
        else:
            registers = Registers.with_room(objects, events, length - 1 - split, timed=bool(self.extension))
            registers, late_matches = jax.lax.scan(
                functools.partial(self.run_slot, length), registers, section(slice(split, -1))
            )
            operands = registers.read(sources)
        early_matches = jnp.where(program.operators[:split] == Operator.UNIQUE, early_matches, 1)

        truths = self.apply(operators.to_truth, last, operands)
        count = operands.objects[0].sum() + operands.events[0].sum()
        scores, label, last_matches = operands.objects[0] @ attributes, 0, jnp.ones(1, int)
        if self.extension:
            ours = self.apply_extended(extended_operators.read_out, last, registers, sources)
            is_ours = last.operator > Operator.NEGATE
            truths, count = jnp.where(is_ours, ours.truth, truths), jnp.where(is_ours, ours.number[0], count)
            scores = jnp.where(is_ours, ours.votes[0], scores)
            label, last_matches = ours.label[0], ours.matches[:1]
        truths *= jnp.where(program.negated, -1, 1)
        word_logits = within_attribute(scores, jnp.take(self.vocabulary.membership, last.literal, axis=0, mode="clip"))
        matches = jnp.concatenate([early_matches, late_matches, last_matches])
        return Execution(
            answer=codes.likeliest(last.operator, word_logits, truths[0], count, label),
            word_logits=word_logits,
            truth=truths[0],
            count=count,
            probability=jax.nn.sigmoid(truths[-1]),
            objects=registers.objects[:, 0],
            events=registers.events[:, 0],
            event_probabilities=registers.events[:, -1],
            absent=matches == 0,
            ambiguous=matches > 1,
            object_probabilities=self.extension and registers.objects[:, -1],
            frames=registers.frames,
            event_frames=self.extension and self.extension.event_frames,
        )

    def run_slot(self, length: int, registers: Registers, line: Any) -> tuple[Registers, Int[Array, ""]]:
        """Runs an instruction that may hold any operator."""
        slot, instruction, sources = line
        operands = registers.read(sources)
        candidates = self.apply(operators.to_sets, instruction, operands)
        if self.extension:
            more = self.apply_extended(extended_operators.to_sets, instruction, registers, sources)
            candidates = jax.tree.map(jnp.add, candidates, more)
        objects, events, matches = self.decide(instruction, operands, *candidates)
        place, frames = slot + 1 - length, None  # From the end of the registers, as the constants come first.
        if self.extension and registers.frames is not None:
            tracks, table, tables, _ = self.extension
            frame, is_absent = extended_operators.to_frame(
                instruction, tracks, tables.frames[0, events[0].argmax()].astype(int)
            )
            now = extended_operators.at(table, registers.frames[sources[5]], tracks.end)
            first_view = Operands(*(operand[0] for operand in operands))
            is_absent |= extended_operators.lacks_subject(
                instruction, now, first_view, registers.objects[sources[3], 0]
            )
            matches, frames = matches * ~is_absent, registers.frames.at[place].set(frame)
        written = registers.objects.at[place].set(objects), registers.events.at[place].set(events)
        return Registers(*written, frames), matches

    def run_pipeline(self, results: Results, code: Any, slots: Int[Any, " S"]) -> tuple[Results, Int[Array, " l"]]:
        """Gives what `run_slot` would on the middle section."""
        _, instructions, sources = jax.tree.map(lambda part: jnp.take(part, slots, 0, fill_value=0), code)
        matches = jnp.ones(len(code[0]), int)
        for index, step in enumerate(pipeline.STEPS):
            instruction = Instruction(instructions.operator[index], instructions.literal[index], step.operators)
            operands = results.read(sources[index], step)
            candidates = self.apply(operators.to_sets, instruction, operands)
            objects, events, found = self.decide(instruction, operands, *candidates)
            results = results.add(slots[index], objects if step.gives_objects else events)
            matches = matches.at[slots[index]].set(found, mode="drop")
        return results, matches[results.split : -1]

    def decide(
        self,
        instruction: Instruction,
        operands: Operands,
        objects: Float[Array, "views N"],
        events: Float[Array, "views X"],
    ) -> tuple[Float[Array, "views N"], Float[Array, "views X"], Int[Array, ""]]:
        """An instruction's result from its candidates, and the number of things that could be its referent."""
        (objects, object_matches), (events, event_matches) = (
            self.choose(instruction, each) for each in (objects, events)
        )
        if self.hard:  # An order is ambiguous if other events share the frame of the one that has it.
            tied = (events[0] @ self.tables.simultaneous[0] @ operands.events[0]).astype(int)
            event_matches *= jnp.where(instruction.among(Operator.FILTER_ORDER, Operator.GET_NTH), tied, 1)
        return objects, events, jnp.where(instruction.among(*self.choosing), object_matches + event_matches, 1)

    def apply(self, operator: Any, instruction: Instruction, operands: Operands) -> Any:
        """Applies one of the functions of `operators` in each view."""
        return jax.vmap(lambda tables, view: operator(instruction, tables, view, self.conjunction))(
            self.tables, operands
        )

    def apply_extended(self, operator: Any, instruction: Instruction, registers: Any, sources: Int[Array, " 6"]) -> Any:
        """The same for `extended_operators`."""
        tracks, table, more, _ = cast(_Extension, self.extension)
        now = extended_operators.at(table, registers.frames[sources[5]], tracks.end)
        seconds = MoreOperands(row(registers.objects, sources[3]), row(registers.events, sources[4]))
        in_view = functools.partial(operator, instruction, now, self.vocabulary.membership, self.conjunction)
        return jax.vmap(in_view)(self.tables, more, registers.read(sources), seconds)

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
        return jnp.where(instruction.among(*self.choosing), chosen, candidates), matches.sum()
