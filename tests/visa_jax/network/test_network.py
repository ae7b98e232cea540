"""Eq. 1-12 against NumPy, the two graph kernels against each other, and the whole network's invariances."""

import functools
from dataclasses import replace
from unittest import mock

import jax
import jraph
import numpy as np
import pytest
from scipy.special import expit, softmax

import visa_jax
from dcl_visa.padding import pad_to
from visa_jax.network.attention import EXCLUDED, attend
from visa_jax.network.config import NetworkConfig
from visa_jax.network.correspondence import Correspondence, CrossGraphConvolution, correspondence_kl, moment_feature
from visa_jax.network.extensions.matching import Binding, LabelCorrespondence, label_divergence
from visa_jax.network.extensions.similarity import span_similarity
from visa_jax.network.extensions.spans import Spans
from visa_jax.network.graphs import EventAggregation, Graph, Nodes, SemanticContext, VisualContext, all_edges
from visa_jax.network.inputs import KINDS, PADDING, MatchInput, SentenceInput, VideoInput
from visa_jax.network.likelihood import Fusion, Graphs, Interval, Learned, RegressionHead, SegmentAttention, WordMatch
from visa_jax.network.model import Visa

SMALL = {"width": 4, "graph_layers": 1, "event_layers": 1, "attention_heads": 1, "head_width": 4}
DEFAULT = NetworkConfig(**SMALL, similarity="captions")
BOTH = replace(DEFAULT, learned_share=0.5)
PAPER = NetworkConfig(
    **SMALL, matching=False, head="regression", similarity="none", word_context=False, local_fusion=False
)
SPANS = np.add.outer(np.arange(10), np.arange(10)) < 10
close = functools.partial(np.testing.assert_allclose, atol=2e-4)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def level(*shape, seed=0):
    return Nodes(normal(*shape, 4, seed=seed), np.ones(shape, bool))


def weights(module, *inputs, **options):
    """Random throughout, since some layers start at zero."""
    shapes, rng = (
        jax.eval_shape(functools.partial(module.init, **options), jax.random.key(0), *inputs),
        np.random.default_rng(1),
    )
    return jax.tree.map(lambda leaf: rng.normal(0, 0.4, leaf.shape).astype(np.float32), shapes)["params"]


def run(module, *inputs, **options):
    params = weights(module, *inputs, **options)
    result = jax.jit(functools.partial(module.apply, **options))({"params": params}, *inputs)
    return result, lambda name, x: x @ params[name]["kernel"] + params[name].get("bias", 0), params


def mean_by_attention(queries, keys, values, bias=0):
    return softmax(queries @ keys.T / 2 + bias, -1) @ values


def test_the_jraph_and_dense_kernels_agree_in_value_and_gradient():
    inputs, edges = (normal(2, 3, 4), normal(2, 5, 4), normal(2, 5, 6)), normal(2, 3, 5) > 0
    edges[0, 0] = False

    def both(kernel):
        function = functools.partial(attend, edges=edges, kernel=kernel)
        return jax.jit(lambda *x: (function(*x), jax.grad(lambda x: (function(*x) ** 2).sum())(x)))(*inputs)

    dense, sparse = both("dense"), both("jraph")
    jax.tree.map(functools.partial(close, equal_nan=False), dense, sparse)
    assert not sparse[0][0, 0].any()


@pytest.mark.parametrize("kernel", ["jraph", "dense"])
def test_equations_1_and_2(kernel):
    objects, actions = level(2, 3), level(2, 1)
    graph = Graph(objects, actions, all_edges(objects, objects), all_edges(objects, actions))
    result, linear, params = run(SemanticContext(kernel), graph)

    def message(relation, node, neighbours):
        return mean_by_attention(
            *(linear(f"W_{relation}", x) for x in (node, neighbours)), linear(f"U_{relation}", neighbours)
        )

    def updated(node, messages):
        x = node + np.maximum(messages, 0)
        return (x - x.mean()) / x.std() * params["LayerNorm_0"]["scale"] + params["LayerNorm_0"]["bias"]

    s, a = objects.features, actions.features
    to_object = message("object_object", s[1, 0], s[1, 1:]) + message("object_action", s[1, 0], a[1])
    to_action = message("object_action", a[1, 0], s[1]) + message("action_action", a[1, 0], a[0])
    close(result.objects.features[1, 0], updated(s[1, 0], to_object))
    close(result.actions.features[1, 0], updated(a[1, 0], to_action))


