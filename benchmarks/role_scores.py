"""Prints the role parser's precision and recall, as JSON.

python benchmarks/role_scores.py UNIVERSAL_PROPOSITIONS.conllu
"""

import json
import sys
from collections.abc import Iterator
from typing import NamedTuple

from dcl_visa.extras import require
from dcl_visa.io import files
from visa_jax.frontend.dependencies import sentence_of
from visa_jax.frontend.roles import ParsedRoles

_TAG, _ROLESET = 3, 10  # Columns. After the roleset comes one for each predicate.


class Gold(NamedTuple):
    words: list[str]
    verbs: set[int]
    arguments: dict[int, set[int]]  # Each predicate's head words.


def role_scores(roles: ParsedRoles, path: files.PathLike) -> dict[str, dict[str, float]]:
    """In percent, on the file's tokens. An argument is right if its predicate and head are, whatever its role.

    The file's predicates include nouns and adjectives, which the parser never proposes, so verbs are also scored alone.
    """
    gold, make = list(_read(path)), require("spacy.tokens", "language").Doc
    documents = roles.pipeline.pipe(make(roles.pipeline.vocab, sentence.words) for sentence in gold)
    found = {
        (index, predicate, head)
        for index, document in enumerate(documents)
        for predicate, arguments in sentence_of(document).structures
        if predicate is not None
        for head in (None, *(argument.head for argument in arguments))
    }
    wanted = {
        (index, predicate, head)
        for index, sentence in enumerate(gold)
        for predicate, heads in sentence.arguments.items()
        for head in (None, *heads)
    }
    scores = {}
    for name, are_predicates in (("predicates", True), ("arguments", False)):
        predicted, true = ({item for item in items if (item[2] is None) == are_predicates} for items in (found, wanted))
        verbal = {item for item in true if item[1] in gold[item[0]].verbs}
        scores[name] = {
            "precision": 100 * len(predicted & true) / len(predicted),
            "recall": 100 * len(predicted & true) / len(true),
            "recall_for_verbs": 100 * len(predicted & verbal) / len(verbal),
        }
    return scores


def _read(path: files.PathLike) -> Iterator[Gold]:
    for block in files.read_text(path).replace("\r\n", "\n").split("\n\n"):
        rows = [row for row in (line.split("\t") for line in block.split("\n")) if row[0].isdigit()]
        predicates = [index for index, row in enumerate(rows) if row[_ROLESET:] and row[_ROLESET] not in ("_", "")]
        arguments = {
            predicate: {index for index, row in enumerate(rows) if "ARG" in row[column]}
            for column, predicate in enumerate(predicates, _ROLESET + 1)
        }
        if rows:
            verbs = {index for index, row in enumerate(rows) if row[_TAG] in ("VERB", "AUX")}
            yield Gold([row[1] for row in rows], verbs, arguments)


if __name__ == "__main__":
    print(json.dumps(role_scores(ParsedRoles(), sys.argv[1]), indent=2))
