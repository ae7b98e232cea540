"""Each slip on the command line works as meant, or fails before anything is compiled or written."""

import jax
import pytest

import dcl_jax
import visa_jax
from dcl_jax import cli as dcl_cli
from dcl_visa.training import parallel
from visa_jax import cli as visa_cli

MODELS = [(dcl_cli, "dcl_small", "detector"), (visa_cli, "visa_small", "grounding")]


@pytest.fixture(autouse=True)
def eight_devices_that_compile_nothing(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jax, "devices", lambda devices=jax.devices(): devices * 8)  # noqa: B008

    def fail_on_compiling(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            pytest.fail(f"{details} was compiled")

    jax.monitoring.register_event_duration_secs_listener(fail_on_compiling)
    yield
    jax.monitoring.unregister_event_duration_listener(fail_on_compiling)


@pytest.mark.parametrize(("cli", "config", "stage"), MODELS)
@pytest.mark.parametrize(
    ("slip", "message"),
    [
        ("config.seed=1", "with dashes"),
        ("--config.stages.{}.stpes=1", "Did you mean --config.stages.{}.steps?"),
        ("--config.stages.{}.batch_size=10", "a multiple of the 8 devices"),
        ("--config.stages.{}.micro_batches=2", "a divisor of the 1 examples"),
        ("--config.stages.{}.warmup_fraction=1.5", "to end before the run does"),
        ("--config.data.root=s3://lab/data", "neither a local path nor under gs://"),
    ],
)
def test_a_slip_is_refused_at_once(capsys, tmp_path, cli, config, stage, slip, message):
    assert cli.main(["train", f"--config={config}", "--workdir=run", slip.format(stage)]) == 2
    assert message.format(stage) in capsys.readouterr().err and not any(tmp_path.iterdir())


@pytest.mark.parametrize(("cli", "config", "stage"), MODELS)
def test_a_tpu_that_jax_cannot_use_is_never_replaced_by_the_cpu(capsys, monkeypatch, tmp_path, cli, config, stage):
    monkeypatch.setattr(parallel, "expected_accelerator", lambda: "tpu")
    monkeypatch.setattr(jax.distributed, "initialize", lambda: None)  # noqa: TID251
    assert cli.main(["train", f"--config={config}", "--workdir=run"]) == 2
    assert "has a TPU that JAX cannot use" in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_a_flag_followed_by_false_is_false():
    assert not dcl_jax.load_config("dcl_small", ["--config.model.dynamics.splice", "False"]).model.dynamics.splice
    assert not visa_jax.load_config("visa_small", ["--config.model.network.graphs", "False"]).model.network.graphs
