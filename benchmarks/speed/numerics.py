"""Checks the default device against the CPU: each stage's gradient, and the packaged weights' answers.

`make gpu-check` runs it. It needs no network.
"""

import argparse
import dataclasses
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from tabulate import tabulate

import dcl_jax
from dcl_visa.cli import run_command
from dcl_visa.config import load_config
from dcl_visa.runtime import configure_runtime
from dcl_visa.training import parallel
from dcl_visa.training.step import TrainStep

from . import children
from .examples import Stage, stages_of
from .table import first_video
from .video import removal_question

# The largest error, as a share of the whole gradient's length. An accelerator rounds float32 products to 8 or 11 bits.
VARIANTS: dict[str, tuple[dict[str, Any], float]] = {
    "float32": ({}, 0.05),
    "bfloat16, rematerialised": ({"precision": "bfloat16", "rematerialize": True}, 0.1),
}
PROBABILITY_TOLERANCE = 0.1
Row = tuple[str, str, float, float]  # What is compared, how, its error, and the limit.


def gradient_errors(stage: Stage) -> Iterator[Row]:
    rng, shapes = np.random.default_rng(0), jax.eval_shape(stage.draw, jax.random.key(0))

    def draw(leaf: Any) -> np.ndarray:
        """A task's initial weights have zeros, which would hide the layers before them."""
        spread = np.prod(leaf.shape[:-1]) ** -0.5 if leaf.ndim > 1 else 0.3
        return rng.normal(0, spread, leaf.shape).astype(np.float32)

    arguments = jax.tree.map(draw, shapes), np.zeros(2, np.uint32), np.int32(0), np.arange(2), stage.batch(2)

    def gradient(device: Any, **changes: Any) -> np.ndarray:
        step = TrainStep(stage.task, dataclasses.replace(stage.schedule, **changes))
        return np.asarray(ravel_pytree(jax.jit(step.gradient)(*jax.device_put(arguments, device))[0])[0])

    expected = gradient(cpu := jax.devices("cpu")[0])
    for name, (changes, limit) in VARIANTS.items():
        if changes or jax.devices()[0] != cpu:
            error = np.linalg.norm(gradient(jax.devices()[0], **changes) - expected) / np.linalg.norm(expected)
            yield stage.name, name, float(error), limit


def _gradients() -> tuple[str, bool, list[Row]]:
    stages = (stage for name in ("dcl_small", "visa_small") for stage in stages_of(load_config(name)))
    return parallel.describe_devices(), parallel.on_cpu(), [row for stage in stages for row in gradient_errors(stage)]


def _answers(video: Path) -> tuple[set[str], dict[str, float]]:
    model = dcl_jax.load()
    description = model.describe(encoded := model.encode(video))
    facts = {f"{kind} {item | {'frame_id': 0}}" for kind, items in description.items() for item in items}
    events = model.ask(encoded, removal_question(description))["events"]
    return facts, {event["event"]: event["probability"] for event in events}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--world", type=Path, default=Path("data/world"), help="is generated if it is missing")
    world = parser.parse_args().world
    configure_runtime()
    devices, on_cpu, rows = children.call(_gradients)
    print(f"{devices}, against the CPU in float32.")
    if on_cpu:
        print("There is no accelerator, so only bfloat16 and rematerialisation are checked.")
    else:
        video = first_video(world)
        (cpu_facts, cpu_events), (facts, events) = (
            children.call(_answers, video, environment=platform) for platform in ({"JAX_PLATFORMS": "cpu"}, {})
        )
        shift = max((abs(cpu_events.get(name, 0.1) - events.get(name, 0.1)) for name in cpu_events | events), default=0)
        rows += [("packaged", "objects and events that differ", len(cpu_facts ^ facts), 0)]
        rows += [("packaged", "a removal's probabilities", shift, PROBABILITY_TOLERANCE)]
    print(tabulate([(*row, row[2] <= row[3]) for row in rows], ["part", "check", "error", "limit", "holds"], "github"))
    if not all(error <= limit for *_, error, limit in rows):
        sys.exit(1)


if __name__ == "__main__":
    sys.exit(run_command(main))
