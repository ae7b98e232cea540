"""Prints `PRESENCE` for visa_jax/pretraining/recipe.py, from the tuning half. It takes the same two folders."""

import sys
from pathlib import Path

import numpy as np

import visa_jax
from any_video import clips
from visa_jax.frontend.gallery import Gallery
from visa_jax.frontend.presence import fit_weights


def presence_weights(model: visa_jax.Model, folder: Path) -> tuple[float, ...]:
    names, embedder, references = list(clips.CLIPS["tuning"]), model.frontend.embedder, model.trained.references
    assert references
    gallery = Gallery([embedder.video(folder / "whole/clips" / f"{name}.mp4", 25).frames for name in names], references)
    labels = clips.labels("tuning")
    true = zip(labels, embedder.texts([label.sentence for label in labels]), strict=True)
    present = [gallery.evidence(vector)[0][names.index(label.clip)] for label, vector in true]
    absent = [gallery.evidence(vector)[0] for vector in embedder.texts(clips.unrelated("tuning"))]
    return fit_weights(np.array(present), np.concatenate(absent))


if __name__ == "__main__":
    print(presence_weights(visa_jax.load(), clips.make(Path(sys.argv[1]), "tuning", Path(sys.argv[2]))))
