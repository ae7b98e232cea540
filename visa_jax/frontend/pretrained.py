"""Pretrained vision models, through transformers and PyTorch. Each reads upright RGB frames."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, UInt8
from PIL import Image

from dcl_visa.errors import InputError
from dcl_visa.extras import require
from dcl_visa.runtime import is_kept_to_cpu
from visa_jax.data.labels import plain_label

Frames = UInt8[np.ndarray, "T H W 3"]
Labels = dict[str, float]  # Each with its probability.
_MIN_OBJECT, _MIN_ACTION = 0.5, 0.1


class _Pretrained:
    def __init__(self, name: str, kind: str, setting: str) -> None:
        self._torch, transformers = require("torch", "video"), require("transformers", "video")
        transformers.logging.set_verbosity(logging.ERROR)
        transformers.logging.disable_progress_bar()
        safe = {"trust_remote_code": False}  # With safetensors, no file of a model runs code.
        try:
            self._model, report = getattr(transformers, kind).from_pretrained(
                name, use_safetensors=True, output_loading_info=True, **safe
            )
            self._processor = transformers.AutoImageProcessor.from_pretrained(name, **safe)
            # The library would draw these at random, and say little of it.
            if untrained := sorted(key for key in report["missing_keys"] if "pooler" not in key):
                raise ValueError(f"it has no weights for {untrained[0]}")
        except Exception as error:  # The library raises its own types, the hub's and PyTorch's.
            cause = str(error).strip().partition("\n")[0][:200]
            raise InputError(
                f"The model {name} cannot be loaded ({cause}). Check the name and the network, give its folder, "
                f"or change model.frontend.pixels.{setting}."
            ) from None
        on_gpu = not is_kept_to_cpu() and self._torch.cuda.is_available()
        self._model.to("cuda" if on_gpu else "cpu", self._torch.float32).eval()

    def _run(self, function: Any, images: Any, **options: Any) -> Any:
        inputs = self._processor(images, return_tensors="pt", **options).to(self._model.device)
        with self._torch.inference_mode():
            return function(**inputs)

    def _run_uncropped(self, function: Any, frames: Frames) -> Any:
        """The usual crop to the middle would hide half of a wide frame, so the frame is squeezed."""
        sizes = [getattr(self._processor, name, None) or {} for name in ("crop_size", "size")]
        side: Any = next((size.get(key) for size in sizes for key in ("height", "shortest_edge") if size.get(key)), 224)
        images = [Image.fromarray(frame).resize((side, side), Image.Resampling.BICUBIC) for frame in frames]
        return self._run(function, images, do_resize=False, do_center_crop=False)

    def _labels(self, numbers: Sequence[int], scores: Sequence[float]) -> Labels:
        """A label that is found several times keeps its best score."""
        names = self._model.config.id2label
        return {
            plain_label(names[number]): round(score, 3) for score, number in sorted(zip(scores, numbers, strict=True))
        }


class FrameEncoder(_Pretrained):
    def __init__(self, name: str) -> None:
        super().__init__(name, "AutoModel", "features")

    def __call__(self, frames: Frames) -> Float[np.ndarray, "T F"]:
        if hasattr(self._model, "get_image_features"):  # CLIP and its kind.
            vectors = self._run_uncropped(self._model.get_image_features, frames).pooler_output
        else:
            states = self._run_uncropped(self._model, frames).last_hidden_state
            vectors = states[:, 0] if states.ndim == 3 else states.mean((2, 3))
        return vectors.cpu().numpy()


class ObjectDetector(_Pretrained):
    def __init__(self, name: str) -> None:
        super().__init__(name, "AutoModelForObjectDetection", "objects")

    def __call__(self, frames: Frames) -> Labels:
        """Those in the middle frame. A detector that takes any size gets the frame as it is, and not enlarged."""
        image = Image.fromarray(frames[len(frames) // 2])
        outputs = self._run(self._model, image, do_resize=not self._processor.size.get("shortest_edge"))
        found = self._processor.post_process_object_detection(outputs, threshold=_MIN_OBJECT)[0]
        return self._labels(found["labels"].tolist(), found["scores"].tolist())


class ActionRecognizer(_Pretrained):
    def __init__(self, name: str) -> None:
        super().__init__(name, "AutoModelForVideoClassification", "actions")

    def __call__(self, frames: Frames) -> Labels:
        count = self._model.config.num_frames
        picks = (2 * np.arange(count) + 1) * len(frames) // (2 * count)
        scores = self._run_uncropped(self._model, frames[picks]).logits[0].softmax(0).cpu().numpy()
        likely = np.flatnonzero(scores >= _MIN_ACTION)
        return self._labels(likely.tolist(), scores[likely].tolist())
