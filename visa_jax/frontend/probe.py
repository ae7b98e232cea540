"""The probe, which stands in for detectors: a linear map from a video's features to labels and to sentence vectors."""

import dataclasses
from typing import Annotated, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from pydantic import Field
from scipy.ndimage import gaussian_filter1d

# The widths of the two filters along time, as shares of a usual moment.
_SMOOTHING, _CHANGE = 0.15, 0.4
_SCENE_WEIGHT = 0.3  # A video shows its scene only once, so those features need more of the penalty.


@dataclasses.dataclass(frozen=True)
class ProbeConfig:
    labels: int = 512  # The commonest are kept.
    folds: Annotated[int, Field(ge=2)] = 10
    penalty: Annotated[float, Field(ge=1)] = 1000.0  # Of the ridge regression. It weighs as much as so many videos.


class ProbeInputs(NamedTuple):
    """Makes what the probe reads: the scene, how a segment differs from it, and how the picture is changing."""

    center: Float[np.ndarray, " F"]  # The training videos' mean.
    seconds: Float[np.ndarray, " 2"]  # Of the median moment, and of the longest video.

    def __call__(self, segments: Float[np.ndarray, "T F"], duration: float) -> Float[np.ndarray, "T 3*F"]:
        moment, scene = np.clip(self.seconds / duration, 0, 1) * len(segments)
        means = _moving_means(segments, max(round(scene), 1))
        smooth = gaussian_filter1d(segments - means, max(_SMOOTHING * moment, 0.1), 0, mode="nearest")
        # One frame cannot tell opening from closing. The direction of change can.
        width = max(_CHANGE * moment, 0.5)
        change = 2 * width * gaussian_filter1d(segments - means, width, 0, order=1, mode="nearest")
        return np.hstack([smooth, change, _SCENE_WEIGHT * (means - self.center)], dtype=np.float32)


class Probe(NamedTuple):
    """A label is its kind and its text, such as "action open", "patient door" or "event open door"."""

    labels: tuple[str, ...]
    inputs: ProbeInputs
    weights: Float[np.ndarray, "3*F L+D"]
    known: Bool[np.ndarray, " L"]  # An out-of-fold probe lacks the labels that its videos show too seldom.

    def __call__(
        self, segments: Float[np.ndarray, "T F"], duration: float
    ) -> tuple[Float[np.ndarray, "T L"], Float[np.ndarray, "T D"]]:
        """Each segment's score for each label, about 0 where it is no likelier than usual, and its embedding."""
        outputs = self.inputs(segments, duration) @ self.weights
        return outputs[:, : len(self.labels)], outputs[:, len(self.labels) :]

    def arrays(self) -> dict[str, np.ndarray]:
        return {**self.inputs._asdict(), "weights": self.weights}

    @classmethod
    def from_arrays(cls, labels: tuple[str, ...], arrays: dict[str, np.ndarray]) -> "Probe":
        return cls(
            labels, ProbeInputs(arrays["center"], arrays["seconds"]), arrays["weights"], np.ones(len(labels), bool)
        )


def blank_probe(features: int, outputs: int) -> dict[str, np.ndarray]:
    """Arrays of the shapes that `Probe.arrays` gives."""
    return {"center": np.zeros(features), "seconds": np.zeros(2), "weights": np.zeros((3 * features, outputs))}


def _moving_means(rows: Float[np.ndarray, "T F"], size: int) -> Float[np.ndarray, "T F"]:
    """Over the `size` rows nearest to each."""
    sums = np.cumsum(np.pad(rows, ((1, 0), (0, 0))), 0, float)
    starts = np.clip(np.arange(len(rows)) - size // 2, 0, len(rows) - size)
    return ((sums[starts + size] - sums[starts]) / size).astype(np.float32)
