"""Takes a few steps of every stage of a paper-size config, on a small data set in its official layout.

python benchmarks/paper_size.py (clevrer | clevrer_real | charades | activitynet) FOLDER [--clevrer REAL_FILES]
"""

import argparse
import resource
import time
from pathlib import Path

import official_layouts

import dcl_jax
import visa_jax
from dcl_visa.io import files
from dcl_visa.runtime import configure_runtime


def dcl_steps(folder: Path, clevrer: Path | None) -> None:
    """The networks have their full sizes. Only the batches and the numbers of steps are small."""
    config = dcl_jax.load_config("dcl_clevrer")
    config.data.update(root=str(folder / "data"), cache=str(folder / "cache"))
    if clevrer:
        official_layouts.real_videos(folder / "data", clevrer, as_table=False)
        config.data.update(use_proposals=False, videos={"test": 0})
        config.start.fixed = "detector"
    else:
        official_layouts.clevrer_downloads(folder / "data", {"train": 2, "validation": 1, "test": 1}, folder / "world")
        config.data.programs.update({split: f"oe_{split}.json,mc_{split}.json" for split in config.data.programs})
    official_layouts.deepened_resnet(folder / "resnet34.safetensors")
    config.start.backbone = str(folder / "resnet34.safetensors")
    for schedule in config.stages.values():
        schedule.update(steps=2, batch_size=1, log_every=1)
    config.stages.parser.update(steps=250, batch_size=16, log_every=125)  # Without its programs, no answer teaches.
    config.supervision.programs_per_type = 20  # More expressions would crowd out these few questions.
    dcl_jax.train(config, folder / "run")


def visa_steps(folder: Path, benchmark: str) -> None:
    config = visa_jax.load_config(f"visa_{benchmark}_cg")
    config.data.update(root=str(folder / "data"), cache=str(folder / "cache"))
    official_layouts.grounding_downloads(folder / "data", folder / "world", benchmark, 4)
    config.model.frontend.pixels.actions = ""
    config.stages.grounding.update(steps=3, log_every=1)
    visa_jax.train(config, folder / "run")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("which", choices=["clevrer", "clevrer_real", "charades", "activitynet"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--clevrer", type=Path, help="holds videos/ and annotations/, for clevrer_real")
    args, start = parser.parse_args(), time.perf_counter()
    if (args.which == "clevrer_real") != bool(args.clevrer):
        parser.error("--clevrer goes with clevrer_real, and only with it")
    configure_runtime()
    if "clevrer" in args.which:
        dcl_steps(args.folder, args.clevrer)
    else:
        visa_steps(args.folder, args.which)
    for _, row in files.read_json_lines(args.folder / "run" / "metrics.jsonl"):
        print("{stage}, step {step}: loss {loss:.4g}, gradient norm {gradient_norm:.3g}".format(**row))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{(time.perf_counter() - start) / 60:.1f} minutes, and {peak:.1f} GB at the peak")


if __name__ == "__main__":
    main()
