"""The rules of the layout that import-linter and ruff cannot hold."""

import ast
import pathlib
import tomllib

import pytest

ROOT = pathlib.Path(__file__).parents[1]
SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
FOLDERS = {
    ".".join([package, *path.parent.relative_to(ROOT / folder).parts]): path.parent
    for package, folder in SETUPTOOLS["package-dir"].items()
    for path in (ROOT / folder).rglob("*.py")
}


def test_the_wheel_lists_every_package():
    assert set(FOLDERS) == set(SETUPTOOLS["packages"])


@pytest.mark.parametrize("package", ["dcl_visa", "dcl_jax", "visa_jax", "data_prep"])
def test_a_package_has_at_most_eight_modules_at_its_top_level(package):
    assert 0 < len(list((ROOT / package).glob("*.py"))) <= 8


def test_every_folder_and_module_has_a_docstring():
    paths = {path for folder in FOLDERS.values() for path in (folder / "__init__.py", *folder.glob("*.py"))}
    assert not [path for path in paths if not ast.get_docstring(ast.parse(path.read_text()))]
