"""Finds what leaks from training into the test splits."""

from collections.abc import Mapping, Sequence
from typing import Any

from visa_jax.data.query import Query, shared_sources

from .terms import Terms, TrainingTerms

LEAKS = ("shared_videos", "seen_compositions", "seen_words")
_EXAMPLES = 3


def audit_splits(splits: Mapping[str, Sequence[Query]], terms: Mapping[str, Terms]) -> dict[str, Any]:
    """Counts each kind of leak in each split, and gives examples."""
    known = TrainingTerms.of([terms[query.text] for query in splits["train"]])

    def seen_composition(query: Query) -> str | None:
        """Where the file names its novel compositions, those must be novel. Else any one will do."""
        if query.novels:
            pairs = ((kind, one.lower(), other.lower()) for kind, one, other in query.novels)
            return next((f"{query.where}: {' '.join(pair)}" for pair in pairs if pair in known.compositions), None)
        return None if known.novel_compositions(terms[query.text]) else f"{query.where}: none is novel"

    def seen_word(query: Query) -> str | None:
        if query.news:
            return next((f"{query.where}: {word}" for _, word in query.news if word.lower() in known.forms), None)
        return None if known.new_words(terms[query.text]) else f"{query.where}: none is new"

    report: dict[str, Any] = {}
    for name, queries in splits.items():
        report[name] = {"videos": len({query.video for query in queries}), "queries": len(queries)}
        if name == "train":
            continue
        leaks = {"shared_videos": shared_sources(splits["train"], queries)}
        if name == "novel_composition":
            leaks["seen_compositions"] = list(filter(None, map(seen_composition, queries)))
        if name == "novel_word":
            leaks["seen_words"] = list(filter(None, map(seen_word, queries)))
        report[name] |= {kind: len(found) for kind, found in leaks.items()}
        report[name]["with_new_words"] = sum(bool(known.new_words(terms[query.text])) for query in queries)
        report[name]["examples"] = [f"{kind}, {leak}" for kind, found in leaks.items() for leak in found[:_EXAMPLES]]
    return {"splits": report, "leaks": sum(row.get(kind, 0) for row in report.values() for kind in LEAKS)}
