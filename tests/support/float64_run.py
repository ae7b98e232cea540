"""A smoke config's real stages, with every step and rollout in float64. Each stage's final weights go to a file.

As a script, it takes the config's name, the folder of its data, and a folder for the run.
"""

import dataclasses
import json
import pathlib
import sys
from unittest import mock

import jax
import numpy as np

from dcl_jax.dynamics.propnet.rollouts import ScenePredictor
from dcl_jax.training import run as dcl_run
from dcl_jax.training import stages
from dcl_visa.config import load_config
from dcl_visa.io import export
from dcl_visa.io.cache import write_arrays
from dcl_visa.training import hosts, trainer
from visa_jax import training


def as_type(tree, dtype):
    return jax.tree.map(lambda leaf: leaf.astype(dtype) if np.result_type(leaf).kind == "f" else leaf, tree)


@dataclasses.dataclass(frozen=True)
class InFloat64:
    task: object

    def example(self, record, rng):
        return self.task.example(record, rng)

    def init(self, key, batch):
        return as_type(self.task.init(key, as_type(batch, np.float64)), np.float64)

    def losses(self, params, batch, keys):
        return self.task.losses(params, as_type(batch, np.float64), keys)


def fit(task, source, schedule, *, params, workdir, stage, **settings):
    # Some layers ask for float32 by name, so as never to run in bfloat16.
    with jax.enable_x64(True), mock.patch("jax.numpy.float32", jax.numpy.float64):
        params = as_type(params, np.float64)
        params = trainer.fit(InFloat64(task), source, schedule, params=params, workdir=workdir, stage=stage, **settings)
    hosts.on_lead(lambda: write_arrays(workdir / "float64" / stage, export.named_leaves(params)))
    return as_type(params, np.float32)  # Between the stages, no sum spans devices.


def roll_out(predictor, params, inputs, splice, original=ScenePredictor._roll_out):  # noqa: SLF001
    """Stage 4 learns from these. In float32, their last bits depend on how many devices and cores a host has."""
    with jax.enable_x64(True):
        scenes = original(predictor, *as_type((params, inputs), np.float64), splice)
    return as_type(jax.device_get(scenes), np.float32)


if __name__ == "__main__":
    name, data, folder = sys.argv[1:]
    dcl_run.fit = training.fit = fit
    ScenePredictor._roll_out = roll_out  # noqa: SLF001
    config = load_config(name, [f"--config.data.root={data}", f"--config.data.cache={folder}/cache"])
    if name.startswith("dcl"):
        config.data.videos.test = 0
    print(json.dumps((training if name.startswith("visa") else stages).train(config, pathlib.Path(folder, "run"))))
