"""Ray-traces one object, or its shadow, on a small grid of rays."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float

HALF_SIZE = 0.2
NEWTON_STEPS = 5
MIRROR_REACH = 1.1  # Neighbours fade out of reflections at this distance, so a lone resting object is traced once.

Field = Float[Array, "..."]  # One value, or one for each ray.


@dataclasses.dataclass(frozen=True)
class Vector:
    """A point, direction or colour. Separate components fuse into one loop over rays; a stacked array does not."""

    x: Field
    y: Field
    z: Field

    def __iter__(self) -> Iterator[Field]:
        return iter((self.x, self.y, self.z))

    def __add__(self, other: "Vector") -> "Vector":
        return Vector(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other: "Vector") -> "Vector":
        return Vector(self.x - other.x, self.y - other.y, self.z - other.z)

    def __mul__(self, scale: Field | float) -> "Vector":
        return Vector(self.x * scale, self.y * scale, self.z * scale)

    def __matmul__(self, other: "Vector") -> Field:
        return self.x * other.x + self.y * other.y + self.z * other.z

    def unit(self) -> "Vector":
        return self * (1 / jnp.sqrt(self @ self + 1e-12))

    def turned(self, cos: Field, sin: Field) -> "Vector":
        return Vector(cos * self.x - sin * self.y, sin * self.x + cos * self.y, self.z)


class Lighting(struct.PyTreeNode):
    """Radiances are linear, with 1 for white."""

    floor: Float[Any, ""]
    sky: Float[Any, ""]
    horizon: Float[Any, ""]  # The sine of the elevation at which the backdrop fades into the sky.
    near_horizon: Float[Any, ""]  # The same on the camera's side, where CLEVRER has no backdrop.
    tilt: Float[Any, ""]  # The horizon's slope from side to side: the floor ends on one, and curves up on the other.
    contact_shadow: Float[Any, ""]
    penumbra: Float[Any, ""]  # How fast a shadow's edge widens with distance.
    diffuse: Float[Any, " lamps"]
    glint: Float[Any, " lamps"]
    shadow: Float[Any, " lamps"]


class Solid(struct.PyTreeNode):
    """A cube, cylinder or sphere: a square with rounded corners, extruded with rounded edges."""

    center: Float[Any, " 3"]
    heading: Float[Any, " 2"]  # The cosine and sine of its turn about the vertical.
    corner: Float[Any, ""]
    edge: Float[Any, ""]
    albedo: Float[Any, " 3"]
    metal: Float[Any, ""]
    roughness: Float[Any, ""]
    brushing: Float[Any, ""]  # The strength of the radial sheen on a metal cylinder's lid.
    to_lamps: Float[Any, "lamps 3"]
    neighbors: Float[Any, "N 3"]
    neighbor_albedos: Float[Any, "N 3"]
    neighbor_strengths: Float[Any, " N"]


def _surface(solid: Solid, point: Vector) -> tuple[Field, Vector]:
    """Gives the distance to the solid and its gradient, in the solid's own frame."""
    flat, tall = HALF_SIZE - solid.corner, HALF_SIZE - solid.edge
    x, y, z = (value - jnp.clip(value, -half, half) for value, half in zip(point, (flat, flat, tall), strict=True))
    outward = jnp.maximum(1 - (solid.corner - solid.edge) / jnp.sqrt(x * x + y * y + 1e-12), 0)
    offset = Vector(x * outward, y * outward, z)
    length = jnp.sqrt(offset @ offset + 1e-12)
    return length - solid.edge, offset * (1 / length)


def _intersect(solid: Solid, eye: Vector, rays: Vector) -> tuple[Field, Vector, Vector]:
    """Gives coverage, points and normals. Distance to a convex solid is convex, so Newton's steps never overshoot."""
    cos, sin = solid.heading
    origin, local = (eye - Vector(*solid.center)).turned(cos, -sin), rays.turned(cos, -sin)
    travel = jnp.sqrt(origin @ origin) - 2 * HALF_SIZE
    for _ in range(NEWTON_STEPS):
        distance, normals = _surface(solid, origin + local * travel)
        travel += distance / jnp.maximum(-(normals @ local), 0.05)
    return (distance < 2e-3).astype(float), eye + rays * travel, normals.turned(cos, sin)


