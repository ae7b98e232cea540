"""One stage's training state in Orbax. It is stored as NumPy arrays, so it restores on any number of devices."""

from typing import Any, Self

import jax
import orbax.checkpoint as ocp
from etils import epath
from jaxtyping import PyTree

from dcl_visa import export, workdir
from dcl_visa.errors import InputError


class Checkpoints:
    """Keeps the latest checkpoint, and drops it only once the next is whole. Reading changes no file."""

    def __init__(self, folder: epath.Path, settings: dict[str, Any]) -> None:
        """`settings` are the JSON values that a run must share with a checkpoint to resume from it."""
        self._folder = folder
        self._settings = settings
        folder.mkdir(parents=True, exist_ok=True)
        options = ocp.CheckpointManagerOptions(max_to_keep=1, enable_async_checkpointing=False)
        self._manager = ocp.CheckpointManager(folder, options=options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._manager.close()

    def save(self, step: int, state: PyTree) -> None:
        items = ocp.args.Composite(
            state=ocp.args.PyTreeSave(export.named_leaves(state)), settings=ocp.args.JsonSave(self._settings)
        )
        self._manager.save(step, args=items, force=True)

    def restore(self, expected: PyTree) -> PyTree | None:
        """The latest state, if there is one. It must have the shapes of `expected`."""
        step = self._manager.latest_step()
        if step is None:
            return None
        where = self._folder / str(step)
        # With no target given, Orbax returns the stored shapes, which can then be checked.
        items = ocp.args.Composite(state=ocp.args.PyTreeRestore(), settings=ocp.args.JsonRestore())
        try:
            stored = self._manager.restore(step, args=items)
        except Exception as error:  # Orbax and TensorStore raise many types, the bare one included.
            raise InputError(f"{where} is damaged. Delete {self._folder} to train this stage again.") from error
        workdir.check_same_settings(stored["settings"], self._settings, self._folder)
        export.check_shapes(stored["state"], expected, where)
        leaves = [stored["state"][name] for name in export.named_leaves(expected)]
        return jax.tree.unflatten(jax.tree.structure(expected), leaves)
