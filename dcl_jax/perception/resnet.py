"""ResNet-18 and ResNet-34 (He et al., 2016). Layers have timm's names, so that ImageNet weights can be imported."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from dcl_visa.training.rematerialization import kept

BLOCKS = {"resnet18": (2, 2, 2, 2), "resnet34": (3, 4, 6, 3)}
_MEAN, _SPREAD = 255 * np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)  # ImageNet's.


class Affine(nn.Module):
    """Takes the place of batch normalisation, whose statistics would tie a result to the device count."""

    initial_scale: float = 1.0

    @nn.compact
    def __call__(self, features: Float[Array, "... F"]) -> Float[Array, "... F"]:
        shape = features.shape[-1:]
        scale = self.param("scale", nn.initializers.constant(self.initial_scale), shape)
        return features * scale + self.param("bias", nn.initializers.zeros, shape)


class ResNet(nn.Module):
    """A feature map of pixels in the range 0 to 255. Three stages give the paper's stride of 16."""

    blocks: tuple[int, ...]  # In each stage.

    @nn.compact
    def __call__(self, images: Float[Array, "B H W 3"]) -> Float[Array, "B h w F"]:
        def conv(inputs: Array, width: int, size: int, stride: int, name: str) -> Array:
            he_normal = nn.initializers.he_normal()
            layer = nn.Conv(width, (size, size), stride, size // 2, use_bias=False, kernel_init=he_normal, name=name)
            return layer(inputs)

        features = nn.relu(Affine(name="bn1")(conv((images.astype(jnp.float32) - _MEAN) / _SPREAD, 64, 7, 2, "conv1")))
        features = kept(nn.max_pool(features, (3, 3), (2, 2), ((1, 1), (1, 1))))
        for stage, count in enumerate(self.blocks):
            for block in range(count):
                name, width, stride = f"layer{stage + 1}_{block}", 64 << stage, 2 if stage and not block else 1
                change = nn.relu(Affine(name=f"{name}_bn1")(conv(features, width, 3, stride, f"{name}_conv1")))
                # From zero, an untrained network stays in scale without normalisation.
                change = Affine(0.0, name=f"{name}_bn2")(conv(change, width, 3, 1, f"{name}_conv2"))
                if stride > 1:
                    features = Affine(name=f"{name}_downsample_1")(conv(features, width, 1, 2, f"{name}_downsample_0"))
                features = kept(nn.relu(features + change))
        return features
