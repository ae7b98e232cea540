"""What `against` times inside a process. It runs on another commit's code too, so it uses only lasting names."""

import json
import sys
import time
from pathlib import Path

import jax

from dcl_visa.runtime import configure_runtime


def executor(_: str) -> dict[str, float]:
    from speed import executor

    return {f"{figure.work}, U": figure.value for figure in executor.figures()}


def video(path: str) -> dict[str, float]:
    from speed import video

    figure = next(video.warm_figures(Path(path)))
    return {f"{figure.work}, {figure.unit}": figure.value}


def visa(_: str) -> dict[str, float]:
    """The paper's size is release 0.1's default, and later a variant."""
    import numpy as np

    import visa_jax
    from dcl_visa.training import parallel
    from dcl_visa.training.step import TrainStep
    from speed.examples import visa_stage

    configs = (visa_jax.load_config(name) for name in ("visa_charades_cg", "visa_charades_cg:paper"))
    stage = visa_stage(next(config for config in configs if config.model.network.width == 512))
    step, batch = TrainStep(stage.task, stage.schedule), stage.batch(stage.schedule.batch_size)
    compiling: list[float] = []

    def note(event: str, duration_secs: float, **_: object) -> None:
        compiling.append(duration_secs * event.endswith("backend_compile_duration"))

    jax.monitoring.register_event_duration_secs_listener(note)
    state, taken = parallel.replicate(step.start(np.uint32(0), batch, None)), []
    for _turn in range(3):
        start = time.perf_counter()
        state = jax.block_until_ready(step(state, batch, 0)[0])
        taken.append(time.perf_counter() - start)
    return {"Compiling VISA's paper-size step, s": sum(compiling), "That step, s": min(taken[1:])}


if __name__ == "__main__":
    configure_runtime()
    probe = {"executor": executor, "video": video, "visa": visa}[sys.argv[1]]
    Path("times.json").write_text(json.dumps(probe(sys.argv[2])))
