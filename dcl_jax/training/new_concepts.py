"""Adds concepts to a trained model: the weights grow, and distillation from the old model keeps the old concepts."""

import dataclasses
from collections.abc import Sequence
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dcl_jax.concepts.embeddings import MEMBERSHIP
from dcl_jax.concepts.learner import CORRECTION, ConceptLearner
from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.perception.observation import Observation
from dcl_jax.programs.tables import within_attribute
from dcl_jax.scene import CERTAIN, Events, Scene
from dcl_visa.training.task import Params

Groups = Sequence[tuple[str, Sequence[str]]]  # Each embedding space's name, with its concepts.

# A cosine ignores length, so a short vector turns quickly, even at a rate that barely moves the trained weights.
_INITIAL_SCALE = 0.01


def extend_params(params: Params, old: Vocabulary, new: Vocabulary, seed: int) -> Params:
    """Grows the concept learner's weights to the `new` vocabulary. Every `old` concept keeps its scores."""
    rng, grown = np.random.default_rng(seed), dict(params)
    grown["static"] = _extend_embeddings(params["static"], old.visual.attributes, new.visual.attributes, rng)
    grown["motion"] = _extend_embeddings(params["motion"], [("", old.motion_names)], [("", new.motion_names)], rng)
    if old.positions:
        grown["place"] = _extend_embeddings(params["place"], old.positions, new.positions, rng)
    if CORRECTION in params:
        layer = params[CORRECTION]["Dense_0"]
        kernel = np.zeros((len(new.visual.concepts), layer["kernel"].shape[1]), np.float32)
        kernel[list(map(new.concepts.index, old.visual.concepts))] = layer["kernel"]
        grown[CORRECTION] = params[CORRECTION] | {"Dense_0": layer | {"kernel": kernel}}
    return grown


def _extend_embeddings(params: Params, old: Groups, new: Groups, rng: np.random.Generator) -> Params:
    """One `ConceptEmbeddings`. New spaces come after the old ones, and new values after their space's old ones."""
    spaces, names = zip(*((space, name) for space, (_, values) in enumerate(new) for name in values), strict=True)
    kept = [names.index(name) for _, values in old for name in values]

    def drawn(*shape: int) -> np.ndarray:
        return rng.normal(0, _INITIAL_SCALE, shape).astype(np.float32)

    features, _, width = params["maps"]["kernel"].shape
    kernel, bias = drawn(features, len(new), width), np.zeros((len(new), width), np.float32)
    kernel[:, : len(old)], bias[: len(old)] = params["maps"]["kernel"], params["maps"]["bias"]
    embeddings = drawn(len(names), width)
    embeddings[kept] = params["embeddings"]
    membership = MEMBERSHIP * (np.arange(len(new))[:, None] == spaces).astype(np.float32)
    membership[len(old) :, kept] = -MEMBERSHIP
    membership[: len(old), kept] = params["membership"]
    return params | {"maps": {"kernel": kernel, "bias": bias}, "embeddings": embeddings, "membership": membership}


@dataclasses.dataclass(frozen=True, eq=False)
class Teacher:
    """The concept learner as it was before the concepts were added."""

    learner: ConceptLearner
    params: Params

    def loss(self, scene: Scene, observation: Observation, vocabulary: Vocabulary) -> Float[Array, ""]:
        """The KL divergence of the old attributes, motions and events from the teacher's. It needs no labels."""
        old = self.learner.vocabulary
        target = cast(Scene, self.learner.apply({"params": self.params}, observation)[0])
        kept = np.array([vocabulary.concepts.index(name) for name in old.concepts])
        student, teacher = (
            jax.nn.log_softmax(within_attribute(logits[:, None], old.membership))
            for logits in (scene.attributes[:, kept], target.attributes)
        )
        # The teacher knows nothing of an object that has a new value, so that object counts less.
        probabilities = jax.nn.softmax(within_attribute(scene.attributes[:, None], vocabulary.membership)).sum(1)
        familiar = jax.lax.stop_gradient(probabilities[:, kept] @ old.membership.T)
        attributes = jnp.sum(familiar * jnp.sum(jnp.exp(teacher) * (teacher - student), -1), -1)
        motion = _binary_kl(scene.motion[..., : len(old.motions)], target.motion).sum(-1)
        expected = _logits_for(scene.events, target.events)
        candidates = jnp.minimum(scene.events.logits, expected) > -CERTAIN
        terms = (
            (attributes, scene.present),
            (motion, scene.visible),
            (_binary_kl(scene.events.logits, expected), candidates),
        )
        return sum((jnp.sum(term, where=mask) / jnp.maximum(mask.sum(), 1) for term, mask in terms), jnp.zeros(()))


def _logits_for(events: Events, others: Events) -> Float[Array, " E"]:
    """For each event, the logit of the nearest of the `others` that is alike. Slots differ, as they go by score."""
    alike = (events.kinds[:, None] == others.kinds) & (events.objects[:, None] == others.objects).all(-1)
    alike &= others.logits > -CERTAIN
    nearest = jnp.where(alike, abs(events.frames[:, None] - others.frames), jnp.inf).argmin(1)
    return jnp.where(alike.any(1), others.logits[nearest], -CERTAIN)


def _binary_kl(student: Float[Array, "*slots"], teacher: Float[Array, "*slots"]) -> Float[Array, "*slots"]:
    """Between two Bernoulli distributions, from their logits."""
    return jax.nn.sigmoid(teacher) * (teacher - student) + jax.nn.softplus(student) - jax.nn.softplus(teacher)
