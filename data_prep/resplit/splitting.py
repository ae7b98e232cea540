"""Assigns videos to training and testing, so that some compositions and some words occur only in testing."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from dcl_visa.errors import InputError
from visa_jax.data.query import COMPOSITION_TYPES, Composition, Query

from .terms import Terms, TrainingTerms

SPLITS = ("train", "test_trivial", "novel_composition", "novel_word")
_FOR_NEW_WORDS = 0.25  # Of the test videos.


def split_queries(
    queries: Sequence[Query], terms: Mapping[str, Terms], test_share: float, seed: int
) -> dict[str, list[Query]]:
    """Splits queries by video. A test query goes by what training lacks: a word, else a composition, else nothing.

    Args:
        queries: All of them, pooled.
        terms: The words and compositions of each query's text.
        test_share: The most of the videos that may be held out.
        seed: Decides which words and compositions are held out.

    Returns:
        The queries of each of `SPLITS`, with their novel words and compositions noted.
    """
    testing = _test_videos(queries, terms, test_share, np.random.default_rng(seed))
    if not testing:
        raise InputError("There are too few videos, or too few distinct words, to hold any out. Add some.")
    known = TrainingTerms.of([terms[query.text] for query in queries if query.source not in testing])
    splits: dict[str, list[Query]] = {name: [] for name in SPLITS}
    for query in queries:
        news = known.new_words(terms[query.text])
        novels = () if news else known.novel_compositions(terms[query.text])
        name = "novel_word" if news else "novel_composition" if novels else "test_trivial"
        splits[name if query.source in testing else "train"].append(
            dataclasses.replace(query, novels=novels, news=news)
        )
    return splits


def _test_videos(
    queries: Sequence[Query], terms: Mapping[str, Terms], share: float, rng: np.random.Generator
) -> set[str]:
    with_form: dict[str, set[str]] = defaultdict(set)
    with_pair: dict[Composition, set[str]] = defaultdict(set)
    for query in queries:
        for form in terms[query.text].forms:
            with_form[form].add(query.source)
        for pair in terms[query.text].compositions:
            with_pair[pair].add(query.source)
    videos = {query.source for query in queries}
    budget, testing = min(round(share * len(videos)), len(videos) - 1), set[str]()

    def shuffled(items: Iterable[Any]) -> list[Any]:
        ordered = sorted(items)  # So that the result owes nothing to the order of the files.
        return [ordered[index] for index in rng.permutation(len(ordered))]

    def hold_out(groups: Iterable[set[str]], limit: float) -> None:
        for group in groups:
            if len(testing) + len(group - testing) <= limit:
                testing.update(group)

    lemmas = {lemma for sentence in terms.values() for _, lemma in sentence.words}
    hold_out((with_form[lemma] for lemma in shuffled(lemmas)), np.ceil(_FOR_NEW_WORDS * budget))

    # Each row and each column of the five tables gets one of its elements into training, the rarest first.
    lines: dict[tuple[str, int, str], list[Composition]] = defaultdict(list)
    for pair in shuffled(with_pair):
        if with_pair[pair] - testing:
            for side in (1, 2):
                lines[pair[0], side, pair[side]].append(pair)
    training: set[str] = set()
    for elements in sorted(lines.values(), key=len):
        if all(training.isdisjoint(with_pair[pair]) for pair in elements):
            training |= with_pair[elements[0]] - testing

    # The five types take turns.
    free = [
        shuffled(pair for pair in with_pair if pair[0] == kind and training.isdisjoint(with_pair[pair]))
        for kind in COMPOSITION_TYPES
    ]
    hold_out((with_pair[pair] for turn in itertools.zip_longest(*free) for pair in turn if pair), budget)
    return testing
