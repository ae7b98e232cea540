"""The packaged VISA: encoding a video, and a further sentence over a large index."""

import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from video_files import write_video

import visa_jax
from visa_jax.search.indexing import identity_of

from .measuring import Figure, ratio, seconds, unit

_SECONDS, _HOURS, _VIDEOS = 60, 100, 6000
_PEOPLE = "man", "woman", "boy", "girl", "cook", "nurse", "farmer", "pilot", "clown"


def figures() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as cache:
        model, rng = visa_jax.load(cache=cache), np.random.default_rng(0)
        picture = Image.effect_mandelbrot((1280, 720), (-2, -1, 1, 1), 100).convert("RGB")
        for name, count in (("short", 1), ("long", 25 * _SECONDS)):
            write_video(Path(cache, f"{name}.mp4"), (picture.rotate(number / 5) for number in range(count)))
        model.encode(Path(cache, "short.mp4"))
        taken = seconds(lambda: model.encode(Path(cache, "long.mp4")).features)
        detail = f"a generated minute at 1280x720, {taken / _SECONDS / unit():.0f} U a second"
        yield Figure("SigLIP on a video", _SECONDS / taken, "times playback", 3, detail, at_least=True)

        length = 3600 * _HOURS // _VIDEOS
        frames = (rng.standard_normal((2 * length, 768)) / np.sqrt(768)).astype(np.float16)
        entries = {
            Path(f"{number}.mp4"): {"features": rng.permutation(frames)[:length], "duration": np.array(length)}
            for number in range(_VIDEOS)
        }
        index = visa_jax.VideoIndex(entries, identity_of(model.frontend, model.metadata), model.trained.references, 25)
        people = itertools.product(("opens", "paints", "lifts"), ("door", "box", "chair"))
        sentences = (f"The {who} {verb} a {thing}" for who, (verb, thing) in zip(_PEOPLE, people, strict=True))
        value, taken = ratio(lambda: model.retrieve(index, next(sentences)), unit, 8)
        yield Figure(f"A further sentence over {_HOURS} hours", value, "U", 500, f"{taken:.2f} s, on random features")
