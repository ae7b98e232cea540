"""Frames and texts in the one space of SigLIP. Each video's and each text's vectors are cached."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
from jaxtyping import Float
from tqdm.auto import tqdm

from dcl_visa.io import buckets, files
from dcl_visa.io.cache import Computed, read_arrays, write_arrays
from visa_jax.data.clips import MAX_SECONDS, Clips
from visa_jax.frontend.text_cache import cached_by_text
from visa_jax.siglip.encoder import EmbeddedVideo, Encoder

SPREAD = 0.02  # About how much a text's cosine varies within a scene.


class Embedder:
    def __init__(self, model: str, cache: files.PathLike) -> None:
        self._encoder, self._cache = Encoder(os.path.expanduser(model)), cache
        self.folder = Path(cache).expanduser() / "pixels"

    @property
    def identity(self) -> str:
        return self._encoder.identity

    def __call__(self, clips: Clips, folder_fps: float, labels: bool = False) -> Clips:
        """Gives clips their features, as a `VideoExtractor` does. It has no labels to give."""
        numbers = tqdm(range(len(clips)), "embedding", unit="video", mininterval=1, disable=len(clips) < 2)
        paths = [self._cached(cast(Path, clips[index].video), folder_fps) for index in numbers]

        def features(index: int) -> Float[np.ndarray, "T E"]:
            return read_arrays(paths[index])["frames"].astype(np.float32)

        return Clips(Computed(lambda index: clips[index]._replace(shape=features(index).shape), len(clips)), features)

    def video(self, video: Path, folder_fps: float) -> EmbeddedVideo:
        arrays = read_arrays(self._cached(video, folder_fps))
        return EmbeddedVideo(arrays["frames"], arrays["duration"].item())

    def texts(self, texts: Sequence[str]) -> Float[np.ndarray, "S E"]:
        def embed(chunk: list[str]) -> list[bytes]:
            return [vector.tobytes() for vector in self._encoder.texts(chunk)]

        rows = cached_by_text([text.lower() for text in texts], embed, self._cache, "phrases", self.identity)
        return np.frombuffer(b"".join(rows), np.float32).reshape(len(rows), -1)

    def _cached(self, video: Path, folder_fps: float) -> Path:
        key = files.fingerprint(files.checksum(video), video.is_dir() and float(folder_fps), self.identity)
        if not (path := self.folder / "embedded" / f"{key}.safetensors").exists():
            write_arrays(path, self._encoder.video(video, MAX_SECONDS, folder_fps)._asdict())
            buckets.send(path)
        return path
