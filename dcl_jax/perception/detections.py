"""The boxes found in a video's frames, each with its pixels."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, UInt8
from PIL import Image

from dcl_jax.perception.boxes import box_centers, box_iou, box_sizes
from dcl_jax.perception.camera import Camera

MIN_SCORE = 0.25
DUPLICATE_IOU = 0.65
CROP_SIZE = 32
CROP_MARGIN = 1.1
MIN_CROP_SIDE = 16  # So that a sliver at the border is not blown up.
_CROPS_AT_ONCE = 2048


class Detections(NamedTuple):
    """One row for each box, in frame order."""

    frames: Int[np.ndarray, " D"]
    boxes: Float[np.ndarray, "D 4"]
    scores: Float[np.ndarray, " D"]
    crops: UInt8[np.ndarray, "D H W 3"]
    times: Float[np.ndarray, " D"]  # The moment that its frame shows. A frame and its repeats share one.
    length: Int[np.ndarray, ""]  # The video's, in frames.
    # Between each two shots: the frame after the last of one, and the first of the other.
    transitions: Int[np.ndarray, "C 2"] = np.zeros((0, 2), int)
    size: Float[np.ndarray, " 2"] = Camera().size  # Of the frames.
    camera_motion: Float[np.ndarray, "T 4"] = np.zeros((1, 4))  # See `camera_motion`. One row stands for all frames.

    @property
    def shots(self) -> Int[np.ndarray, "S 2"]:
        """Each one's first frame, and the one after its last."""
        return np.r_[0, self.transitions.ravel(), self.length].reshape(-1, 2)

    def of_shot(self, start: int, stop: int) -> tuple[int, "Detections"]:
        """The shot's first row, and its detections as those of a video by itself."""
        first, end = np.searchsorted(self.frames, [start, stop])
        frames, boxes, scores, times = (column[first:end] for column in (*self[:3], self.times))
        crops = self.crops[:0]  # A long video's are on disk, and tracking does not read them.
        return int(first), Detections(frames - start, boxes, scores, crops, times - start, np.array(stop - start))

    @property
    def colors(self) -> Float[np.ndarray, "D 3"]:
        """The mean of each crop's middle."""
        middle, starts = slice(CROP_SIZE // 4, -CROP_SIZE // 4, 2), range(0, len(self.frames) + 1, _CROPS_AT_ONCE)
        return np.concatenate([self.crops[at : at + _CROPS_AT_ONCE][:, middle, middle].mean((1, 2)) for at in starts])


def shrink(image: UInt8[np.ndarray, "H W 3"], factor: int) -> UInt8[np.ndarray, "h w 3"]:
    return np.asarray(Image.fromarray(image).reduce(factor))


def concatenate_detections(chunks: Sequence[Detections], crops: UInt8[np.ndarray, "D H W 3"]) -> Detections:
    """A whole video's detections, from those of its chunks of frames in order, and the crops of them all."""
    starts = np.cumsum([0, *(chunk.length for chunk in chunks)])
    numbers = np.concatenate([chunk.frames + start for chunk, start in zip(chunks, starts, strict=False)])
    boxes, scores = map(np.concatenate, list(zip(*chunks, strict=True))[1:3])
    return Detections(numbers, boxes, scores, crops, numbers.astype(float), np.array(starts[-1]), size=chunks[0].size)


def collect_detections(frames: UInt8[np.ndarray, "T H W 3"], proposals: Float[np.ndarray, "T D 5"]) -> Detections:
    """Keeps the proposals that are likely and distinct, and cuts out their pixels.

    Args:
        frames: The video, at the model's size.
        proposals: Each frame's boxes, with a score from 0 to 1 as the fifth number. Padding scores 0.

    Returns:
        The boxes that are left, each with a square crop.
    """
    height, width = frames.shape[1:3]
    boxes, scores = proposals[..., :4].clip(0, [width, height, width, height]), proposals[..., 4]
    outscored = (box_iou(boxes[:, :, None], boxes[:, None]) > DUPLICATE_IOU) & (scores[:, None] > scores[..., None])
    kept = (scores >= MIN_SCORE) & (box_sizes(boxes).min(-1) > 1) & ~outscored.any(-1)
    numbers = kept.nonzero()[0]
    # Converting between NumPy and Pillow costs more than resizing, so each frame goes once, and the crops together.
    image_of = functools.lru_cache(maxsize=1)(lambda frame: Image.fromarray(frames[frame]))
    strip = Image.new("RGB", (CROP_SIZE, CROP_SIZE * len(numbers)))
    for row, (frame, square) in enumerate(zip(numbers, _squares(boxes[kept]).tolist(), strict=True)):
        left, top, right, bottom = square
        if min(left, top) >= 0 and right <= width and bottom <= height:
            crop = image_of(frame).crop(square)
        else:  # Beyond the image, its edge repeats.
            rows = frames[frame].take(range(top, bottom), 0, mode="clip")
            crop = Image.fromarray(rows.take(range(left, right), 1, mode="clip"))
        strip.paste(crop.resize((CROP_SIZE, CROP_SIZE), Image.Resampling.BILINEAR), (0, CROP_SIZE * row))
    return Detections(
        frames=numbers,
        boxes=boxes[kept].astype(np.float32),
        scores=scores[kept].astype(np.float32),
        crops=np.asarray(strip).reshape(-1, CROP_SIZE, CROP_SIZE, 3),
        times=numbers.astype(float),
        length=np.array(len(frames)),
        size=np.array([width, height], float),
    )


def _squares(boxes: Float[np.ndarray, "D 4"]) -> Int[np.ndarray, "D 4"]:
    sides = np.maximum(np.round(CROP_MARGIN * box_sizes(boxes).max(-1, keepdims=True)), MIN_CROP_SIDE)
    corners = np.round(box_centers(boxes) - sides / 2)
    return np.concatenate([corners, corners + sides], -1).astype(int)
