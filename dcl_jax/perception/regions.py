"""Appendix B's visual features from a ResNet that is not trained, so that they are computed once and cached.

The ResNet reads each region by itself, at the size of a crop: an object, the union box of a pair, or a whole frame for
the global context. On a CPU that is over a hundred times quicker than a frame at its full size.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int, Key, UInt8
from PIL import Image

from dcl_jax.perception.boxes import box_centers, box_sizes
from dcl_jax.perception.detections import CROP_SIZE
from dcl_jax.perception.features import nearest_picture, union_boxes
from dcl_jax.perception.observation import Observation, sampled_frames
from dcl_jax.perception.resnet import BLOCKS, ResNet
from dcl_visa.training.task import Params

WIDTH, CELLS = 256, (CROP_SIZE // 16) ** 2  # Of the ResNet's map of one region.
_RESNET = ResNet(BLOCKS["resnet18"][:3])
_CLOSE = 1.5  # Widths between centres. A pair that is farther apart is not about to collide, and its union is not read.
_BATCH = 32

# Gives the pixels in some windows, each of the sampled frame with that index.
Draw = Callable[[Int[np.ndarray, " U"], Float[np.ndarray, "U 4"]], UInt8[np.ndarray, "U H W 3"]]


def init_backbone(key: Key[Array, ""]) -> Params:
    return _RESNET.init(key, np.zeros((1, CROP_SIZE, CROP_SIZE, 3), np.uint8))["params"]


@dataclasses.dataclass(frozen=True)
class FrozenBackbone:
    """A ResNet-18 with its weights, on the host."""

    params: Params
    count: int  # K: how many frames of a video are sampled.
    size: Float[np.ndarray, " 2"]  # Their width and height.

    def with_features(self, observation: Any, draw: Draw) -> Observation:
        """Fills in an observation's `crop_features` and `union_features`."""
        frames = sampled_frames(self.count, observation.length)
        pairs = np.column_stack(np.tril_indices(len(observation.visible), -1))
        one, other = observation.boxes[pairs.T[..., None], frames]
        reach = _CLOSE * (box_sizes(one) + box_sizes(other)).max(-1) / 2
        is_close = np.linalg.norm(box_centers(one) - box_centers(other), axis=-1) < reach
        is_close &= observation.visible[pairs.T[..., None], frames].all(0)
        unions = np.zeros((*is_close.shape, WIDTH), np.float16)
        unions[is_close] = self._maps(draw(is_close.nonzero()[1], union_boxes(one, other)[is_close])).mean(1)
        crops = self.crop_features(observation.crops, observation.crop_frames, observation.length, draw)
        return observation.replace(crop_features=crops, union_features=unions)

    def crop_features(
        self, crops: UInt8[np.ndarray, "R H W 3"], frames: Int[np.ndarray, " R"], length: int, draw: Draw
    ) -> Float[np.ndarray, "R F"]:
        """Each crop's map, and then `WIDTH` numbers for the global context: the nearest sampled frame."""
        shown, which = np.unique(nearest_picture(frames, self.count, length), return_inverse=True)
        contexts = self._maps(draw(shown, np.tile([0, 0, *self.size], (len(shown), 1)))).mean(1)
        return np.hstack([self._maps(crops).reshape(-1, CELLS * WIDTH), contexts[which]]).astype(np.float16)

    def _maps(self, regions: UInt8[np.ndarray, "U H W 3"]) -> Float[np.ndarray, "U cells F"]:
        return in_batches(functools.partial(_compiled_resnet(), self._variables), regions).reshape(-1, CELLS, WIDTH)

    @functools.cached_property
    def _variables(self) -> Params:
        return jax.device_put({"params": self.params})


@functools.cache
def _compiled_resnet() -> Callable[..., Any]:
    """XLA's simplifier swaps a kernel with a map that is smaller, which takes a CPU eight times as long."""
    options = {"xla_disable_hlo_passes": "algsimp"} if jax.default_backend() == "cpu" else None
    return jax.jit(_RESNET.apply, compiler_options=options)


def in_batches(function: Callable[..., Array], *arrays: np.ndarray) -> np.ndarray:
    """Applies a compiled function to any number of rows, in batches of one size. With no rows, the result is flat."""
    count = len(arrays[0])
    rows = np.resize(np.arange(count), (-(-count // _BATCH), _BATCH))
    results = [function(*(array[batch] for array in arrays)) for batch in rows]
    return np.concatenate(results)[:count] if count else np.zeros(0, np.float32)


def cut_from(frames: UInt8[np.ndarray, "T H W 3"], count: int) -> Draw:
    """Draws from a video's `count` sampled frames."""
    images = [Image.fromarray(frames[number]) for number in sampled_frames(count, len(frames))]

    def draw(which: Int[np.ndarray, " U"], windows: Float[np.ndarray, "U 4"]) -> UInt8[np.ndarray, "U H W 3"]:
        regions = np.zeros((len(which), CROP_SIZE, CROP_SIZE, 3), np.uint8)
        for region, index, window in zip(regions, which, windows.clip(0, images[0].size * 2).tolist(), strict=True):
            region[:] = images[index].resize((CROP_SIZE, CROP_SIZE), Image.Resampling.BILINEAR, tuple(window))
        return regions

    return draw


def with_blank_features(observation: Any, count: int) -> Observation:
    """For what reads only the shapes. The observation may have leading axes."""
    *leading, objects, _ = observation.visible.shape
    return observation.replace(
        crop_features=np.zeros((*observation.owners.shape, (CELLS + 1) * WIDTH), np.float16),
        union_features=np.zeros((*leading, objects * (objects - 1) // 2, count, WIDTH), np.float16),
    )
