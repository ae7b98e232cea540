"""The package as people get it: in a new environment, outside the checkout, and in the notebooks."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import types
import zipfile

import nbclient
import nbformat
import pytest
from processes import ROOT, add_spacy_model

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
FOLDERS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["package-dir"]
SOURCES = ["wheel", pytest.param("git", marks=pytest.mark.long)]
# A stand-in for Colab. Its runtime has TensorFlow, which must not be imported.
RUNTIME = {
    "google/colab/__init__.py": "",
    "google/colab/output.py": "",  # JAX imports it.
    "google/colab/drive.py": "import os\ndef mount(path): os.makedirs(f'{path}/MyDrive', exist_ok=True)",
    "google/colab/files.py": "def upload(): return {'my <b>clip.mp4': b''}",
    "tensorflow/__init__.py": "open('tensorflow was imported', 'w').close()\nraise ImportError",
}


def test_the_notebooks_are_committed_without_outputs():
    assert [path.stem for path in NOTEBOOKS] == ["dcl", "visa"]
    for path in NOTEBOOKS:
        nbformat.validate(notebook := nbformat.read(path, 4))
        assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


@pytest.mark.parametrize("module", ["dcl_jax.cli", "visa_jax.cli", "dcl_visa.data_prep.cli"])
@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_help_and_version_import_nothing_slow(module, flag):
    command = [sys.executable, "-X", "importtime", "-c", f"import {module} as cli; cli.main(['{flag}'])"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert re.match(r"usage: |\d+\.\d+\.\d+\n", done.stdout) and "dcl_visa.cli" in done.stderr
    assert not re.search(r"\| +(jax|numpy|av|etils)$", done.stderr, re.MULTILINE)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A user's folder, with modules named like two of ours, and an environment that has only JAX and a kernel."""
    base = tmp_path_factory.mktemp("user")
    for name in FOLDERS.values():
        shutil.copytree(ROOT / name, base / "source" / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, base / "source")
    for arguments in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit -m source"):
        subprocess.run(["git", *arguments.split()], cwd=base / "source", check=True, capture_output=True)
    (folder := base / "work" / "configs").mkdir(parents=True)
    for path in (folder / "__init__.py", folder.with_name("data_prep.py")):
        path.write_text("raise RuntimeError('This is the user\\'s own.')")
    subprocess.run([sys.executable, "-m", "venv", base / "venv"], check=True)
    constraints = f"{os.environ.get('PIP_CONSTRAINT', '')} {(ROOT / 'constraints.txt').as_uri()}"
    settings = {"PIP_CONSTRAINT": constraints.strip(), "PIP_COMPILE": "0", "XDG_CACHE_HOME": str(base / "cache")}
    environment = os.environ | settings | {"PYTHONPATH": str(folder.parent)}

    def run(program, *arguments, status=0):
        command = [base / "venv" / "bin" / program, *map(str, arguments)]
        done = subprocess.run(command, cwd=folder.parent, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stderr[-3000:]
        return done.stderr if status else done.stdout

    run("pip", "install", "jax", "ipykernel")
    run("pip", "wheel", "--no-deps", "--wheel-dir", base, base / "source")
    site = run("python", "-c", "import sysconfig; print(sysconfig.get_path('purelib'))").strip()
    sources = {"wheel": str(next(base.glob("*.whl"))), "git": f"git+{(base / 'source').as_uri()}"}
    return types.SimpleNamespace(
        base=base, folder=folder.parent, run=run, environment=environment, site=base / site, sources=sources
    )


def run_twice(home, name, monkeypatch, **parameters):
    """Runs each cell two times, as in Colab, and gives the pages that the second times show."""
    notebook, jax_before = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4), sorted(home.site.glob("jax*-info"))
    sources = ["import google.colab", *(cell.source for cell in notebook.cells if cell.cell_type == "code")]
    for key, value in parameters.items():
        sources = [re.sub(rf"(?m)^{key} = .*# @param.*", f"{key} = {value!r}", source) for source in sources]
    # The second time, training finds its run on Drive and no data, as in a new runtime.
    twice = (text for source in sources for text in (source, "!rm -r data\n" * ("load_config" in source) + source))
    notebook.cells = list(map(nbformat.v4.new_code_cell, twice))
    for path, text in RUNTIME.items():
        (home.site / path).parent.mkdir(parents=True, exist_ok=True)
        (home.site / path).write_text(text)
    (kernel := home.base / "kernels" / "user").mkdir(parents=True, exist_ok=True)
    argv = [str(home.base / "venv/bin/python"), "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    (kernel / "kernel.json").write_text(json.dumps({"argv": argv, "display_name": "user", "language": "python"}))
    monkeypatch.setenv("JUPYTER_PATH", str(home.base))
    client = nbclient.NotebookClient(notebook, kernel_name="user", resources={"metadata": {"path": str(home.folder)}})
    client.execute(env=home.environment)
    assert not (home.folder / "tensorflow was imported").exists()
    assert set(jax_before) <= set(home.site.glob("jax*-info"))
    outputs = (output.get("data", {}) for cell in notebook.cells[1::2] for output in cell.outputs)
    return [data["text/html"] for data in outputs if "text/html" in data]


@pytest.mark.slow
class TestANewEnvironment:
    """The tests share one, and those that add extras come last."""

    @pytest.fixture(params=SOURCES)
    def installed(self, home, request):
        home.run("pip", "uninstall", "--yes", "dcl-visa")
        home.run("pip", "install", home.sources[request.param])
        return f"runs/{request.param}"

    @pytest.mark.long
    def test_both_smoke_configs_train(self, home, installed):
        for command, config, split in (("dcl-jax", "dcl_small", "test"), ("visa-jax", "visa_small", "novel_word")):
            output = home.run(command, "train", f"--config={config}:smoke", f"--workdir={installed}/{config}", "--json")
            assert split in json.loads(output)

    def test_the_wheel_holds_every_file_of_every_package(self, home):
        """The list of packages is kept by hand, and a lazy package cannot be imported without its .pyi stub."""
        wanted = {
            f"{package.replace('.', '/')}/{path.relative_to(ROOT / folder).as_posix()}"
            for package, folder in FOLDERS.items()
            for path in (ROOT / folder).rglob("*")
            if path.is_file() and "__pycache__" not in path.parts
        }
        with zipfile.ZipFile(home.sources["wheel"]) as wheel:
            assert {name for name in wheel.namelist() if ".dist-info/" not in name} == wanted
        assert {"dcl_jax/__init__.pyi", "visa_jax/__init__.pyi"} <= wanted

    def test_a_missing_extra_names_its_command(self, home, installed):
        assert not (home.site / "configs").exists() and not (home.site / "data_prep").exists()
        for arguments, wanted in (
            (["visa-jax", "train", "--workdir=runs/none", "--config.data.roles="], "spacy"),
            (["dcl-visa-data", "build", "--config.data.beam=--direct_num_workers=1"], "apache-beam"),
        ):
            message = home.run(*arguments, "--config=visa_small:smoke", f"--config.data.cache=data/{wanted}", status=2)
            python, *words = shlex.split(message.partition("Anywhere, run: ")[2])
            assert python.startswith(str(home.base)) and words[:3] == ["-m", "pip", "install"]
            assert any(word.startswith(wanted) for word in words)

    def test_the_packaged_weights_answer_on_a_real_video(self, home, installed, real_data):
        question = "What is the shape of the object to collide with the purple object?"
        video = real_data / "clevrer" / "videos" / "video_00000.mp4"
        assert home.run("dcl-jax", "ask", video, question, "--report", "answer.html") == "sphere\n"
        assert "<video" in (home.folder / "answer.html").read_text()

    def test_visa_s_notebook(self, home, monkeypatch):
        add_spacy_model(home.site)
        pages = run_twice(
            home, "visa", monkeypatch, SOURCE=home.sources["wheel"], CONFIG="visa_small:smoke", VIDEOS=12, STEPS=40
        )
        assert ["&lt;img" in page for page in pages] == [True, False, False, True]
        assert ["Graphs and correspondence" in page for page in pages] == [False, True, False, True]
        assert "Each phrase along time" in pages[0] and (home.folder / "moment.mp4").exists()
        assert (home.folder / "drive/MyDrive/dcl-visa/visa_small/results.json").exists()

    def test_dcl_s_notebook(self, home, world, monkeypatch):
        home.run("pip", "uninstall", "--yes", "dcl-visa")
        shutil.copy(next(world.rglob("*.mp4")), home.folder / "my <b>clip.mp4")
        pages = run_twice(home, "dcl", monkeypatch, SOURCE=home.sources["git"], UPLOAD=True)
        assert [page.count("&lt;video") for page in pages] == [1, 2, 1, 0, 2]
        assert "my &amp;lt;b&amp;gt;clip.mp4" in pages[-1]
        assert (home.folder / "drive/MyDrive/dcl-visa/dcl_smoke/results.json").exists()

    @pytest.mark.parametrize("source", SOURCES)
    def test_with_the_language_extra_visa_grounds_in_a_real_video(self, home, source, real_data, tmp_path):
        url = home.sources["git"].replace("file://", "file://localhost")  # After a name, older pips want a host.
        wanted = {"wheel": f"{home.sources['wheel']}[language]", "git": f"dcl-visa[language] @ {url}"}[source]
        home.run("pip", "uninstall", "--yes", "dcl-visa")
        home.run("pip", "install", wanted)
        add_spacy_model(home.site)
        video, sentence = real_data / "clevrer" / "videos" / "video_00000.mp4", "Small cubes and balls slide."
        result = json.loads(home.run("visa-jax", "ground", video, sentence, "--cache", tmp_path, "--json"))
        assert result["found"] and 0 <= result["moments"][0]["start"] < result["moments"][0]["end"] <= 5.12
