"""The manual's links and paths exist, and the library page's code runs."""

import pathlib
import re
import shutil

import pytest

ROOT = pathlib.Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCE_FOLDERS = "dcl_visa|dcl_jax|visa_jax|data_prep|configs|benchmarks|examples|notebooks|tests|docs"

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def links(page):
    """Each relative link's file and anchor."""
    targets = (target.partition("#") for target in re.findall(r"\]\(([^)]+)\)", prose(page)) if "://" not in target)
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in targets]


def anchors(page):
    """As GitHub derives them from the headings."""
    headings = re.findall(r"(?m)^#+ (.+)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_to_files_and_headings(page):
    broken = [(path, name) for path, name in links(page) if not path.exists() or (name and name not in anchors(path))]
    assert not broken


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {path for path, _ in links(PAGES[0])}


@each_page
def test_source_paths_exist(page):
    paths = re.findall(rf"(?<![\w/.-])(?:{SOURCE_FOLDERS})/[\w/.-]*[\w/]", page.read_text())
    assert not [path for path in paths if not (ROOT / path).exists()]


@pytest.mark.slow
def test_the_library_page_runs_from_top_to_bottom(tmp_path, monkeypatch, world, model):
    """But for its last block, which trains a model and needs an experiment tracker."""
    *blocks, training = re.findall(r"(?ms)^```python\n(.*?)^```", (ROOT / "docs/library.md").read_text())
    shutil.copy(min(world.rglob("*.mp4")), tmp_path / "video.mp4")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("dcl_jax.load", lambda: model, raising=False)  # Other tests may have compiled it already.
    names = {}
    for number, block in enumerate(blocks, 1):
        exec(compile(block, f"library.md, block {number}", "exec"), names)
    assert "on_metrics" in training
