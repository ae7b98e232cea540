"""A pretrained SigLIP: frames or texts in, vectors of unit length out."""

import dataclasses
import functools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import numpy as np
import safetensors
from flax import traverse_util
from jaxtyping import Array, Float, UInt8
from PIL import Image
from tqdm.auto import tqdm

from dcl_visa.errors import InputError
from dcl_visa.io import export, files
from dcl_visa.io.decoding import Frame, decode_frames, stated_seconds
from dcl_visa.io.hub import load_tokenizer, model_file
from dcl_visa.padding import pad_to
from dcl_visa.settings import build_settings
from dcl_visa.training import parallel
from dcl_visa.training.inference import BatchRunner
from dcl_visa.training.task import Params
from visa_jax.siglip.towers import ImageTower, TextTower, TowerConfig

SIGLIP = "google/siglip2-base-patch16-224"
VERSION = 1  # Raise it when the same video or text and the same weights come to give other vectors.
_TOKENS = "text_model.embeddings.token_embedding.weight"
_CPU_FRAMES = 4
_CHUNK = 2  # Batches of frames that are decoded before any is embedded.


class EmbeddedVideo(NamedTuple):
    frames: Float[np.ndarray, "T E"]  # The middle of each second, in float16.
    duration: float


@dataclasses.dataclass(frozen=True)
class Encoder:
    """Each tower is read when it is first used."""

    model: str = SIGLIP  # A name on the hub, or a folder with config.json, model.safetensors and tokenizer.json.

    def images(self, images: Sequence[UInt8[np.ndarray, "H W 3"]]) -> Float[np.ndarray, "T E"]:
        """Each is squeezed to a square, as SigLIP's own preprocessing does."""
        size = (self.image_size,) * 2
        squares = [np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BILINEAR)) for image in images]
        return np.stack(self._image_tower(squares))

    def texts(self, texts: Sequence[str]) -> Float[np.ndarray, "S E"]:
        """A text of more tokens than SigLIP reads is embedded in pieces, which are averaged."""
        length, table = self._configs["text"].max_position_embeddings, self._weights.get_slice(_TOKENS)
        pieces, firsts = list[np.ndarray](), []
        for text in texts:
            *words, end = self._tokenizer.encode(text.lower()).ids
            firsts.append(len(pieces))
            for part in np.array_split(np.array(words, int), max(math.ceil(len(words) / (length - 1)), 1)):
                tokens = pad_to(np.append(part, end), length).tolist()
                pieces.append(np.concatenate([table[token : token + 1] for token in tokens], dtype=np.float32))
        sums = np.add.reduceat(np.stack(self._text_tower(pieces)), firsts)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    def video(self, video: Path, max_seconds: float, folder_fps: float) -> EmbeddedVideo:
        """Decodes the video once, and holds few frames at a time."""
        vectors, waiting, seconds = [], list[np.ndarray](), list[int]()
        count, side = _CHUNK * _batch_size(_CPU_FRAMES) * parallel.local_device_count(), 2 * self.image_size
        total = math.ceil(stated_seconds(video)) or None
        with tqdm(desc=video.name, total=total, unit="s", leave=False, mininterval=1, delay=3) as progress:
            for frame, ticks in _each_second(decode_frames(video, max_seconds, folder_fps)):
                if ticks:
                    if len(waiting) == count:
                        vectors.append(self.images(waiting))
                        progress.update(sum(seconds[-count:]))
                        waiting = []
                    waiting.append(frame.pixels((min(frame.size[0], side), min(frame.size[1], side))))
                    seconds.append(ticks)
        frames = np.concatenate([*vectors, self.images(waiting)], dtype=np.float16)
        return EmbeddedVideo(frames.repeat(seconds, 0), frame.end)

    @property
    def image_size(self) -> int:
        return self._configs["vision"].image_size

    @functools.cached_property
    def identity(self) -> str:
        """Tells these weights from others, wherever they lie. Both towers' last layers change with any training."""
        last = (self._weights.get_tensor(name) for name in ("text_model.head.bias", "vision_model.head.mlp.fc2.bias"))
        return files.fingerprint(VERSION, *last)

    @functools.cached_property
    def _configs(self) -> dict[str, TowerConfig]:
        config = files.read_json(self._file("config.json"))
        if not isinstance(config, dict) or config.get("model_type") != "siglip":
            raise InputError(f"{self.model} is no SigLIP with one image size. Give one, such as {SIGLIP}.")
        names = {field.name for field in dataclasses.fields(TowerConfig)}
        towers = {tower: config.get(f"{tower}_config", {}) for tower in ("vision", "text")}
        return {
            tower: build_settings(
                TowerConfig, dataclasses.asdict(TowerConfig()) | {k: settings[k] for k in names & {*settings}}, tower
            )
            for tower, settings in towers.items()
        }

    @functools.cached_property
    def _weights(self) -> Any:
        _ = self._configs  # Another kind of model is refused before its weights are downloaded.
        path = self._file("model.safetensors")
        try:
            return safetensors.safe_open(path, "numpy")
        except (OSError, safetensors.SafetensorError) as error:
            raise InputError(f"{path} cannot be read ({error}). Download it again.") from None

    @functools.cached_property
    def _tokenizer(self) -> Any:
        return load_tokenizer(files.read_bytes(self._file("tokenizer.json")), self.model)

    @functools.cached_property
    def _image_tower(self) -> BatchRunner:
        config = self._configs["vision"]
        example = np.zeros((1, config.image_size, config.image_size, 3), np.uint8)
        return self._runner(ImageTower(config), "vision_model.", example, _batch_size(_CPU_FRAMES))

    @functools.cached_property
    def _text_tower(self) -> BatchRunner:
        config = self._configs["text"]
        example = np.zeros((1, config.max_position_embeddings, config.hidden_size), np.float32)
        tower = TextTower(config, self._configs["vision"].hidden_size)
        return self._runner(tower, "text_model.", example, _batch_size(1))

    def _runner(self, tower: nn.Module, prefix: str, example: np.ndarray, batch_size: int) -> BatchRunner:
        def embed(params: Params, batch: Array) -> Array:
            vectors: Any = tower.apply({"params": params}, batch)
            return vectors / jax.numpy.linalg.norm(vectors, axis=-1, keepdims=True)

        names = (name for name in self._weights.keys() if name.startswith(prefix) and name != _TOKENS)  # noqa: SIM118
        # A map of the file that is closed afterwards gives its memory back.
        with safetensors.safe_open(self._file("model.safetensors"), "numpy") as weights:
            leaves = dict(leaf for name in names for leaf in _renamed(name, weights.get_tensor(name)))
        params = traverse_util.unflatten_dict(leaves, ".")[prefix.rstrip(".")]
        export.check_shapes(params, jax.eval_shape(tower.init, jax.random.key(0), example)["params"], self.model)
        return BatchRunner(embed, params, batch_size)

    def _file(self, name: str) -> str:
        return model_file(self.model, name, "--encoder FOLDER, or to train config.model.frontend.encoder,")


