"""A pinhole camera that looks down at the origin of the ground plane."""

import dataclasses
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

Points = Any  # A NumPy or a JAX array.


def _namespace(number: Any) -> Any:
    """JAX's for one of its scalars, and else NumPy. The generators use this module, and do not import JAX."""
    return number.__array_namespace__() if hasattr(number, "__array_namespace__") else np


@dataclasses.dataclass(frozen=True)
class Camera:
    """The defaults are CLEVRER's. World +x points at the viewer, +y to the right of the image and +z up.

    Under `jit`, the fields may be JAX scalars.
    """

    distance: float = 5.0
    elevation_degrees: float = 30.0
    focal_length: float = 525.0
    width: int = 480
    height: int = 320

    @property
    def axes(self) -> Float[np.ndarray, "3 3"]:
        """The world directions of image right, image down and the line of sight, as rows."""
        xp = _namespace(self.elevation_degrees)
        sin, cos = xp.sin(xp.radians(self.elevation_degrees)), xp.cos(xp.radians(self.elevation_degrees))
        return xp.array([[0.0, 1.0, 0.0], [sin, 0.0, -cos], [-cos, 0.0, -sin]])

    @property
    def position(self) -> Float[np.ndarray, " 3"]:
        return -self.distance * self.axes[2]

    @property
    def size(self) -> Float[np.ndarray, " 2"]:
        return _namespace(self.width).array([self.width, self.height], float)

    def depth(self, points: Float[Points, "... 3"]) -> Float[Points, "..."]:
        return (points - self.position) @ self.axes[2]

    def project(self, points: Float[np.ndarray, "... 3"]) -> Float[np.ndarray, "... 2"]:
        """Gives pixel coordinates, x to the right and y down."""
        local = (points - self.position) @ self.axes.T
        return self.focal_length * local[..., :2] / local[..., 2:] + self.size / 2

    def lift(self, pixels: Float[Points, "... 2"], z: float) -> Float[Points, "... 3"]:
        """Gives the points at height `z` that project to `pixels`. Above the horizon they are merely far away."""
        rays = (pixels - self.size / 2) / self.focal_length @ self.axes[:2] + self.axes[2]
        return self.position + rays * (z - self.position[2]) / rays[..., 2:].clip(max=-0.02)

    def sees(self, points: Float[np.ndarray, "... 3"], radius: float) -> Bool[np.ndarray, "..."]:
        """Tells whether a ball of this radius round each point is partly in view."""
        local = (points - self.position) @ self.axes.T
        slopes = self.size / 2 / self.focal_length
        outside = (np.abs(local[..., :2]) - slopes * local[..., 2:]) / np.hypot(1, slopes)
        return np.all(outside < radius, axis=-1)
