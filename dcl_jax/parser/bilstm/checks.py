"""Reasons to refuse a text. The decoder gives even nonsense a valid program, so a program alone proves nothing.

Each check gives the cause and the remedy, or None. No check writes or mends a program.
"""

import collections
import difflib
import itertools
from collections.abc import Collection, Sequence

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.parser.bilstm.lexicon import copied_words, trigrams, word_classes
from dcl_jax.parser.parser import example_remedy
from dcl_jax.parser.roles import EXPRESSION
from dcl_jax.parser.text import Sentence, chunks, plain_forms

# A program has each of these tokens exactly as often as its text has the words.
_CUES = {
    "negate": ("not",),
    "count": ("many",),
    "filter_in": ("enter", "entering", "entrance"),
    "filter_out": ("exit", "exiting"),
    "filter_before": ("before",),
    "filter_after": ("after",),
    "start": ("begin", "beginning"),
    "end": ("end",),
    "filter_ancestor": ("responsible",),
    "unseen_events": ("next",),
    "get_counterfact": ("without", "removed"),
}
_COLLISION_CUES = ("collide", "colliding", "collision")  # One such word filters once or twice.


def unknown_word(sentence: Sentence, known: Collection[str], vocabulary: Vocabulary) -> str | None:
    """The first word that the network has no embedding for, with the nearest one that it has."""
    for word, word_class in zip(sentence, word_classes(sentence, vocabulary), strict=True):
        if word_class not in known:
            forms = plain_forms(vocabulary)
            candidates = {*forms, *known, *copied_words(vocabulary)}
            usable = [
                form
                for form in sorted(candidates)
                if all(part in known for part in word_classes(tuple(forms.get(form, form).split()), vocabulary))
            ]
            nearest = difflib.get_close_matches(word, usable, n=1, cutoff=0.74)
            hint = f"Did you mean {nearest[0]}? " if nearest else ""
            values = "; ".join(f"{name}: {', '.join(values)}" for name, values in vocabulary.attributes)
            return f"the word {word!r} is unknown. {hint}Use English, and describe objects by {values}."
    return None


def contradiction(sentence: Sentence, vocabulary: Vocabulary) -> str | None:
    """A description such as "red blue cube"."""
    for chunk in chunks(sentence, vocabulary):
        for attribute, values in vocabulary.attributes:
            if sum(word in values for word in chunk) > 1:
                return f"it gives one object more than one {attribute}. Keep one."
    return None


def unclear_removal(sentence: Sentence, vocabulary: Vocabulary) -> str | None:
    """A counterfactual that names no object to remove, or several."""
    if set(_CUES["get_counterfact"]).isdisjoint(sentence):
        return None
    values = {value for _, values in vocabulary.attributes for value in values}
    named = sum(not values.isdisjoint(chunk) for chunk in chunks(sentence, vocabulary))
    if named == 1:
        return None
    return (
        f"a removal must name exactly one object, and this names {named or 'none'}. "
        "Give any event as a choice. Try: What will happen if the red cube is removed?"
    )


def unfamiliar_phrase(sentence: Sentence, role: str, known: Collection[str], vocabulary: Vocabulary) -> str | None:
    """A trigram that training never had. The network's confidence says little about such word orders."""
    count = len(chunks(sentence, vocabulary))
    for last, phrase in enumerate(trigrams(sentence, role, vocabulary)):
        if phrase not in known:
            place = "starts like it" if last < min(2, count) else "ends like it" if last == count else "is worded so"
            return f"no {role} that this model's parser learned from {place}. {example_remedy(role)}"
    return None


def mismatch(sentence: Sentence, role: str, program: Sequence[str], vocabulary: Vocabulary) -> str | None:
    """Every word that carries meaning must show in the program, and the other way round."""
    concepts = set(vocabulary.concepts)
    word_counts, token_counts = collections.Counter(sentence), collections.Counter(program)
    cues = _CUES | {token: (word,) for word, (_, token) in copied_words(vocabulary).items() if word not in concepts}
    counts = [(words, sum(word_counts[word] for word in words), token_counts[token]) for token, words in cues.items()]
    collisions = sum(word_counts[word] for word in _COLLISION_CUES)
    counts.append((_COLLISION_CUES, collisions, min(token_counts["filter_collision"], 1)))
    for words, in_text, in_program in counts:
        if in_text > in_program:
            word = next(word for word in words if word in sentence)
            return f"no reading accounts for the word {word}. {example_remedy(role)}"
    for words, in_text, in_program in counts:
        if in_text < in_program:
            return f"it is outside the language: the nearest reading adds the word {words[0]}. {example_remedy(role)}"

    if not _same_objects(sentence, role, program, vocabulary):
        return f"no reading accounts for the objects that it describes. {example_remedy(role)}"
    return None


def _same_objects(sentence: Sentence, role: str, program: Sequence[str], vocabulary: Vocabulary) -> bool:
    """Whether the program filters for exactly the descriptions in the text."""
    concepts, has_partner = set(vocabulary.concepts), "get_col_partner" in program
    described = [sorted(concepts.intersection(chunk)) for chunk in chunks(sentence, vocabulary)]
    selected: list[list[str]] = [[]]
    for token in program:
        if token == "objects":
            selected.append([])
        elif token in concepts:
            selected[-1] = sorted([*selected[-1], token])
    if has_partner and [selected.pop()] != selected[-1:]:  # That operator names the last object again.
        return False
    # Only "the cube" stands for one object; "any cube" does not.
    definite = sum(first == "the" and second in concepts for first, second in itertools.pairwise(sentence))
    single = sum(token in concepts and later == "unique" for token, later in zip(program, program[2:], strict=False))
    is_definite = role == EXPRESSION or single <= definite + has_partner
    return sorted(filter(None, selected)) == sorted(filter(None, described)) and is_definite
