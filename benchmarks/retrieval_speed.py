"""One batched query against a loop over the scenes, in an index of 5,000. Given scenes are repeated to that number.

python benchmarks/retrieval_speed.py FOLDER_OF_SCENE_FILES
"""

import argparse
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from tabulate import tabulate

import dcl_jax
from dcl_jax.data.scenes import find_scene_files
from dcl_jax.parser.roles import EXPRESSION
from dcl_jax.programs.language import Language
from dcl_jax.programs.matching import match, stacked, summarize

SCENES = 5000
QUERIES = (
    "A video that contains a metal cube that is moving when the video ends",
    "A video that contains a gray metal cube that enters the scene",
    "A video that contains a collision between the red cube and the metal sphere",
    "A video that contains a collision that happens after the yellow metal cylinder enters the scene",
)


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    """The least of three runs, in milliseconds."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        result = function(*arguments, **options)
        times.append(1000 * (time.perf_counter() - start))
    return min(times), result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path)
    model, given = dcl_jax.load(), list(find_scene_files(parser.parse_args().scenes).values())
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as place:
        for number in range(SCENES):
            shutil.copyfile(given[number % len(given)], f"{folder}/sim_{number:05d}.json")
        opening, index = timed(model.index, folder, index=place)
    alone = [
        stacked([summarize(model.encode(path).scene, model.vocabulary)]) for path in given
    ]  # The loop pays for no padding or stacking.
    scenes, rows = [alone[number % len(given)] for number in range(SCENES)], []
    for text in QUERIES:
        node = Language(model.encoder.vocabulary).parse(model.parser.parse([text], [EXPRESSION])[0].program)
        batched, logits = timed(index.gallery.logits, node)
        looped, same = timed(lambda node: [match(node, scene).max() for scene in scenes], node)
        np.testing.assert_array_equal(logits, same)
        rows.append([text, batched, looped, looped / batched, timed(model.retrieve, index, text)[0]])
    print(tabulate(rows, ["query", "batched, ms", "loop, ms", "ratio", "with parsing and listing, ms"], floatfmt=".1f"))
    print(f"Opening the index, with its check of every file, takes {opening:.0f} ms.")


if __name__ == "__main__":
    main()
