"""A sentence's phrases and the order of its clauses: the nodes that an encoder of images and text can match."""

from collections.abc import Iterable, Sequence

import numpy as np
from jaxtyping import Float

from dcl_visa.padding import pad_to
from visa_jax.data.sentence import Sentence
from visa_jax.frontend.nodes import Node
from visa_jax.network.inputs import KINDS, PADDING, Phrases

_SEEN = ("agent", "patient", "oblique")
# Where a word puts the clause that it opens, against the one that it belongs to.
_LINKS = {"after": -1, "once": -1, "before": 1, "until": 1, "till": 1}
_UNSEEN = frozenset("he she it they him her them we you i this that these those there something".split())  # noqa: SIM905
_PREPOSITIONS = frozenset("in on at to with for from into onto of by off out".split())  # noqa: SIM905


def sentence_phrases(text: str, sentence: Sentence) -> list[Node]:
    """The whole sentence comes first. Each verb is followed by its clause, and then by its arguments."""
    phrases, clauses = [Node("sentence", text)], len(sentence.structures)

    def words(indices: Iterable[int]) -> str:
        return " ".join(sentence.words[index] for index in sorted(set(indices)))

    for (predicate, arguments), order in zip(sentence.structures, _order(sentence), strict=True):
        verb, parent = [] if predicate is None else [predicate], len(phrases)
        subject = [argument.head for argument in arguments if argument.role == "agent"][:1]
        rest = [word for role, _, members in arguments if role != "clause" for word in members]
        phrases.append(Node("action", words(subject + verb) or text, order=order))
        phrases.append(Node("event", words(verb + rest) if clauses > 1 else text, parent))
        for role, head, members in arguments:
            if role in _SEEN and sentence.lemmas[head] not in _UNSEEN:
                named = (word for word in members if word > head or sentence.lemmas[word] not in _PREPOSITIONS)
                phrases.append(Node(role, words([head, *named]), parent))
    return phrases if clauses else [*phrases, Node("action", text), Node("event", text, 1)]


def phrase_input(phrases: Sequence[Node], vectors: Float[np.ndarray, "n E"], size: int) -> Phrases:
    """Pads to `size` nodes."""
    tree = np.array([(KINDS.index(phrase.kind), phrase.parent) for phrase in phrases], np.int32)
    order = np.array([phrase.order for phrase in phrases], np.float32)
    return Phrases._make([pad_to(vectors, size), *pad_to(tree, size, value=PADDING).T, pad_to(order, size)])


def _order(sentence: Sentence) -> list[float]:
    """Main clauses follow each other. Any other happens with the one that it belongs to, or before or after it."""
    numbers = {structure.predicate: number for number, structure in enumerate(sentence.structures)}
    links = {
        numbers[head]: (number, sum(_LINKS.get(sentence.lemmas[word], 0) for word in members))
        for number, structure in enumerate(sentence.structures)
        for role, head, members in structure.arguments
        if role == "clause" and head in numbers
        # The parser hangs the first clause of "he stands, then he leaves" on the second.
        if members or "then" not in sentence.lemmas[head : structure.predicate]
    }

    def time(number: int, step: float = 0.25) -> float:
        if number in links and step > 1e-3:  # A file of roles may link clauses in a circle.
            return time(links[number][0], step / 4) + step * links[number][1]
        return number

    times = {n: time(n) for verb, n in numbers.items() if verb is not None and (n in links or _is_main(sentence, verb))}
    first, last = min(times.values(), default=0), max(times.values(), default=0)
    return [float(times.get(n) == last) - float(times.get(n) == first) for n in range(len(sentence.structures))]


def _is_main(sentence: Sentence, verb: int) -> bool:
    """Not so in "a man wearing a hat sits", or "a man who wears a hat sits"."""
    before, verbs = set(sentence.lemmas[max(verb - 2, 0) : verb]), [x for x, _ in sentence.structures if x is not None]
    if verb == verbs[0] and all(sentence.words[other].endswith("ing") for other in verbs):  # As in a caption.
        return True
    is_participle = sentence.words[verb].endswith("ing") and not before & {"be", "and", "then"}
    return not (is_participle or before & {"who", "that", "which"})
