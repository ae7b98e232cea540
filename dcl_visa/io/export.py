"""A portable model folder: weights in safetensors, and all else that is needed to use them in JSON."""

import dataclasses
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from etils import epath
from flax import traverse_util
from jaxtyping import PyTree

from dcl_visa.errors import InputError
from dcl_visa.io import buckets, files, versions

MANIFEST = "model.json"
MODEL, CONFIG = "model", "config.json"  # In a workdir.
_FIELDS = {"kind": str, "weights": str, "config": dict, "metadata": dict}


@dataclasses.dataclass(frozen=True)
class StoredModel:
    config: dict[str, Any]
    metadata: dict[str, Any]  # What else training produced, such as the vocabulary.
    params: PyTree  # Nested dictionaries of NumPy arrays.


def save_model(
    folder: files.PathLike, *, kind: str, config: dict[str, Any], metadata: dict[str, Any], params: PyTree
) -> None:
    """Writes or replaces a model. The manifest goes last and names its weights, so a kill leaves a whole model.

    Args:
        folder: Where the model goes, on a disk or in a bucket.
        kind: Which model this is, such as "dcl".
        config: The JSON settings that rebuild it.
        metadata: Any other JSON that it needs.
        params: Its weights, as nested dictionaries.
    """
    root = epath.Path(folder)
    data = safetensors.numpy.save({name: np.asarray(leaf, order="C") for name, leaf in named_leaves(params).items()})
    weights = _weights_name(data)
    files.write_bytes(root / weights, data)
    header = {**versions.stamp("model"), "kind": kind, "weights": weights}
    files.write_json(root / MANIFEST, {**header, "config": config, "metadata": metadata})
    for path in root.iterdir():
        if path.match("weights-*.safetensors") and path.name != weights:
            path.unlink()


def load_model(folder: files.PathLike, *, kind: str) -> StoredModel:
    """Reads a model, and changes no file.

    Args:
        folder: An exported model, or a finished workdir.
        kind: As given to `save_model`. A model of another kind is refused.

    Returns:
        What was saved, with the config migrated to this release's form and defaults.
    """
    with buckets.explaining_errors(buckets.local(folder)):
        root = _model_folder(epath.Path(folder))
        manifest = files.read_json(root / MANIFEST)
    version = versions.check_version("model", manifest, root / MANIFEST)
    if not all(isinstance(manifest.get(name), type_) for name, type_ in _FIELDS.items()):
        raise InputError(f"{root / MANIFEST} does not describe a dcl-visa model. Give a workdir or its model/.")
    if manifest["kind"] != kind:
        raise InputError(f'{root} holds a "{manifest["kind"]}" model. Give a "{kind}" model.')
    path = root / manifest["weights"]
    with files.reading(path) as file:
        data = file.read()
    if _weights_name(data) != manifest["weights"]:
        raise InputError(f"{path} is damaged: its checksum differs. Copy the model again.")
    params = traverse_util.unflatten_dict(safetensors.numpy.load(data), sep="/")
    config = versions.with_new_defaults({"model": versions.migrate_config(manifest["config"])}, version)["model"]
    return StoredModel(config, manifest["metadata"], params)


def check_shapes(params: PyTree, expected: PyTree, where: object) -> None:
    """Refuses weights whose names or shapes differ from `expected`, which may come from `jax.eval_shape`."""
    found, wanted = ({name: np.shape(leaf) for name, leaf in named_leaves(tree).items()} for tree in (params, expected))
    for name in wanted | found:
        if found.get(name) != wanted.get(name):
            raise InputError(
                f"{where} does not fit the model: {name} is {found.get(name, 'absent')} there, and should be "
                f"{wanted.get(name, 'absent')}. Use weights that were trained with the same config and vocabulary."
            )


def named_leaves(tree: PyTree) -> dict[str, Any]:
    """The leaves in JAX's order, under names such as "encoder/Dense_0/kernel"."""
    leaves = jax.tree_util.tree_leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="/"): leaf for path, leaf in leaves}


def _weights_name(data: bytes) -> str:
    return f"weights-{files.fingerprint(data)}.safetensors"


def _model_folder(folder: epath.Path) -> epath.Path:
    for candidate in (folder, folder / MODEL):
        if (candidate / MANIFEST).exists():
            return candidate
    if not folder.exists():
        raise InputError(f"{folder}: no such folder. Give a workdir or an exported model.")
    if (folder / CONFIG).exists():
        raise InputError(f"{folder} has no model yet: its training is unfinished. Run the same train command again.")
    raise InputError(f"{folder} is not a model: it holds no {MANIFEST}. Give a workdir or an exported model.")
