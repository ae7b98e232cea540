"""The packaged weights on one video: warm, and in a new process."""

import statistics
from collections.abc import Iterator
from pathlib import Path

import av

import dcl_jax
from dcl_visa.io.video import measure_video

from .children import run
from .measuring import Figure, ratio, seconds, unit

_REMOVAL = "What will happen if the {color} {material} {shape} is removed?"
_QUESTIONS = [
    f"How many {color} objects {verb}?"
    for color in ("red", "blue", "green", "gray", "brown", "cyan", "purple")
    for verb in ("are moving when the video ends", "enter the scene", "are stationary")
]


def removal_question(description: dict[str, list[dict[str, str]]]) -> str:
    return _REMOVAL.format(**description["objects"][0])


def scene_and_question(video: Path) -> tuple[float, str]:
    """The seconds of a warm encoding, and a counterfactual question that suits the video."""
    model = dcl_jax.load()
    question = removal_question(model.describe(video))
    return min(seconds(lambda: model.encode(video)) for _ in range(3)), question


def warm_figures(video: Path) -> Iterator[Figure]:
    model = dcl_jax.load()

    def decode() -> None:
        with av.open(video) as container:
            for frame in container.decode(video=0):
                frame.to_ndarray(format="rgb24")

    times, taken = ratio(lambda: model.encode(video), lambda: seconds(decode), 5)
    yield Figure("An mp4 to its scene", times, "x PyAV's decoding", 4, f"{taken:.2f} s")

    encoded, duration = model.encode(video), measure_video(video, 60)[0]
    removal = removal_question(model.describe(encoded))
    share, taken = ratio(lambda: model.ask(video, removal), lambda: duration, 5)
    yield Figure("The same, with every rollout", share, "x its playing time", 1, f"{taken:.2f} s")

    questions = iter(_QUESTIONS)  # Each is new, so that no cache of texts or programs helps.
    units, taken = ratio(lambda: model.ask(encoded, next(questions)), unit, len(_QUESTIONS) - 1)
    yield Figure("One more question", units, "U", 20, f"{1000 * taken:.0f} ms")


def start_figures(video: Path, folder: Path, scene_seconds: float, removal: str) -> Iterator[Figure]:
    """This process must hold no accelerator, which the children need."""
    for kind, question in (("descriptive", _QUESTIONS[0]), ("counterfactual", removal)):
        commands = ["dcl-jax", "ask", video, question], ["python", "-c", "import jax, flax"]
        _, *turns = [[run(list(command), folder) for command in commands] for _ in range(4)]  # The first fills caches.
        times = statistics.median((ask.seconds - scene_seconds) / imports.seconds for ask, imports in turns)
        ask, imports = turns[-1]
        detail = f"{ask.seconds:.1f} s and {ask.gigabytes:.1f} GB; importing takes {imports.seconds:.1f} s"
        yield Figure(f"A new process's {kind} answer, less the scene", times, "x importing JAX and Flax", 4, detail)
