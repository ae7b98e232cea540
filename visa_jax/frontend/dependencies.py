"""Predicates and arguments, read off a dependency parse with the labels of spaCy's English models."""

from collections.abc import Iterator
from typing import Any

from visa_jax.data.sentence import Argument, Sentence, Structure

Token = Any  # spaCy's, which is an optional dependency.

_ROLES = {
    **dict.fromkeys(("nsubj", "agent"), "agent"),
    **dict.fromkeys(("nsubjpass", "dobj", "attr", "acomp", "oprd"), "patient"),
    **dict.fromkeys(("prep", "dative", "npadvmod"), "oblique"),
    **dict.fromkeys(("advmod", "neg", "prt"), "manner"),
    **dict.fromkeys(("advcl", "ccomp", "xcomp", "csubj"), "clause"),
}
_CONTENT = {"NOUN", "PROPN", "PRON", "ADJ", "ADV", "ADP", "NUM", "SCONJ", "VERB"}
_RELATIVE = {"WDT", "WP"}


def sentence_of(document: Any) -> Sentence:
    """A structure for each verb of a spaCy document, and one for the phrases that belong to no verb."""
    structures = [Structure(token.i, tuple(_arguments(token))) for token in document if _is_predicate(token)]
    used = {index for structure in structures for argument in structure.arguments for index in argument.words}
    loose = [_phrase("agent", root) for root in document if root.dep_ == "ROOT" and not _is_predicate(root)]
    if loose := [phrase for phrase in loose if not used.issuperset(phrase.words)]:
        structures.append(Structure(None, tuple(loose)))
    words, lemmas = (token.text for token in document), ((token.lemma_ or token.text).lower() for token in document)
    return Sentence(tuple(words), tuple(lemmas), tuple(structures))


def _is_predicate(token: Token) -> bool:
    """A participle before a noun counts as an adjective."""
    return token.pos_ in ("VERB", "AUX") and token.dep_ not in ("aux", "auxpass", "amod", "compound", "prep")


def _arguments(verb: Token) -> Iterator[Argument]:
    for role, token in _implied_subject(verb) + _dependents(verb):
        for conjunct in (token, *(other for other in token.conjuncts if other.i > token.i)):
            if role == "clause" or _is_predicate(conjunct):
                links = tuple(child.i for child in conjunct.children if child.dep_ == "mark")
                yield Argument("clause", conjunct.i, links)
            else:
                yield _phrase(role, conjunct)


def _dependents(verb: Token) -> list[tuple[str, Token]]:
    """A relative pronoun stands for its noun."""
    return [
        (_ROLES[child.dep_], verb.head if child.tag_ in _RELATIVE and verb.dep_ == "relcl" else child)
        for child in verb.children
        if child.dep_ in _ROLES
    ]


def _implied_subject(verb: Token) -> list[tuple[str, Token]]:
    """For "a dog running", "sits and eats", "tries to jump" and "leaves after eating"."""
    if any(child.dep_ in ("nsubj", "nsubjpass", "csubj", "expl") for child in verb.children):
        return []
    role = "patient" if verb.tag_ == "VBN" else "agent"
    if verb.dep_ in ("acl", "relcl"):
        return [(role, verb.head)]
    governor = verb.head.head if verb.dep_ == "pcomp" else verb.head
    if verb.dep_ not in ("conj", "xcomp", "advcl", "pcomp") or not _is_predicate(governor) or governor == verb:
        return []
    subjects = [child for child in governor.children if child.dep_ in ("nsubj", "nsubjpass")]
    return [(role, token) for token in subjects or [token for _, token in _implied_subject(governor)]]


def _phrase(role: str, token: Token) -> Argument:
    head = next((child for child in token.children if child.dep_ in ("pobj", "pcomp")), token)
    return Argument("clause" if _is_predicate(head) else role, head.i, tuple(sorted(_words(token, is_argument=True))))


def _words(token: Token, is_argument: bool = False) -> Iterator[int]:
    """The content words below a token, down to the next predicate. A conjunct of an argument is another argument."""
    if token.pos_ in _CONTENT or token.dep_ == "neg":
        yield token.i
    for child in token.children:
        if not _is_predicate(child) and not (is_argument and child.dep_ == "conj" and token.dep_ != "ROOT"):
            yield from _words(child)
