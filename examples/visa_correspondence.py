"""Uses VISA's correspondence inside another model: one that picks the photo that a phrase describes.

A photo is a set of noisy region features, and a phrase is a set of word ids. The model is told only which photo fits.
From that it also learns which word each region shows, since the correspondence is its only path from words to regions.

python examples/visa_correspondence.py
"""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from visa_jax import Correspondence, Nodes, correspondence_kl

VOCABULARY, WORDS, PHOTOS, WIDTH = 20, 3, 6, 32
STEPS, BATCH = 400, 64
APPEARANCE = np.random.default_rng(0).normal(size=(VOCABULARY, 16))  # Each word's region, before the noise.


def make_batch(rng: np.random.Generator, size: int) -> dict[str, np.ndarray]:
    """Each photo shows three things, and the phrase names those of one photo, in another order."""
    things = rng.random((size, PHOTOS, VOCABULARY)).argsort(-1)[..., :WORDS]
    target = rng.integers(PHOTOS, size=size)
    return {
        "regions": rng.normal(APPEARANCE[things], 0.5),
        "words": rng.permuted(things[np.arange(size), target], axis=-1),
        "target": target,
        "things": things[np.arange(size), target],  # Only for scoring.
    }


class PhotoPicker(nn.Module):
    """Works on one example. The regions take the place of VISA's video nodes, and the photo that of its moment."""

    @nn.compact
    def __call__(self, regions: jax.Array, words: jax.Array, target: jax.Array) -> dict[str, jax.Array]:
        features = nn.Dense(WIDTH)(regions)
        photos = Nodes(features.reshape(-1, WIDTH), jnp.ones(PHOTOS * WORDS, bool))
        phrase = Nodes(nn.Embed(VOCABULARY, WIDTH, embedding_init=nn.initializers.normal(1))(words), words >= 0)
        query = 1 + phrase.features.mean(0)  # It multiplies each word, so it should not start near zero.

        prior = Correspondence(name="prior")(photos, phrase, query)
        posterior = Correspondence(name="posterior")(photos, phrase, query, moment=features[target].mean(0))

        def photo_logits(correspondence: jax.Array) -> jax.Array:
            """How well a photo's regions agree with the words that they are matched to."""
            matched = jnp.exp(correspondence) @ phrase.features
            return (photos.features * matched).reshape(PHOTOS, -1).sum(-1) / WIDTH

        # The negative evidence lower bound. As in VISA's default, half the likelihood is taken with the prior, so that
        # the model cannot rely on what the posterior knows of the answer.
        log_likelihood = sum(nn.log_softmax(photo_logits(z))[target] for z in (prior, posterior)) / 2
        return {
            "loss": correspondence_kl(posterior, prior, photos.mask) - log_likelihood,
            # Predictions use the prior alone, which has not seen the target.
            "photo": photo_logits(prior).argmax(),
            "region_words": words[prior.argmax(-1)].reshape(PHOTOS, WORDS),
        }


def main() -> None:
    model, optimizer, rng = PhotoPicker(), optax.adam(1e-2), np.random.default_rng(1)

    @jax.jit
    def apply(params: Any, batch: dict[str, Any]) -> Any:
        return jax.vmap(model.apply, (None, 0, 0, 0))(params, batch["regions"], batch["words"], batch["target"])

    @jax.jit
    def step(params: Any, state: Any, batch: dict[str, Any]) -> tuple[Any, Any]:
        gradients = jax.grad(lambda params: apply(params, batch)["loss"].mean())(params)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(params, updates), state

    first = make_batch(rng, 1)
    params = jax.jit(model.init)(jax.random.key(0), first["regions"][0], first["words"][0], first["target"][0])
    state = optimizer.init(params)
    for _ in range(STEPS):
        params, state = step(params, state, make_batch(rng, BATCH))

    held_out = make_batch(np.random.default_rng(2), 1000)
    outputs = jax.device_get(apply(params, held_out))
    photos = np.mean(outputs["photo"] == held_out["target"])
    regions = np.mean(outputs["region_words"][np.arange(1000), held_out["target"]] == held_out["things"])
    print(f"Held out: the right photo for {photos:.0%} of the phrases (chance: {1 / PHOTOS:.0%}),")
    print(f"and the right word for {regions:.0%} of that photo's regions (chance: {1 / WORDS:.0%}).")


if __name__ == "__main__":
    main()
