"""SigLIP's image and text transformers. The layers have the names that the published checkpoints give them."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

zeros = nn.initializers.zeros


@dataclasses.dataclass(frozen=True)
class TowerConfig:
    """A checkpoint's config.json lists only what differs from these."""

    hidden_size: int = 768
    intermediate_size: int = 3072
    num_hidden_layers: int = 12
    num_attention_heads: int = 12
    layer_norm_eps: float = 1e-6
    image_size: int = 224
    patch_size: int = 16
    max_position_embeddings: int = 64  # Tokens. Every text is padded to so many, as in SigLIP's training.


class ImageTower(nn.Module):
    """A vision transformer, whose patches are pooled by attention."""

    config: TowerConfig

    @nn.compact
    def __call__(self, images: UInt8[Array, "B H W 3"]) -> Float[Array, "B E"]:
        patches = _Encoder(self.config, name="encoder")(_Patches(self.config, name="embeddings")(images / 127.5 - 1))
        return _Pooling(self.config, name="head")(_Norm(self.config, name="post_layernorm")(patches))


class TextTower(nn.Module):
    """Takes the tokens' rows of the embedding table, which is most of the model and stays on the disk."""

    config: TowerConfig
    width: int  # E.

    @nn.compact
    def __call__(self, tokens: Float[Array, "B S F"]) -> Float[Array, "B E"]:
        last = _Encoder(self.config, name="encoder")(_Positions(name="position_embedding")(tokens))[:, -1]
        return nn.Dense(self.width, name="head")(_Norm(self.config, name="final_layer_norm")(last))


class _Norm(nn.Module):
    config: TowerConfig

    @nn.compact
    def __call__(self, x: Float[Array, "... F"]) -> Float[Array, "... F"]:
        centered = x - x.mean(-1, keepdims=True)
        scaled = centered * jax.lax.rsqrt((centered**2).mean(-1, keepdims=True) + self.config.layer_norm_eps)
        return scaled * self.param("weight", zeros, x.shape[-1:]) + self.param("bias", zeros, x.shape[-1:])


class _Positions(nn.Module):
    @nn.compact
    def __call__(self, x: Float[Array, "B S F"]) -> Float[Array, "B S F"]:
        return x + self.param("weight", zeros, x.shape[1:])


class _Patches(nn.Module):
    config: TowerConfig

    @nn.compact
    def __call__(self, images: Float[Array, "B H W 3"]) -> Float[Array, "B S F"]:
        size, width = self.config.patch_size, self.config.hidden_size
        count = self.config.image_size // size
        grid = images[:, : count * size, : count * size].reshape(-1, count, size, count, size, 3)
        patches = grid.transpose(0, 1, 3, 5, 2, 4).reshape(len(images), count**2, -1)
        return _Positions(name="position_embedding")(nn.Dense(width, name="patch_embedding")(patches))


class _Mlp(nn.Module):
    config: TowerConfig

    @nn.compact
    def __call__(self, x: Float[Array, "... F"]) -> Float[Array, "... F"]:
        return nn.Dense(x.shape[-1], name="fc2")(nn.gelu(nn.Dense(self.config.intermediate_size, name="fc1")(x)))


class _Attention(nn.Module):
    config: TowerConfig

    @nn.compact
    def __call__(self, queries: Float[Array, "B Q F"], x: Float[Array, "B S F"]) -> Float[Array, "B Q F"]:
        def heads(name: str, rows: Array) -> Float[Array, "B H S f"]:
            projected = nn.Dense(x.shape[-1], name=name)(rows)
            return projected.reshape(*rows.shape[:2], self.config.num_attention_heads, -1).swapaxes(1, 2)

        query, key, value = heads("q_proj", queries), heads("k_proj", x), heads("v_proj", x)
        attended = nn.softmax(query * query.shape[-1] ** -0.5 @ key.mT) @ value
        return nn.Dense(x.shape[-1], name="out_proj")(attended.swapaxes(1, 2).reshape(queries.shape))


class _Layer(nn.Module):
    config: TowerConfig

    @nn.compact
    def __call__(self, x: Float[Array, "B S F"]) -> Float[Array, "B S F"]:
        normed = _Norm(self.config, name="layer_norm1")(x)
        x += _Attention(self.config, name="self_attn")(normed, normed)
        return x + _Mlp(self.config, name="mlp")(_Norm(self.config, name="layer_norm2")(x))


class _Encoder(nn.Module):
    config: TowerConfig

    @nn.compact
    def __call__(self, x: Float[Array, "B S F"]) -> Float[Array, "B S F"]:
        for number in range(self.config.num_hidden_layers):
            x = _Layer(self.config, name=f"layers_{number}")(x)
        return x


class _Pooling(nn.Module):
    config: TowerConfig

    @nn.compact
    def __call__(self, x: Float[Array, "B S F"]) -> Float[Array, "B F"]:
        query = jnp.tile(self.param("probe", zeros, (1, 1, x.shape[-1])), (len(x), 1, 1))
        pooled = _Attention(self.config, name="attention")(query, x)[:, 0]
        return pooled + _Mlp(self.config, name="mlp")(_Norm(self.config, name="layernorm")(pooled))
