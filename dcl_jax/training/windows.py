"""The windows of frames that the detector learns from, each with the boxes that it shows."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

from dcl_jax.perception.boxes import box_centers, box_iou, box_sizes
from dcl_jax.perception.detector import SHRINK
from dcl_jax.training.run import Run
from dcl_jax.training.settings import WIDE_WINDOW, WINDOW, WINDOW_MARGIN
from dcl_jax.training.split import Record
from dcl_visa.training.task import Source

WINDOWS_PER_VIDEO = 64
LABEL_SLOTS = 16  # More objects than fit in a window.
_PLACES = 4  # A window of clutter is at the busiest of so many places.
_SEARCHED, _MISTAKES = 4, 16  # For hard negatives: the frames of a video that are searched, and the windows kept.
_NOTICED, _MATCH = 0.2, 0.3  # A mistake scores above the first, and its IoU with every label is below the second.


def labelled_windows(run: Run) -> Source:
    """Each video's `cut_windows`."""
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
    images, labels = _blank(count, stored, boxes.shape[1])
    for frame, pixels in enumerate(frames):
        for window, side, corners in wanted[frame]:
            contrasts = [np.diff(pixels[top:, left:, 1][:side:4, :side:4].astype(int)).std() for left, top in corners]
            images[window], labels[window, : boxes.shape[1]] = _cut(
                pixels, proposals[frame], corners[np.argmax(contrasts)], side, stored
            )
    return {"images": images, "labels": labels}


def hard_negatives(run: Run) -> Source:
    """Each video's `hard_images` and `hard_labels`: windows round what the detector wrongly takes for objects."""
    split, encoder, seed = run.split, run.encoder(), run.plan.seed

    def cut(index: int) -> Record:
        picture = encoder.scaled(split.picture(index, encoder), split.proposals(index))
        proposals, rng = encoder.in_pixels(split.proposals(index), picture), np.random.default_rng([seed, index])
        labelled, mistakes = np.flatnonzero(proposals[..., 4].any(1)), []
        searched = rng.choice(labelled, min(_SEARCHED, len(labelled)), replace=False)
        frames = {at: video.frames[0] for at, (_, video) in enumerate(picture.chunks(1)) if at in searched}
        for at, found in zip(frames, encoder.propose(np.array([*frames.values()])) if frames else (), strict=True):
            is_wrong = (found[:, 4] > _NOTICED) & (box_iou(found[:, None, :4], proposals[at, :, :4]).max(1) < _MATCH)
            mistakes += [(rng.random() * row[4] ** 2, at, box_centers(row[:4])) for row in found[is_wrong]]
        worst, stored = sorted(mistakes, key=lambda mistake: -mistake[0])[:_MISTAKES], WIDE_WINDOW + WINDOW_MARGIN
        images, labels = _blank(len(worst), stored, proposals.shape[1])
        for window, (_, at, middle) in enumerate(worst):
            side = min(round(stored * 2 ** rng.uniform(-0.3, 0.3)), *picture.size)
            corner = np.clip(middle + rng.normal(0, 25, 2) - side / 2, 0, np.subtract(picture.size, side)).astype(int)
            images[window], labels[window, : proposals.shape[1]] = _cut(frames[at], proposals[at], corner, side, stored)
        return {"hard_images": images, "hard_labels": labels}

    return split.cached("hard negatives", cut, *encoder.config.sizing, seed, encoder.params["detector"])


def _blank(count: int, stored: int, slots: int) -> tuple[UInt8[np.ndarray, "K h w 3"], Float[np.ndarray, "K D 5"]]:
    images = np.zeros((count, stored // SHRINK, stored // SHRINK, 3), np.uint8)
    return images, np.zeros((count, max(LABEL_SLOTS, slots), 5), np.float32)


def _cut(
    frame: UInt8[np.ndarray, "H W 3"], labels: Float[np.ndarray, "D 5"], corner: np.ndarray, side: int, stored: int
) -> tuple[UInt8[np.ndarray, "h w 3"], Float[np.ndarray, "D 5"]]:
    """A square of the frame, scaled to stand for one of `stored` pixels."""
    square = Image.fromarray(frame).crop((*corner, *corner + side))
    image = square.resize((stored // SHRINK,) * 2, Image.Resampling.BICUBIC, reducing_gap=1)
    return np.asarray(image), (labels - [*corner, *corner, 0]) * [*[stored / side] * 4, 1]
