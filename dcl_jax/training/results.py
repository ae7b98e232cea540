"""What a finished run reports on a held-out split: tables 1, 2 and 10, and PropNet's errors."""

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from jaxtyping import Float, Int
from tqdm.auto import tqdm

from dcl_jax.dynamics.drift import mean_errors, rollout_errors
from dcl_jax.dynamics.footage import Footage
from dcl_jax.encoded import EncodedVideo
from dcl_jax.evaluation import score
from dcl_jax.formats.parsed_programs import with_parsed_programs
from dcl_jax.formats.questions import VideoQuestions
from dcl_jax.formats.submissions import Key
from dcl_jax.metrics import question_accuracies, question_only_baseline
from dcl_jax.perception.detections import Detections
from dcl_jax.perception.observation import bridged_boxes
from dcl_jax.perception.scoring import label_frames, track_accuracies
from dcl_jax.perception.tracking import NO_DETECTION, link
from dcl_jax.predictor import Model
from dcl_jax.training.split import Split
from dcl_visa.files import read_json

# Table 10's rows: whether each uses the attributes, and its tracking settings.
TRACKERS: dict[str, tuple[bool, dict[str, Any]]] = {
    "Greedy+IoU": (False, {"linking": "greedy", "kalman": False}),
    "Greedy+IoU+Attr": (True, {"linking": "greedy", "kalman": False}),
    "LSM+IoU": (False, {"linking": "assignment", "kalman": False}),
    "LSM+IoU+Attr": (True, {"linking": "assignment", "kalman": False}),
    "LSM+IoU+Attr+KF": (True, {"linking": "assignment", "kalman": True}),
}


def split_results(
    model: Model, split: Split, training: Sequence[VideoQuestions]
) -> tuple[dict[str, Any], dict[Key, str]]:
    """Gives the results and the predictions."""
    perceiver = model.perceiver
    vocabulary, tracking, size = perceiver.vocabulary, perceiver.config.tracking, perceiver.config.camera.size
    stored = split.detections(perceiver)
    tracked, drifts = defaultdict(list), []

    def encode(index: int, video: VideoQuestions) -> tuple[int, EncodedVideo]:
        """Also measures the tracks and their rollouts, while the detections are at hand."""
        detections, frames = stored[index], split.frames(index, perceiver)
        attributes = perceiver.attributes(detections, frames)
        if truth := split.files_of(index).truth:
            true_boxes = np.array(read_json(truth)["boxes"]) * np.tile(size, 2)
            true_boxes = true_boxes[:, label_frames(true_boxes.shape[1], int(detections.length))]
            for name, (refined, settings) in TRACKERS.items():
                tracks = link(
                    detections, attributes if refined else None, dataclasses.replace(tracking, **settings), size
                )
                tracked[name].append((_tubes(detections, tracks), true_boxes))
        tracks = split.tracks(index, perceiver, perceiver.track(detections, attributes))
        encoded = model.perceived(detections, tracks, video.video_filename, np.arange(tracks.shape[1]), frames)
        drifts.extend(rollout_errors(model.dynamics, cast(Footage, encoded.footage)))
        return video.scene_index, encoded

    videos = itertools.starmap(encode, enumerate(tqdm(split.questions, f"{split.name} scenes", mininterval=1)))
    labels = {video.scene_index: split.files_of(index).annotation for index, video in enumerate(split.questions)}
    parsed = with_parsed_programs(model.parser.parse_questions(split.asked), split.programs)
    results, predictions = score(model, parsed, videos, labels)
    guesses = question_only_baseline(training, split.asked, vocabulary)
    return results | {
        "question_only": question_accuracies(split.asked, guesses),
        "tracking": {name: track_accuracies(videos) for name, videos in tracked.items()},
        "rollouts": mean_errors(drifts),
    }, predictions


def _tubes(detections: Detections, tracks: Int[np.ndarray, "N T"]) -> Float[np.ndarray, "N T 4"]:
    return bridged_boxes(detections, tracks) * (tracks != NO_DETECTION)[..., None]
