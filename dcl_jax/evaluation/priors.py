"""What holds in the CLEVRER benchmark and not in videos at large. It is assumed only on request."""

from dataclasses import replace
from typing import Any

from dcl_jax.model import Model

REPEAT_PENALTY = 3.0  # No pair collides twice, so a second peak is usually an occlusion.
# About half of the collisions that CLEVRER's choices offer do happen, and far fewer of all possible ones.
RIGID_PRIORS: dict[str, Any] = {"staged": True, "future_threshold": 0.1, "removal_threshold": 0.35}


def with_clevrer_priors(model: Model) -> tuple[Model, dict[str, Any]]:
    """A model with the same weights that makes CLEVRER's assumptions, and the settings that its route reads of them."""
    perception, dynamics = model.config.perception, model.config.dynamics
    config = replace(
        model.config,
        perception=replace(perception, concepts=replace(perception.concepts, repeat_penalty=REPEAT_PENALTY)),
        dynamics=replace(dynamics, rigid=replace(dynamics.rigid, **RIGID_PRIORS)),
    )
    assumed = {"repeat_penalty": REPEAT_PENALTY} | (RIGID_PRIORS if dynamics.simulates else {})
    return Model(config, model.vocabulary, model.parser.words, model.params, model.domains), assumed
