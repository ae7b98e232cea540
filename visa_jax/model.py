"""A trained VISA: encode a video once and ground many sentences in it."""

import dataclasses
import math
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dcl_visa.errors import InputError
from dcl_visa.io.files import PathLike
from dcl_visa.io.problems import Findings, ProblemsError
from dcl_visa.io.video import FOLDER_FPS
from dcl_visa.reports.cutting import cut_video
from dcl_visa.reports.page import Report
from dcl_visa.runtime import user_cache
from visa_jax.data.clips import Clips, Sources
from visa_jax.data.features import ARRAY_SUFFIXES
from visa_jax.data.inspection import query_problems
from visa_jax.data.predictions import Answer, windows_of
from visa_jax.data.query import UNKNOWN, Query
from visa_jax.frontend.encoded import EncodedVideo, encode_files, with_sentence
from visa_jax.frontend.pipeline import Frontend
from visa_jax.metrics import Rules, constant_scores, score_moments, score_notes
from visa_jax.reports.moments import moments_report
from visa_jax.search.indexing import identity_of, index_folder
from visa_jax.search.predictor import Predictor
from visa_jax.search.ranking import VideoIndex, check_top, ranked_videos
from visa_jax.storage import PACKAGED, Trained, read_trained


class Model:
    """A trained VISA, made by `load`. The methods from `save` to `retrieve` are public; all else is internal."""

    def __init__(self, trained: Trained, frontend: Frontend) -> None:
        self.trained, self.config, self.metadata, self.frontend = trained, trained.config, trained.metadata, frontend
        self._predictor = Predictor(trained, frontend)

    def save(self, folder: PathLike) -> None:
        """Writes the weights and settings to `folder`, from which `load` reads them on any machine."""
        self.trained.write(folder)

    def encode(
        self,
        video: PathLike,
        *,
        features: PathLike | None = None,
        detections: PathLike | None = None,
        captions: PathLike | None = None,
        duration: float | None = None,
        fps: float = FOLDER_FPS,
    ) -> EncodedVideo:
        """Reads a video and runs the pretrained vision models on it: the slow step, which no sentence affects.

        Args:
            video: A video, a folder of frames, a .npy or .npz file of features, or an id in `features` or `captions`.
            features: A folder of VIDEO.npy or VIDEO.npz, or an HDF5 file.
            detections: JSON lines of object and action labels.
            captions: JSON lines of captions, in place of features and detections.
            duration: In seconds. It is needed unless `video` is a video or a folder of frames.
            fps: The frame rate of a folder of frames.

        Returns:
            The video, ready for any number of calls to `ground` and `explain`.
        """
        path, findings = Path(video), Findings()
        if is_array := path.suffix.lower() in ARRAY_SUFFIXES:
            features = path
        has_pixels = not is_array and (os.path.exists(path) or not (features or captions))
        self.metadata.check_sources(bool(features), has_pixels, bool(detections), bool(captions))
        if not (has_pixels if duration is None else 0 < duration < math.inf):
            raise InputError(f"Give the duration of {video}, in seconds above 0, with --duration.")
        query = Query("", path.stem if is_array else path.name, "video", duration or UNKNOWN)
        detections = detections if self.metadata.detections else None
        clip_files = Sources(features, None, detections, captions, findings.fatal).find([query])[0]
        findings.fatal.raise_if_any()
        found = clip_files._replace(videos=path if has_pixels else None)
        return encode_files(found, os.fspath(video), fps, self.frontend, self.metadata)

    def ground(self, video: EncodedVideo | PathLike, sentence: str) -> dict[str, Any]:
        """Finds the moment that a sentence describes.

        Args:
            video: From `encode`, or the path of a video.
            sentence: What to find.

        Returns:
            `found`, whether the video shows the sentence at all. Its `duration`. And either way up to ten `moments`,
            best first, each with `start` and `end` in seconds, and `score`, the chance that it shows the sentence.
        """
        video = self._encoded(video, sentence)
        answer = self.predict(with_sentence([video], sentence))[0]
        moments = [dict(zip(("start", "end", "score"), row, strict=True)) for row in answer.moments]
        return {"found": answer.found, "moments": moments, "duration": video.duration}

    def explain(self, video: EncodedVideo | PathLike, sentence: str) -> Report:
        """Shows how `ground` comes to its moments: their frames, both graphs and the correspondence.

        Args:
            video: From `encode`, or the path of a video.
            sentence: What to find.

        Returns:
            An HTML page, which a notebook displays and `save` writes. Its `result` is what `ground` gives.
        """
        video = self._encoded(video, sentence)
        result, corpus = self.ground(video, sentence), self._predictor.corpus(with_sentence([video], sentence))
        return moments_report(result, video, corpus, self._predictor.network, self.trained.params)

    def cut(self, video: EncodedVideo | PathLike, moment: Mapping[str, float], path: PathLike) -> None:
        """Writes a moment as a clip, with its sound.

        Args:
            video: From `encode`, or the path of a video.
            moment: Has `start` and `end`, as `ground` and `retrieve` give them.
            path: An .mp4, .mov or .mkv file. One that exists is replaced only if it is an earlier clip.
        """
        source, fps = (video.clip.video, video.folder_fps) if isinstance(video, EncodedVideo) else (video, FOLDER_FPS)
        if source is None:
            raise InputError("There is no video to cut a clip from. Give the video itself.")
        cut_video(source, moment["start"], moment["end"], path, fps)

    def index(
        self,
        folder: PathLike,
        *,
        index: PathLike | None = None,
        fps: float = FOLDER_FPS,
        skip_bad: bool = False,
        beam: str = "",
    ) -> VideoIndex:
        """Brings a folder's index up to date. Only new and changed videos are encoded.

        Args:
            folder: Holds the videos, at any depth or in zips.
            index: The folder in which the index is kept. By default it is under the user's cache.
            fps: The frame rate of videos that are folders of frames.
            skip_bad: Go on without the videos that are damaged.
            beam: Flags of an Apache Beam pipeline, whose workers then encode the videos into the model's cache.

        Returns:
            The index, for `retrieve`.
        """
        if self.metadata.source != "videos":
            raise InputError(f"The model was trained on {self.metadata.source}, and cannot read videos. Give another.")
        entries = index_folder(folder, index, self.frontend, self.metadata, fps, skip_bad, beam)
        return VideoIndex(entries, identity_of(self.frontend, self.metadata), self.trained.references, fps)

    def retrieve(self, videos: VideoIndex | PathLike, sentence: str, top: int = 10) -> list[dict[str, Any]]:
        """Finds the videos that show a sentence, and the best moment of each.

        Args:
            videos: An index, or a folder to index.
            sentence: What to find.
            top: The most videos to list.

        Returns:
            Each `video`'s file name and `path`, with `start`, `end`, `score` and `found` as in `ground`, best first.
        """
        check_top(top)
        self.check_sentence(sentence)
        videos = videos if isinstance(videos, VideoIndex) else self.index(videos)
        if videos.model != identity_of(self.frontend, self.metadata):
            raise InputError("The index was made by another model. Make one with this model's `index`.")
        return ranked_videos(videos, sentence, top, self._predictor)

    def _encoded(self, video: EncodedVideo | PathLike, sentence: str) -> EncodedVideo:
        self.check_sentence(sentence)  # Before the time is spent on the video.
        return video if isinstance(video, EncodedVideo) else self.encode(video)

    def check_sentence(self, sentence: str) -> None:
        query = Query(f"{sentence!r:.60}", "", sentence, UNKNOWN)
        if sentence.encode(errors="replace").decode() != sentence:
            raise InputError(f"The query {query.qid} is not UTF-8 text. Check the terminal's encoding.")
        if problems := list(query_problems(query, self.frontend.parses_english)):
            raise ProblemsError(problems)
        self.frontend.roles([self.frontend.in_word_order(sentence)])  # A missing parser shows before the long work.

    def predict(self, clips: Clips) -> dict[str | int, Answer]:
        """Each query's answer, by its qid."""
        return self._predictor(clips)

    def scores(self, queries: Sequence[Query], answers: Mapping[str | int, Answer], rules: Rules) -> dict[str, Any]:
        """The scores of what `predict` gave, beside those of the training set's best constant interval."""
        start, end = self.metadata.constant_interval
        constant, ranked = constant_scores(queries, (start, end), rules), windows_of(answers)
        return score_moments(queries, ranked, rules) | {"notes": score_notes(queries, ranked), "constant": constant}


def load(
    folder: PathLike | None = None,
    *,
    roles: PathLike | None = None,
    vectors: PathLike | None = None,
    encoder: PathLike | None = None,
    cache: PathLike | None = None,
) -> Model:
    """Loads a model.

    Args:
        folder: A workdir, or a folder from `Model.save`. The default is the packaged model, which needs no training.
        roles: JSON lines of semantic roles, in place of the parser.
        vectors: The model's GloVe file or sentence encoder, if it has moved.
        encoder: The folder of the model's SigLIP, in place of the download.
        cache: Keeps parses, vectors, video features and detections. By default, it is the user's cache folder.

    Returns:
        The model, with which to `encode` videos and `ground` sentences.
    """
    trained = read_trained(PACKAGED if folder is None else folder)
    settings = trained.config.frontend
    if encoder and not settings.encoder:
        raise InputError(f"{folder} was trained without SigLIP. Leave out --encoder.")
    sources = {"vector_source": vectors or settings.vector_source, "encoder": encoder or settings.encoder}
    settings = dataclasses.replace(settings, **{name: os.fspath(place) for name, place in sources.items()})  # type: ignore[arg-type]
    return Model(trained, Frontend(settings, cache or user_cache(), roles))
