"""Small data sets in the official layouts, for trying the paper-size configs where the downloads are not at hand."""

import csv
import re
import shutil
import zipfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import safetensors.numpy
from PIL import Image
from video_files import write_video

from dcl_jax.perception.resnet import BLOCKS
from dcl_visa.data_prep.worlds.clevrer.generate import generate
from dcl_visa.data_prep.worlds.clevrer.questions import QuestionCounts, ask_about
from dcl_visa.data_prep.worlds.clevrer.simulation import Body, Collision, Run
from dcl_visa.data_prep.worlds.clevrer.world import World
from dcl_visa.data_prep.worlds.stories import generate as stories
from dcl_visa.io import files
from dcl_visa.io.hub import model_file

_NS_DR = {
    "get_frame": "query_frame",
    "get_object": "query_object",
    "get_col_partner": "query_collision_partner",
    "get_counterfact": "filter_counterfact",
    "start": "events filter_start",
    "end": "events filter_end",
}


def clevrer_downloads(root: Path, videos: dict[str, int], world: Path, seed: int = 0) -> None:
    """Generated videos, zipped as CLEVRER's are. The test split has no annotations, answers or programs."""
    generate(world, videos, seed)
    _zip(world / "derender_proposals", root / "derender_proposals.zip", world)
    for split in videos:
        for kind in ("video", "annotation")[: 1 if split == "test" else 2]:
            folder = world / f"{kind}s" / split
            _zip(folder, root / f"{kind}s" / split / f"{kind}_{split}.zip", folder)
        entries = files.read_json(world / "questions" / f"{split}.json")
        if split != "train":
            for name, descriptive in (("oe", True), ("mc", False)):
                files.write_json(root / f"{name}_{split}.json", _parsed_programs(entries, descriptive, split == "test"))
        if split == "test":
            for record in (
                record for entry in entries for q in entry["questions"] for record in (q, *q.get("choices", ()))
            ):
                record.pop("answer", None), record.pop("program")
        files.write_json(root / "questions" / f"{split}.json", entries)


def _zip(folder: Path, archive: Path, base: Path) -> None:
    archive.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as opened:
        for path in sorted(folder.rglob("*")):
            opened.write(path, path.relative_to(base))


def _parsed_programs(entries: list[Any], descriptive: bool, test: bool) -> Any:
    def program(record: Any) -> list[str]:
        return [
            "<START>",
            *" ".join(_NS_DR.get(token, token) for token in record["program"]).split(),
            "<END>",
            "<NULL>",
        ]

    def record(question: Any) -> dict[str, Any]:
        name, choice_name = ("question_id", "choice_id") if test else ("question", "answer")
        choices = [
            {choice_name: choice[choice_name], "program": program(choice)} for choice in question.get("choices", ())
        ]
        key = "program" if test or descriptive else "question_program"
        return {name: question[name], key: program(question)} | ({} if descriptive else {"choices": choices})

    videos = {
        entry["scene_index"]: {
            "questions": [record(question) for question in entry["questions"] if ("choices" in question) != descriptive]
        }
        for entry in entries
    }
    return list(videos.values()) if test else videos


def questions_about(annotation: Path, count: int) -> dict[str, Any]:
    """Descriptive and explanatory questions, generated from one of CLEVRER's annotations."""
    document = files.read_json(annotation)

    def column(key: str) -> np.ndarray:
        return np.array([[item[key] for item in frame["objects"]] for frame in document["motion_trajectory"]])

    collisions = sorted(Collision(event["frame_id"], *sorted(event["object_ids"])) for event in document["collision"])
    planar, upright = slice(2), 2
    motion = column("location")[..., planar], column("orientation")[..., upright], column("velocity")[..., planar]
    run = Run(*motion, column("angular_velocity")[..., upright], column("inside_camera_view"), tuple(collisions))
    bodies = tuple(Body(item["color"], item["material"], item["shape"]) for item in document["object_property"])
    questions = ask_about(World(bodies, run, ()), np.random.default_rng(0), QuestionCounts(count, count // 10, 0, 0))
    return {key: document[key] for key in ("scene_index", "video_filename")} | {"questions": questions}


def real_videos(root: Path, clevrer: Path, *, as_table: bool) -> None:
    """CLEVRER's videos 0 and 1000 to train on and 10000 to validate on, with generated questions."""
    root.mkdir(parents=True, exist_ok=True)
    for split, numbers in {"train": (0, 1000), "validation": (10000,)}.items():
        entries = [questions_about(clevrer / "annotations" / f"annotation_{n:05d}.json", 60) for n in numbers]
        for entry in entries:
            shutil.copyfile(clevrer / "videos" / entry["video_filename"], root / entry["video_filename"])
        if as_table:
            write_question_table(root / f"{split}.csv", entries)
        else:
            files.write_json(root / f"{split}.json", entries)


def write_question_table(path: Path, entries: list[Any]) -> None:
    rows = [
        (entry["video_filename"], question["question"], item.get("choice"), item["answer"])
        for entry in entries
        for question in entry["questions"]
        for item in question.get("choices", [question])
    ]
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([("video", "question", "choice", "answer"), *rows])


def deepened_resnet(path: Path) -> None:
    """ResNet-34 weights that compute timm's ResNet-18: the further blocks start as the identity."""
    weights = safetensors.numpy.load_file(model_file("timm/resnet18.a1_in1k", "model.safetensors"))
    for name, values in list(weights.items()):
        if match := re.fullmatch(r"layer(\d)\.1\.(.*)", name):
            for block in range(2, BLOCKS["resnet34"][int(match[1]) - 1]):
                weights[f"layer{match[1]}.{block}.{match[2]}"] = values * (match[2] not in ("bn2.weight", "bn2.bias"))
    path.parent.mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file({name: np.asarray(values) for name, values in weights.items()}, path)


def grounding_downloads(root: Path, world: Path, benchmark: str, videos: int) -> None:
    """Generated stories with features of the benchmark's width in its store, and videos of coloured frames."""
    stories.generate(world, videos, 1, 0)
    root.mkdir(parents=True, exist_ok=True)
    rng, is_charades = np.random.default_rng(0), benchmark == "charades"
    widen, prefix = rng.normal(size=(stories.WIDTH, 1024 if is_charades else 500)), "" if is_charades else "v_"
    for split in ("train", "test_trivial", "novel_composition", "novel_word"):
        annotations = files.read_json(world / f"{split}.json")
        files.write_json(root / f"{split}.json", {prefix + video: entry for video, entry in annotations.items()})
        for video, entry in annotations.items():
            features = (np.load(world / stories.FEATURES / f"{video}.npy").repeat(4, 0) @ widen).astype(np.float32)
            if is_charades:
                (root / "features").mkdir(exist_ok=True)
                np.save(root / "features" / video, features[:, None, None])
            else:
                with h5py.File(root / "sub_activitynet_v1-3.c3d.hdf5", "a") as store:
                    store[f"v_{video}/c3d_features"] = features
            colours = rng.integers(256, size=(round(entry["duration"]), 3)).tolist()
            write_video(root / "videos" / f"{video}.mp4", (Image.new("RGB", (64, 48), tuple(c)) for c in colours), 1)
