"""The oldest versions that pyproject.toml admits install together, and work."""

import json
import re
import subprocess
import sys
import tomllib

import pytest
from processes import ROOT, add_spacy_model

EXTRAS = "language", "video", "beam"
# Between them they read, prepare, train and answer, and run each pretrained model that transformers loads.
TESTS = [
    "tests/data_prep/worlds/test_clevrer_files.py::test_the_builder_reads_real_files",
    "tests/data_prep/worlds/test_clevrer_files.py::test_no_attribute_of_a_proposal_enters_a_record",
    "tests/dcl_jax/test_real_data.py::test_the_first_question_of_clevrer",
    "tests/dcl_jax/test_real_data.py::test_billiard_balls_are_found_by_name",
    "tests/dcl_visa/io/test_schema.py",
    "tests/dcl_visa/io/test_workbooks.py",
    "tests/dcl_visa/training/test_buckets.py::test_the_bucket_and_not_an_earlier_run_says_what_a_workdir_holds",
    "tests/visa_jax/data/test_video_side_files.py",
    "tests/visa_jax/frontend/test_language.py",
    "tests/visa_jax/frontend/test_raw_video.py::test_the_default_models_tell_an_empty_room_from_a_person",
    "tests/visa_jax/frontend/test_raw_video.py::test_an_untrained_action_model_and_clip_encoder_load_from_folders",
    "tests/visa_jax/test_at_scale.py::test_beam_prepares_the_records_of_the_local_path",
]


@pytest.mark.slow
@pytest.mark.long
@pytest.mark.skipif(sys.version_info >= (3, 12), reason="some of the oldest versions have no later Python's wheels")
def test_the_oldest_versions_work_together(tmp_path, real_data):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    bounds = project["dependencies"] + [bound for extra in EXTRAS for bound in project["optional-dependencies"][extra]]
    oldest = [re.sub(r">=([^,]+).*", r"==\1", bound) for bound in bounds]
    assert all("==" in pin for pin in oldest)
    subprocess.run([sys.executable, "-m", "venv", venv := tmp_path / "venv"], check=True)
    install = ["install", "--quiet", "--no-compile", "pytest", *oldest, "--editable", ROOT]
    subprocess.run([venv / "bin/pip", *install], check=True)
    add_spacy_model(next(venv.glob("lib/*/site-packages")))
    subprocess.run([venv / "bin/pytest", f"--basetemp={tmp_path}/tests", *TESTS], cwd=ROOT, check=True)
    video = real_data / "clevrer" / "videos" / "video_00000.mp4"
    ground = ["ground", video, "Small cubes and balls slide.", "--cache", tmp_path, "--json"]
    assert json.loads(subprocess.check_output([venv / "bin/visa-jax", *ground]))["found"]
