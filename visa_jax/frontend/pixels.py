"""From a raw video to its features and detections. Each model's output for each video is cached."""

import dataclasses
import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, cast

import numpy as np
from pydantic import Field
from tqdm.auto import tqdm

from dcl_visa.io import buckets, files
from dcl_visa.io.cache import Computed, read_arrays, write_arrays
from dcl_visa.io.decoding import Size
from dcl_visa.io.video import stream_video
from visa_jax.data.clips import MAX_SECONDS, Clip, Clips
from visa_jax.data.labels import LEVELS, Detection
from visa_jax.frontend.pretrained import ActionRecognizer, FrameEncoder, ObjectDetector

VERSION = 2  # Raise it when the same video and models come to give other results.
_WINDOW_FRAMES = 16
MODELS: dict[str, Any] = {"features": FrameEncoder, "objects": ObjectDetector, "actions": ActionRecognizer}


@dataclasses.dataclass(frozen=True)
class PixelConfig:
    """Each model is a name on the Hugging Face hub, or a folder. Without one, its level of labels is empty."""

    features: Annotated[str, Field(min_length=1)] = "facebook/dinov2-small"
    objects: str = "facebook/detr-resnet-50"
    actions: str = "MCG-NJU/videomae-base-finetuned-kinetics"
    window_seconds: Annotated[float, Field(ge=0.1)] = 2.0  # Each window gets its labels.
    features_per_window: Annotated[int, Field(le=_WINDOW_FRAMES)] = 4
    longer_side: int = 640  # A larger frame is scaled down to this.


class VideoExtractor:
    """Runs the pretrained models over a video, window by window."""

    def __init__(self, config: PixelConfig, cache: files.PathLike) -> None:
        self._config, self.folder = config, Path(cache).expanduser() / "pixels"
        self._model = functools.cache(lambda kind: MODELS[kind](getattr(config, kind)))
        self._identity = functools.cache(self._identify)

    def __call__(self, clips: Clips, folder_fps: float, labels: bool = True) -> Clips:
        """Completes clips from their videos.

        Args:
            clips: All have the same kinds of input.
            folder_fps: The frame rate of videos that are folders of frames.
            labels: Whether to detect objects and actions, if the clips have no detections.

        Returns:
            The clips with the features and detections that they lacked. Those with captions or no video stay the same.
        """
        first = clips[0] if len(clips) else Clip(())
        kinds = [] if first.shape else ["features"]
        kinds += [level for level in LEVELS if labels and first.detections is None and getattr(self._config, level)]
        if not first.video or first.captions or not kinds:
            return clips
        numbers = tqdm(range(len(clips)), "extracting", unit="video", mininterval=1, disable=len(clips) < 2)
        stored = [self._cached(clips[index], kinds, folder_fps) for index in numbers]

        def features(index: int) -> np.ndarray:
            return clips.features(index) if first.shape else read_arrays(stored[index]["features"])["rows"]

        def completed(index: int) -> Clip:
            clip = clips[index]
            if levels := [path for kind, path in stored[index].items() if kind in LEVELS]:
                rows = (row for path in levels for row in json.loads(read_arrays(path)["rows"].tobytes()))
                clip = clip._replace(detections=tuple(Detection(*row) for row in rows))
            return clip._replace(shape=clip.shape or features(index).shape)

        return Clips(Computed(completed, len(clips)), features)

    @property
    def identity(self) -> str:
        """Stands for all that the results depend on but the video."""
        return files.fingerprint(VERSION, self._config, *map(self._identity, MODELS))

    def _identify(self, kind: str) -> Any:
        name = getattr(self._config, kind)
        return files.checksum(name) if os.path.isdir(name) else name

    def _cached(self, clip: Clip, kinds: Sequence[str], folder_fps: float) -> dict[str, Path]:
        config, video = self._config, cast(Path, clip.video)
        key = VERSION, files.checksum(video), video.is_dir() and folder_fps, config.window_seconds, config.longer_side
        models = {kind: (self._identity(kind), kind == "features" and config.features_per_window) for kind in kinds}
        paths = {kind: self.folder / kind / f"{files.fingerprint(key, models[kind])}.safetensors" for kind in kinds}
        if missing := [kind for kind in kinds if not paths[kind].exists()]:
            for kind, rows in self._extract(video, missing, folder_fps, clip.queries[0].duration).items():
                array = np.stack(rows) if kind == "features" else np.frombuffer(json.dumps(rows).encode(), np.uint8)
                write_arrays(paths[kind], {"rows": array})
                buckets.send(paths[kind])
        return paths

    def _extract(self, video: Path, kinds: Sequence[str], folder_fps: float, duration: float) -> dict[str, list[Any]]:
        config, models = self._config, {kind: self._model(kind) for kind in kinds}
        fps, step = _WINDOW_FRAMES / config.window_seconds, _WINDOW_FRAMES / config.features_per_window
        outputs: dict[str, list[Any]] = {kind: [] for kind in kinds}
        windows = stream_video(
            video, _WINDOW_FRAMES, fps=fps, size=self._scaled_size, max_seconds=MAX_SECONDS, folder_fps=folder_fps
        )
        total = int(np.ceil(duration / config.window_seconds))
        for number, (frames, *_) in enumerate(tqdm(windows, video.name, total, leave=False, mininterval=1, delay=10)):
            start = number * config.window_seconds
            for kind, model in models.items():
                if kind in LEVELS:
                    times = start, start + len(frames) / fps
                    outputs[kind] += [Detection(kind, label, *times, score) for label, score in model(frames).items()]
                elif len(picks := np.arange(step / 2, len(frames), step).astype(int)) or not number:
                    outputs[kind] += list(model(frames[picks] if len(picks) else frames[:1]))
        return outputs

    def _scaled_size(self, size: Size) -> Size:
        scale = min(self._config.longer_side / max(size), 1)
        return max(round(size[0] * scale), 32), max(round(size[1] * scale), 32)
