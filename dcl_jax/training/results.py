"""What a finished run reports on a held-out split: tables 1, 2 and 10, and PropNet's errors."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np
from jaxtyping import Float, Int

from dcl_jax.data.parsed_programs import with_parsed_programs
from dcl_jax.data.questions import Key, VideoQuestions, parse_questions
from dcl_jax.dynamics.propnet.trajectories import Trajectories
from dcl_jax.encoded import EncodedVideo
from dcl_jax.evaluation.accuracies import question_accuracies, question_only_baseline
from dcl_jax.evaluation.perception import TrackMatches, label_frames, match_tracks, track_accuracies
from dcl_jax.evaluation.rollouts import RolloutError, mean_errors, rollout_errors
from dcl_jax.evaluation.scoring import score
from dcl_jax.model import Model
from dcl_jax.perception.detections import Detections
from dcl_jax.perception.observation import bridged_boxes
from dcl_jax.perception.tracking import NO_DETECTION, TrackingConfig, link
from dcl_jax.training.split import Record, Split, from_record
from dcl_visa.io.cache import on_threads
from dcl_visa.io.files import read_json
from dcl_visa.training import hosts

# Table 10's rows: whether each uses the attributes, and its tracking settings.
TRACKERS: dict[str, tuple[bool, dict[str, Any]]] = {
    "Greedy+IoU": (False, {"linking": "greedy", "kalman": False}),
    "Greedy+IoU+Attr": (True, {"linking": "greedy", "kalman": False}),
    "LSM+IoU": (False, {"linking": "assignment", "kalman": False}),
    "LSM+IoU+Attr": (True, {"linking": "assignment", "kalman": False}),
    "LSM+IoU+Attr+KF": (True, {"linking": "assignment", "kalman": True}),
}


def evaluate_split(
    model: Model, split: Split, training: Sequence[VideoQuestions]
) -> tuple[dict[str, Any], dict[Key, str]]:
    """Scores a model on a split. Each host works on its share of the videos.

    Args:
        model: The trained model.
        split: The held-out videos and questions.
        training: The training questions, from which the question-only baseline takes its answers.

    Returns:
        The split's entry in results.json, and the answer given to each question and choice.
    """
    share = dataclasses.replace(split, usable=hosts.share(split.usable))
    detected = share.detections_on_demand(model.encoder)
    matches: dict[str, list[TrackMatches]] = defaultdict(list)
    errors: list[RolloutError] = []

    def encode(index: int) -> tuple[EncodedVideo, dict[str, TrackMatches], list[RolloutError]]:
        return _encode_and_measure(model, share, index, detected[index])

    def encoded_videos() -> Iterator[tuple[int, EncodedVideo]]:
        measured = on_threads(encode, range(len(share)), split.name)
        for video, (encoded, video_matches, video_errors) in zip(share.questions, measured, strict=True):
            for tracker, match in video_matches.items():
                matches[tracker].append(match)
            errors.extend(video_errors)
            yield video.scene_index, encoded

    labels = {video.scene_index: share.files(index).annotation for index, video in enumerate(share.questions)}
    parsed = with_parsed_programs(parse_questions(model.parser, split.all_questions), split.given_programs)
    results, predictions, *_ = score(model, parsed, encoded_videos(), labels, pool=hosts.together)
    guesses = question_only_baseline(training, split.all_questions, model.encoder.vocabulary)
    all_matches, all_errors = zip(*hosts.gather((matches, errors)), strict=True)
    tracked = {tracker: [match for host in all_matches for match in host.get(tracker, ())] for tracker in TRACKERS}
    return results | {
        "question_only": question_accuracies(split.all_questions, guesses),
        "tracking": {tracker: track_accuracies(videos) for tracker, videos in tracked.items() if videos},
        "rollouts": mean_errors([RolloutError(*error) for host in all_errors for error in host]),
    }, predictions


def _encode_and_measure(
    model: Model, split: Split, index: int, detected: Record
) -> tuple[EncodedVideo, dict[str, TrackMatches], list[RolloutError]]:
    """Encodes a video, and measures its tracks and their rollouts while the detections are at hand."""
    encoder, frames, matches = model.encoder, split.frames(index, model.encoder), {}
    detections, source_frames = from_record(Detections, detected), detected["source_frames"]
    tracking, size = encoder.config.tracking, detections.size
    attributes = encoder.attributes(detections, frames)

    def linked(refined: bool, config: TrackingConfig) -> Int[np.ndarray, "N T"]:
        return link(detections, attributes if refined else None, config, size, encoder.config.any_camera)

    if truth := split.files(index).truth:
        true_boxes = np.array(read_json(truth)["boxes"]) * np.tile(size, 2)
        true_boxes = true_boxes[:, label_frames(true_boxes.shape[1], source_frames)]
        true_boxes = true_boxes[true_boxes.any((1, 2))]
        for name, (refined, settings) in TRACKERS.items():
            tracks = linked(refined, dataclasses.replace(tracking, **settings))
            matches[name] = match_tracks(_tubes(detections, tracks), true_boxes)
    tracks = split.checked_tracks(
        index, encoder, encoder.track(detections, attributes, given=split.data["use_proposals"])
    )
    encoded = model.reader.perceived(detections, tracks, split.video_name(index), source_frames, frames)
    return encoded, matches, rollout_errors(model.dynamics, cast(Trajectories, encoded.trajectories))


def _tubes(detections: Detections, tracks: Int[np.ndarray, "N T"]) -> Float[np.ndarray, "N T 4"]:
    return bridged_boxes(detections, tracks) * (tracks != NO_DETECTION)[..., None]
