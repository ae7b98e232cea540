"""A short path to each segment from its nodes and from the sentence, beside the attention of eq. 11."""

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


class LocalFusion(nn.Module):
    width: int

    def setup(self) -> None:
        self.local, self.mixer = nn.Dense(self.width), nn.Dense(self.width)
        self.query_projection = nn.Dense(self.width, name="asked")  # Its name in stored models.

    def from_nodes(self, nodes: Float[Array, "N F"], membership: Bool[Array, "T N"]) -> Float[Array, "T F"]:
        """Each segment's update from the mean of its nodes."""
        return self.local(membership / jnp.maximum(membership.sum(1, keepdims=True), 1) @ nn.relu(nodes))

    def from_query(self, segments: Float[Array, "T F"], query: Float[Array, " F"]) -> Float[Array, "T F"]:
        """Each segment's update from its product with the sentence's feature."""
        return nn.relu(self.mixer(segments * self.query_projection(query)))