def test_equation_3():
    nodes, frames = normal(2, 3, 4), normal(2, 5, 6)
    result, linear, _ = run(VisualContext(), nodes, frames)
    s, f = nodes[1, 2], frames[1]
    gates = expit(linear("gate_node", s) + linear("gate_mean", f.mean(0)) + linear("gate_frame", f))
    close(result[1, 2], linear("W_v", np.r_[s, (f * gates).max(0)]))


def test_equation_4():
    lower = level(5)._replace(mask=np.arange(5) < 4)
    result, linear, params = run(EventAggregation(events=2, layers=1, kernel="jraph"), lower)
    p, s = params["queries"], lower.features[:4]
    close(result.features, p + mean_by_attention(linear("W1_0", p), linear("W2_0", s), s))


def test_equations_6_and_7_and_an_empty_level():
    receivers, senders = level(3), level(2)
    result, linear, _ = run(CrossGraphConvolution("jraph"), receivers, senders)
    m, h = receivers.features, senders.features
    beta = expit(linear("gate", m))
    close(result.features, (1 - beta) * m + beta * mean_by_attention(linear("W1", m), linear("W2", h), h))
    close(run(CrossGraphConvolution("dense"), receivers, senders._replace(mask=~senders.mask))[0].features, m)


def test_equations_8_and_9_and_the_divergence_of_equation_5():
    video, sentence, (q, moment) = level(3)._replace(mask=np.arange(3) < 2), level(5), normal(2, 4)
    prior, linear, params = run(Correspondence(), video, sentence, q)
    posterior = run(Correspondence(), video, sentence, q, moment)[0]
    columns = linear("W_query", q) * sentence.features
    p = softmax(video.features @ params["W_video"]["kernel"].T @ columns.T / 2, -1)
    z = softmax(linear("W_video", moment) * video.features @ columns.T / 2, -1)
    close(np.exp([prior, posterior]), [p, z])
    close(correspondence_kl(posterior, prior, video.mask), (z * np.log(z / p)).sum(1)[:2].mean())


def test_the_posterior_pools_the_labelled_segments_or_else_the_nearest_with_nodes():
    video, membership = level(4), np.array([0, 0, 1, 2]) == np.arange(5)[:, None]
    close(moment_feature(video, membership, np.ones(5, bool), np.array([[0.1, 0.3]])), video.features[:3].mean(0))
    close(moment_feature(video, membership, np.ones(5, bool), np.array([[0.9, 0.91]])), video.features[3])


def test_equations_10_to_12():
    video, sentence, x, q, z = level(3), level(2), normal(5, 4), normal(4), softmax(normal(3, 2), -1)
    learned = Learned(x, q, Graphs(video, sentence, np.array([0, 1, 4]), 0.0, np.ones(3)))
    fused, linear, params = run(Fusion(PAPER), method=lambda fusion: fusion(learned, np.log(z)))
    result, head, _ = run(RegressionHead(), fused, np.ones(5, bool), q, match := normal(5))

    def attention(name, values):
        layer = params["gather"]["MultiHeadAttention_0"][name]
        return values @ layer["kernel"].reshape(4, 4) + layer["bias"].ravel()

    joint = linear("joint", np.hstack([video.features, z @ sentence.features]))
    nearness = -4 * abs(np.arange(5)[:, None] - [0, 1, 4])
    x = x + attention(
        "out", mean_by_attention(attention("query", x), attention("key", joint), attention("value", joint), nearness)
    )

    *summary, time = mean_by_attention(head("W1", q), head("W2", x), np.c_[x, np.arange(5) + 0.5], match)
    shift, length = head("output", np.maximum(head("hidden", np.array(summary)), 0))
    close(result.ends, (time + shift) / 5 + expit(length - 2) * np.array([-0.5, 0.5]))


