"""Trains the detector on windows of frames, with the proposals' boxes as its only labels.

The paper takes a trained Mask R-CNN's proposals as given. This stage lets the model find objects in a bare video.
"""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar, cast

import jax
import numpy as np
from jaxtyping import Array, Float, Key, UInt8

from dcl_jax.perception.augmentation import color_jitter
from dcl_jax.perception.boxes import box_sizes
from dcl_jax.perception.detector import SHRINK, Detector, detection_losses
from dcl_jax.perception.domain import fit_domains
from dcl_jax.training.run import Run
from dcl_jax.training.settings import WINDOW_MARGIN
from dcl_jax.training.split import Merged, Record
from dcl_jax.training.windows import LABEL_SLOTS, hard_negatives, labelled_windows
from dcl_visa.training.task import Batch, Example, Params

WINDOWS_PER_EXAMPLE = 2
MIN_SIDE = 4  # A thinner sliver of a box is no object.
BOX_WEIGHT = 0.2
_HARD_SHARE = 0.05  # Of a video's examples, for each of its hard negatives.


def train_detector(run: Run) -> None:
    """Trains the "detector" weights unless they are fixed, and sets `run.domains`: the videos not to refuse."""
    plan, any_camera = run.plan, run.plan.model.perception.any_camera
    run.domains = plan.base.domains if plan.base and "detector" in plan.inherited else ()
    if "detector" not in plan.fixed:
        task, windows = DetectorTask(run.encoder().detector, any_camera), labelled_windows(run)
        run.fit("detector", "detector", task, windows)
        if any_camera:  # Clutter that looks like an object is rare in windows that are picked blindly.
            run.domains, first = (), plan.schedules["detector"]
            second = dataclasses.replace(first, steps=-(-first.steps // 2), learning_rate=first.learning_rate / 2)
            run.fit("hard_negatives", "detector", task, Merged((windows, hard_negatives(run))), second)
        else:
            run.domains += fit_domains(run.split.appearances(run.encoder()))


@dataclasses.dataclass(frozen=True)
class DetectorTask:
    """A record holds a video's windows, and perhaps its hard negatives. An example is a few, augmented."""

    detector: Detector
    varied: bool = False  # Also shows windows turned, and in other colours.
    wide_layers: ClassVar[str] = "^(Conv_|Dense_[01]/)"  # Never the last.

    def example(self, record: Record, rng: np.random.Generator) -> Example:
        picks = rng.integers(len(record["images"]), size=WINDOWS_PER_EXAMPLE)
        windows = [(record["images"][pick], record["labels"][pick]) for pick in picks]
        for slot in range(WINDOWS_PER_EXAMPLE if len(record.get("hard_images", ())) else 0):
            if rng.random() < len(record["hard_images"]) * _HARD_SHARE:
                pick = rng.integers(len(record["hard_images"]))
                windows[slot] = record["hard_images"][pick], record["hard_labels"][pick]
        images, labels = zip(*(_random_crop(*window, rng) for window in windows), strict=True)
        if self.varied:
            images, labels = zip(*map(_varied, images, labels, [rng] * len(picks)), strict=True)
        return {"images": color_jitter(rng, np.stack(images)), "labels": np.stack(labels)}

    def init(self, key: Key[Array, ""], batch: Batch) -> Params:
        return self.detector.init(key, batch["images"][0])["params"]

    def losses(self, params: Params, batch: Batch, keys: Key[Array, " B"]) -> Mapping[str, Float[Array, " B"]]:
        def losses_of(example: Example) -> dict[str, Float[Array, ""]]:
            logits, boxes = cast(tuple[Array, Array], self.detector.apply({"params": params}, example["images"]))
            heat, box = (loss.mean() for loss in jax.vmap(detection_losses)(logits, boxes, example["labels"]))
            return {"loss": heat + BOX_WEIGHT * box, "heat_loss": heat, "box_loss": box}

        return jax.vmap(losses_of)(batch)


def _random_crop(
    image: UInt8[np.ndarray, "H W 3"], labels: Float[np.ndarray, "D 5"], rng: np.random.Generator
) -> tuple[UInt8[np.ndarray, "H W 3"], Float[np.ndarray, "D 5"]]:
    (left, top), side = rng.integers(WINDOW_MARGIN // SHRINK + 1, size=2), SHRINK * len(image) - WINDOW_MARGIN
    image = image[top : top + side // SHRINK, left : left + side // SHRINK]
    boxes = np.clip(labels[:, :4] - SHRINK * np.array([left, top, left, top]), 0, side)
    if rng.random() < 0.5:
        image, boxes = image[:, ::-1], boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [side, 0, side, 0]
    real = (labels[:, 4] > 0) & (box_sizes(boxes).min(-1) >= MIN_SIDE)
    return image, np.column_stack([boxes, real])[np.argsort(~real)[:LABEL_SLOTS]].astype(np.float32)


def _varied(
    image: UInt8[np.ndarray, "H W 3"], labels: Float[np.ndarray, "D 5"], rng: np.random.Generator
) -> tuple[UInt8[np.ndarray, "H W 3"], Float[np.ndarray, "D 5"]]:
    """An object is one in any colours, and whichever way up the camera is."""
    if rng.random() < 0.25:
        image = image[..., rng.permutation(3) if rng.random() < 0.85 else [1, 1, 1]]
    for _ in range(rng.integers(1, 4) * (rng.random() < 0.1)):
        side = SHRINK * len(image)
        image, labels = np.rot90(image), labels[:, [1, 2, 3, 0, 4]] * [1, -1, 1, -1, 1] + [0, side, 0, side, 0]
    return image, labels.astype(np.float32)
