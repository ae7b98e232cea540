"""Writes generated videos, with their masks, annotations and questions, in CLEVRER's own file layout."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import av
import numpy as np
from jaxtyping import UInt8

from dcl_jax.data.layout import FIRST_INDEX, SPLIT_SIZE
from dcl_jax.data.proposals import encode_mask
from dcl_visa.errors import InputError
from dcl_visa.io import files

from ..workers import in_processes
from .markers import claim_folder

FRAME_RATE = 25
MIN_MASK_PIXELS = 20
Masks = list[dict[int, Any]]  # For each frame, by body.
Segmentation = UInt8[np.ndarray, "H W"]  # Each pixel's body, counted from 1, with 0 for the floor.
RenderedFrame = tuple[UInt8[np.ndarray, "H W 3"], Segmentation]


def write_splits(
    root: Path, videos: Mapping[str, int], seed: int, marker: Mapping[str, Any], write: Callable[..., None]
) -> None:
    """Writes the videos that are missing, on all cores, and then each split's file of questions.

    Args:
        root: A new folder, or one that holds the same world.
        videos: How many videos each split should have.
        seed: The world's seed.
        marker: What else tells this world from another, for world.json.
        write: Called as `write(root, split, index, seed)` to make one video. It ends with `write_questions`.
    """
    for split, count in videos.items():
        if not 0 <= count <= SPLIT_SIZE[split]:
            raise InputError(f"The {split} split holds 0 to {SPLIT_SIZE[split]} videos, not {count}.")
    if seed < 0:
        raise InputError(f"The world's seed must not be negative, but is {seed}.")
    claim_folder(root, {**marker, "seed": seed})
    indices = {split: range(FIRST_INDEX[split], FIRST_INDEX[split] + count) for split, count in videos.items()}
    missing = [(split, index) for split in indices for index in indices[split] if not _entry(root, index).exists()]
    if missing:
        in_processes(write, [(root, split, index, seed) for split, index in missing], "generating videos")
    for split, numbers in indices.items():
        path = root / "questions" / f"{split}.json"
        if len(numbers) > (len(files.read_json(path)) if path.exists() else 0):
            files.write_json(path, [files.read_json(_entry(root, index)) for index in numbers], indent=None)


def encode_frames(frames: Iterable[UInt8[np.ndarray, "H W 3"]], fps: int, crf: int) -> bytes:
    """Gives an MP4 file. A higher `crf` is a lower quality."""
    buffer = io.BytesIO()
    with av.open(buffer, "w", format="mp4") as container:
        # With one thread the bytes do not depend on the number of cores.
        options = {"preset": "superfast", "crf": str(crf), "threads": "1"}
        stream = container.add_stream("libx264", fps, options, pix_fmt="yuv420p")
        for number, frame in enumerate(frames):
            if not number:
                stream.height, stream.width = frame.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return buffer.getvalue()


def encode_video(frames: Iterable[RenderedFrame], bodies: int, rng: np.random.Generator) -> tuple[bytes, Masks]:
    """Gives the MP4 file, at a random quality, and the masks of the bodies in each frame."""
    masks = Masks()

    def pixels() -> Iterator[UInt8[np.ndarray, "H W 3"]]:
        previous = None
        for frame, segmentation in frames:
            masks.append(masks[-1] if segmentation is previous else _masks(segmentation, bodies))
            previous = segmentation
            yield frame

    return encode_frames(pixels(), FRAME_RATE, int(rng.integers(15, 24))), masks


def write_video(
    root: Path,
    split: str,
    index: int,
    encoded: tuple[bytes, Masks],
    annotation: Mapping[str, Any],
    questions: Sequence[Mapping[str, Any]],
) -> None:
    """Writes one video with its annotation, its proposals (the masks) and its questions."""
    (video, masks), name = encoded, f"video_{index:05d}.mp4"
    thousand = f"{index // 1000 * 1000:05d}-{index // 1000 * 1000 + 1000:05d}"
    files.write_bytes(root / "videos" / split / f"video_{thousand}" / name, video)
    proposals = {"video_index": index, "video_filename": name, "frames": _proposals(annotation, masks, index)}
    documents = {
        root / f"annotations/{split}/annotation_{thousand}/annotation_{index:05d}.json": annotation,
        root / f"derender_proposals/proposal_{index:05d}.json": proposals,
    }
    for path, document in documents.items():
        files.write_json(path, document, indent=None)
    write_questions(root, index, questions)


def write_questions(root: Path, index: int, questions: Sequence[Mapping[str, Any]]) -> None:
    """Writes one video's questions, which marks it as complete."""
    entry = {"scene_index": index, "video_filename": f"video_{index:05d}.mp4", "questions": questions}
    files.write_json(_entry(root, index), entry, indent=None)


def trajectory(columns: Mapping[str, Sequence[Sequence[Any]]], frames: range) -> list[dict[str, Any]]:
    """An annotation's `motion_trajectory`, from the values of each key by frame and by object."""

    def objects(frame: int) -> list[dict[str, Any]]:
        rows = zip(*(column[frame] for column in columns.values()), strict=True)
        return [{"object_id": index, **dict(zip(columns, row, strict=True))} for index, row in enumerate(rows)]

    return [{"frame_id": frame, "objects": objects(frame)} for frame in frames]


def _entry(root: Path, index: int) -> Path:
    return root / "questions" / "by_video" / f"questions_{index:05d}.json"


def _masks(segmentation: Segmentation, bodies: int) -> dict[int, Any]:
    segmentation = np.asfortranarray(segmentation)
    masks = {body: segmentation == body + 1 for body in range(bodies)}
    return {body: encode_mask(mask) for body, mask in masks.items() if np.count_nonzero(mask) >= MIN_MASK_PIXELS}


def _proposals(annotation: Mapping[str, Any], masks: Masks, index: int) -> list[dict[str, Any]]:
    """Masks show what is not hidden, and their order says nothing of identity, as in CLEVRER."""
    attributes = [{key: item[key] for key in item if key != "object_id"} for item in annotation["object_property"]]
    return [
        {
            "frame_index": frame,
            "objects": [
                {"mask": mask, "video_index": index, "frame_index": frame, **attributes[body], "score": 1.0}
                for body, mask in sorted(seen.items(), key=lambda item: item[1]["counts"])
            ],
        }
        for frame, seen in enumerate(masks)
    ]
