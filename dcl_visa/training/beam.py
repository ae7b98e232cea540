"""Prepares data, and indexes videos, on Apache Beam."""

import shlex
from collections.abc import Callable, Sequence
from typing import Any

from dcl_visa.errors import InputError
from dcl_visa.extras import require

_LOCAL_RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"  # DirectRunner would download a program.


def beam_settings(flags: str, setting: str = "config.data.beam") -> dict[str, Any]:
    """TFDS's `DownloadConfig` settings for a pipeline's flags, such as "--direct_num_workers=4". None for no flags."""
    if not flags:
        return {}
    beam = require("apache_beam", "beam")
    try:
        words = shlex.split(flags)
        if not words or not words[0].startswith("--"):
            raise ValueError("it starts with no flag")
        options = beam.options.pipeline_options.PipelineOptions(words)
        runner = options.view_as(beam.options.pipeline_options.StandardOptions).runner
        return {"beam_options": options, "beam_runner": beam.runners.create_runner(runner or _LOCAL_RUNNER)}
    except (ValueError, ImportError, SystemExit) as error:
        cause = str(error).partition(". ")[0]
        raise InputError(f'{setting} is no list of Beam flags ({cause}). Try "--direct_num_workers=2".') from None


def on_beam(function: Callable[..., None], jobs: Sequence[Sequence[Any]], beam_runner: Any, beam_options: Any) -> None:
    """Takes what `beam_settings` gives. Each job may go to another worker."""
    beam = require("apache_beam", "beam")
    with beam.Pipeline(beam_runner, beam_options) as pipeline:
        _ = pipeline | beam.Create(jobs) | beam.Reshuffle() | beam.MapTuple(function)
