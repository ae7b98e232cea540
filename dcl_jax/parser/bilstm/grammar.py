"""The operators' types as a finite automaton, so that a jitted decoder can only write programs that compile."""

import collections
import functools
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.parser.roles import CHOICE, END, EXPRESSION, MARKS, MULTIPLE_CHOICE, ONE_THING, OPEN_ENDED, QUESTION, ROLES
from dcl_jax.programs.language import Language
from dcl_jax.programs.signatures import ANSWER_TYPES, BOOL, EVENT, OBJECT, Type

MAX_DEPTH = 5  # CLEVRER's deepest stack: a choice, two sets of events, objects and a literal.
_CHOSEN = Type("choice")  # An object or an event: a question must compile after either.
_FINISHED, _DEAD = "finished", "dead"


class Grammar(NamedTuple):
    """A state is a role and the types on the program's stack. State i < len(ROLES) starts role i. X counts states."""

    successors: Int[np.ndarray, "X V"]  # The state after each token.
    distances: Int[np.ndarray, " X"]  # The fewest tokens that finish a program, END included.


def output_tokens(vocabulary: Vocabulary) -> tuple[str, ...]:
    """All that the decoder can write, in the order of the V axis: the marks, and CLEVRER's tokens."""
    return (*MARKS, *dict.fromkeys(token for token, _, _ in _signatures(Language(vocabulary))))


@functools.cache
def grammar(vocabulary: Vocabulary) -> Grammar:
    """Builds the automaton by searching back from the finished program, so that no state is a dead end."""
    producers = collections.defaultdict(list)
    for token, arguments, result in _signatures(Language(vocabulary)):
        producers[result].append((token, arguments))

    edges: list[tuple[Hashable, str, Hashable]] = [
        (QUESTION, OPEN_ENDED, (QUESTION, ())),
        (QUESTION, MULTIPLE_CHOICE, (QUESTION, (_CHOSEN,))),
        (CHOICE, ONE_THING, (CHOICE, ())),
        (EXPRESSION, ONE_THING, (CHOICE, ())),  # Either names one object or one event.
        (_FINISHED, END, _FINISHED),
    ]
    goals = [(QUESTION, result) for result in ANSWER_TYPES] + [(CHOICE, OBJECT), (CHOICE, EVENT)]
    queue: list[tuple[str, tuple[Type, ...]]] = [(role, (result,)) for role, result in goals]
    edges += [(state, END, _FINISHED) for state in queue]
    far = np.iinfo(np.int32).max
    distances: dict[Hashable, int] = {**dict.fromkeys((*ROLES, _DEAD), far), _FINISHED: 0} | dict.fromkeys(queue, 1)
    for role, stack in queue:
        for token, arguments in producers[stack[-1]] if stack else ():
            earlier = (*stack[:-1], *arguments)
            if len(earlier) <= MAX_DEPTH and _CHOSEN not in earlier[1:]:
                edges.append(((role, earlier), token, (role, stack)))
                if (role, earlier) not in distances:
                    distances[role, earlier] = distances[role, stack] + 1
                    queue.append((role, earlier))

    states = {state: index for index, state in enumerate(distances)}
    tokens = {token: index for index, token in enumerate(output_tokens(vocabulary))}
    successors = np.full((len(states), len(tokens)), states[_DEAD], np.int32)
    for source, token, target in edges:
        successors[states[source], tokens[token]] = states[target]
    return Grammar(successors, np.array(list(distances.values()), np.int32))


def _signatures(language: Language) -> Iterator[tuple[str, tuple[Type, ...], Type]]:
    """Each token's argument and result types. A test that takes objects and events alike also takes a choice."""
    for token, signatures in language.signatures.items():
        for arguments, result, *_ in (signature for signature in signatures if not signature.is_extended):
            yield token, arguments, result
            if arguments[:1] == (OBJECT,) and language.step((EVENT, *arguments[1:]), token) == (BOOL,):
                yield token, (_CHOSEN, *arguments[1:]), result
