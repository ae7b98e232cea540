"""Turns clips into the network's inputs, one for each query."""

import bisect
import dataclasses
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int, Shaped

from dcl_visa.padding import pad_to
from visa_jax.data.clips import Clip, Clips
from visa_jax.data.query import Query
from visa_jax.frontend.pipeline import Frontend
from visa_jax.frontend.segments import caption_detections, resample, segment_labels
from visa_jax.network.inputs import PADDING, SentenceInput, VideoInput
from visa_jax.sentence import ROLES, Argument, Sentence, Structure

_ROOM = 16  # Words.
_FILLS = 0, 0, PADDING, PADDING, PADDING, 0  # What pads each field of a `SentenceInput`.


class _Video(NamedTuple):
    """Numbers are rows of the corpus's vectors, whose first is zero."""

    captions: Int[np.ndarray, " t"]
    objects: Int[np.ndarray, "T N"]
    actions: Int[np.ndarray, "T n"]


class NodeWords(NamedTuple):
    """The text of each node of both graphs. Padding has none."""

    objects: Shaped[np.ndarray, "T N"]
    actions: Shaped[np.ndarray, "T n"]
    arguments: Shaped[np.ndarray, " N"]
    predicates: Shaped[np.ndarray, " n"]


class Corpus:
    """A source of network inputs. Text is parsed and embedded at once; features stay in `clips` until asked for."""

    def __init__(self, clips: Clips, frontend: Frontend, stretch: int = 1, roomy: bool = False) -> None:
        """The clips have passed `inspection`. `stretch` multiplies the number of segments.

        Sentences are padded to a multiple of four, or if `roomy` to one of few sizes, which bounds the compilations.
        """
        self._clips, self._rows, first = clips, {"": 0}, clips[0]
        self._config = dataclasses.replace(frontend.config, segments=stretch * frontend.config.segments)
        self.has_captions, self.has_detections = not first.shape, first.detections is not None
        self.queries: list[Query] = []
        self._owners: list[int] = []
        captions: dict[str, None] = {}
        for index in range(len(clips)):
            clip = clips[index]
            self.queries += clip.queries
            self._owners += [index] * len(clip.queries)
            captions |= dict.fromkeys(filter(None, clip.captions))

        texts = [self._reworded(query) for query in self.queries]
        parsed = dict(zip([*texts, *captions], frontend.roles([*texts, *captions]), strict=True))
        parsed[""] = Sentence((), (), ())
        self._videos = [self._index_video(clips[index], parsed) for index in range(len(clips))]
        sentences = [self._index_sentence(text, parsed[text]) for text in texts]
        sizes = [4 * max(-(-max(map(len, parts)) // 4), 1) for parts in zip(*sentences, strict=True)]
        if roomy:
            room = max(_ROOM, 1 << (max(*sizes, 4 * sizes[2]) - 1).bit_length())
            sizes = [room, 1, room // 4, room, room, room]
        self._sentences = [
            SentenceInput(
                *(pad_to(part, size, value=fill) for part, size, fill in zip(own, sizes, _FILLS, strict=True))
            )
            for own in sentences
        ]
        vectors = frontend.vectors(list(self._rows)[1:])
        self._vectors = np.concatenate([np.zeros_like(vectors[:1]), vectors])
        self.word_width = vectors.shape[1]
        self.feature_width = self.word_width if self.has_captions else first.shape[1]

    def __len__(self) -> int:
        return len(self.queries)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {"video": self.video(index), "sentence": self.sentence(index)}

    def neighbours(self, index: int) -> range:
        """The queries on this query's video, itself among them."""
        owner = self._owners[index]
        return range(bisect.bisect_left(self._owners, owner), bisect.bisect_right(self._owners, owner))

    def sentence(self, index: int) -> SentenceInput:
        own = self._sentences[index]
        return own._replace(words=self._vectors[own.words], vector=self._vectors[own.vector[0]])

    def video(self, index: int) -> VideoInput:
        config, owner = self._config, self._owners[index]
        video = self._videos[owner]
        rows = self._vectors[video.captions] if self.has_captions else self._clips.features(owner)
        count = len(video.objects)
        frames = resample(rows, count * config.frames_per_segment).reshape(count, config.frames_per_segment, -1)
        parts = frames, np.ones(count, bool), self._vectors[video.objects], self._vectors[video.actions]
        if config.sees == "query":
            parts = 0 * frames, parts[1], 0 * parts[2], 0 * parts[3]
        return VideoInput(*(pad_to(part, config.segments) for part in parts))

    def node_words(self, index: int) -> NodeWords:
        texts, video, own = np.array(list(self._rows)), self._videos[self._owners[index]], self._sentences[index]
        seen = (texts[pad_to(rows, self._config.segments)] for rows in (video.objects, video.actions))
        spoken = (texts[np.where(nodes >= 0, own.words[nodes], 0)] for nodes in (own.arguments, own.predicates))
        return NodeWords(*seen, *spoken)

    def _reworded(self, query: Query) -> str:
        words = query.text.split()
        if self._config.word_order == "shuffled":
            # The capital and the full stop would give away which words stood first and last.
            words = " ".join(words).rstrip(".!? ").split()
            words[0] = words[0].lower()
            np.random.default_rng(zlib.crc32(query.text.encode())).shuffle(words)
            words[0], words[-1] = words[0].capitalize(), words[-1] + "." * (len(words) > 1)
        return " ".join(words)

    def _numbers(self, texts: Sequence[str]) -> Int[np.ndarray, " S"]:
        return np.array([self._rows.setdefault(text, len(self._rows)) for text in texts], np.int32)

    def _index_video(self, clip: Clip, parsed: dict[str, Sentence]) -> _Video:
        config, duration, detections, shape = self._config, clip.queries[0].duration, clip.detections or (), clip.shape
        if not shape:
            detections = tuple(caption_detections([parsed[text] for text in clip.captions], duration))
        count = min(config.segments, -(-(shape[0] if shape else len(clip.captions)) // config.frames_per_segment))
        labels = segment_labels(detections, duration, count)
        objects, actions = (
            self._numbers([label for own in labels[level] for label in (own + [""] * size)[:size]]).reshape(count, size)
            for level, size in (("objects", config.objects), ("actions", config.actions))
        )
        return _Video(self._numbers(clip.captions), objects, actions)

    def _index_sentence(self, text: str, sentence: Sentence) -> tuple[Int[np.ndarray, " S"], ...]:
        """The fields of a `SentenceInput`, unpadded, with rows in place of vectors."""
        if self._config.sees == "video":
            text, sentence = "something", Sentence(("something",), ("something",), ())
        elif self._config.word_order == "bag":
            sentence = _bag(sentence)
            text = " ".join(sentence.lemmas)
        predicates = [PADDING if predicate is None else predicate for predicate, _ in sentence.structures]
        nodes = [
            (word, number, ROLES.index(argument.role))
            for number, structure in enumerate(sentence.structures)
            for argument in structure.arguments
            for word in argument.words
        ]
        columns = np.array(nodes, np.int32).reshape(-1, 3).T
        whole = self._numbers([text if self.has_captions else ""])  # Only captions share its space.
        return self._numbers(sentence.lemmas), whole, np.array(predicates, np.int32), *columns


def _bag(sentence: Sentence) -> Sentence:
    """The words in alphabetical order. Verbs stay verbs, and no word belongs to any of them."""
    lemmas = tuple(sorted(sentence.lemmas))
    verbs = {sentence.lemmas[predicate] for predicate, _ in sentence.structures if predicate is not None}
    others = tuple(index for index, lemma in enumerate(lemmas) if lemma not in verbs)
    structures = [Structure(index, ()) for index, lemma in enumerate(lemmas) if lemma in verbs]
    return Sentence(lemmas, lemmas, (*structures, Structure(None, (Argument(ROLES[0], 0, others),))))
