"""Builds a `Scene` from arrays that came from elsewhere, such as a user's own network."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Bool, Float

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.facts import EventKind, Geometry
from dcl_jax.scene import CERTAIN, NO_OBJECT, Events, Scene, end_frame, observed_counterfactual
from dcl_visa.errors import InputError

_NOWHERE = 0.5  # Every centre of a scene that has no tracks.
_OF_SPEED = (
    "get_direction",
    "get_fastest",
    "get_slowest",
    "get_longest",
    "filter_going",
    "filter_faster",
    "filter_slow",
    "filter_speeding",
    "filter_changing",
    "filter_ending",
    "filter_longer",
)
_FAR_OUTSIDE = 2.0  # In images, from the middle.


def make_scene(
    vocabulary: Vocabulary,
    attributes: Float[ArrayLike, "N C"],
    *,
    present: Bool[ArrayLike, " N"] | None = None,
    centers: Float[ArrayLike, "N T 2"] | None = None,
    visible: Bool[ArrayLike, "N T"] | None = None,
    motion: Float[ArrayLike, "N T M"] | None = None,
    events: Events | None = None,
    counterfactual: Float[ArrayLike, "N N N"] | None = None,
    geometry: Geometry | None = None,
) -> Scene:
    """Checks the arrays' shapes, and fills in those that are left out. It works under `jit`, `vmap` and `grad`.

    Args:
        vocabulary: Gives the meaning of the axes C and M.
        attributes: Each object's logit for each of `vocabulary.concepts`.
        present: False for the last objects if they are padding. By default there is none.
        centers: x and y in each frame, as fractions of the image. Only the dynamics and the tracks need them.
        visible: By default, every object is in view throughout. With no array over time, there is one frame.
        motion: A logit for each of `vocabulary.motion_names`. By default, none of them holds.
        events: Entries, exits and collisions. A start and an end are added, unless they are there.
        counterfactual: See `Scene`. By default, removing an object cancels its collisions and leaves the rest.
        geometry: Another scene's, if it has one.

    Returns:
        The scene, for `execute` or for a model's methods.

    Raises:
        InputError: If an array's shape does not fit the others' or the vocabulary.
    """
    timed = [jnp.asarray(array) for array in (centers, visible, motion) if array is not None]
    if jnp.asarray(attributes).ndim > 2:
        raise InputError("make_scene takes one video's attributes, of the shape (N, C). Map it over a batch with vmap.")
    n = _length(attributes)
    t = timed[0].shape[1] if timed and timed[0].ndim > 1 else 1
    if not (e := _length(events.kinds) if events else 0):
        events = None
    elif not timed:
        raise InputError("A scene with events needs a length, to tell the observed from the predicted. Give `visible`.")

    def checked(name: str, array: Any, default: Any, *shape: int) -> Any:
        """It takes the type of its default."""
        array = jnp.full(shape, default) if array is None else jnp.asarray(array, jnp.asarray(default).dtype)
        if array.shape != shape:
            raise InputError(f"A scene's {name} cannot have the shape {array.shape}. Give it the shape {shape}.")
        return array

    attributes = checked("attributes", attributes, 0.0, n, len(vocabulary.concepts))
    given = Events(
        kinds=checked("events.kinds", events and events.kinds, 0, e),
        objects=checked("events.objects", events and events.objects, 0, e, 2),
        frames=checked("events.frames", events and events.frames, 0, e),
        logits=checked("events.logits", events and events.logits, 0.0, e),
    )
    kinds = jnp.array([EventKind.START, EventKind.END])
    is_given = ((given.kinds == kinds[:, None]) & (given.logits > 0)).any(1)
    bounds = Events(kinds, jnp.full((2, 2), NO_OBJECT), jnp.array([0, t - 1]), jnp.where(is_given, -CERTAIN, CERTAIN))
    events = jax.tree.map(lambda *parts: jnp.concatenate(parts), given, bounds)
    if counterfactual is None:
        counterfactual = observed_counterfactual(events, n)
    present = checked("present", present, True, n)
    return Scene(
        present=present,
        attributes=attributes,
        centers=checked("centers", centers, _NOWHERE, n, t, 2),
        visible=checked("visible", visible, True, n, t) & present[:, None],
        motion=checked("motion", motion, -CERTAIN, n, t, len(vocabulary.motions)),
        events=events,
        counterfactual=checked("counterfactual", counterfactual, 0.0, n, n, n),
        geometry=geometry,
    )


def check_values(scene: Scene, vocabulary: Vocabulary) -> None:
    """On the host: refuses a user's scene that would be misread."""
    arrays: Any = scene
    events, count = arrays.events, int(arrays.present.sum())
    real = events.logits > -CERTAIN
    kinds, objects = events.kinds[real], events.objects[real]
    partners = np.select([kinds == EventKind.COLLISION, kinds >= EventKind.IN], [2, 1])
    takes_part = np.arange(2) < partners[:, None]
    rules = {
        "must be one scene, with no batch axis": lambda: arrays.present.ndim == 1,
        "must have a score for each of the model's concepts and motions": lambda: (
            (arrays.attributes.shape[-1], arrays.motion.shape[-1])
            == (len(vocabulary.concepts), len(vocabulary.motions))
        ),
        "must hold only finite numbers": lambda: all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(scene)),
        "must have its padding after its real objects": lambda: arrays.present[:count].all(),
        "must have events of known kinds, with one start and one end": lambda: (
            np.isin(kinds, list(EventKind)).all() and sorted(kinds[partners == 0]) == [EventKind.START, EventKind.END]
        ),
        "must name two real objects in a collision, and one and then -1 in an entry or an exit": lambda: (
            np.where(takes_part, (objects >= 0) & (objects < count), objects == NO_OBJECT).all()
            and (objects[:, 0] != objects[:, 1])[partners == 2].all()
        ),
        "must have its centers in fractions of the image, not in pixels": lambda: (
            abs(arrays.centers[arrays.visible] - 0.5) < _FAR_OUTSIDE
        ).all(),
        "must have no event before frame 0": lambda: (events.frames[real] >= 0).all(),
    }
    for rule, holds in rules.items():
        if not holds():
            raise InputError(f"The scene {rule}. Correct its arrays.")