def test_a_label_counts_by_its_score_unless_it_goes_to_an_event():
    graphs = Graphs(level(4), level(2), np.array([0, 0, 1, 2]), 0.0, np.array([1, 2, 1, 0.5]))
    z, mask = np.log([[0.9, 0.1], [0.5, 0.5], [0.01, 0.99], [0.8, 0.2]]), np.ones(3, bool)
    match, _ = WordMatch(events=1).init_with_output(jax.random.key(0), graphs, z, mask)
    close((match - match[1]) / (match[0] - match[1]), np.array([1.89, 0, 0.39]) / 1.89)


def test_the_regression_loss_is_to_the_nearest_window():
    assert Interval(np.array([0.6, 0.8])).loss(np.array([[0.1, 0.2], [0.6, 0.8]])) == 0


def test_the_regression_loss_is_smooth_l1_and_its_answer_stays_in_the_video():
    close(Interval(np.array([0.11, 0.5])).loss(np.array([[0.1, 0.8]])), 0.01**2 / 0.04 + 0.3 - 0.01)
    close(Interval(np.array([-0.2, 1.1])).best(2), [[0, 1, 1], [-1, -1, -1]])


def test_a_segment_gathers_from_its_past_and_its_future():
    segment_ids, segments = np.arange(40), np.zeros((40, 4), np.float32)
    module = SegmentAttention(heads=4)
    params = weights(module, segments, segments, segment_ids >= 0, segment_ids=segment_ids)
    params["MultiHeadAttention_0"]["out"] = {"kernel": np.eye(4, dtype=np.float32)[:, None], "bias": np.zeros(4)}
    params["MultiHeadAttention_0"]["value"] = {"kernel": np.ones((4, 4, 1), np.float32) / 4, "bias": np.zeros((4, 1))}
    params["MultiHeadAttention_0"]["key"]["kernel"] *= 0
    times = module.apply({"params": params}, segments, segments + segment_ids[:, None], segment_ids >= 0, segment_ids)
    close(times[20], [20, 17.5, 22.5, 19.5], atol=1e-3)


def test_the_best_span_is_the_likeliest_hit_and_not_the_likeliest_span():
    logits = np.full((10, 10), EXCLUDED)
    logits[0, 0], logits[4, 4], logits[5, 4], logits[4, 5] = np.log([0.28, 0.24, 0.24, 0.24])
    best = np.array(Spans(logits, np.zeros(10), np.ones(10, bool)).best(3))
    close(best[:2, :2], [[0.4, 1], [0, 0.1]])
    assert best[0, 2] > best[1, 2] > 0 > best[2, 2]


def test_the_second_answer_is_another_moment_and_not_a_rewording_of_the_first():
    logits = np.where(SPANS, -30, EXCLUDED)
    logits[0, 3], logits[7, 1] = 0, -4
    close(Spans(logits, np.zeros(10), np.ones(10, bool)).best(2)[:, :2], [[0, 0.4], [0.7, 0.9]])


def test_the_span_loss_is_least_for_any_of_the_labelled_windows():
    def loss(first, last):
        logits = np.where(SPANS, 0, EXCLUDED)
        logits[first, last - first] = 5
        return Spans(logits, np.zeros(10, np.float32), np.ones(10, bool)).loss(np.array([[0.1, 0.3], [0.6, 0.8]]))

    close(loss(1, 2), loss(6, 7))
    assert loss(1, 2) + 2 < min(loss(1, 3), loss(2, 2), loss(1, 7))


@pytest.mark.parametrize("longest", [1, 3, 7])
def test_a_span_gets_the_mean_similarity_of_its_segments(longest):
    pairwise = (vectors := normal(7, 3)) @ vectors.T
    found = span_similarity(vectors, longest)[..., 0] / 10
    for first, further in np.ndindex(7, longest):
        if (end := first + further + 1) <= 7:
            pairs = pairwise[first:end, first:end][np.triu_indices(further + 1, 1)]
            close(found[first, further], pairs.mean() if further else 0)


