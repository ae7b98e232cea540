"""What `make` would install, and with which Python. Nothing is installed here."""

import re
import shutil
import subprocess
import sys

import pytest
from processes import ROOT

CANDIDATE, OLD, SOUND = (3, 11, 0, "candidate"), (3, 10, 12, "final"), (3, 12, 3, "final")


@pytest.fixture
def make(tmp_path):
    """Runs it on a machine with only these Pythons, by name and version, and with a GPU. They run no module."""

    def make(pythons, *arguments):
        programs = {"nvidia-smi": "print('GPU 0')"} | {
            name: f"import collections, sys\n"
            f"sys.version_info = collections.namedtuple('Version', 'major minor micro releaselevel')(*{version})\n"
            "exec(sys.argv[2]) if sys.argv[1] == '-c' else None"
            for name, version in pythons.items()
        }
        for name, code in programs.items():
            (tmp_path / name).write_text(f"#!{sys.executable} -S\n{code}")
            (tmp_path / name).chmod(0o755)
        (tmp_path / "grep").symlink_to(shutil.which("grep"))
        command = [shutil.which("make"), "-C", ROOT, f"VENV={tmp_path}/venv", "HAS_TPU=! :", *arguments]
        return subprocess.run(command, env={"PATH": str(tmp_path)}, capture_output=True, text=True)

    return make


@pytest.mark.parametrize(
    ("pythons", "chosen"),
    [
        ({"python3": SOUND, "python3.12": SOUND}, "python3"),
        ({"python3": OLD, "python3.11": CANDIDATE, "python3.12": SOUND}, "python3.12"),
    ],
)
def test_the_first_sound_python_is_taken(make, tmp_path, pythons, chosen):
    done = make(pythons, f"{tmp_path}/venv/bin/pip")
    assert done.returncode == 0 and f"\n{chosen} -m venv" in done.stdout


@pytest.mark.parametrize("arguments", [[], ["PYTHON=python3.11"]])
def test_a_release_candidate_is_refused(make, arguments):
    done = make({"python3": OLD, "python3.11": CANDIDATE}, "install", *arguments)
    assert done.returncode and "A final release of Python 3.11" in done.stderr and "-m venv" not in done.stdout


def test_jax_and_pytorch_get_the_same_cuda(make):
    (for_jax,) = re.findall(r"jax\[cuda(\d+)]", make({"python3": SOUND}, "--dry-run", "video").stdout)
    assert set(re.findall(r"(?:-cu|cuda-toolkit==)(\d+)", (ROOT / "constraints.txt").read_text())) == {for_jax}
