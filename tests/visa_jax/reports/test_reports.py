"""What VISA's pages hold. tests/dcl_visa/reports opens them in a browser."""

from types import SimpleNamespace

import numpy as np
import pytest
from report_samples import MARKUP, SENTENCE, visa_sample

from visa_jax import cli as visa_cli
from visa_jax.frontend.corpus import NodeWords
from visa_jax.frontend.nodes import Node
from visa_jax.network.inputs import KINDS
from visa_jax.reports.graphs import figure, matching_figure


def test_nodes_with_one_label_are_merged_with_their_mean_weights():
    words = NodeWords(
        *map(np.array, ([["dog", "cat"], ["dog", ""], ["cow", ""]], [["run"], [""], [""]], ["dog", ""], ["run"]))
    )
    seen = {"action_object": np.array([[[0.9, 0.1]], [[0, 0]], [[0, 0]]]), "event": np.eye(9)[None, [1]]}
    prior = np.zeros((10, 3))
    prior[[0, 2, 4, 6], [0, 0, 0, 2]] = 0.9, 0.5, 1, 0.6
    shown = figure(words, np.array([True, True, False]), [seen, {}], prior)
    assert shown.video.nodes == [("object", "dog"), ("object", "cat"), ("action", "run"), ("event", "cat")]
    assert shown.video.edges == [(0, 2, 0.9), (1, 3, 1.0)] and shown.sentence.nodes == [
        ("object", "dog"),
        ("action", "run"),
    ]
    assert shown.matches == [(0, 0, pytest.approx(0.7)), (2, 1, 0.6)]


def test_a_label_is_shown_once_with_the_words_that_match_it_within_the_moment():
    nodes = [Node("sentence", "Open doors"), Node("action", ""), Node("patient", "door", 1), Node("action", "open")]
    kinds = np.full((4, 1, 2), [KINDS.index("patient"), KINDS.index("oblique")])
    prior = np.zeros((4, 1, 3, 2))
    prior[2, 0, :2], prior[3, 0, 0] = 0.25, [0, 1]
    matches = SimpleNamespace(label_kinds=kinds)
    shown = matching_figure(nodes, [np.full((4, 2), "door")], matches, prior, np.array([True, False]))
    assert shown.video.nodes == [("object", "door")] and shown.matches == [(0, 1, 0.5)]
    assert shown.sentence == ([("event", "Open doors"), ("object", "door"), ("action", "open")], [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("network", "said"),
    [
        ({"graphs": False, "head": "regression"}, "has no graphs"),
        (
            {
                "matching": False,
                "similarity": "none",
                "variational": False,
                "semantic_context": False,
                "event_level": False,
            },
            "has no correspondence",
        ),
        ({"matching": False, "learned_share": 1.0}, "Dotted lines are the correspondence, above"),
    ],
)
def test_a_page_says_what_a_variant_lacks(tmp_path, network, said):
    video, options = visa_sample(tmp_path, **network)
    arguments = [str(video.with_suffix(".npy")), SENTENCE, "--duration=8", f"--report={tmp_path}/a.html"]
    assert visa_cli.main(["ground", *arguments, *options]) == 0
    assert said in (text := (tmp_path / "a.html").read_text()) and MARKUP not in text
