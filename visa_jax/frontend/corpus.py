"""Turns clips into the network's inputs, one for each query."""

import bisect
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int, Shaped

from dcl_visa.padding import pad_to
from visa_jax.data.clips import Clips
from visa_jax.data.query import Query
from visa_jax.data.sentence import ROLES, Argument, Sentence, Structure
from visa_jax.frontend.embedder import SPREAD
from visa_jax.frontend.nodes import Node, match_input, sentence_nodes
from visa_jax.frontend.phrases import phrase_input, sentence_phrases
from visa_jax.frontend.pipeline import Frontend
from visa_jax.frontend.presence import label_evidence, texts_of
from visa_jax.frontend.probe import Probe
from visa_jax.frontend.text_table import TextTable
from visa_jax.frontend.video_side import KEPT_NUMBERS, VideoSide
from visa_jax.network.config import NetworkConfig
from visa_jax.network.inputs import PADDING, MatchInput, SentenceInput, VideoInput

_MIN_BUCKET = 16  # Words.
_FILLS = 0, 0, PADDING, PADDING, PADDING, 0  # What pads each field of a `SentenceInput`.


class NodeWords(NamedTuple):
    """The text of each node of both graphs. Padding has none."""

    objects: Shaped[np.ndarray, "T N"]
    actions: Shaped[np.ndarray, "T n"]
    arguments: Shaped[np.ndarray, " N"]
    predicates: Shaped[np.ndarray, " n"]