def _batch_size(on_cpu: int) -> int:
    """For one device. A CPU gains little from a large batch, and would spend its time on padding."""
    return on_cpu if parallel.on_cpu() else 32


def _renamed(name: str, tensor: np.ndarray) -> Iterator[tuple[str, Float[np.ndarray, "..."]]]:
    """A checkpoint's tensor as the towers have it."""
    name = re.sub(r"layers\.(\d+)", r"layers_\1", name).replace("text_model.embeddings.", "text_model.")
    parts = [name.replace("in_proj_", f"{part}_proj.") for part in "qkv"] if "in_proj_" in name else [name]
    for part, values in zip(parts, np.split(tensor.astype(np.float32, copy=False), len(parts)), strict=True):
        if part.endswith(".weight") and values.ndim > 1 and "position" not in part:  # PyTorch has outputs first.
            yield part.replace(".weight", ".kernel"), np.ascontiguousarray(values.reshape(len(values), -1).T)
        else:
            yield part, values


def _each_second(frames: Iterator[Frame]) -> Iterator[tuple[Frame, int]]:
    """Each frame, with the number of seconds whose middle it shows. A video has at least one second."""
    shown, count = next(frames), 0
    for frame in frames:  # A frame stays on the screen until the next one starts.
        yield shown, (ticks := max(math.ceil(frame.start - 0.5 - 1e-6) - count, 0))
        shown, count = frame, count + ticks
    yield shown, max(max(round(shown.end), 1) - count, 0)
