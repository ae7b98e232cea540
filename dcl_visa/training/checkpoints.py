"""One stage's training state in Orbax. It is stored as NumPy arrays, so it restores on any number of devices."""

from typing import Any, Self

import jax
import numpy as np
import orbax.checkpoint as ocp
from etils import epath
from jaxtyping import PyTree

from dcl_visa.errors import InputError
from dcl_visa.io import export, versions
from dcl_visa.training import hosts, parallel, workdir

Rows = list[dict[str, float]]  # The metrics of the steps that the log has no row for yet.


class Checkpoints:
    """Keeps the latest checkpoint, and drops it only once the next is whole. Reading changes no file.

    Only the lead host touches the folder, so the others need not see it.
    """

    def __init__(self, run_folder: epath.Path, stage: str, settings: dict[str, Any]) -> None:
        """`settings` are the JSON values that a run must share with a checkpoint to resume from it."""
        self._folder, self._settings = run_folder / workdir.CHECKPOINTS / stage, settings
        workdir.write_on_lead(run_folder, self._open)

    def _open(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        alone = ocp.options.MultiprocessingOptions(active_processes={0} if hosts.count() > 1 else None)
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1, enable_async_checkpointing=False, create=False, multiprocessing_options=alone
        )
        handlers = {
            "manifest": ocp.JsonCheckpointHandler(multiprocessing_options=alone),
            # With OCDBT, Orbax reads the folder's path as a pattern, and saves nothing under one with brackets.
            "state": ocp.PyTreeCheckpointHandler(use_ocdbt=False, use_zarr3=True, multiprocessing_options=alone),
        }
        self._manager = ocp.CheckpointManager(self._folder, options=options, item_handlers=handlers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if hosts.is_lead():
            self._manager.close()

    def save(self, step: int, state: PyTree, unlogged: Rows) -> None:
        """Only the lead host calls it."""
        manifest = versions.stamp("checkpoint") | {"settings": self._settings, "unlogged": unlogged}
        items = {"state": ocp.args.PyTreeSave(export.named_leaves(state)), "manifest": ocp.args.JsonSave(manifest)}
        self._manager.save(step, args=ocp.args.Composite(**items), force=True)

    def restore(self, expected: PyTree) -> tuple[PyTree, Rows] | None:
        """The latest state, if there is one. It must have the shapes of `expected`."""
        leaves = {name: np.zeros(leaf.shape, leaf.dtype) for name, leaf in export.named_leaves(expected).items()}
        unlogged = hosts.on_lead(lambda: self._read_into(leaves, expected))
        if unlogged is None:
            return None
        return jax.tree.unflatten(jax.tree.structure(expected), parallel.from_lead(list(leaves.values()))), unlogged

    def _read_into(self, leaves: dict[str, Any], expected: PyTree) -> Rows | None:
        step = self._manager.latest_step()
        if step is None:
            return None
        where = self._folder / str(step)

        def read(item: str, arguments: Any) -> Any:
            try:
                return self._manager.restore(step, args=ocp.args.Composite(**{item: arguments}))[item]
            except Exception as error:  # Orbax and TensorStore raise many types, the bare one included.
                raise InputError(f"{where} is damaged. Delete {self._folder} to train this stage again.") from error

        versions.check_version("checkpoint", manifest := read("manifest", ocp.args.JsonRestore()), where)
        workdir.check_same_settings(manifest["settings"], self._settings, self._folder)
        # With no target given, Orbax returns the stored shapes, which can then be checked.
        export.check_shapes(state := read("state", ocp.args.PyTreeRestore()), expected, where)
        leaves.update(state)
        return manifest["unlogged"]