class Corpus:
    """A source of network inputs. Text is parsed and embedded at once; features stay in `clips` until asked for."""

    def __init__(
        self,
        clips: Clips,
        frontend: Frontend,
        network: NetworkConfig,
        probes: Sequence[Probe] = (),
        detections: bool = False,
        segment_factor: int = 1,
        bucketed: bool = False,
    ) -> None:
        """Parses and embeds the clips' queries, captions and labels.

        Args:
            clips: At least one. They have passed `usable_clips`, and have features or captions.
            frontend: Gives the roles, the vectors and the sizes.
            network: Decides which inputs are made.
            probes: One for each clip, if the model has a probe. All have the same labels.
            detections: Whether the model reads detections, even if these clips have none.
            segment_factor: Multiplies the number of segments.
            bucketed: Pad the sentences to a power of two, which bounds the compilations, and not to a multiple of four.
        """
        self._network, self._table, first = network, TextTable(), clips[0]
        self._config = dataclasses.replace(frontend.config, segments=segment_factor * frontend.config.segments)
        self.has_captions, self.has_detections = not first.shape, first.detections is not None or detections
        self.queries: list[Query] = []
        self._clip_indices: list[int] = []
        captions: dict[str, None] = {}
        for index in range(len(clips)):
            clip = clips[index]
            self.queries += clip.queries
            self._clip_indices += [index] * len(clip.queries)
            captions |= dict.fromkeys(filter(None, clip.captions))

        texts = [frontend.in_word_order(query.text) for query in self.queries]
        parsed = dict(zip([*texts, *captions], frontend.roles([*texts, *captions]), strict=True))
        parsed[""] = Sentence((), (), ())
        self._videos = VideoSide(clips, self._config, self._table, parsed, probes, self.has_detections)
        seen = [self._as_seen(text, parsed[text]) for text in texts]
        self._sentences = _padded([self._index_sentence(*query) for query in seen], bucketed)
        self._nodes = [sentence_nodes(*query) if network.matching else [] for query in seen]
        self._node_rows = [self._table.rows_of([node.text for node in nodes]) for nodes in self._nodes]
        self._node_count = _size(max(map(len, self._nodes)), bucketed)

        self._phrases = [sentence_phrases(*query) if network.zero_shot else [] for query in seen]
        self._phrase_count = _size(max(map(len, self._phrases)), bucketed)
        phrases = list(dict.fromkeys(phrase.text for phrases in self._phrases for phrase in phrases))
        self._phrase_vectors = dict(zip(phrases, frontend.embedder.texts(phrases) if phrases else (), strict=True))
        self._texts = [self._table.rows_of([] if network.zero_shot else texts_of(text)) for text, _ in seen]

        self._table.embed(frontend.vectors)
        self.word_width = self._table.vectors.shape[1]
        self.feature_width = self.word_width if self.has_captions else first.shape[1]
        numbers = self._node_count * (self.word_width + 2 * self._config.neighbours * self._config.segments)
        self.matches = functools.lru_cache(max(KEPT_NUMBERS // numbers, 1))(self._match)

    def __len__(self) -> int:
        return len(self.queries)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {"video": self.video(index), "sentence": self.sentence(index), "matches": self.matches(index)}

    def same_video(self, index: int) -> range:
        """The queries on this query's video, itself among them."""
        clip_index = self._clip_indices[index]
        return range(
            bisect.bisect_left(self._clip_indices, clip_index), bisect.bisect_right(self._clip_indices, clip_index)
        )

    def sentence(self, index: int) -> SentenceInput:
        rows, vectors = self._sentences[index], self._table.vectors
        sentence = rows._replace(words=vectors[rows.words], vector=vectors[rows.vector[0]])
        if not (phrases := self._phrases[index]):
            return sentence
        embedded = np.stack([self._phrase_vectors[phrase.text] for phrase in phrases])
        return sentence._replace(phrases=phrase_input(phrases, embedded / SPREAD, self._phrase_count))

    def video(self, index: int) -> VideoInput:
        config, clip_index = self._config, self._clip_indices[index]
        frames = self._videos.frames(clip_index, config.frames_per_segment)
        labels = np.zeros((len(frames), 0, self.word_width), np.float32)
        if self._network.reads_labels:
            rows, scores = self._videos.best_labels(clip_index)
            labels = self._table.vectors[rows] * (scores[..., None] if self._network.word_match else 1)
        if config.sees == "query":
            frames, labels = 0 * frames, 0 * labels
        parts = frames, np.ones(len(frames), bool), *np.split(labels, [config.objects], 1)
        return VideoInput(*(pad_to(part, config.segments) for part in parts))

    def node_words(self, index: int) -> NodeWords:
        config, sentence = self._config, self._sentences[index]
        labels = pad_to(self._videos.best_labels(self._clip_indices[index])[0], config.segments)
        words = (np.where(nodes >= 0, sentence.words[nodes], 0) for nodes in (sentence.arguments, sentence.predicates))
        return NodeWords(*(self._table.texts[rows] for rows in (*np.split(labels, [config.objects], 1), *words)))

    def match_words(self, index: int) -> tuple[list[Node], list[Shaped[np.ndarray, "n k"]]]:
        """The sentence's nodes in `matches`, and for each source the texts of their labels."""
        vectors, sources = self._table.vectors[self._node_rows[index]], self._videos.sources(self._clip_indices[index])
        texts = [labels.texts[labels.nearest(vectors, self._config.neighbours)] for labels in sources]
        return self._nodes[index], texts

    def curves(self, index: int) -> list[tuple[Node, Float[np.ndarray, " T"]]]:
        """Each of the sentence's nodes, with its similarity to each segment, if the model has one."""
        clip_index = self._clip_indices[index]
        if phrases := self._phrases[index]:
            frames = self._videos.frames(clip_index)[:, 0]
            return [(phrase, frames @ self._phrase_vectors[phrase.text]) for phrase in phrases]
        curves = self._table.vectors[self._node_rows[index]] @ self._videos.embeddings(clip_index).T
        return [(node, curve) for node, curve in zip(self._nodes[index], curves, strict=True) if curve.any()]

    def evidence(self, index: int, vectors: Float[np.ndarray, "n D"] | None = None) -> Float[np.ndarray, " f"]:
        """That this query's video shows it, or else that it shows the text whose `texts_of` have these vectors."""
        clip_index = self._clip_indices[index]
        vectors = self._table.vectors[self._texts[index]] if vectors is None else vectors
        return label_evidence(vectors, self._videos.sources(clip_index), self._videos.embeddings(clip_index))

    def _match(self, index: int) -> MatchInput | None:
        if not self._network.matching:
            return None
        config, clip_index = self._config, self._clip_indices[index]
        sentence = self._nodes[index], self._table.vectors[self._node_rows[index]]
        video = self._videos.sources(clip_index), self._videos.embeddings(clip_index)
        found = match_input(*sentence, *video, (self._node_count, config.neighbours, config.segments))
        if config.sees == "query":
            return found._replace(present=found.present & False, scores=0 * found.scores, visual=0 * found.visual)
        return found

    def _as_seen(self, text: str, sentence: Sentence) -> tuple[str, Sentence]:
        """The baselines hide a query, or the order of its words."""
        if self._config.sees == "video":
            return "something", Sentence(("something",), ("something",), ())
        if self._config.word_order == "bag":
            return " ".join(sorted(sentence.lemmas)), _bag_of_words(sentence)
        return text, sentence

    def _index_sentence(self, text: str, sentence: Sentence) -> tuple[Int[np.ndarray, " S"], ...]:
        """The fields of a `SentenceInput`, unpadded, with rows in place of vectors."""
        predicates = [PADDING if predicate is None else predicate for predicate, _ in sentence.structures]
        nodes = [
            (word, number, ROLES.index(argument.role))
            for number, structure in enumerate(sentence.structures)
            for argument in structure.arguments
            for word in argument.words
        ]
        columns = np.array(nodes, np.int32).reshape(-1, 3).T
        whole = self._table.rows_of([text if self.has_captions else ""])  # Only captions share its space.
        return self._table.rows_of(sentence.lemmas), whole, np.array(predicates, np.int32), *columns


def _size(longest: int, bucketed: bool) -> int:
    return max(_MIN_BUCKET, 1 << (longest - 1).bit_length()) if bucketed else 4 * max(-(-longest // 4), 1)


def _padded(sentences: Sequence[tuple[Int[np.ndarray, " S"], ...]], bucketed: bool) -> list[SentenceInput]:
    sizes = [_size(max(map(len, parts)), False) for parts in zip(*sentences, strict=True)]
    if bucketed:
        bucket = _size(max(*sizes, 4 * sizes[2]), True)
        sizes = [bucket, 1, bucket // 4, bucket, bucket, bucket]
    return [
        SentenceInput(*(pad_to(part, size, value=fill) for part, size, fill in zip(parts, sizes, _FILLS, strict=True)))
        for parts in sentences
    ]


def _bag_of_words(sentence: Sentence) -> Sentence:
    """The words in alphabetical order. Verbs stay verbs, and no word belongs to any of them."""
    lemmas = tuple(sorted(sentence.lemmas))
    verbs = {sentence.lemmas[predicate] for predicate, _ in sentence.structures if predicate is not None}
    others = tuple(index for index, lemma in enumerate(lemmas) if lemma not in verbs)
    structures = [Structure(index, ()) for index, lemma in enumerate(lemmas) if lemma in verbs]
    return Sentence(lemmas, lemmas, (*structures, Structure(None, (Argument(ROLES[0], 0, others),))))
