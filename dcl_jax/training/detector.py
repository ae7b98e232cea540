"""Trains the detector on windows of frames, with the proposals' boxes as its only labels."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, cast

import jax
import numpy as np
from jaxtyping import Array, Float, Key, UInt8

from dcl_jax.perception.augmentation import disturb
from dcl_jax.perception.boxes import box_centers, box_iou, box_sizes
from dcl_jax.perception.detections import shrink
from dcl_jax.perception.detector import SHRINK, Detector, detection_losses
from dcl_visa.training.task import Batch, Example, Params

WINDOW = 128  # In the frame's pixels.
SLACK = 16  # Windows are stored this much larger, and cut anew for each example.
WINDOWS_PER_VIDEO = 64
WINDOWS_PER_EXAMPLE = 2
LABEL_SLOTS = 16  # More objects than fit in a window.
MIN_SIDE = 4  # A thinner sliver of a box is no object.
BOX_WEIGHT = 0.2


def cut_windows(
    frames: UInt8[np.ndarray, "T H W 3"], proposals: Float[np.ndarray, "T D 5"], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Picks windows round objects, above all the rare ones that overlap others or loom large, and some anywhere."""
    size, side = np.array(frames.shape[2:0:-1]), WINDOW + SLACK
    boxes, real = proposals[..., :4], proposals[..., 4] > 0
    crowding = np.maximum(box_iou(boxes[:, :, None], boxes[:, None]).sum(-1) - 1, 0)
    weights = (real * (1 + 30 * crowding) * box_sizes(boxes).max(-1) ** 2).ravel() + 1e-9
    images, labels = [], np.zeros((WINDOWS_PER_VIDEO, max(LABEL_SLOTS, boxes.shape[1]), 5), np.float32)
    for window, pick in enumerate(rng.choice(len(weights), WINDOWS_PER_VIDEO, p=weights / weights.sum())):
        frame, slot = divmod(pick, boxes.shape[1])
        middle = box_centers(boxes[frame, slot]) + rng.normal(0, 20, 2) if window % 6 else rng.uniform(0, size)
        left, top = np.clip(middle - side / 2, 0, size - side).astype(int)
        images.append(shrink(frames[frame, top : top + side, left : left + side], SHRINK))
        labels[window, : boxes.shape[1]] = proposals[frame] - [left, top, left, top, 0]
    return {"images": np.stack(images), "labels": labels}


@dataclasses.dataclass(frozen=True)
class DetectorTask:
    detector: Detector
    wide_layers: ClassVar[str] = "^(Conv_|Dense_[01]/)"  # All but the last.

    def example(self, record: Any, rng: np.random.Generator) -> Example:
        picks = rng.integers(len(record["images"]), size=WINDOWS_PER_EXAMPLE)
        images, labels = zip(*(_recut(record["images"][i], record["labels"][i], rng) for i in picks), strict=True)
        return {"images": disturb(rng, np.stack(images)), "labels": np.stack(labels)}

    def init(self, key: Key[Array, ""], batch: Batch) -> Params:
        return self.detector.init(key, batch["images"][0])["params"]

    def losses(self, params: Params, batch: Batch, keys: Key[Array, " B"]) -> Mapping[str, Float[Array, " B"]]:
        def losses_of(example: Example) -> dict[str, Float[Array, ""]]:
            logits, boxes = cast(tuple[Array, Array], self.detector.apply({"params": params}, example["images"]))
            heat, box = (loss.mean() for loss in jax.vmap(detection_losses)(logits, boxes, example["labels"]))
            return {"loss": heat + BOX_WEIGHT * box, "heat_loss": heat, "box_loss": box}

        return jax.vmap(losses_of)(batch)


def _recut(
    image: UInt8[np.ndarray, "H W 3"], labels: Float[np.ndarray, "D 5"], rng: np.random.Generator
) -> tuple[UInt8[np.ndarray, "H W 3"], Float[np.ndarray, "D 5"]]:
    left, top = rng.integers(SLACK // SHRINK + 1, size=2)
    image = image[top : top + WINDOW // SHRINK, left : left + WINDOW // SHRINK]
    boxes = np.clip(labels[:, :4] - SHRINK * np.array([left, top, left, top]), 0, WINDOW)
    if rng.random() < 0.5:
        image, boxes = image[:, ::-1], boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [WINDOW, 0, WINDOW, 0]
    real = (labels[:, 4] > 0) & (box_sizes(boxes).min(-1) >= MIN_SIDE)
    return image, np.column_stack([boxes, real])[np.argsort(~real)[:LABEL_SLOTS]].astype(np.float32)