def _mirror(solid: Solid, lighting: Lighting, points: Vector, rays: Vector) -> Vector:
    """Gives the radiance that arrives against reflected rays: floor, backdrop, sky, lamps and neighbours."""
    x, y, _ = points + rays * (points.z / jnp.maximum(-rays.z, 1e-3)) - Vector(*solid.center)
    floor = lighting.floor * (1 - 0.6 / (1 + ((x * x + y * y) / 0.04) ** 2))
    horizon = lighting.horizon + (lighting.near_horizon - lighting.horizon) * jnp.clip(1.5 + 2 * rays.x, 0, 1)
    elevation = jnp.maximum(rays.z + lighting.tilt * rays.y, 0)
    radiance = lighting.sky + (floor - lighting.sky) / (1 + (elevation / horizon) ** 2)
    for to_lamp, glint in zip(solid.to_lamps, lighting.glint, strict=True):
        radiance += glint / (1 + (1 - rays @ Vector(*to_lamp)) / solid.roughness) ** 2
    color = Vector(radiance, radiance, radiance)
    for center, albedo, strength in zip(solid.neighbors, solid.neighbor_albedos, solid.neighbor_strengths, strict=True):
        offset = Vector(*center) - points
        along = jnp.maximum(offset @ rays, 0)
        inside = jnp.clip(25 * (0.07 - offset @ offset + along * along), 0, 1) * (along > 0)
        color += (Vector(*albedo) * (0.8 * lighting.floor) - color) * (inside * strength)
    return color


def draw_solid(solid: Solid, lighting: Lighting, eye: Vector, rays: Vector) -> tuple[Field, ...]:
    """Gives sRGB colour, multiplied by coverage, and coverage."""
    coverage, points, normals = _intersect(solid, eye, rays)
    matte = (0.66 - 0.3 * normals.z) * jnp.minimum(0.6 + 5 * points.z, 1)
    for to_lamp, diffuse in zip(solid.to_lamps, lighting.diffuse, strict=True):
        matte += diffuse * jnp.maximum(normals @ Vector(*to_lamp), 0)
    mirror = _mirror(solid, lighting, points, rays - normals * (2 * (rays @ normals)))
    x, y, _ = points - Vector(*solid.center)
    sheen = 1 + solid.brushing * (normals.z > 0.99) * (x * x - y * y + x * y) / (x * x + y * y + 1e-4)

    def channel(albedo: Field, reflected: Field) -> Field:
        # A little of a bright reflection is white, which bleaches the glints.
        metal = (albedo * sheen + 0.03 * jnp.minimum(reflected, 1)) * reflected
        return srgb(jnp.where(solid.metal > 0, metal, albedo * lighting.floor * matte + 0.002))

    return *(Vector(*map(channel, solid.albedo, mirror)) * coverage), coverage


def draw_shadow(solid: Solid, lighting: Lighting, eye: Vector, rays: Vector) -> tuple[Field, ...]:
    """Gives how much the solid darkens the floor. The solid counts as a ball here."""
    offset = Vector(*solid.center) - eye + rays * (eye.z / rays.z)
    radius = 0.27 - 0.22 * solid.edge - 0.1 * solid.corner
    squared = offset @ offset
    darkness = lighting.contact_shadow * (radius**2 / jnp.maximum(squared, radius**2)) ** 4
    for to_lamp, shadow in zip(solid.to_lamps, lighting.shadow, strict=True):
        along = jnp.maximum(offset @ Vector(*to_lamp), 0)
        miss = jnp.sqrt(jnp.maximum(squared - along * along, 0))
        darkness += shadow * jnp.clip(0.5 + (radius - miss) / (0.03 + lighting.penumbra * along), 0, 1)
    return (jnp.minimum(darkness, 1) * jnp.clip(3 - 3 * squared, 0, 1),)


def srgb(linear: Field) -> Field:
    """The sRGB curve, with x^(1/2.4) approximated by roots, which are much cheaper than a power."""
    half = jnp.sqrt(jax.lax.clamp(0.0, linear, 1.0))
    quarter = jnp.sqrt(half)
    return jnp.clip(0.585 * half + 0.783 * quarter - 0.368 * jnp.sqrt(quarter), 0, 1)
