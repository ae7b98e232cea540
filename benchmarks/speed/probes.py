"""What `against` times inside a process. It runs on another commit's code too, so it uses only lasting names."""

import json
import sys
import time
from pathlib import Path

import jax

from dcl_visa import runtime


def executor(_: str) -> dict[str, float]:
    from speed import executor

    figures = list(executor.figures())  # Each commit asks its own questions, and measures its own U.
    units = {f"{figure.work}, U": figure.value for figure in figures}
    return units | {f"{figure.work}, ms": float(figure.detail.split()[0]) for figure in figures}


def video(path: str) -> dict[str, float]:
    from speed import video

    figure = next(video.warm_figures(Path(path)))
    return {f"{figure.work}, {figure.unit}": figure.value}


def visa(_: str) -> dict[str, float]:
    """The paper's size is release 0.1's default, and later a variant."""
    import numpy as np

    import visa_jax
    from speed.visa import TrainStep, parallel, visa_stage  # Wherever that commit keeps them.

    getattr(runtime, "run_threads_side_by_side", lambda: None)()  # As that commit's `train` does.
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
    runtime.configure_runtime()
    probe = {"executor": executor, "video": video, "visa": visa}[sys.argv[1]]
    times, tree = probe(sys.argv[2]), Path(runtime.__file__).parents[1]
    # An editable installation would silently supply a package that the commit lacks.
    ours = (module for name, module in sys.modules.items() if name.startswith(("dcl_", "visa_jax", "speed")))
    if strays := [module.__name__ for module in ours if not Path(module.__file__ or tree).is_relative_to(tree)]:
        sys.exit(f"{strays[0]} does not come from {tree}.")
    Path("times.json").write_text(json.dumps(times))
