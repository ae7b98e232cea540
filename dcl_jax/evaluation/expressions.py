"""Grounds and retrieves a file of expressions, and gives tables 3 and 4."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from tqdm.auto import tqdm

from dcl_jax.data.expressions import Expressions, LabelledVideo, Target, read_expressions
from dcl_jax.encoded import EncodedVideo
from dcl_jax.evaluation.perception import COLLISION_TOLERANCE
from dcl_jax.model import Model
from dcl_jax.parser.roles import EXPRESSION
from dcl_jax.parser.templates.expressions import TYPES
from dcl_jax.perception.boxes import box_iou
from dcl_jax.programs.language import Language, Node
from dcl_jax.programs.matching import Summary, summarize
from dcl_jax.reports.printing import expression_sections
from dcl_jax.search.gallery import Gallery
from dcl_jax.search.grounding import candidates, locate
from dcl_visa.io.cache import on_threads
from dcl_visa.io.catalog import video_catalog
from dcl_visa.io.files import PathLike
from dcl_visa.io.problems import Findings
from dcl_visa.io.video import FOLDER_FPS, measure_video
from dcl_visa.reports.mistakes import Mistake, evaluation_report
from dcl_visa.reports.page import check_report

ACCURATE_IOU = 0.5
_MISPLACED = "wrong place"
_BOXED = ("object", "collision")  # An object that enters or exits is only a sliver.
_log = logging.getLogger(__name__)


class _Placed(NamedTuple):
    video: str
    target: Target
    overlap: float
    frame_difference: float
    cause: str = _MISPLACED  # Any other says why there is no answer, and the measures are then penalties.


def evaluate_expressions(
    model: Model,
    expressions: PathLike,
    *,
    videos: PathLike,
    fps: float = FOLDER_FPS,
    skip_bad: bool = False,
    report: PathLike | None = None,
) -> dict[str, Any]:
    """Scores grounding and retrieval. It takes each expression's likeliest referent, and a refused one is a miss.

    Args:
        model: A trained model.
        expressions: A file from `dcl-visa-data expressions`.
        videos: The folder of the videos.
        fps: The rate of a folder of frames.
        skip_bad: Goes on past a missing, damaged or refused video, and counts its expressions as missed.
        report: An HTML file to write the tables and the errors to.

    Returns:
        The scores for `grounding` (table 3) and `retrieval` (table 4).
    """
    check_report(report, [expressions])
    labelled = read_expressions(expressions)
    by_name = {video.name: video for video in labelled.videos}
    paths = _usable(list(dict.fromkeys([*by_name, *labelled.gallery])), videos, model, fps, skip_bad)
    texts = [target.text for video in labelled.videos for target in video.targets]
    texts += [query.text for query in labelled.queries]
    parses, language = model.parser.parse(texts, [EXPRESSION] * len(texts)), Language(model.vocabulary)
    nodes = {text: language.parse(read.program) for text, read in zip(texts, parses, strict=True) if not read.problem}
    for problem in dict.fromkeys(read.problem for read in parses if read.problem):
        _log.warning("%s: %s", expressions, problem)
    summaries, found, refused = {}, {}, Findings()
    for name, path in tqdm(paths.items(), "encoding", mininterval=1):
        with refused.skippable.collect():
            encoded = model.encode(path, fps=fps)
            summaries[name] = summarize(encoded.scene, model.vocabulary)
            if name in by_name:
                found[name] = [
                    _placed(encoded, nodes.get(target.text), target, by_name[name]) for target in by_name[name].targets
                ]
    refused.report(skip_bad, "--skip-bad")
    placed = [
        result
        for video in labelled.videos
        for result in found.get(video.name) or [_missed(target, video, "video skipped") for target in video.targets]
    ]
    scores, positive = _retrieve(labelled, nodes, summaries)
    results = {
        "videos": len({*by_name, *labelled.gallery}),
        "skipped_videos": len({*by_name, *labelled.gallery}) - len(summaries),
        "unparsed": sum(text not in nodes for text in texts),
        "grounding": _table_3(placed),
        "retrieval": _table_4(labelled, scores, positive),
    }
    if report is not None:
        mistakes = [*_grounding_mistakes(placed), *_retrieval_mistakes(labelled, scores, positive)]
        title = "DCL: grounding and retrieval"
        evaluation_report(title, expressions, results, expression_sections(results), mistakes).save(report)
    return results


def average_precision(scores: Float[np.ndarray, " B"], positive: Bool[np.ndarray, " B"]) -> float:
    """Each positive is ranked last among those with its score, so that no tie is luck."""
    wanted = scores[positive, None]
    return float(np.mean((scores[positive] >= wanted).sum(1) / (scores >= wanted).sum(1)))


def _usable(names: Sequence[str], folder: PathLike, model: Model, fps: float, skip_bad: bool) -> dict[str, Any]:
    catalog, findings = video_catalog(folder), Findings()
    catalog.require_any(names)

    def whole(name: str) -> Any:
        with findings.skippable.collect():
            measure_video(path := catalog.find(name), model.config.perception.max_seconds, fps)
            model.screen(path, fps)
            return path

    paths = dict(zip(names, on_threads(whole, names, "checking"), strict=True))
    findings.report(skip_bad, "--skip-bad")
    return {name: path for name, path in paths.items() if path}


def _missed(target: Target, video: LabelledVideo, cause: str) -> _Placed:
    """No overlap, and the farthest frame."""
    return _Placed(video.name, target, 0.0, max(target.frame, video.tracks.shape[1] - 1 - target.frame), cause)


def _placed(encoded: EncodedVideo, node: Node | None, target: Target, video: LabelledVideo) -> _Placed:
    """Two tracks' IoU is the mean over the frames that either has."""
    ranked = candidates(encoded, node) if node else []
    if not ranked or (ranked[0].event is None) != (target.kind == "object"):
        return _missed(target, video, "nothing found" if node else "not understood")
    report, true = locate(encoded, ranked[0]), video.tracks[target.objects] * np.tile(encoded.source_size, 2)
    if target.kind != "object":
        boxes = true[:, target.frame]
        union = np.r_[boxes[:, :2].min(0), boxes[:, 2:].max(0)]
        overlap = float(box_iou(np.array(report["box"]), union))
        return _Placed(video.name, target, overlap, abs(report["frame_id"] - target.frame))
    track = {row["frame_id"]: row["box"] for row in report["track"]}
    seen = np.flatnonzero(true[0, : encoded.source_frames[-1] + 1].any(-1)).tolist()  # Labels may outlast the video.
    shared = [frame for frame in seen if frame in track]
    overlaps = box_iou(np.reshape([track[frame] for frame in shared], (-1, 4)), true[0, shared])
    return _Placed(video.name, target, float(overlaps.sum()) / max(len({*track, *seen}), 1), 0)


