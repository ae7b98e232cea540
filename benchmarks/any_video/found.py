"""How often a trained model finds sentences that a video shows, and ones that it probably does not.

PYTHONPATH=benchmarks python -m any_video.found MODEL FOLDER/test_trivial.json FOLDER/features
"""

import argparse
from pathlib import Path

import numpy as np

import visa_jax
from any_video import clips
from dcl_visa.runtime import configure_runtime
from visa_jax.data.annotations import read_annotations


def shares_found(model: visa_jax.Model, annotations: Path, features: Path, count: int) -> dict[str, float]:
    """In percent. Each of the first `count` videos is asked one sentence of each kind."""
    queries = list({query.video: query for query in read_annotations(annotations)}.values())[:count]
    unrelated, found = clips.unrelated("held_out"), []
    for index, query in enumerate(queries):
        video = model.encode(query.video, features=features, duration=query.duration)
        sentences = query.text, queries[index - 1].text, unrelated[index % len(unrelated)]
        found.append([model.ground(video, sentence)["found"] for sentence in sentences])
    kinds = "Its own sentence", "Another video's", "An unrelated one, or nonsense"
    return dict(zip(kinds, (100 * np.mean(found, 0)).round(1).tolist(), strict=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("annotations", type=Path)
    parser.add_argument("features", type=Path)
    parser.add_argument("--videos", type=int, default=160, help="how many")
    args = parser.parse_args()
    configure_runtime()
    print(shares_found(visa_jax.load(args.model), args.annotations, args.features, args.videos))
