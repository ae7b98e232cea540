"""Trains the detector on windows of frames, with the proposals' boxes as its only labels.

The paper takes a trained Mask R-CNN's proposals as given. This stage lets the model find objects in a bare video.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import ClassVar, cast

import jax
import numpy as np
from jaxtyping import Array, Float, Key, UInt8
from PIL import Image

from dcl_jax.perception.augmentation import color_jitter
from dcl_jax.perception.boxes import box_centers, box_iou, box_sizes
from dcl_jax.perception.detector import SHRINK, Detector, detection_losses
from dcl_jax.perception.domain import fit_domains
from dcl_jax.training.run import Run
from dcl_jax.training.settings import WIDE_WINDOW, WINDOW, WINDOW_MARGIN
from dcl_jax.training.split import Record
from dcl_visa.training.task import Batch, Example, Params, Source

WINDOWS_PER_VIDEO = 64
WINDOWS_PER_EXAMPLE = 2
LABEL_SLOTS = 16  # More objects than fit in a window.
MIN_SIDE = 4  # A thinner sliver of a box is no object.
BOX_WEIGHT = 0.2
_PLACES = 4  # A window of clutter is at the busiest of so many places.


def train_detector(run: Run) -> None:
    """Trains the "detector" weights unless they are fixed, and sets `run.domains`: the videos not to refuse."""
    plan, any_camera = run.plan, run.plan.model.perception.any_camera
    run.domains = plan.base.domains if plan.base and "detector" in plan.inherited else ()
    if "detector" not in plan.fixed:
        run.fit("detector", "detector", DetectorTask(run.encoder().detector, any_camera), _windows(run))
        run.domains += () if any_camera else fit_domains(run.split.appearances(run.encoder()))


def _windows(run: Run) -> Source:
    split, encoder, seed = run.split, run.encoder(), run.plan.seed

    def cut(index: int) -> Record:
        picture = encoder.scaled(split.picture(index, encoder), split.proposals(index))
        frames = (video.frames[0] for _, video in picture.chunks(1))
        proposals, rng = encoder.in_pixels(split.proposals(index), picture), np.random.default_rng([seed, index])
        return cut_windows(frames, picture.size, proposals, rng, encoder.config.any_camera)

    return split.cached("windows", cut, *encoder.config.sizing, seed)


def cut_windows(
    frames: Iterable[UInt8[np.ndarray, "H W 3"]],
    size: tuple[int, int],
    proposals: Float[np.ndarray, "T D 5"],
    rng: np.random.Generator,
    varied: bool = False,
) -> dict[str, np.ndarray]:
    """Picks windows round objects, above all the rare ones that overlap others or are large, and some anywhere.

    Only frames that have a box are used, since the others may not have been labelled. `varied` windows are larger,
    of many scales, and more often of clutter.
    """
    boxes, real, stored = proposals[..., :4], proposals[..., 4] > 0, (WIDE_WINDOW if varied else WINDOW) + WINDOW_MARGIN
    overlap = np.maximum(box_iou(boxes[:, :, None], boxes[:, None]).sum(-1) - 1, 0)
    weights = (real * (1 + (10 if varied else 30) * overlap) * box_sizes(boxes).max(-1) ** 2).ravel() + 1e-9
    count = min(WINDOWS_PER_VIDEO, 8 + len(boxes)) if varied else WINDOWS_PER_VIDEO
    wanted = defaultdict(list)
    for window, pick in enumerate(rng.choice(len(weights), count, p=weights / weights.sum())):
        frame, slot = divmod(pick, boxes.shape[1])
        side = min(round(stored * 2 ** rng.uniform(-0.6, 0.7)), *size) if varied and rng.random() < 0.5 else stored
        if window % (4 if varied else 6):
            middles = box_centers(boxes[frame, slot]) + rng.normal(0, 20, (1, 2))
        else:
            middles = rng.uniform(0, size, (_PLACES if varied else 1, 2))
        wanted[frame].append(
            (window, side, np.clip(middles - side / 2, 0, np.subtract(size, side).clip(0)).astype(int))
        )
    images = np.zeros((count, stored // SHRINK, stored // SHRINK, 3), np.uint8)
    labels = np.zeros((count, max(LABEL_SLOTS, boxes.shape[1]), 5), np.float32)
    for frame, pixels in enumerate(frames):
        for window, side, corners in wanted[frame]:
            left, top = max(
                corners, key=lambda at: np.diff(pixels[at[1] :, at[0] :, 1][:side:4, :side:4].astype(int)).std()
            )
            cut = Image.fromarray(pixels).crop((left, top, left + side, top + side))
            images[window] = np.asarray(cut.resize(images.shape[1:3], Image.Resampling.BICUBIC, reducing_gap=1))
            labels[window, : boxes.shape[1]] = (proposals[frame] - [left, top, left, top, 0]) * [
                *[stored / side] * 4,
                1,
            ]
    return {"images": images, "labels": labels}


@dataclasses.dataclass(frozen=True)
class DetectorTask:
    """A record holds a video's `cut_windows`. An example is a few of them, cropped and augmented."""

    detector: Detector
    varied: bool = False  # Also shows windows turned, and in other colours.
    wide_layers: ClassVar[str] = "^(Conv_|Dense_[01]/)"  # Never the last.

    def example(self, record: Record, rng: np.random.Generator) -> Example:
        picks = rng.integers(len(record["images"]), size=WINDOWS_PER_EXAMPLE)
        images, labels = zip(*(_random_crop(record["images"][i], record["labels"][i], rng) for i in picks), strict=True)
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
