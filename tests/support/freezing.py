"""Adds to tests/frozen what this release promises to keep: `python tests/support/freezing.py [RELEASE]`.

It records the names that public_surface.py finds, and with a RELEASE it also stores a tiny sample of every format.
Old samples never change.
"""

import contextlib
import pathlib
import shutil
import sys
import tempfile
from unittest import mock

import jax
import numpy as np
from PIL import Image
from public_surface import PROMISED, public_names

import dcl_jax
import visa_jax
from dcl_jax.concepts.vocabulary import clevrer_vocabulary
from dcl_jax.data.proposals import encode_mask
from dcl_jax.loading import parameter_shapes
from dcl_jax.model import ModelConfig
from dcl_jax.perception.domain import Domain
from dcl_visa.io import files
from dcl_visa.io.problems import Problems
from dcl_visa.settings import build_settings
from dcl_visa.training import input_pipeline
from dcl_visa.training.checkpoints import Checkpoints
from dcl_visa.training.workdir import open_workdir

FROZEN = PROMISED.parent


def visa_config():
    settings = {"data.options.training_videos": 1, "data.options.test_videos": 1, "model.network.width": 4}
    settings |= {"stages.grounding.steps": 4, "stages.grounding.checkpoint_every": 2, "model.network.head_width": 4}
    return visa_jax.load_config("visa_small:smoke", [f"--config.{name}={value}" for name, value in settings.items()])


def visa_moments():
    name, story = next(iter(files.read_json("data/stories_smoke/train.json").items()))
    model = visa_jax.load("visa_model", roles="data/stories_smoke/roles.jsonl", cache="unkept")
    sources = {"features": "data/stories_smoke/features", "detections": "data/stories_smoke/detections.jsonl"}
    video = model.encode(name, duration=story["duration"], **sources)
    return model.ground(video, story["sentences"][0])["moments"][0]


def dcl_attributes(model):
    # The frozen model's weights are random, and no picture is like its domain.
    video = model.encode("clevrer/video_00000", proposals="clevrer/proposal_00000.json", force=True)
    return video.scene.attributes[0].tolist()


def dcl_record():
    settings = {"vocabulary": clevrer_vocabulary(), "max_seconds": 9, "folder_fps": 25.0, "problems": Problems()}
    builder = input_pipeline.load_builder(
        "dcl_visa.data_prep.builders.clevrer:Clevrer",
        root="clevrer",
        prepared="data/cache/tfds",
        videos={"train": -1},
        **settings,
    )
    record = input_pipeline.prepared_source(builder, "train")[0]
    return [record["questions"].decode(), record["proposals"].tolist()]


def open_dcl_run():
    with open_workdir("dcl_run", dcl_jax.load_config("dcl_small:smoke")):
        pass


def _freeze_visa():
    def save_and_copy(self, step, *arguments):
        save(self, step, *arguments)
        if step == 2:
            shutil.copytree("unkept/run", "visa_run", ignore=shutil.ignore_patterns("tensorboard", ".lock"))

    save = Checkpoints.save
    with mock.patch.object(Checkpoints, "save", save_and_copy):
        visa_jax.train(visa_config(), "unkept/run")
    shutil.copytree("unkept/run/model", "visa_model")
    return {"moment": visa_moments()}


def _freeze_dcl():
    open_dcl_run()
    concepts = {"backbone_width": 2, "object_width": 4, "concept_width": 4, "hidden": [4]}
    sizes = {"perception": {"detector_width": 2, "concepts": concepts}, "parser": {"embedding": 2, "hidden": 2}}
    config = build_settings(ModelConfig, sizes | {"dynamics": {"propnet": {"width": 2}}}, "")
    words, rng = {"words": ["cube"], "phrases": []}, np.random.default_rng(0)
    shapes = parameter_shapes(config, clevrer_vocabulary(), words)
    params = jax.tree.map(lambda leaf: rng.integers(-2, 4, leaf.shape).astype(np.float32) / 8, shapes)
    dcl_jax.Model(config, clevrer_vocabulary(), words, params, [Domain.fit(np.zeros((1, 69)))]).save("dcl_model")

    mask = np.pad(np.ones((4, 4), bool), ((14, 14), (22, 22)))
    pathlib.Path("clevrer/video_00000").mkdir(parents=True)
    Image.fromarray((128 + mask[..., None] * [90, -90, 0]).astype(np.uint8)).save("clevrer/video_00000/0.png")
    files.write_json(
        "clevrer/proposal_00000.json", {"frames": [{"frame_index": 0, "objects": [{"mask": encode_mask(mask)}]}]}
    )
    files.write_bytes("clevrer/train.csv", b"video,question,answer\nvideo_00000,How many cubes are there?,1\n")
    cube = {"color": "red", "material": "metal", "shape": "cube"}
    run = {"what_if": -1, "trajectory": [{"frame_index": 0, "objects": [cube | {"x": 50, "y": 75}]}], "collisions": []}
    files.write_json("scenes/sim_00000.json", {"objects": [cube | {"id": 0}], "predictions": [run]})
    (model := dcl_jax.load("dcl_model")).index("scenes", index="unkept/index")
    next(pathlib.Path("unkept/index").iterdir()).rename("index.sqlite")
    return {"attributes": dcl_attributes(model), "record": dcl_record()}


if __name__ == "__main__":
    promised = set(PROMISED.read_text().splitlines())
    PROMISED.write_text("".join(f"{line}\n" for line in sorted(promised | set(public_names()))))
    for name in sys.argv[1:]:
        if (target := FROZEN.absolute() / f"{name}.tar.xz").exists():
            sys.exit(f"{target} is frozen. Give a new name.")
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            files.write_json("expected.json", _freeze_visa() | _freeze_dcl())
            shutil.rmtree("unkept")
            for marker in pathlib.Path().rglob("commit_success.txt"):
                marker.write_text("")  # Orbax notes the folder's path in it.
            shutil.make_archive(str(target.with_name(name)), "xztar")
