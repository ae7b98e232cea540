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
from dcl_jax.perception.boxes import box_centers, box_iou, box_sizes
from dcl_jax.perception.detections import shrink
from dcl_jax.perception.detector import SHRINK, Detector, detection_losses
from dcl_jax.perception.domain import fit_domains
from dcl_jax.training.run import Run
from dcl_jax.training.settings import WINDOW, WINDOW_MARGIN
from dcl_jax.training.split import Record
from dcl_visa.training.task import Batch, Example, Params, Source

WINDOWS_PER_VIDEO = 64
WINDOWS_PER_EXAMPLE = 2
LABEL_SLOTS = 16  # More objects than fit in a window.
MIN_SIDE = 4  # A thinner sliver of a box is no object.
BOX_WEIGHT = 0.2


def train_detector(run: Run) -> None:
    """Trains the "detector" weights unless they are fixed, and sets `run.domains`: the videos not to refuse."""
    plan = run.plan
    run.domains = plan.base.domains if plan.base and "detector" in plan.inherited else ()
    if "detector" not in plan.fixed:
        run.fit("detector", "detector", DetectorTask(run.encoder().detector), _windows(run))
        run.domains += fit_domains(run.split.appearances(run.encoder()))


def _windows(run: Run) -> Source:
    split, encoder, seed = run.split, run.encoder(), run.plan.seed

    def cut(index: int) -> Record:
        picture = split.picture(index, encoder)
        proposals = encoder.in_pixels(split.proposals(index), picture)
        return cut_windows(picture.read().frames, proposals, np.random.default_rng([seed, index]))

    return split.cached("windows", cut, encoder.config.fps, encoder.config.camera, seed)


def cut_windows(
    frames: UInt8[np.ndarray, "T H W 3"], proposals: Float[np.ndarray, "T D 5"], rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Picks windows round objects, above all the rare ones that overlap others or are large, and some anywhere."""
    size, side = np.array(frames.shape[2:0:-1]), WINDOW + WINDOW_MARGIN
    boxes, real = proposals[..., :4], proposals[..., 4] > 0
    overlap = np.maximum(box_iou(boxes[:, :, None], boxes[:, None]).sum(-1) - 1, 0)
    weights = (real * (1 + 30 * overlap) * box_sizes(boxes).max(-1) ** 2).ravel() + 1e-9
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
    """A record holds a video's `cut_windows`. An example is a few of them, cropped and augmented."""

    detector: Detector
    wide_layers: ClassVar[str] = "^(Conv_|Dense_[01]/)"  # All but the last.

    def example(self, record: Record, rng: np.random.Generator) -> Example:
        picks = rng.integers(len(record["images"]), size=WINDOWS_PER_EXAMPLE)
        images, labels = zip(*(_random_crop(record["images"][i], record["labels"][i], rng) for i in picks), strict=True)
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
    left, top = rng.integers(WINDOW_MARGIN // SHRINK + 1, size=2)
    image = image[top : top + WINDOW // SHRINK, left : left + WINDOW // SHRINK]
    boxes = np.clip(labels[:, :4] - SHRINK * np.array([left, top, left, top]), 0, WINDOW)
    if rng.random() < 0.5:
        image, boxes = image[:, ::-1], boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [WINDOW, 0, WINDOW, 0]
    real = (labels[:, 4] > 0) & (box_sizes(boxes).min(-1) >= MIN_SIDE)
    return image, np.column_stack([boxes, real])[np.argsort(~real)[:LABEL_SLOTS]].astype(np.float32)
