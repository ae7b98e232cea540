"""Concepts that a file declares, and how a trained model is extended with them."""

import collections
import dataclasses
import itertools
import json
from pathlib import Path

import jax
import numpy as np
import pytest

import dcl_jax
from dcl_jax.concepts.conversion import facts_of
from dcl_jax.concepts.vocabulary import Vocabulary, clevrer_vocabulary
from dcl_jax.data.concepts import read_concepts
from dcl_jax.data.scenes import read_scene
from dcl_jax.encoding.encoder import VideoEncoder
from dcl_jax.parser.kinds import build_parser
from dcl_jax.parser.roles import QUESTION
from dcl_jax.parser.templates.examples import template_examples
from dcl_jax.parser.text import FUNCTION_WORDS, normalise
from dcl_jax.programs.language import Language
from dcl_jax.training.new_concepts import extend_params
from dcl_jax.training.plan import Plan
from dcl_visa.data_prep.worlds.clevrer.generate import generate
from dcl_visa.errors import InputError

CLEVRER = clevrer_vocabulary()
ADDED = {
    "attributes": {"color": ["pink"], "size": ["small", "large"]},
    "positions": {"side": ["left", "right"]},
    "motions": {"spinning": "ever"},
    "synonyms": {"pink": ["rose"], "large": ["big"]},
}


@pytest.fixture
def declare(tmp_path):
    def declare(document):
        (tmp_path / "concepts.json").write_text(document if isinstance(document, str) else json.dumps(document))
        return str(tmp_path / "concepts.json")

    return declare


def test_a_file_adds_to_the_known_concepts(declare):
    vocabulary = read_concepts(declare(ADDED), CLEVRER)
    assert vocabulary.attribute_names == ("color", "material", "shape", "size", "side")
    assert vocabulary.concepts[:9] == (*CLEVRER.concepts[:8], "pink") and vocabulary.motion_names[-1] == "spinning"
    assert normalise("the big rose ball that is on the left", vocabulary) == ("the", "pink", "sphere", "large", "left")
    assert read_concepts(declare(ADDED), vocabulary) == vocabulary == Vocabulary.from_json(vocabulary.to_json())
    assert read_concepts("clevrer") == CLEVRER


def test_a_file_as_people_type_it(declare):
    clean = read_concepts(declare({"attributes": {"color": ["pink"]}}), CLEVRER)
    for text in ('{"Attributes": {"Colour": " Pink"}}', '{"attributes": {"color": ["red", "pink"]}, "motions": null}'):
        assert read_concepts(declare(text), CLEVRER) == clean


def test_a_synonym_can_become_a_concept(declare):
    assert normalise("violet", read_concepts(declare({"attributes": {"color": ["violet"]}}), CLEVRER)) == ("violet",)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"colors": ["pink"]}, "'colors' is not one of attributes"),
        ({"attributes": ["pink"]}, "must look like"),
        ({"attributes": {"color": ["light blue"]}}, "must be one word"),
        ({"attributes": {"color": ["cube"]}}, "cube"),
        ({"attributes": {"colours": ["pink"]}}, "plural of 'color'"),
        ({"attributes": {"shape": ["cubes"]}}, "plural of 'cube'"),
        ({"attributes": {"color": ["pink"], "colour": ["orange"]}}, "color"),
        ({"attributes": {"size": ["large"]}}, "at least two values"),
        ({"attributes": {"color": ["first"]}}, "has a meaning"),
        ({"motions": {"spinning": "often"}}, "'ever' or 'always'"),
        ({"synonyms": {"pink": ["rose"]}}, "not declared"),
        ({"synonyms": {"red": ["ball"]}}, "ball"),
        ({"events": False}, "cannot change"),
        ('{"motions": {"a": "ever"}, "motions": {}}', "motions"),
    ],
)
def test_a_bad_file_is_refused_by_name(declare, document, message):
    with pytest.raises(InputError, match=rf"concepts\.json.*{message}"):
        read_concepts(declare(document), CLEVRER)


@pytest.mark.parametrize("name", ["towers", "added"])
def test_every_template_example_compiles_and_uses_only_reserved_or_declared_words(declare, name):
    vocabulary = read_concepts(name) if name == "towers" else read_concepts(declare(ADDED), CLEVRER)
    declared, said = {*vocabulary.concepts, *vocabulary.attribute_names, *vocabulary.motion_names}, set()
    for example in list(template_examples(vocabulary, 0))[:1500]:
        said.update(normalise(example.phrase.text, vocabulary))
        if example.kind in ("descriptive", "expression"):
            Language(vocabulary).parse(example.phrase.program.split())
    assert said - FUNCTION_WORDS == declared


