"""Expressions matched in many scenes at once, against plain Python on one scene at a time."""

import numpy as np
import pytest
from program_samples import LANGUAGE, VOCABULARY, random_scene

from dcl_jax.concepts.conversion import facts_of
from dcl_jax.facts import EventKind
from dcl_jax.parser.templates.expressions import Filler, forms
from dcl_jax.programs.interpreter import interpret
from dcl_jax.programs.matching import match, stacked, summarize
from dcl_jax.programs.signatures import OBJECT
from dcl_jax.search.gallery import Gallery
from dcl_visa.errors import InputError

FORMS = list(forms(VOCABULARY))
SCENES = [random_scene(np.random.default_rng(seed), seed % 7) for seed in range(70)]
SUMMARIES = [summarize(scene, VOCABULARY) for scene in SCENES]
FACTS = [facts_of(scene, VOCABULARY) for scene in SCENES]


def matched(tokens, summary):
    """The objects, or the events as (kind, objects, frame)."""
    node = LANGUAGE.parse(tokens)
    slots = np.flatnonzero(match(node, stacked([summary]))[:, 0] > 0).tolist()
    if node.signature.result == OBJECT:
        return set(slots)
    return {(summary.kinds[e], tuple(n for n in summary.objects[:, e] if n >= 0), summary.frames[e]) for e in slots}


@pytest.mark.parametrize("form", FORMS)
def test_where_each_description_fits_one_thing_the_interpreter_agrees(form):
    rng, compared = np.random.default_rng(0), 0
    for facts, summary in [pair for pair in zip(FACTS, SUMMARIES, strict=True) if pair[0].objects] * 8:
        tokens = form.word(Filler(rng, VOCABULARY, facts.objects, (2, 3))).program.split()
        result = interpret(tokens, facts, VOCABULARY)
        # To the interpreter, "between the cube and the cube" is any collision of the one cube.
        named = [step.value for step in result.steps if step.token == "unique" and isinstance(step.value, int)]
        if not result.problem and (tokens.count("filter_collision") < 2 or named[0] != named[1]):
            assert matched(tokens, summary) == {result.steps[-1].value}, tokens
            compared += 1
    assert compared >= 15


def test_a_description_may_fit_several_things_or_none():
    between = "events objects cube filter_shape unique filter_collision objects metal filter_material unique"
    after = "events events objects cube filter_shape unique filter_in unique filter_after objects filter_out unique"
    counts = set()
    for facts, summary in zip(FACTS, SUMMARIES, strict=True):
        events = interpret(["events"], facts, VOCABULARY).steps[0].value
        cubes, metal = (
            {n for n, values in enumerate(facts.objects) if v in values.values()} for v in ("cube", "metal")
        )
        hits = {
            event
            for event in events
            if event.kind == EventKind.COLLISION
            and any(one in cubes and other in metal for one, other in (event.objects, event.objects[::-1]))
        }
        assert matched(f"{between} filter_collision unique".split(), summary) == hits
        entries = [event.frame for event in events if event.kind == EventKind.IN and event.objects[0] in cubes]
        exits = {event for event in events if event.kind == EventKind.OUT and event.frame > min(entries, default=99)}
        assert matched(after.split(), summary) == exits
        counts.add((min(len(hits), 2), min(len(exits), 2)))
    assert {(0, 0), (2, 2)} <= counts


def test_a_gallery_scores_each_scene_as_it_would_alone():
    gallery, fill = Gallery(SUMMARIES), Filler(np.random.default_rng(0), VOCABULARY, sizes=(1,))
    for form in FORMS * 2:
        node = LANGUAGE.parse(form.word(fill).program.split())
        np.testing.assert_array_equal(
            gallery.logits(node), [match(node, stacked([summary])).max() for summary in SUMMARIES]
        )


def test_what_is_not_seen_cannot_be_matched():
    with pytest.raises(InputError, match="cannot use filter_ancestor"):
        matched("events events unique filter_ancestor unique".split(), SUMMARIES[3])