def inputs(count=6):
    video = VideoInput(normal(count, 2, 5), np.ones(count, bool), normal(count, 2, 5, seed=1), normal(count, 1, 5))
    sentence = SentenceInput(normal(4, 5), normal(5), *map(np.array, ([1], [0, 2, 3], [0, 0, 0], [0, 1, 1])))
    kinds = np.array([KINDS.index(kind) for kind in ("sentence", "action", "event", "agent", "patient")])
    edges = 0.6 + normal(5, 2, 3) / 9, np.arange(30).reshape(5, 2, 3) % 5, normal(5, 2, 3, count)
    curves = normal(5, 2, 3, count, seed=1) > -1, normal(5, count) / 5
    return video, sentence, MatchInput(normal(5, 5), kinds, np.array([-1, -1, 1, 1, 1]), *edges, *curves)


def outputs(prediction):
    return prediction.ends if isinstance(prediction, Interval) else prediction.logits[:6, :6]


def with_curves(matches, change):
    return matches._replace(**{name: change(getattr(matches, name)) for name in ("scores", "present", "visual")})


@pytest.mark.slow
@pytest.mark.parametrize("config", [BOTH, PAPER], ids=["both", "paper"])
def test_padding_changes_nothing_and_moving_the_segments_does(config):
    video, sentence, matches = inputs()
    params = weights(Visa(config), video, sentence, matches)
    predict = jax.jit(lambda *x: outputs(Visa(config).apply({"params": params}, *x)))
    longer = VideoInput(*(pad_to(part, 9) for part in video))._replace(objects=pad_to(video.objects, 9, 3))
    nodes = (pad_to(part, 5, value=fill) for part, fill in zip(sentence[2:6], [PADDING] * 3 + [0], strict=True))
    more = MatchInput(*(pad_to(part, 8, value=PADDING * (part.ndim == 1)) for part in matches))
    more = with_curves(more, lambda curves: pad_to(curves, *curves.shape[:-1], 9))
    expected = predict(video, sentence, matches)
    close(predict(longer, SentenceInput(pad_to(sentence.words, 7), sentence.vector, *nodes), more), expected, rtol=1e-4)
    backwards = VideoInput(*(part[::-1] for part in video)), sentence, with_curves(matches, lambda x: x[..., ::-1])
    assert abs(predict(*backwards) - expected).max() > 1e-4


def test_equal_segments_differ_by_their_time():
    video, sentence, _ = inputs()
    video = VideoInput(*(part[[0] * 6] for part in video))
    network = Visa(replace(PAPER, graphs=False))
    assert len(np.unique(run(network, video, sentence, None, method="encode")[0].learned.segments, axis=0)) == 6


@pytest.mark.parametrize(
    ("variant", "part"),
    [
        ("no_scl", "binding"),
        ("no_hsa", "events"),
        ("no_graphs", "film"),
        ("paper", "spans"),
        ("paper,no_scl", "SemanticContext"),
        ("paper,no_vcl", "VisualContext"),
        ("paper,no_hsa", "EventAggregation"),
        ("paper,no_vcc", "prior"),
        ("paper,no_graphs", "graph"),
    ],
)
def test_a_variant_lacks_its_part(variant, part):
    assert part in names_of(variant.rpartition(",")[0]) and part not in names_of(variant)


def network_of(name):
    return Visa(NetworkConfig(**visa_jax.load_config(name).model.network.to_dict()))


@functools.cache
def names_of(variant):
    return str(jax.tree.structure(weights(network_of(f"visa_small:{variant}"), *inputs())))


@pytest.mark.parametrize("variant", ["detections", "no_vcl"])
def test_a_variant_never_sees_what_it_leaves_out(variant):
    network, (video, sentence, matches) = network_of(f"visa_qvh_captions:{variant}"), inputs()
    predict = functools.partial(jax.jit(network.apply), {"params": weights(network, video, sentence, matches)})
    other = video._replace(frames=normal(6, 2, 5, seed=9)) if variant == "detections" else video
    changed = predict(other, sentence, matches._replace(visual=normal(5, 6, seed=9)))
    np.testing.assert_array_equal(predict(video, sentence, matches).logits, changed.logits)


def test_in_the_default_only_the_graphs_read_the_sentence_and_they_call_jraph():
    network, (video, _, matches) = network_of("visa_charades_clip"), inputs()
    spies = {name: mock.Mock(wraps=getattr(jraph, name)) for name in ("GraphNetwork", "segment_softmax")}
    with mock.patch.multiple(jraph, **spies):
        weights(network, video, None, matches)
    assert all(spy.called for spy in spies.values())


