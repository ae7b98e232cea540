"""Trains or resumes the packaged model in WORKDIR, and writes it to FOLDER."""

import sys

from dcl_visa.cli import ArgumentParser, run_command
from visa_jax.pretraining.recipe import pretrain


def _run() -> None:
    parser = ArgumentParser("visa_jax.pretraining", description=__doc__)
    parser.add_argument("workdir", metavar="WORKDIR")
    parser.add_argument("folder", metavar="FOLDER")
    args = parser.parse_args()
    pretrain(args.workdir).write(args.folder)


if __name__ == "__main__":
    sys.exit(run_command(_run))
