"""One video, read once, for any number of sentences."""

import dataclasses
import os
from pathlib import Path
from typing import cast

import numpy as np
from jaxtyping import Float

from dcl_visa.io.decoding import stated_seconds
from dcl_visa.io.problems import Findings, ProblemsError
from visa_jax.data.clips import Clip, ClipFiles, Clips, read_clips
from visa_jax.data.inspection import usable_clips
from visa_jax.data.labels import Detection
from visa_jax.data.query import Query
from visa_jax.frontend.metadata import Metadata
from visa_jax.frontend.pipeline import Frontend


@dataclasses.dataclass(frozen=True, eq=False)
class EncodedVideo:
    """What `Model.encode` made of a video. Its members are internal."""

    clip: Clip
    features: Float[np.ndarray, "t F"] | None
    name: str
    folder_fps: float

    @classmethod
    def of_features(
        cls,
        path: Path,
        features: Float[np.ndarray, "t F"],
        duration: float,
        fps: float,
        detections: tuple[Detection, ...] | None = None,
    ) -> "EncodedVideo":
        clip = Clip((Query("", path.name, "video", duration),), features.shape, detections=detections, video=path)
        return cls(clip, features.astype(np.float32), os.fspath(path), fps)

    @property
    def duration(self) -> float:
        return self.clip.queries[0].duration


def encode_files(found: ClipFiles, name: str, fps: float, frontend: Frontend, metadata: Metadata) -> EncodedVideo:
    """Checks one video's files, and runs the pretrained models on them."""
    if frontend.config.encoder and found.videos:  # It finds any damage itself, which saves a decoding.
        stated_seconds(found.videos)  # What is no video is refused before the encoder is downloaded.
        metadata.check_encoder(frontend)
        return EncodedVideo.of_features(found.videos, *frontend.embedder.video(found.videos, fps), fps)
    clips, findings = read_clips([found], fps), Findings()
    usable_clips(clips, "", metadata.feature_width, False, findings)
    if problems := findings.skippable.found:
        raise ProblemsError(problems)
    clips = frontend.extractor(clips, fps, metadata.detections)
    return EncodedVideo(clips[0], clips.features(0) if clips[0].shape else None, name, fps)


def with_sentence(videos: list[EncodedVideo], sentence: str) -> Clips:
    """Each video with this one query, whose qid is the video's number."""
    queries = (dataclasses.replace(video.clip.queries[0], qid=qid, text=sentence) for qid, video in enumerate(videos))
    clips = [video.clip._replace(queries=(query,)) for video, query in zip(videos, queries, strict=True)]
    return Clips(clips, lambda index: cast(np.ndarray, videos[index].features))