def check_answerable(
    scene: Scene, program: Sequence[str], vocabulary: Vocabulary, measures: bool, predicts: bool
) -> None:
    """Refuses a program that needs what a user's scene leaves out.

    With `measures`, the program reads places or speeds. With `predicts`, the dynamics are about to run.
    """
    arrays: Any = scene
    of_motion = {"motion_events", "filter_moving_without", *(f"filter_{name}" for name in vocabulary.motion_names)}
    if measures and (arrays.centers[arrays.visible] == _NOWHERE).all() and arrays.visible.any():
        raise InputError("The question is about a place or a speed, and the scene has no tracks. Give `centers`.")
    is_of_motion = any(token in of_motion or token.startswith(_OF_SPEED) for token in program)
    if is_of_motion and arrays.motion.size and (arrays.motion <= -CERTAIN).all():
        raise InputError("The question is about motion, and the scene has none. Give `motion`.")
    if not predicts:
        return
    events, count = arrays.events, len(arrays.present)
    has_future = (events.frames[events.logits > -CERTAIN] > end_frame(scene)).any()
    if has_future or not np.allclose(arrays.counterfactual, observed_counterfactual(events, count)):
        raise InputError(
            "The scene has future events or a `counterfactual`, which the model's dynamics would replace. To use "
            'yours, load the model with route="observed". To use the model\'s, leave them out of make_scene.'
        )
    if arrays.visible.any(1).sum() > 1 and np.ptp(arrays.centers[arrays.visible]) == 0:
        raise InputError("The question needs the dynamics, and the scene has no tracks. Give `centers`.")


def _length(array: Any) -> int:
    return next(iter(jnp.asarray(array).shape), 0)
