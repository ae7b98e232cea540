"""The commands on a machine with a TPU, and with a model in a bucket. Both are stand-ins."""

import functools
import json
import os
import pathlib

import color_encoder
import jax
import pytest

import dcl_jax
import visa_jax
from dcl_jax import cli as dcl_cli
from dcl_visa import runtime
from dcl_visa.data_prep import cli as data_cli
from dcl_visa.errors import InputError
from visa_jax import cli as visa_cli
from visa_jax.storage import PACKAGED

RED = "A red light shines."
ONE_HOST = [
    (dcl_cli, ["ask", "a.mp4", "How many cubes are there?"]),
    (dcl_cli, ["evaluate", "--questions=a.csv", "--videos=."]),
    (visa_cli, ["ground", "a.mp4", RED]),
    (visa_cli, ["evaluate", "--annotations=a.csv", "--videos=."]),
]


@pytest.fixture
def platforms(monkeypatch):
    """Runs a command as far as its first work, and gives the platforms that its children and JAX would then use."""

    def platforms(cli, arguments, chosen=""):
        def stop(*_, **__):
            raise InputError("Far enough.")

        settings = {}
        with monkeypatch.context() as patch:
            patch.setattr(runtime, "expected_accelerator", functools.cache(lambda: "tpu"))
            patch.setattr(runtime, "configure_runtime", lambda: None)
            patch.setattr(jax.config, "update", settings.__setitem__)  # This process must stay on its CPU.
            patch.setenv("JAX_PLATFORMS", chosen)
            for package, name in ((dcl_jax, "load"), (visa_jax, "load"), (dcl_jax, "train")):
                patch.setitem(vars(package), name, stop)
            patch.setattr("dcl_visa.config.load_config", stop)
            assert cli.main(arguments) == 2
            return os.environ["JAX_PLATFORMS"], settings.get("jax_platforms")

    return platforms


@pytest.mark.parametrize("command", ["check", "build"])
def test_preparing_data_leaves_the_accelerator_to_a_training(platforms, command):
    assert platforms(data_cli, [command, "--config=visa_small"], chosen="tpu,cpu") == ("cpu", "cpu")


@pytest.mark.parametrize(("cli", "arguments"), ONE_HOST)
def test_a_command_for_one_host_starts_a_tpu_only_if_told_to(platforms, cli, arguments):
    assert platforms(cli, arguments) == ("cpu", "cpu")
    assert platforms(cli, arguments, chosen="tpu") == ("tpu", None)


def test_training_takes_the_tpu(platforms):
    assert platforms(dcl_cli, ["train", "--config=dcl_small", "--workdir=run"]) == ("", None)


@pytest.mark.parametrize(("cli", "arguments"), ONE_HOST[::2])
@pytest.mark.parametrize(("model", "cause"), [("gs://lab/shut", "Forbidden"), ("s3://lab/run", "under gs://")])
def test_a_model_that_cannot_be_reached_is_named(bucket, capsys, cli, arguments, model, cause):
    bucket.refuses = lambda method, url: True
    assert cli.main([*arguments, f"--model={model}"]) == 2
    assert model in (error := capsys.readouterr().err) and cause in error


@pytest.mark.slow
def test_every_command_takes_a_model_in_a_bucket(bucket, world, tmp_path, monkeypatch, capsys):
    for name, folder in {"dcl": pathlib.Path(dcl_jax.__file__).with_name("weights"), "visa": PACKAGED}.items():
        stored = pathlib.Path(folder).iterdir()
        bucket.objects |= {f"gs://lab/{name}/model/{path.name}": path.read_bytes() for path in stored}
    color_encoder.install(monkeypatch)
    monkeypatch.chdir(tmp_path)
    (videos := tmp_path / "videos").mkdir()
    color_encoder.color_video(videos / "a.mp4", "gray 5 red 3")
    pathlib.Path("moments.csv").write_text(f"video,start,end,sentence\na,5,8,{RED}\n")
    scene = min(world.rglob("annotation_*.json"))
    question = "How many cubes are there?"
    pathlib.Path("questions.csv").write_text(f"video,question\nvideo_{scene.stem.partition('_')[2]},{question}\n")
    for cli, model, arguments in (
        (dcl_cli, "dcl", ["describe", scene]),
        (dcl_cli, "dcl", ["ask", scene, question]),
        (dcl_cli, "dcl", ["ground", scene, "the first collision"]),
        (dcl_cli, "dcl", ["retrieve", "A video that contains a cube", "--videos", scene.parent]),
        (dcl_cli, "dcl", ["evaluate", "--questions=questions.csv", "--scenes", scene.parent]),
        (visa_cli, "visa", ["ground", videos / "a.mp4", RED]),
        (visa_cli, "visa", ["retrieve", RED, "--videos", videos]),
        (visa_cli, "visa", ["evaluate", "--annotations=moments.csv", "--videos", videos]),
    ):
        bucket.requests.clear()
        assert cli.main([*map(str, arguments), "--json", f"--model=gs://lab/{model}"]) == 0
        assert json.loads(capsys.readouterr().out) and any("safetensors" in path for path in bucket.requests)
