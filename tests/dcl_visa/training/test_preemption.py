"""Scenario 4: after any kill, the same command goes on to the weights and the log of an unbroken run."""

import os
import signal
import subprocess
import sys

import pytest
from processes import appears, assert_same_run, logs, started, stop, toy_command, wait_until
from toy_logs import rows, saved_steps
from toy_run import run
from toy_task import SCHEDULE, train

from dcl_visa.training import writers


@pytest.fixture
def hang_up(request):
    """Sets what SIGHUP does, since the tests may run under nohup."""
    previous = signal.signal(signal.SIGHUP, getattr(request, "param", signal.SIG_DFL))
    yield
    signal.signal(signal.SIGHUP, previous)


@pytest.mark.usefixtures("hang_up")
@pytest.mark.parametrize(("logged", "number"), [(3, signal.SIGTERM), (9, signal.SIGHUP), (21, signal.SIGTERM)])
def test_a_signal_saves_the_step_and_the_metrics_that_have_no_row_yet(tmp_path, monkeypatch, logged, number):
    write, handler = writers.MetricsWriter.write, signal.getsignal(number)

    def write_and_terminate(self, step, metrics):
        write(self, step, metrics)
        if step == logged:
            signal.raise_signal(number)

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match=str(128 + number)):
        patch.setattr(writers.MetricsWriter, "write", write_and_terminate)
        train(tmp_path / "broken")
    assert saved_steps(tmp_path / "broken") == [str({3: 5, 9: 10, 21: SCHEDULE.steps}[logged])]
    assert signal.getsignal(number) == handler
    resumed, unbroken = (train(tmp_path / name)["layer"]["kernel"].tolist() for name in ("broken", "unbroken"))
    assert resumed == unbroken and rows(tmp_path / "broken") == rows(tmp_path / "unbroken")


@pytest.mark.parametrize("hang_up", [signal.SIG_IGN], indirect=True)
def test_under_nohup_a_hang_up_stops_nothing(tmp_path, hang_up):
    train(tmp_path, on_metrics=lambda _: signal.raise_signal(signal.SIGHUP))
    assert saved_steps(tmp_path) == [str(SCHEDULE.steps)]


@pytest.mark.slow
@pytest.mark.usefixtures("hang_up")
def test_a_run_whose_terminal_goes_away_saves(tmp_path):
    ours, theirs = os.openpty()
    command = toy_command(workdir := tmp_path / "run", tmp_path / "cache", pause=0.02)
    in_terminal = "import os, sys; os.login_tty(0); os.execv(sys.executable, sys.argv[1:])"
    with subprocess.Popen([sys.executable, "-c", in_terminal, *command], stdin=theirs) as child:
        os.close(theirs)
        try:
            wait_until(logs(workdir, "first"), child)
        finally:
            os.close(ours)
    assert child.returncode == 128 + signal.SIGHUP
    assert int(next(workdir.glob("checkpoints/first/[0-9]*")).name) < SCHEDULE.steps


@pytest.mark.slow
def test_a_run_survives_kills_at_every_kind_of_moment(tmp_path):
    workdir, cache = tmp_path / "run", tmp_path / "cache"
    command = toy_command(workdir, cache, pause=0.02)
    assert stop(command, appears(cache, "*/0000003.*"), signal.SIGKILL) == -signal.SIGKILL
    assert stop(command, logs(workdir, "first"), signal.SIGTERM) == 143
    assert stop(command, appears(workdir, "checkpoints/first/20*"), signal.SIGKILL) == -signal.SIGKILL
    assert stop(command, appears(workdir, "checkpoints/second"), signal.SIGTERM) == -signal.SIGTERM
    assert stop(command, appears(workdir, "checkpoints/second/10*"), signal.SIGKILL) == -signal.SIGKILL
    run(workdir, cache)
    run(tmp_path / "unbroken", tmp_path / "other cache")
    assert_same_run(workdir, tmp_path / "unbroken")


@pytest.mark.slow
def test_workers_end_with_a_killed_parent(tmp_path):
    script = f"""
import os, pathlib, time
from dcl_visa.data_prep.workers import in_processes
in_processes(lambda: (pathlib.Path({str(tmp_path)!r}, str(os.getpid())).touch(), time.sleep(600)), [()], "")
"""
    with started([sys.executable, "-c", script]) as parent:
        wait_until(appears(tmp_path, "*"), parent)
        parent.kill()
        parent.communicate(timeout=60)  # The output's pipe stays open for as long as a worker lives.
