"""Finds objects by name in a frame, with OWL-ViT (Minderer et al., 2022). It needs the `video` extra."""

import functools
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from PIL import Image

from dcl_jax.perception.boxes import box_iou, box_sizes
from dcl_visa.errors import InputError
from dcl_visa.extras import require

MODEL, VARIABLE = "google/owlvit-base-patch32", "DCL_VISA_OBJECT_DETECTOR"
_MIN_SCORE = 0.02
_DUPLICATE_IOU = 0.3


@functools.cache
def _network(model: str) -> tuple[Any, Any, Any]:
    torch, transformers = require("torch", "video"), require("transformers", "video")
    try:
        network = transformers.OwlViTForObjectDetection.from_pretrained(model)
        return torch, transformers.AutoProcessor.from_pretrained(model), network.eval()
    except Exception as error:  # The hub's client raises many types.
        raise InputError(
            f"The detector {model} cannot be loaded ({type(error).__name__}). Check the network. Or copy its files "
            f"into a folder, and set {VARIABLE} to that."
        ) from None


def find_by_name(
    image: Image.Image, names: Sequence[str]
) -> tuple[Float[np.ndarray, "D 4"], Float[np.ndarray, "D names"]]:
    """Each object's box in pixels, and its score for each name."""
    torch, processor, network = _network(os.environ.get(VARIABLE, MODEL))
    inputs = processor(text=[[f"a {name}" for name in names]], images=image, truncation=True, return_tensors="pt")
    with torch.inference_mode():
        outputs = network(**inputs)
    scores, (middles, sides) = outputs.logits[0].sigmoid().numpy(), np.split(outputs.pred_boxes[0].numpy(), 2, 1)
    best = np.argsort(-scores.max(1), kind="stable")[: np.sum(scores.max(1) > _MIN_SCORE)]
    boxes = np.hstack([middles - sides / 2, middles + sides / 2])[best].clip(0, 1) * np.tile(image.size, 2)
    distinct = ~np.tril(box_iou(boxes[:, None], boxes) > _DUPLICATE_IOU, -1).any(1) & (box_sizes(boxes).min(-1) > 2)
    return boxes[distinct], scores[best][distinct]
