"""Ray-traces one body in any pose, or its shadow, on a small grid of rays."""

from typing import Any

import jax.numpy as jnp
from flax import struct
from jaxtyping import Float

from ..clevrer.shading import NEWTON_STEPS, Field, Vector, srgb

_SHADOW_SAMPLES = -1.2, -0.6, 0.0, 0.6, 1.2  # Along a shadow ray, in radii from where it is nearest to the centre.


class Lights(struct.PyTreeNode):
    """Distant lamps, the first of them the strongest. A lit matte face has a radiance of about its albedo."""

    directions: Float[Any, "lamps 3"]
    diffuse: Float[Any, " lamps"]
    glint: Float[Any, " lamps"]
    shadow: Float[Any, " 2"]  # How much each of the first two lamps' shadows darkens the floor.
    penumbra: Float[Any, ""]
    contact_shadow: Float[Any, ""]
    ambient: Float[Any, ""]
    floor: Float[Any, " 3"]  # This and the sky are what metal reflects.
    sky: Float[Any, ""]
    horizon: Float[Any, ""]  # The sine of the elevation at which one fades into the other.
    flatness: Float[Any, ""]  # At 1 nothing is shaded, as in a diagram.


class Solid(struct.PyTreeNode):
    """A square with rounded corners, extruded with rounded edges. Its lengths are in radii."""

    center: Float[Any, " 3"]
    axes: Float[Any, "3 3"]  # As rows.
    radius: Float[Any, ""]
    half_height: Float[Any, ""]
    corner: Float[Any, ""]
    edge: Float[Any, ""]
    albedo: Float[Any, " 3"]
    metal: Float[Any, ""]
    gloss: Float[Any, ""]  # The strength of the white highlights on what is not metal.
    roughness: Float[Any, ""]
    band: Float[Any, ""]  # Further than this from its equator, it is white.


def _local(solid: Solid, vector: Vector) -> Vector:
    return Vector(*(vector @ Vector(*axis) for axis in solid.axes))


def _surface(solid: Solid, point: Vector) -> tuple[Field, Vector]:
    """The distance to the solid and its gradient, in the solid's own frame."""
    halves = 1 - solid.corner, 1 - solid.corner, solid.half_height - solid.edge
    x, y, z = (value - jnp.clip(value, -half, half) for value, half in zip(point, halves, strict=True))
    outward = jnp.maximum(1 - (solid.corner - solid.edge) / jnp.sqrt(x * x + y * y + 1e-12), 0)
    offset = Vector(x * outward, y * outward, z)
    length = jnp.sqrt(offset @ offset + 1e-12)
    return length - solid.edge, offset * (1 / length)


def draw_solid(solid: Solid, lights: Lights, eye: Vector, rays: Vector) -> tuple[Field, ...]:
    """Gives sRGB colour, multiplied by coverage, and coverage."""
    origin, local = _local(solid, eye - Vector(*solid.center)) * (1 / solid.radius), _local(solid, rays)
    travel = jnp.sqrt(origin @ origin) - 2
    for _ in range(NEWTON_STEPS):
        distance, normals = _surface(solid, origin + local * travel)
        travel += distance / jnp.maximum(-(normals @ local), 0.05)
    coverage, points = (distance < 0.01).astype(float), eye + rays * (travel * solid.radius)
    is_white = abs((origin + local * travel).z) > solid.band
    normals = Vector(*(normals @ Vector(*column) for column in solid.axes.T))
    reflected = rays - normals * (2 * (rays @ normals))

    matte = lights.ambient * jnp.minimum(0.6 + 5 * points.z, 1)
    glints: Field = jnp.zeros_like(matte)
    for direction, diffuse, glint in zip(lights.directions, lights.diffuse, lights.glint, strict=True):
        matte += diffuse * jnp.maximum(normals @ Vector(*direction), 0)
        glints += glint / (1 + (1 - reflected @ Vector(*direction)) / solid.roughness) ** 2
    matte += lights.flatness * (1 - matte)
    # Metal mirrors the floor, with its own shadow on it, up to the horizon.
    x, y, _ = points + reflected * (points.z / jnp.maximum(-reflected.z, 1e-3)) - Vector(*solid.center)
    to_x, to_y, to_z = lights.directions[0]
    shade = 1 - 0.7 / (1 + ((x * x + y * y) / solid.radius**2) ** 2)
    x, y = x + to_x / to_z * solid.center[2], y + to_y / to_z * solid.center[2]
    shade *= 1 - lights.shadow[0] / (1 + ((x * x + y * y) / (1.7 * solid.radius**2)) ** 3)
    below = 1 / (1 + (jnp.maximum(reflected.z, 0) / lights.horizon) ** 2)

    def channel(albedo: Field, floor: Field) -> Field:
        mirror = lights.sky + (floor * shade - lights.sky) * below + glints
        plain = jnp.where(is_white, 0.8, albedo) * matte + solid.gloss * glints * (1 - lights.flatness)
        return srgb(jnp.where(solid.metal > 0, albedo * mirror + 0.02 * glints, plain) + 0.002)

    return *(Vector(*map(channel, solid.albedo, lights.floor)) * coverage), coverage


def draw_shadow(solid: Solid, lights: Lights, eye: Vector, rays: Vector) -> tuple[Field, ...]:
    """Gives how much the solid darkens the floor."""
    point = _local(solid, eye - rays * (eye.z / rays.z) - Vector(*solid.center)) * (1 / solid.radius)
    light = 1 - lights.contact_shadow * jnp.clip(1 - _surface(solid, point)[0] / 0.7, 0, 1) ** 2
    for direction, shadow in zip(lights.directions, lights.shadow, strict=False):
        towards = _local(solid, Vector(*direction))
        nearest = jnp.maximum(-(point @ towards), 0)
        misses = [_surface(solid, point + towards * jnp.maximum(nearest + step, 0))[0] for step in _SHADOW_SAMPLES]
        miss = jnp.min(jnp.stack(misses), 0)
        light *= 1 - shadow * jnp.clip(1 - miss / (0.1 + lights.penumbra * jnp.minimum(nearest, 2)), 0, 1)
    return (1 - light,)
