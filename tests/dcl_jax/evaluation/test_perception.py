import numpy as np
import pytest

from dcl_jax.concepts.conversion import scene_of
from dcl_jax.concepts.vocabulary import clevrer_vocabulary
from dcl_jax.evaluation.perception import aligned, concept_table, count_concepts, label_frames
from dcl_jax.facts import Event, EventKind, Facts

VOCABULARY = clevrer_vocabulary()


def scene(objects, collisions, length=50):
    """Resting objects, each a colour and a place."""
    seen = np.ones((len(objects), length), bool)
    events = [Event(EventKind.START, (), 0), Event(EventKind.END, (), length - 1)]
    events += [Event(EventKind.COLLISION, pair, frame) for pair, frame in collisions]
    attributes = [{"color": color, "material": "metal", "shape": "cube"} for color, _ in objects]
    centers = np.array([np.full((length, 2), place) for _, place in objects])
    return scene_of(Facts(attributes, seen, {"moving": ~seen, "stationary": seen}, events), centers, VOCABULARY)


def test_table_2_by_hand():
    labels = scene([("red", 0.1), ("blue", 0.3), ("green", 0.5), ("gray", 0.7)], [((0, 1), 10), ((1, 2), 30)])
    # In another order: one has the wrong colour, one is missed and one spurious. One collision is 6 frames late.
    found = scene([("green", 0.5), ("cyan", 0.3), ("red", 0.1), ("gray", 0.9)], [((1, 2), 15), ((0, 1), 36)])
    table = concept_table([count_concepts([(found, labels)], VOCABULARY)])
    assert table["accuracy"] == pytest.approx(
        dict.fromkeys(["material", "shape", "moving", "stationary", "in", "out"], 75)
        | {"color": 50, "all_attributes": 50, "collision": 50}
    )
    assert table["collision_f1"] == 0.5
    assert (table["counts"]["objects_missed"], table["counts"]["objects_spurious"]) == (1, 1)


def test_labels_at_another_frame_rate_are_resampled():
    objects = [("red", 0.1), ("blue", 0.3)]
    pair = scene(objects, [((0, 1), 40)]), aligned(scene(objects, [((0, 1), 80)], length=100), np.arange(0, 100, 2))
    assert concept_table([count_concepts([pair], VOCABULARY)])["collision_f1"] == 1


def test_labels_that_outlast_their_video_are_cut_and_not_stretched():
    objects = [("red", 0.1), ("blue", 0.3), ("green", 0.5)]
    labels = scene([("gray", 0.7), *objects], [((1, 2), 100), ((2, 3), 104), ((0, 1), 120)], length=128)
    labels.visible[0, :110] = False
    pair = scene(objects, [((0, 1), 100)], length=104), aligned(labels, np.arange(104))
    table = concept_table([count_concepts([pair], VOCABULARY)])
    assert set(table["accuracy"].values()) == {100} and table["collision_f1"] == 1
    assert (table["counts"]["objects"], table["counts"]["collisions"]) == (3, 1)


def test_a_video_converted_to_another_rate_keeps_its_original_labels():
    at_30_fps = np.round(np.arange(128) * 1.2).astype(int)
    assert label_frames(128, at_30_fps).tolist() == list(range(128))
    assert label_frames(154, at_30_fps).tolist() == at_30_fps.tolist()
