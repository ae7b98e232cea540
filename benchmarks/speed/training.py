"""Whole commands: `make train`, the stages' waits, and ten times the data."""

from collections.abc import Iterator
from pathlib import Path

from dcl_visa.data_prep.worlds.clevrer.generate import generate
from dcl_visa.data_prep.worlds.stories import generate as stories
from dcl_visa.io import files

from .children import Cost, run
from .measuring import Figure

FLAT = 1.25  # The most that memory may grow and still count as flat.
_EVALUATED, _STORIES, _VIDEOS_A_STEP = 10, 100, 5


def train_figures(world: Path, folder: Path) -> Iterator[Figure]:
    """The videos are there, and no cache is: neither of data nor of compiled programs."""
    generate(world, {"train": 160, "test": 200}, 0)
    places = f"--workdir={folder}/dcl", f"--config.data.root={world}", f"--config.data.cache={folder}/dcl_cache"
    cost = run(["dcl-jax", "train", "--config=dcl_small", *places], folder, JAX_COMPILATION_CACHE_DIR=f"{folder}/cold")
    scores = files.read_json(folder / "dcl" / "results.json")["test"]["questions"]
    accuracy = " / ".join(f"{entry['per_question']:.1f}" for entry in scores.values())
    yield Figure("make train", cost.seconds / 60, "minutes", 15, f"{cost.gigabytes:.1f} GB; accuracy {accuracy}")
    yield from _stage_figures("DCL", folder / "dcl")


def growth_figures(world: Path, folder: Path) -> Iterator[Figure]:
    generate(world, {"test": 10 * _EVALUATED}, 0)
    entries = files.read_json(world / "questions" / "test.json")

    def evaluate(count: int) -> Cost:
        files.write_json(questions := folder / "questions.json", entries[:count])
        return run(["dcl-jax", "evaluate", "--questions", questions, "--videos", world / "videos" / "test"], folder)

    def train(count: int) -> Cost:
        """With steps in proportion, and with given roles and hashed vectors, which need no download."""
        stories.generate(root := folder / f"stories{count}", count, count // 20, 0)
        settings = {"data.root": root, "data.cache": folder / "visa_cache", "data.roles": "roles.jsonl"}
        settings |= {"data.options.training_videos": count, "data.options.test_videos": count // 20}
        settings |= {"model.frontend.vectors": "hashed", "stages.grounding.steps": count // _VIDEOS_A_STEP}
        overrides = (f"--config.{name}={value}" for name, value in settings.items())
        return run(["visa-jax", "train", "--config=visa_small", f"--workdir={folder}/visa{count}", *overrides], folder)

    for name, job, count in (("DCL evaluation", evaluate, _EVALUATED), ("VISA training", train, _STORIES)):
        job(count + 1)  # So that both sizes find their programs compiled.
        usual, large = job(count), job(10 * count)
        for what, field, target in (("time", 0, 11), ("memory", 1, FLAT)):
            detail = f"{usual[field]:.1f} {('s', 'GB')[field]} for {count} videos"
            yield Figure(f"{name} on ten times the data, {what}", large[field] / usual[field], "x", target, detail)
    yield from _stage_figures("VISA", folder / f"visa{10 * _STORIES}")


def _stage_figures(model: str, workdir: Path) -> Iterator[Figure]:
    stages = files.read_json(workdir / "timings.json")
    slowest = max(stages, key=lambda name: stages[name]["input_wait_share"])
    yield Figure(f"{model}: the longest wait for input", 100 * stages[slowest]["input_wait_share"], "%", 5, slowest)
    first = f"the first steps take {sum(entry['first_steps_seconds'] for entry in stages.values()):.0f} s"
    late = sum(entry["later_compilations"] for entry in stages.values())
    yield Figure(f"{model}: compilations after a stage's first steps", late, "", 0, first)
