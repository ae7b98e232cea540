"""Sentences in every known form, about no video. From them, the parser learns any vocabulary without annotations."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dcl_jax.concepts.vocabulary import Vocabulary
from dcl_jax.parser.roles import CHOICE, EXPRESSION, QUESTION
from dcl_jax.parser.templates import wordings
from dcl_jax.parser.templates.expressions import Filler, forms
from dcl_jax.parser.templates.wordings import Phrase, pick

_ROUNDS = 800


class TemplateExample(NamedTuple):
    kind: str  # The question's type, or EXPRESSION.
    role: str
    phrase: Phrase


def template_examples(vocabulary: Vocabulary, seed: int) -> Iterator[TemplateExample]:
    """Random questions, choices and expressions in the vocabulary's words, always the same for one seed."""
    fill, known = Filler(np.random.default_rng(seed), vocabulary), list(forms(vocabulary))
    queries = [form for form in known if form.retrieves]
    for _ in range(_ROUNDS):
        yield from (TemplateExample("descriptive", QUESTION, phrase) for phrase in _descriptive(fill))
        yield from _with_choices(fill) if vocabulary.events else ()
        for _ in range(2):
            yield TemplateExample(EXPRESSION, EXPRESSION, pick(fill.rng, known).for_grounding(fill))
            yield TemplateExample(EXPRESSION, EXPRESSION, pick(fill.rng, queries).for_retrieval(fill))


def _descriptive(fill: Filler) -> Iterator[Phrase]:
    rng, aggregate = fill.rng, pick(fill.rng, ("count", "exist"))
    query = f"query_{pick(rng, fill.vocabulary.attribute_names)}"
    for subtype in (aggregate, query):
        yield wordings.about_motion(rng, subtype, fill.any_noun(), fill.motion(), fill.time())
    yield wordings.about_attributes(rng, *pick(rng, ((aggregate, fill.any_noun()), (query, fill.thing()))))
    if fill.vocabulary.events:
        yield wordings.about_in_out_events(aggregate, fill.any_noun(), fill.direction(), fill.any_period())
        yield wordings.about_collisions(aggregate, fill.any_period())
        yield wordings.about_in_out_object(rng, query, fill.order(), fill.direction())
        yield wordings.about_partner(rng, query, fill.order(), fill.thing())


def _with_choices(fill: Filler) -> Iterator[TemplateExample]:
    rng, negated, one, other = fill.rng, fill.rng.random() < 0.5, fill.thing(), fill.thing()
    events = wordings.in_out_event(rng, one, fill.direction()), wordings.collision(rng, one, other)
    yield TemplateExample("explanatory", QUESTION, wordings.explanatory(pick(rng, events), negated))
    yield TemplateExample("explanatory", CHOICE, pick(rng, (wordings.presence(one), *events)))
    yield TemplateExample("predictive", QUESTION, wordings.predictive(rng))
    yield TemplateExample("counterfactual", QUESTION, wordings.counterfactual(rng, one, negated))
    for kind in ("predictive", "counterfactual"):
        yield TemplateExample(kind, CHOICE, wordings.possible_collision(rng, fill.thing(), fill.thing()))