@pytest.mark.parametrize("config", [DEFAULT, BOTH], ids=["default", "learned"])
def test_only_the_learned_layers_grow_faster_than_the_video(config):
    def numbers(count):
        network, example = Visa(config, longest=8), inputs(count)
        program = jax.make_jaxpr(lambda p, x: network.apply({"params": p}, *x).best(2))(
            weights(network, *example), example
        )
        return sum(output.aval.size for equation in program.eqns for output in equation.outvars)

    assert (numbers(4096) < 8.1 * numbers(512)) == (config is DEFAULT)


def correspondence_of(matches, coverage=None, guidance=0.0):
    params = {"kinds": np.zeros((4, len(KINDS), 2, 1), np.float32), "pairs": np.zeros((len(KINDS),) * 2, np.float32)}
    params["kinds"][3] = guidance
    return np.array(LabelCorrespondence().apply({"params": params}, matches, np.ones(6, bool), coverage))


def test_a_word_goes_to_its_own_label_or_else_to_no_match():
    matches = inputs()[2]
    matches.cosines[:], matches.present[:], matches.label_kinds[:] = 0.1, True, 3
    matches.cosines[1, 0, 2], matches.present[1, 0, 2, 4:] = 1, False
    prior = correspondence_of(matches)
    close(prior.sum(2), 1)
    close(prior[1, 0, :, :4].T, [[0, 0, 1, 0]] * 4, atol=0.01)
    assert prior[1, 0, 3, 4:].min() > 0.99 and prior[3, :, 3].min() > 0.99


def test_the_posterior_prefers_the_label_that_the_moment_shows_throughout_the_video():
    matches = inputs()[2]
    matches.cosines[:], matches.present[:], matches.label_kinds[:], matches.scores[:] = 0.9, True, 3, 0
    matches.scores[:, :, 1, :2] = 3
    prior, posterior = (correspondence_of(matches, coverage, 2) for coverage in (None, 1.0 * (np.arange(6) < 2)))
    close(prior[:, :, 1], 1 / 3)
    assert posterior[:, :, 1].min() > 0.9 and np.ptp(posterior, axis=-1).max() < 1e-6
    expected = np.sum(posterior * np.log(posterior / prior), (1, 2)).mean()
    close(label_divergence(posterior, prior, matches, np.ones(6, bool)), expected)


def test_an_argument_reaches_its_own_predicate_in_its_own_segment():
    texts, states, parents = normal(5, 4), normal(5, 6, 4), np.array([-1, 0, 0, -1, 3])
    params, moved = {"params": weights(Binding(), texts, states, parents)}, states.copy()
    moved[1, 2] += 3 * normal(4)
    before, after = (Binding().apply(params, texts, x, parents)[1] for x in (states, moved))
    assert np.argwhere((before != after).any(-1)).tolist() == [[0, 2], [1, 2]]


@pytest.mark.slow
def test_gradients_are_finite_with_no_verb_no_detection_and_a_moment_shorter_than_a_segment():
    network, (video, sentence, matches), windows = Visa(BOTH), inputs(), np.array([[0.5, 0.51]])
    params = weights(network, video, sentence, matches, windows, method="losses")
    gradient = jax.jit(jax.grad(lambda p, *x: sum(network.apply({"params": p}, *x, method="losses").values())))
    blind, unmatched = (
        video._replace(objects=0 * video.objects, actions=0 * video.actions),
        with_curves(matches, np.zeros_like),
    )
    verbless = sentence._replace(predicates=np.array([PADDING]))
    bare = unmatched._replace(kinds=np.array([0, *[PADDING] * 4]), parents=np.full(5, PADDING))
    for example in (
        (video, verbless, matches, windows),
        (blind, sentence, unmatched, windows),
        (blind._replace(mask=np.arange(6) < 1), verbless._replace(arguments=np.full(3, PADDING)), bare, 0 * windows),
    ):
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient(params, *example)))
    reached = gradient(params, video, sentence, matches, windows)
    assert all(any(leaf.any() for leaf in jax.tree.leaves(module)) for module in reached.values())
