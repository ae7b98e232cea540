"""Scores the packaged network on QVHighlights, with a sentence encoder on captions in place of SigLIP on frames.

PYTHONPATH=benchmarks python -m any_video.captions FOLDER/validation.jsonl FOLDER/captions.jsonl.gz
"""

import argparse
from pathlib import Path
from typing import Any

import jax
import numpy as np

import visa_jax
from dcl_visa.io.problems import gathering
from dcl_visa.padding import pad_to
from dcl_visa.runtime import configure_runtime
from dcl_visa.training.inference import predict_all
from visa_jax.data.annotations import read_annotations
from visa_jax.data.clips import Sources, read_clips
from visa_jax.frontend.phrases import phrase_input, sentence_phrases
from visa_jax.frontend.pipeline import Frontend, FrontendConfig
from visa_jax.metrics import Rules, score_moments
from visa_jax.network.extensions.zero_shot import Curves, ZeroShot

# This encoder's two constants, chosen on train.jsonl. Captions of one scene differ too much to show a cut.
SPREAD, SCENE_CUT = 0.1, -1.0
_SEGMENTS, _NODES = 80, 32


def scores(model: visa_jax.Model, annotations: Path, captions: Path, cache: Any) -> dict[str, Any]:
    frontend, network = Frontend(FrontendConfig(), cache or model.frontend.cache), ZeroShot(model.config.network)
    with gathering() as problems:
        clips = read_clips(Sources(captions=captions, problems=problems).find(read_annotations(annotations)))
    queries = [(query, clips[index].captions) for index in range(len(clips)) for query in clips[index].queries]
    texts = [frontend.in_word_order(query.text) for query, _ in queries]
    phrases = [sentence_phrases(*pair) for pair in zip(texts, frontend.roles(texts), strict=True)]
    wanted = list({text for _, said in queries for text in said} | {part.text for parts in phrases for part in parts})
    vectors = dict(zip(wanted, frontend.vectors(wanted), strict=True))

    def example(said: tuple[str, ...], parts: Any) -> Any:
        frames, nodes = (np.stack([vectors[text] for text in group]) for group in (said, [part.text for part in parts]))
        return pad_to(frames, _SEGMENTS), np.arange(_SEGMENTS) < len(said), phrase_input(parts, nodes / SPREAD, _NODES)

    def best(params: Any, batch: Any) -> Any:
        def one(frames: Any, mask: Any, nodes: Any) -> Any:
            return network.bind({"params": params})(Curves.compare(frames, mask, nodes, SCENE_CUT), _SEGMENTS).best(5)

        return jax.vmap(one)(*batch)

    examples = [example(said, parts) for (_, said), parts in zip(queries, phrases, strict=True)]
    ranked = predict_all(best, model.trained.params["zero_shot"], examples, 32)
    moments = {
        str(query.qid): (rows[:, :2] * query.duration).tolist()
        for (query, _), rows in zip(queries, ranked, strict=True)
    }
    return score_moments([query for query, _ in queries], moments, Rules())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("annotations", type=Path)
    parser.add_argument("captions", type=Path)
    parser.add_argument("--cache")
    configure_runtime()
    results = scores(visa_jax.load(), **vars(parser.parse_args()))
    print({name: results[name] for name in ("count", "r1@0.5", "r1@0.7", "miou")})
