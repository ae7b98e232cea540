"""Writes the generated world in CLEVRER's own file layout."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import av
import numpy as np
from jaxtyping import UInt8

from dcl_jax.camera import Camera
from dcl_jax.formats.layout import FIRST_INDEX, SPLIT_SIZE
from dcl_jax.formats.proposals import encode_mask, mask_box
from dcl_visa import files
from dcl_visa.errors import InputError

from ..markers import claim
from ..workers import in_processes
from .physics import World, sample_world
from .questions import QuestionCounts, ask_about
from .records import annotation, hidden_truth
from .render import render
from .simulation import OBSERVED_FRAMES

WORLD_VERSION = 1  # Raise it when a seed comes to give other files.
FRAME_RATE = 25
MIN_MASK_PIXELS = 20
# Questions cost little next to pixels, so a training video gets many. The other splits have CLEVRER's counts.
TRAINING_QUESTIONS = QuestionCounts(descriptive=100, explanatory=15, predictive=2, counterfactual=6, plain=6)


def generate(root: Path, videos: Mapping[str, int], seed: int) -> None:
    """Writes the videos of each split that are missing. Each depends on the seed and its own number alone."""
    for split, count in videos.items():
        if not 0 <= count <= SPLIT_SIZE[split]:
            raise InputError(f"The {split} split holds 0 to {SPLIT_SIZE[split]} videos, not {count}.")
    if seed < 0:
        raise InputError(f"The world's seed must not be negative, but is {seed}.")
    claim(root, {"version": WORLD_VERSION, "seed": seed})
    indices = {split: range(FIRST_INDEX[split], FIRST_INDEX[split] + count) for split, count in videos.items()}
    missing = [(split, index) for split in indices for index in indices[split] if not _entry(root, index).exists()]
    if missing:
        in_processes(write_scene, [(root, split, index, seed) for split, index in missing], "generating videos")
    for split, numbers in indices.items():
        path = root / "questions" / f"{split}.json"
        if len(numbers) > (len(files.read_json(path)) if path.exists() else 0):
            files.write_json(path, [files.read_json(_entry(root, index)) for index in numbers], indent=None)


def _entry(root: Path, index: int) -> Path:
    """A video's own questions. They are written last, so they mark it as complete."""
    return root / "questions" / "by_video" / f"questions_{index:05d}.json"


def write_scene(root: Path, split: str, index: int, seed: int) -> None:
    physics_rng, camera_rng, question_rng = np.random.default_rng([seed, index]).spawn(3)
    world = sample_world(physics_rng)
    video, masks = _film(world, camera_rng)
    name = f"video_{index:05d}.mp4"
    proposals = {"video_index": index, "video_filename": name, "frames": _proposals(world, masks, index)}
    truth = hidden_truth(world) | {"boxes": _true_boxes(world, masks)}
    thousand = f"{index // 1000 * 1000:05d}-{index // 1000 * 1000 + 1000:05d}"
    files.write_bytes(root / "videos" / split / f"video_{thousand}" / name, video)
    questions = ask_about(world, question_rng, TRAINING_QUESTIONS if split == "train" else QuestionCounts())
    documents = {
        root / f"annotations/{split}/annotation_{thousand}/annotation_{index:05d}.json": annotation(world, index),
        root / f"derender_proposals/proposal_{index:05d}.json": proposals,
        root / f"truth/truth_{index:05d}.json": truth,
        _entry(root, index): {"scene_index": index, "video_filename": name, "questions": questions},
    }
    for path, document in documents.items():
        files.write_json(path, document, indent=None)


def _film(world: World, rng: np.random.Generator) -> tuple[bytes, list[dict[int, Any]]]:
    """Gives the MP4 file, and each frame's masks by body."""
    camera, buffer, masks = Camera(), io.BytesIO(), []
    frames = render(
        world.bodies, world.run.positions[:OBSERVED_FRAMES], world.run.angles[:OBSERVED_FRAMES], rng, camera
    )
    with av.open(buffer, "w", format="mp4") as container:
        # With one thread the bytes do not depend on the number of cores.
        options = {"preset": "superfast", "crf": str(rng.integers(15, 24)), "threads": "1"}
        stream = container.add_stream("libx264", FRAME_RATE, options)
        stream.width, stream.height, stream.pix_fmt = camera.width, camera.height, "yuv420p"
        for frame, owners in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            masks.append(_masks(owners, len(world.bodies)))
        container.mux(stream.encode())
    return buffer.getvalue(), masks


def _masks(owners: UInt8[np.ndarray, "H W"], bodies: int) -> dict[int, Any]:
    owners = np.asfortranarray(owners)
    masks = {body: owners == body + 1 for body in range(bodies)}
    return {body: encode_mask(mask) for body, mask in masks.items() if np.count_nonzero(mask) >= MIN_MASK_PIXELS}


def _proposals(world: World, masks: list[dict[int, Any]], index: int) -> list[dict[str, Any]]:
    """Masks show what is not hidden, and their order says nothing of identity, as in CLEVRER."""
    looks = [{"color": body.color, "material": body.material, "shape": body.shape} for body in world.bodies]
    return [
        {
            "frame_index": frame,
            "objects": [
                {"mask": mask, "video_index": index, "frame_index": frame, **looks[body], "score": 1.0}
                for body, mask in sorted(seen.items(), key=lambda item: item[1]["counts"])
            ],
        }
        for frame, seen in enumerate(masks)
    ]


def _true_boxes(world: World, masks: list[dict[int, Any]]) -> list[Any]:
    """Gives each body's box in each frame, as fractions of the image, and zeros where it is not seen."""
    boxes = np.zeros((len(world.bodies), len(masks), 4))
    for frame, seen in enumerate(masks):
        for body, mask in seen.items():
            boxes[body, frame] = mask_box(mask)
    return boxes.round(4).tolist()
