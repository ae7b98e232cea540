"""Ranks an indexed folder's videos by a sentence, and finds the best moment of each."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from dcl_visa.errors import InputError
from visa_jax.frontend.encoded import EncodedVideo, with_sentence
from visa_jax.frontend.gallery import Gallery, References
from visa_jax.frontend.presence import logit
from visa_jax.search.indexing import Entry, video_of
from visa_jax.search.predictor import Predictor


class VideoIndex:
    """A folder's videos as `Model.index` found them. Its members are internal."""

    def __init__(self, entries: Mapping[Path, Entry], model: str, references: References | None, fps: float) -> None:
        self.model, self._paths, self._fps = model, list(entries), fps
        self._lengths = [(len(entry["features"]), entry["duration"].item()) for entry in entries.values()]
        self._gallery = references and Gallery([entry["features"] for entry in entries.values()], references)
        self._videos = [] if references else [video_of(path, entry, fps) for path, entry in entries.items()]

    def candidates(self, sentence: str, count: int, predictor: Predictor) -> Iterator[tuple[EncodedVideo, float]]:
        """Where the network should look, and the second at which each part starts.

        With an encoder, those are the stretches around the best frames of `count` videos. Without, they are all videos.
        """
        if not self._gallery:
            yield from ((video, 0.0) for video in self._videos)
            return
        evidence, peaks = self._gallery.evidence(predictor.frontend.embedder.texts([sentence])[0])
        size, logits = predictor.frontend.config.segments, logit(evidence, predictor.trained.metadata.presence)
        for video in np.argsort(-logits, kind="stable")[:count].tolist():
            frames, duration = self._lengths[video]
            start = max(min(int(peaks[video]) - size // 2, frames - size), 0)
            features = self._gallery.frames(video, start, end := min(start + size, frames))
            seconds = (duration if end == frames else end) - start
            yield EncodedVideo.of_features(self._paths[video], features, seconds, self._fps), start


def check_top(top: int) -> None:
    if top < 1:
        raise InputError(f"--top cannot be {top}. Make it at least 1.")


def ranked_videos(index: VideoIndex, sentence: str, top: int, predictor: Predictor) -> list[dict[str, Any]]:
    """The result of `Model.retrieve`."""
    videos, offsets = zip(*index.candidates(sentence, top, predictor), strict=True)
    answers, rows = predictor(with_sentence(list(videos), sentence)), []
    # A score is rounded, and so ties where the presence does not.
    for number in sorted(range(len(videos)), key=lambda n: -(answers[n].presence or answers[n].moments[0][2]))[:top]:
        (start, end, score), path = answers[number].moments[0], Path(videos[number].name)
        times = {"start": round(start + offsets[number], 4), "end": round(end + offsets[number], 4)}
        rows.append({"video": path.name, "path": str(path), **times, "score": score, "found": answers[number].found})
    return rows
