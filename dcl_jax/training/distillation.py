"""While a model learns new concepts, its earlier self holds the old ones in place."""

import dataclasses
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dcl_jax.concepts.learner import ConceptLearner
from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.perception.observation import Observation
from dcl_jax.programs.tables import within_attribute
from dcl_jax.scene import CERTAIN, Scene
from dcl_visa.training.task import Params


@dataclasses.dataclass(frozen=True, eq=False)
class Teacher:
    learner: ConceptLearner
    params: Params

    def drift(self, scene: Scene, observation: Observation, vocabulary: Vocabulary) -> Float[Array, ""]:
        """How far the old attributes, motions and events have moved from the teacher's. It needs no labels."""
        old = self.learner.vocabulary
        wanted = cast(Scene, self.learner.apply({"params": self.params}, observation)[0])
        kept = np.array([vocabulary.concepts.index(name) for name in old.concepts])
        own, taught = (
            jax.nn.log_softmax(within_attribute(logits[:, None], old.membership))
            for logits in (scene.attributes[:, kept], wanted.attributes)
        )
        # The teacher knows nothing of an object that has a new value, so that object is let go.
        shares = jax.nn.softmax(within_attribute(scene.attributes[:, None], vocabulary.membership)).sum(1)
        familiar = jax.lax.stop_gradient(shares[:, kept] @ old.membership.T)
        attributes = jnp.sum(familiar * jnp.sum(jnp.exp(taught) * (taught - own), -1), -1)
        motion = _divergence(scene.motion[..., : len(old.motions)], wanted.motion).sum(-1)
        candidates = jnp.minimum(scene.events.logits, wanted.events.logits) > -CERTAIN
        terms = (
            (attributes, scene.present),
            (motion, scene.visible),
            (_divergence(scene.events.logits, wanted.events.logits), candidates),
        )
        return sum((jnp.sum(term, where=mask) / jnp.maximum(mask.sum(), 1) for term, mask in terms), jnp.zeros(()))


def _divergence(own: Float[Array, "*slots"], taught: Float[Array, "*slots"]) -> Float[Array, "*slots"]:
    """Between two yes-or-no judgements, from their logits."""
    return jax.nn.sigmoid(taught) * (taught - own) + jax.nn.softplus(own) - jax.nn.softplus(taught)
