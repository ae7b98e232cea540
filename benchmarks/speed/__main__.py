"""Prints the speed table: `make bench [ARGS="GROUP..."]`. Only the group "search" downloads a model."""

import argparse
import sys
import tempfile
from pathlib import Path

from dcl_visa.cli import run_command
from dcl_visa.runtime import configure_runtime

GROUPS = ("executor", "video", "visa", "search", "growth", "train")


def main() -> None:
    parser = argparse.ArgumentParser("make bench", description=__doc__)
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)} (default: all)")
    parser.add_argument("--world", type=Path, default=Path("data/world"), help="is generated if it is missing")
    parser.add_argument("--video", type=Path, help="a CLEVRER mp4 (default: the world's first test video)")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder, in which to keep the runs")
    args = parser.parse_args()
    if unknown := set(args.groups) - set(GROUPS):
        parser.error(f"there is no group {unknown.pop()}")
    if args.keep and args.keep.exists():
        parser.error(f"{args.keep} exists, and a finished run there would not be timed")
    configure_runtime()
    from .table import print_table

    with tempfile.TemporaryDirectory() as scratch:
        (folder := (args.keep or Path(scratch)).absolute()).mkdir(parents=True, exist_ok=True)
        print_table(args.groups or GROUPS, args.world.absolute(), args.video and args.video.absolute(), folder)


if __name__ == "__main__":
    sys.exit(run_command(main))
