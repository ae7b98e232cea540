"""VISA's index of a folder, which holds each video's features. No sentence affects them."""

import contextlib
import functools
import json
import logging
import os
from pathlib import Path
from typing import Any

import numpy as np

from dcl_visa.errors import InputError
from dcl_visa.io import files
from dcl_visa.io.catalog import walk
from dcl_visa.io.index import Indexer, update_index, video_files
from dcl_visa.io.problems import Findings
from dcl_visa.training.beam import beam_settings, on_beam
from visa_jax.data.clips import ClipFiles
from visa_jax.data.labels import Detection
from visa_jax.data.query import UNKNOWN, Query
from visa_jax.frontend.encoded import EncodedVideo, encode_files
from visa_jax.frontend.metadata import Metadata
from visa_jax.frontend.pipeline import Frontend

_log = logging.getLogger(__name__)
Entry = dict[str, np.ndarray]
_frontend = functools.cache(Frontend)  # A worker loads the pretrained models once.


def identity_of(frontend: Frontend, metadata: Metadata) -> str:
    """Stands for all that an entry depends on but the video."""
    return files.fingerprint(frontend.extractor.identity, metadata.detections)


def index_folder(
    folder: files.PathLike,
    place: files.PathLike | None,
    frontend: Frontend,
    metadata: Metadata,
    fps: float,
    skip_bad: bool,
    beam: str,
) -> dict[Path, Entry]:
    """Brings the index up to date. The arguments are those of `Model.index`."""
    findings, settings = Findings(), beam_settings(beam, "--beam")
    paths = walk(folder, findings.skippable)
    videos, folders = video_files(paths), [path for path in paths if path.is_dir()]
    if videos and folders:  # Beside videos, those are mostly photos or thumbnails.
        _log.info("Beside videos, folders of images such as %s are not searched.", folders[0])
    if not (paths := videos or folders):
        findings.skippable.raise_if_any()
        raise InputError(f"{folder} holds no videos or folders of frames. Check the path.")
    metadata.check_encoder(frontend)

    def prepare(pending: list[Path]) -> None:
        if settings and pending:
            cache = os.path.abspath(os.path.expanduser(frontend.cache))
            on_beam(
                _fill_cache, [(path.absolute(), fps, frontend.config, cache, metadata) for path in pending], **settings
            )

    keys = [identity_of(frontend, metadata)]
    indexer = Indexer(lambda _: keys, lambda path: _entry(path, fps, frontend, metadata), prepare, ".visa")
    return update_index(folder, paths, place, indexer, fps, findings, skip_bad)


def video_of(path: Path, entry: Entry, fps: float) -> EncodedVideo:
    rows = json.loads(entry["detections"].tobytes())
    detections = None if rows is None else tuple(Detection(*row) for row in rows)
    return EncodedVideo.of_features(path, entry["features"], entry["duration"].item(), fps, detections)


def _entry(path: Path, fps: float, frontend: Frontend, metadata: Metadata) -> dict[str, Any]:
    found = ClipFiles((Query("", path.name, "video", UNKNOWN),), videos=path)
    video = encode_files(found, os.fspath(path), fps, frontend, metadata)
    return {
        "features": np.asarray(video.features, np.float16 if frontend.config.encoder else np.float32),
        "duration": video.duration,
        "detections": np.frombuffer(json.dumps(video.clip.detections).encode(), np.uint8),
    }


def _fill_cache(path: Path, fps: float, config: Any, cache: str, metadata: Metadata) -> None:
    """Runs on a worker. A bad video is left to the launching process, which names them all in one report."""
    with contextlib.suppress(InputError):
        _entry(path, fps, _frontend(config, cache), metadata)