def test_the_trained_parser_reads_new_values_and_motions_without_training(model, declare):
    vocabulary = read_concepts(
        declare(ADDED | {"attributes": {"color": ["pink"]}, "positions": {}, "synonyms": {}}), CLEVRER
    )
    parser = build_parser(model.parser.config, vocabulary, model.parser.words, model.parser.params)
    (parse,) = parser.parse(["How many pink objects are spinning?"], [QUESTION])
    assert (parse.problem, " ".join(parse.program)) == (None, "objects pink filter_color null filter_spinning count")


@pytest.mark.slow
def test_by_default_a_run_takes_the_packaged_parser_which_reads_its_vocabulary(declare):
    assert Plan.of(dcl_jax.load_config("dcl_small:paper")).trained_parser is None
    added = Plan.of(dcl_jax.load_config("dcl_videos", [f"--config.concepts={declare(ADDED)}"]))
    for plan in (Plan.of(dcl_jax.load_config("dcl_towers")), added):
        examples = list(itertools.islice(template_examples(plan.vocabulary, 0), 600))
        parses = plan.trained_parser.parse([e.phrase.text for e in examples], [e.role for e in examples])
        assert [" ".join(parse.program) for parse in parses] == [example.phrase.program for example in examples]


def test_extending_the_weights_changes_no_old_score(model, world, declare):
    vocabulary, old = read_concepts(declare(ADDED), CLEVRER), model.encoder
    shapes = VideoEncoder(old.config, vocabulary, {}).parameter_shapes()["concepts"]
    params = jax.tree.map(lambda leaf: np.ones(leaf.shape, leaf.dtype), shapes)
    params |= extend_params(model.params["concepts"], CLEVRER, vocabulary, 0)
    assert jax.tree.map(np.shape, params) == jax.tree.map(lambda leaf: leaf.shape, shapes)
    detections = old.detect(next(world.rglob("video_15000.mp4")), None, 25).detections
    observation = old.observe(detections, old.track(detections, None))
    before = old.scene(observation)
    after = dataclasses.replace(old, vocabulary=vocabulary, params={"concepts": params}).scene(observation)
    kept = [vocabulary.concepts.index(name) for name in CLEVRER.concepts]
    np.testing.assert_allclose(after.attributes[:, kept], before.attributes, atol=1e-4)
    np.testing.assert_allclose(after.motion[..., :2], before.motion, atol=1e-4)
    np.testing.assert_array_equal(after.events.logits, before.events.logits)


def test_a_new_attribute_needs_a_new_bilstm_and_new_concepts_need_training(declare):
    def plan(document, *more):
        return Plan.of(dcl_jax.load_config("dcl_videos", [f"--config.concepts={declare(document)}", *more]))

    bilstm = "--config.start.model=packaged:fixed_camera"
    assert "parser" in plan({"attributes": {"color": ["pink"]}}, bilstm).fixed
    assert "parser" not in plan(ADDED, bilstm).fixed and "parser" in plan(ADDED).fixed
    with pytest.raises(InputError, match="while new ones are declared"):
        plan(ADDED, "--config.start.fixed=concepts", "--config.start.tuned=")


@pytest.mark.slow
@pytest.mark.long
def test_a_ninth_colour_is_learned_from_answers_and_the_old_ones_are_kept(model, world, tmp_path):
    """The walk-through of docs/own_data.md, without its last stage, which needs dynamics."""
    file, root = str(Path(__file__).parents[3] / "examples" / "orange.json"), tmp_path / "data"
    generate(root, {"train": 24, "test": 10}, 1, vocabulary := read_concepts(file, CLEVRER))
    config = dcl_jax.load_config("dcl_videos", [f"--config.concepts={file}", "--config.model.dynamics.route=observed"])
    config.data.update(root=str(root), cache=str(tmp_path / "cache"), videos={"validation": 0})
    config.start.fixed = "parser,detector"
    dcl_jax.train(config, tmp_path / "run")
    tuned, true, wrong = dcl_jax.load(tmp_path / "run"), collections.Counter(), collections.Counter()
    for video in sorted((root / "videos" / "test").rglob("*.mp4")):
        labels = facts_of(read_scene(next(root.rglob(f"annotation_{video.stem[6:]}.json")), vocabulary), vocabulary)
        colours = collections.Counter(item["color"] for item in labels.objects)
        encoded = tuned.encode(video)
        true += colours
        wrong += colours - collections.Counter(item["color"] for item in tuned.describe(encoded)["objects"])
        if colours["orange"] and not wrong:
            assert tuned.ask(encoded, "How many amber objects are there?")["answer"] == str(colours["orange"])
    print(f"Of {dict(true)}, these were not found: {dict(wrong)}")
    assert true["orange"] >= 3 and wrong["orange"] <= true["orange"] / 4 and wrong.total() - wrong["orange"] <= 1
    for video in world.rglob("*.mp4"):
        assert tuned.describe(video)["objects"] == model.describe(video)["objects"]
