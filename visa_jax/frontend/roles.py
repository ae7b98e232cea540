"""Gives each sentence its semantic structures: from spaCy, or from a file. Texts come with single spaces."""

import dataclasses
import functools
import json
from collections.abc import Iterator, Sequence
from typing import Any

from dcl_visa.errors import InputError
from dcl_visa.extras import python_command, require
from dcl_visa.io.files import PathLike
from visa_jax.data.roles import parse_roles, read_roles, roles_record
from visa_jax.data.sentence import Sentence
from visa_jax.frontend.dependencies import sentence_of
from visa_jax.frontend.text_cache import cached_by_text

RULES_VERSION = 1  # Raise it when `dependencies.py` comes to give other roles.


@dataclasses.dataclass(frozen=True)
class ParsedRoles:
    model: str = "en_core_web_sm"  # An installed spaCy pipeline, or its folder.
    cache: PathLike | None = None

    def __call__(self, texts: Sequence[str]) -> list[Sentence]:
        def parse(chunk: list[str]) -> Iterator[bytes]:
            for text, document in zip(chunk, self.pipeline.pipe(chunk), strict=True):
                yield json.dumps(roles_record(text, sentence_of(document))).encode()

        key = RULES_VERSION, self.model, self.pipeline.meta["version"]
        records = cached_by_text(texts, parse, self.cache, "roles", key)
        return [parse_roles(json.loads(record), "The cache of roles") for record in records]

    @functools.cached_property
    def pipeline(self) -> Any:
        try:
            return require("spacy", "language").load(self.model, exclude=["ner"])
        except OSError:
            raise InputError(
                f"The spaCy model {self.model} is not installed. In a checkout, run make language. Anywhere, run: "
                f"{python_command('spacy', 'download', self.model)}"
            ) from None


@dataclasses.dataclass(frozen=True)
class StoredRoles:
    path: PathLike

    def __call__(self, texts: Sequence[str]) -> list[Sentence]:
        if missing := [text for text in texts if text not in self._known]:
            raise InputError(f"{self.path} has no roles for {missing[0]!r:.80} ({len(missing)} in all). Add them.")
        return [self._known[text] for text in texts]

    @functools.cached_property
    def _known(self) -> dict[str, Sentence]:
        return read_roles(self.path)
