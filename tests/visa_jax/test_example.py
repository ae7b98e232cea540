"""The example that uses VISA's correspondence inside another model."""

import ast
import pathlib
import re
import runpy

import visa_jax

EXAMPLE = pathlib.Path(__file__).parents[2] / "examples" / "visa_correspondence.py"


def test_the_example_learns_the_photo_and_the_words_of_its_regions(capsys):
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    photos, regions = map(int, re.findall(r"for (\d+)%", capsys.readouterr().out))
    assert photos > 90 and regions > 90


def test_the_example_imports_only_public_names():
    imports = [node for node in ast.walk(ast.parse(EXAMPLE.read_text())) if isinstance(node, ast.ImportFrom)]
    (ours,) = (node for node in imports if node.module.startswith(("visa_jax", "dcl_")))
    assert ours.module == "visa_jax" and {alias.name for alias in ours.names} <= set(visa_jax.__all__)