def _table_3(placed: Iterable[_Placed]) -> dict[str, dict[str, float]]:
    by_type, table = defaultdict(list), dict[str, dict[str, float]]()
    for _, target, *measures, _ in placed:
        by_type[target.kind].append(measures)
    for kind in filter(by_type.__contains__, TYPES):
        overlaps, differences = np.transpose(by_type[kind])
        table[kind] = {"expressions": len(overlaps)}
        if kind in _BOXED:
            table[kind] |= {
                "accuracy": 100 * float(np.mean(overlaps > ACCURATE_IOU)),
                "miou": 100 * float(overlaps.mean()),
            }
        if kind != "object":
            table[kind]["frame_difference"] = float(differences.mean())
    return table


def _retrieve(
    labelled: Expressions, nodes: Mapping[str, Node], summaries: Mapping[str, Summary]
) -> tuple[Float[np.ndarray, "Q B"], Bool[np.ndarray, "Q B"]]:
    """Each video's score for each query, and whether the query is true of it."""
    usable = [index for index, name in enumerate(labelled.gallery) if name in summaries]
    gallery = Gallery([summaries[labelled.gallery[index]] for index in usable])
    positive = np.array([[name in query.positives for name in labelled.gallery] for query in labelled.queries])
    scores = np.full(positive.shape, -np.inf)
    for row, query in zip(scores, labelled.queries, strict=True):
        if query.text in nodes and not nodes[query.text].is_extended:
            row[usable] = gallery.logits(nodes[query.text])
    return scores, positive


def _table_4(
    labelled: Expressions, scores: Float[np.ndarray, "Q B"], positive: Bool[np.ndarray, "Q B"]
) -> dict[str, Any]:
    if not labelled.queries:
        return {}

    def mean(pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
        precisions = [average_precision(*pair) for pair in pairs if pair[1].any()]
        return {"queries": len(precisions), "map": 100 * float(np.mean(precisions))}

    kinds = np.array([query.kind for query in labelled.queries])
    table = {
        kind: mean(zip(scores[kinds == kind], positive[kinds == kind], strict=True)) for kind in TYPES if kind in kinds
    }
    return table | {"video_to_text": mean(zip(scores.T, positive.T, strict=True))}


def _grounding_mistakes(placed: Iterable[_Placed]) -> Iterator[Mistake]:
    for video, (text, kind, objects, frame), overlap, difference, cause in placed:
        if overlap <= ACCURATE_IOU if kind in _BOXED else difference > COLLISION_TOLERANCE:
            expected, given = f"object {' and '.join(map(str, objects))}", f"IoU {overlap:.2f}"
            if kind != "object":
                expected, given = f"{expected}, frame {frame}", f"{given}, {difference:.0f} frames off"
            facets = {"Task": ["grounding"], "Type": [kind], "Cause": [cause]}
            yield Mistake(facets, video, text, expected, given if cause == _MISPLACED else "no answer")


def _retrieval_mistakes(
    labelled: Expressions, scores: Float[np.ndarray, "Q B"], positive: Bool[np.ndarray, "Q B"]
) -> Iterator[Mistake]:
    """Each names the query's worst-ranked video."""
    for query, row, wanted in zip(labelled.queries, scores, positive, strict=True):
        if (precision := average_precision(row, wanted)) < 1:
            worst = np.flatnonzero(wanted)[row[wanted].argmin()]
            expected, given = f"among the first {wanted.sum()}", f"rank {(row >= row[worst]).sum()}"
            ranked = np.isfinite(row)
            cause = "ranked too low" if ranked[worst] else "video skipped" if ranked.any() else "not understood"
            facets, given = (
                {"Task": ["retrieval"], "Type": [query.kind], "Cause": [cause]},
                given if ranked[worst] else "no rank",
            )
            yield Mistake(
                facets, labelled.gallery[worst], query.text, expected, given, [f"Average precision {precision:.2f}"]
            )
