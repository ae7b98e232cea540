"""The page of `visa-jax ground --report`."""

import functools
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from flax import traverse_util
from jaxtyping import Float
from PIL import Image

from dcl_visa.io.video import frames_at
from dcl_visa.reports.media import even_size, jpeg
from dcl_visa.reports.page import Report, data_url, render
from dcl_visa.training.task import Params
from visa_jax.data.clips import MAX_SECONDS, Clip
from visa_jax.frontend.corpus import Corpus
from visa_jax.frontend.encoded import EncodedVideo
from visa_jax.network.model import Visa
from visa_jax.reports import graphs
from visa_jax.reports.printing import SHOWN_MOMENTS

_STRIP, _INSIDE = 8, 4  # Frames of the whole video, and of each moment.
_BARS = 240
_LONGER_SIDE = 320  # Pixels.


def moments_report(
    result: Mapping[str, Any], video: EncodedVideo, corpus: Corpus, network: Visa, params: Params
) -> Report:
    """`corpus` holds the video's one query."""
    clip, fps, config = video.clip, video.folder_fps, network.config
    (relevance, prior), variables = jax.device_get(_explain(network, params, example := corpus[0]))
    intermediates = variables.get("intermediates", {})
    words, duration, moments = corpus.node_words(0), result["duration"], result["moments"][:SHOWN_MOMENTS]
    count = int(corpus.video(0).mask.sum())
    spans = [(0, duration, _STRIP), *((moment["start"], moment["end"], _INSIDE) for moment in moments)]
    times = [(start + (end - start) * (np.arange(size) + 0.5) / size).tolist() for start, end, size in spans]
    pictures = _pictures(clip, sorted({time for strip in times for time in strip}), fps)

    def tile(time: float) -> dict[str, Any]:
        """Without pixels, it shows the caption or the labels at that time."""
        segment, caption = (min(int(time / duration * size), size - 1) for size in (count, len(clip.captions)))
        labels = ", ".join(filter(None, [*words.actions[segment], *words.objects[segment]]))
        return {"time": time, "url": pictures.get(time), "text": clip.captions[caption] if clip.captions else labels}

    def figure(moment: Mapping[str, float]) -> graphs.Figure:
        starts = np.arange(len(words.objects)) * duration / count
        shares = np.minimum(starts + duration / count, moment["end"]) - np.maximum(starts, moment["start"])
        inside = shares >= shares.max() / 2
        if (matches := example["matches"]) is not None:
            return graphs.matching_figure(*corpus.match_words(0), matches, prior.matching, inside)
        attention = [_last_layer(intermediates.get(graph, {})) for graph in ("video_graph", "sentence_graph")]
        return graphs.figure(words, inside, attention, None if prior.learned is None else np.exp(prior.learned))

    return render(
        __package__,
        "moments.html",
        result,
        title=corpus.queries[0].text,
        subject=video.name,
        moments=moments,
        tiles=[list(map(tile, strip)) for strip in times],
        relevance=[] if relevance is None else _bars(relevance[:count]),
        curves=[(node, _bars((curve - curve.min()) / (np.ptp(curve) + 1e-6))) for node, curve in corpus.curves(0)],
        figures=list(map(figure, moments)) if config.graphs and (config.matching or config.learned) else [],
        matching=config.matching,
        has_prior=prior.learned is not None,
        limits=(graphs.STRONG_EDGE, graphs.STRONG_MATCH),
    )


@functools.partial(jax.jit, static_argnums=0)
def _explain(network: Visa, params: Params, example: Any) -> Any:
    return network.apply({"params": params}, **example, method="explain", mutable="intermediates")


def _bars(curve: Float[np.ndarray, " T"]) -> list[float]:
    """A long video's segments share bars, each of which shows its highest."""
    return [float(part.max()) for part in np.array_split(curve, min(len(curve), _BARS))]


def _last_layer(intermediates: Mapping[str, Any]) -> graphs.Attention:
    return {path[-1]: weights[-1] for path, weights in sorted(traverse_util.flatten_dict(dict(intermediates)).items())}


def _pictures(clip: Clip, times: list[float], fps: float) -> dict[float, str]:
    if not clip.video:
        return {}
    frames = frames_at(clip.video, times, lambda size: even_size(size, _LONGER_SIDE), MAX_SECONDS, fps)
    return {time: data_url("image/jpeg", jpeg(Image.fromarray(rgb))) for time, rgb in zip(times, frames, strict=True)}
