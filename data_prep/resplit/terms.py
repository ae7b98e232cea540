"""A sentence's words and its five types of composition, read off spaCy's dependency parse."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from dcl_visa.io.files import PathLike
from visa_jax.data.query import Composition, Word
from visa_jax.frontend.roles import ParsedRoles
from visa_jax.frontend.text_cache import cached_by_text

VERSION = 1  # Raise it when the rules come to give other terms.
_PARTS = {"NOUN": "NOUN", "PROPN": "NOUN", "VERB": "VERB", "ADJ": "ADJ", "ADV": "ADV", "ADP": "ADP"}


class Terms(NamedTuple):
    words: tuple[Word, ...]  # Nouns, verbs, adjectives, adverbs and prepositions.
    spellings: tuple[str, ...]  # Of those words, as they stand in the sentence.
    forms: frozenset[str]  # Every token, and its lemma.
    compositions: tuple[Composition, ...]


class TrainingTerms(NamedTuple):
    """All that a training set holds."""

    forms: frozenset[str]
    compositions: frozenset[Composition]

    @classmethod
    def of(cls, sentences: list[Terms]) -> "TrainingTerms":
        forms = frozenset(form for terms in sentences for form in terms.forms)
        return cls(forms, frozenset(pair for terms in sentences for pair in terms.compositions))

    def new_words(self, terms: Terms) -> tuple[Word, ...]:
        """The parser may lemmatise one spelling in two ways, so the spelling must be new too."""
        pairs = zip(terms.words, terms.spellings, strict=True)
        return tuple(dict.fromkeys(word for word, spelling in pairs if self.forms.isdisjoint((word[1], spelling))))

    def novel_compositions(self, terms: Terms) -> tuple[Composition, ...]:
        return tuple(pair for pair in terms.compositions if pair not in self.compositions)


def read_terms(texts: Iterable[str], cache: PathLike) -> dict[str, Terms]:
    """Parses each distinct text, or finds its parse in the cache."""
    roles, distinct = ParsedRoles(), list(dict.fromkeys(texts))

    def parse(chunk: list[str]) -> Iterator[bytes]:
        return (json.dumps(_fields(document)).encode() for document in roles.pipeline.pipe(chunk))

    key = VERSION, roles.model, roles.pipeline.meta["version"]
    records = map(json.loads, cached_by_text([" ".join(text.split()) for text in distinct], parse, cache, "terms", key))
    return {
        text: Terms(tuple(map(tuple, words)), tuple(spellings), frozenset(forms), tuple(map(tuple, pairs)))
        for text, (words, spellings, forms, pairs) in zip(distinct, records, strict=True)
    }


def _fields(document: Any) -> list[Any]:
    content = [token for token in document if _part(token)]
    forms = {form.lower() for token in document for form in (token.text, token.lemma_)}
    pairs = [
        (kind, one.lemma_.lower(), other.lemma_.lower()) for token in content for kind, one, other in _pairs(token)
    ]
    words = [(_part(token), token.lemma_.lower()) for token in content]
    return [words, [token.lower_ for token in content], sorted(forms), list(dict.fromkeys(pairs))]


def _part(token: Any) -> str | None:
    return _PARTS.get(token.pos_) if token.is_alpha else None


def _pairs(token: Any) -> Iterator[tuple[str, Any, Any]]:
    """The compositions in which a token is the dependent. A conjunct stands where the first of its list does."""
    first = token
    while first.dep_ == "conj":
        first = first.head
    head, relation = first.head, first.dep_
    match _part(token), relation, _part(head):
        case "NOUN", "dobj" | "nsubjpass" | "dative", "VERB":
            yield "v-n", head, token
        case "NOUN", "pobj", "ADP":
            yield "p-n", head, token
            if _part(head.head) == "VERB":  # As in the official splits, "sit on a chair" has sit-chair.
                yield "v-n", head.head, token
        case "ADJ", "amod", "NOUN":
            yield "a-n", token, head
        case "NOUN", "compound", "NOUN":
            yield "n-n", token, head
        case "ADV", "advmod", "VERB":
            yield "v-adv", head, token
