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
from visa_jax.data.sentence import ROLES, Argument, Sentence, Structure
from visa_jax.frontend.pipeline import Frontend
from visa_jax.frontend.segments import caption_detections, resample, segment_labels
from visa_jax.network.inputs import PADDING, SentenceInput, VideoInput

_MIN_BUCKET = 16  # Words.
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

    def __init__(self, clips: Clips, frontend: Frontend, segment_factor: int = 1, bucketed: bool = False) -> None:
        """Parses and embeds the clips' queries, captions and labels.

        Args:
            clips: At least one. They have passed `usable_clips`, and have features or captions.
            frontend: Gives the roles, the vectors and the sizes.
            segment_factor: Multiplies the number of segments.
            bucketed: Pad the sentences to a power of two, which bounds the compilations, and not to a multiple of four.
        """
        self._clips, self._rows, first = clips, {"": 0}, clips[0]
        self._config = dataclasses.replace(frontend.config, segments=segment_factor * frontend.config.segments)
        self.has_captions, self.has_detections = not first.shape, first.detections is not None
        self.queries: list[Query] = []
        self._clip_indices: list[int] = []
        captions: dict[str, None] = {}
        for index in range(len(clips)):
            clip = clips[index]
            self.queries += clip.queries
            self._clip_indices += [index] * len(clip.queries)
            captions |= dict.fromkeys(filter(None, clip.captions))

        texts = [self._in_word_order(query) for query in self.queries]
        parsed = dict(zip([*texts, *captions], frontend.roles([*texts, *captions]), strict=True))
        parsed[""] = Sentence((), (), ())
        self._videos = [self._index_video(clips[index], parsed) for index in range(len(clips))]
        sentences = [self._index_sentence(text, parsed[text]) for text in texts]
        sizes = [4 * max(-(-max(map(len, parts)) // 4), 1) for parts in zip(*sentences, strict=True)]
        if bucketed:
            bucket = max(_MIN_BUCKET, 1 << (max(*sizes, 4 * sizes[2]) - 1).bit_length())
            sizes = [bucket, 1, bucket // 4, bucket, bucket, bucket]
        self._sentences = [
            SentenceInput(
                *(pad_to(part, size, value=fill) for part, size, fill in zip(parts, sizes, _FILLS, strict=True))
            )
            for parts in sentences
        ]
        vectors = frontend.vectors(list(self._rows)[1:])
        self._vectors = np.concatenate([np.zeros_like(vectors[:1]), vectors])
        self.word_width = vectors.shape[1]
        self.feature_width = self.word_width if self.has_captions else first.shape[1]

    def __len__(self) -> int:
        return len(self.queries)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {"video": self.video(index), "sentence": self.sentence(index)}

    def same_video(self, index: int) -> range:
        """The queries on this query's video, itself among them."""
        clip_index = self._clip_indices[index]
        return range(
            bisect.bisect_left(self._clip_indices, clip_index), bisect.bisect_right(self._clip_indices, clip_index)
        )

    def sentence(self, index: int) -> SentenceInput:
        rows = self._sentences[index]
        return rows._replace(words=self._vectors[rows.words], vector=self._vectors[rows.vector[0]])

    def video(self, index: int) -> VideoInput:
        config, clip_index = self._config, self._clip_indices[index]
        video = self._videos[clip_index]
        rows = self._vectors[video.captions] if self.has_captions else self._clips.features(clip_index)
        count = len(video.objects)
        frames = resample(rows, count * config.frames_per_segment).reshape(count, config.frames_per_segment, -1)
        parts = frames, np.ones(count, bool), self._vectors[video.objects], self._vectors[video.actions]
        if config.sees == "query":
            parts = 0 * frames, parts[1], 0 * parts[2], 0 * parts[3]
        return VideoInput(*(pad_to(part, config.segments) for part in parts))

    def node_words(self, index: int) -> NodeWords:
        texts = np.array(list(self._rows))
        video, sentence = self._videos[self._clip_indices[index]], self._sentences[index]
        labels = (pad_to(rows, self._config.segments) for rows in (video.objects, video.actions))
        words = (np.where(nodes >= 0, sentence.words[nodes], 0) for nodes in (sentence.arguments, sentence.predicates))
        return NodeWords(*(texts[rows] for rows in (*labels, *words)))

    def _in_word_order(self, query: Query) -> str:
        words = query.text.split()
        if self._config.word_order == "shuffled":
            # The capital and the full stop would give away which words stood first and last.
            words = " ".join(words).rstrip(".!? ").split()
            words[0] = words[0].lower()
            np.random.default_rng(zlib.crc32(query.text.encode())).shuffle(words)
            words[0], words[-1] = words[0].capitalize(), words[-1] + "." * (len(words) > 1)
        return " ".join(words)

    def _rows_of(self, texts: Sequence[str]) -> Int[np.ndarray, " S"]:
        return np.array([self._rows.setdefault(text, len(self._rows)) for text in texts], np.int32)

    def _index_video(self, clip: Clip, parsed: dict[str, Sentence]) -> _Video:
        config, duration, detections, shape = self._config, clip.queries[0].duration, clip.detections or (), clip.shape
        if not shape:
            detections = tuple(caption_detections([parsed[text] for text in clip.captions], duration))
        count = min(config.segments, -(-(shape[0] if shape else len(clip.captions)) // config.frames_per_segment))
        labels = segment_labels(detections, duration, count)
        objects, actions = (
            self._rows_of([label for row in labels[level] for label in (row + [""] * size)[:size]]).reshape(count, size)
            for level, size in (("objects", config.objects), ("actions", config.actions))
        )
        return _Video(self._rows_of(clip.captions), objects, actions)

    def _index_sentence(self, text: str, sentence: Sentence) -> tuple[Int[np.ndarray, " S"], ...]:
        """The fields of a `SentenceInput`, unpadded, with rows in place of vectors."""
        if self._config.sees == "video":
            text, sentence = "something", Sentence(("something",), ("something",), ())
        elif self._config.word_order == "bag":
            sentence = _bag_of_words(sentence)
            text = " ".join(sentence.lemmas)
        predicates = [PADDING if predicate is None else predicate for predicate, _ in sentence.structures]
        nodes = [
            (word, number, ROLES.index(argument.role))
            for number, structure in enumerate(sentence.structures)
            for argument in structure.arguments
            for word in argument.words
        ]
        columns = np.array(nodes, np.int32).reshape(-1, 3).T
        whole = self._rows_of([text if self.has_captions else ""])  # Only captions share its space.
        return self._rows_of(sentence.lemmas), whole, np.array(predicates, np.int32), *columns


def _bag_of_words(sentence: Sentence) -> Sentence:
    """The words in alphabetical order. Verbs stay verbs, and no word belongs to any of them."""
    lemmas = tuple(sorted(sentence.lemmas))
    verbs = {sentence.lemmas[predicate] for predicate, _ in sentence.structures if predicate is not None}
    others = tuple(index for index, lemma in enumerate(lemmas) if lemma not in verbs)
    structures = [Structure(index, ()) for index, lemma in enumerate(lemmas) if lemma in verbs]
    return Sentence(lemmas, lemmas, (*structures, Structure(None, (Argument(ROLES[0], 0, others),))))
