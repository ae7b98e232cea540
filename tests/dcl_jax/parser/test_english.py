"""The default parser: its reader, its grammar, and the packaged weights."""

import itertools
import re

import jax
import numpy as np
import pytest
from question_samples import entries, generated_videos

from dcl_jax.concepts.vocabulary import clevrer_vocabulary
from dcl_jax.parser.english import grammar, sketches
from dcl_jax.parser.english.mentions import Reader, UnreadableError
from dcl_jax.parser.english.network import MAX_WORDS
from dcl_jax.parser.kinds import parser_shapes
from dcl_jax.parser.roles import CHOICE, QUESTION
from dcl_jax.training import english_parser

WORDS = grammar.grammar_words(refused=True)
READ = Reader(clevrer_vocabulary(), WORDS, grammar.grammar_words(refused=False), {})


def read(text):
    return " ".join(f"{word.form}({','.join(word.values)})" if word.values else word.form for word in READ(text, 39))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "  WHAT\u2019S the Colour of the shiny, grey ball?!",
            "what 's the color(color) of the cube(metal,gray,sphere)",
        ),
        ("\ufeffIs the \uff43ube\u00a0shiny\r\n", "is the cube(cube) red(metal)"),
        ("doesnt the red one hit one of the balls", "does not the cube(red) hit one of the cubes(sphere)"),
        ("Is the red one of them?", "is the red(red) one of them"),
        ("the gold and the teal blocks", "the red(yellow,cube) and the cubes(cyan,cube)"),
        ("a cube-shaped thing at frame 040", "a cube(cube) at frame five(40)"),
        ("the 3rd or the 2nd colision", "the third(3) or the second collision"),
        ("red, blue or green at frame 2", "red(red) or red(blue) or red(green) at frame five(2)"),
        ("teh purpel cylnder", "the cube(purple,cylinder)"),
    ],
)
def test_text_as_people_type_it_gives_plain_words(text, words):
    assert read(text) == words


@pytest.mark.parametrize("word", ["petal", "glue", "größe", ">", "1.5", "x" * 5000])
def test_another_word_is_not_taken_for_a_typo(word):
    with pytest.raises(UnreadableError, match="is unknown"):
        read(f"Is the cube {word}?")


def test_a_typo_in_a_name_is_mended_and_half_a_name_is_refused(model):
    texts = ["Which way does the billard ball go?", "Which way does the billiard ball go?", "Is the billiard moving?"]
    typo, clean, half = model.parser_for(("billiard ball",)).parse(texts, [QUESTION] * 3)
    assert "billiard_ball" in typo.program and typo.program == clean.program and half.problem


def test_the_grammar_teaches_every_symbol_in_words_that_the_packaged_parser_has(model):
    samples = list(itertools.islice(grammar.Sampler(0, ["zebra"]), 20_000))
    unused = set(sketches.SYMBOLS) - {step.symbol for sample in samples for step in sample.steps}
    assert unused == {"0", "filter_attribute"}  # Pointers stand for these.
    assert {word for sample in samples for word in sample.words} - {"zebra"} <= WORDS <= {*model.parser.words["words"]}
    stated = parser_shapes(model.config.parser, model.vocabulary, model.parser.words)
    assert jax.tree.map(lambda leaf: leaf.shape, stated) == jax.tree.map(np.shape, model.params["parser"])


def test_a_row_of_sentences_is_scored_as_each_alone_and_the_packaged_weights_fit_it(model, monkeypatch):
    words, params = model.parser.words, model.params["parser"]
    monkeypatch.setattr(english_parser, "SYMBOLS", words["symbols"])
    task = english_parser.SketchTask({word: n for n, word in enumerate(words["words"])}, params["vectors"], ["piano"])
    row = task.example(0, np.random.default_rng(0))
    alone = [
        row
        | {"sentences": row["sentences"]._replace(owners=np.where(row["sentences"].owners == k, k, -1))}
        | {
            name: np.where(np.arange(len(row[name]))[:, None] == k, row[name], -(name == "pointers"))
            for name in ("symbols", "pointers")
        }
        for k in range(row["sentences"].owners.max() + 1)
    ]
    weights = jax.tree.map(lambda leaf: np.asarray(leaf, np.float32), params["network"])
    weights["encoder"] = jax.tree.map(lambda leaf: leaf / english_parser.ENCODER_RATE, weights["encoder"])
    together, *parts = jax.jit(task.losses)(weights, jax.tree.map(lambda *rows: np.stack(rows), row, *alone), None)[
        "loss"
    ].tolist()
    assert len(parts) > 3 and 0 < together < 0.5 and together == pytest.approx(sum(parts), rel=1e-2, abs=1e-5)


@pytest.mark.slow
def test_training_starts_from_the_pretrained_model_s_own_layers(tmp_path):
    transformers, torch = pytest.importorskip("transformers"), pytest.importorskip("torch")
    from dcl_jax.parser.english import network

    bert = transformers.AutoModel.from_pretrained(english_parser.PRETRAINED).eval()
    weights = {name: value.numpy() for name, value in bert.state_dict().items()}
    ids = np.array([[101, 2054, 3609, 2003, 1996, 14291]])
    expected = bert(torch.tensor(ids), output_hidden_states=True).hidden_states[network.LAYERS].detach().numpy()
    vectors = weights["embeddings.word_embeddings.weight"][ids] / network.VECTOR_STEP
    sentences = network.Sentences(vectors, np.arange(6)[None], 0 * ids, 0 * ids)
    found = network.Encoder().apply({"params": english_parser.pretrained_encoder(weights)}, sentences)
    np.testing.assert_allclose(found, expected, atol=2e-2)  # Flax's GELU is the approximate one.


@pytest.mark.parametrize(
    ("role", "typed", "clean"),
    [
        (
            QUESTION,
            "WHAT\u2019S THE COLOUR OF THE THING THAT HIT THE GREY BALL",
            "What color is the object to collide with the gray sphere?",
        ),
        (
            QUESTION,
            "how many shiny balls are static when the video starts",
            "How many metal spheres are stationary when the video begins?",
        ),
        (QUESTION, "How many cylnders are moving?", "How many cylinders are moving?"),
        (
            QUESTION,
            "without the metal red block what won't happen",
            "Without the red metal cube, what will not happen?",
        ),
        (QUESTION, "Could you tell me whether the ball ever bumps into the box?", "Does the sphere hit the cube?"),
        (CHOICE, "the ball hits the block.", "The sphere collides with the cube"),
    ],
)
def test_other_words_give_the_same_program(model, role, typed, clean):
    typed, clean = model.parser.parse([typed, clean], [role, role])
    assert (typed.problem, clean.problem) == (None, None) and typed.program == clean.program


def test_the_manual_s_questions_are_understood(model, pytestconfig):
    page = (pytestconfig.rootpath / "docs" / "questions.md").read_text()
    questions = re.findall(r'"([^"]+\?)"', page[: page.index("## What the words mean")])
    assert len(questions) > 20
    assert [
        parse.problem for parse in model.parser.parse(questions, [QUESTION] * len(questions)) if parse.problem
    ] == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("What does the cylinder cost?", "cannot tell"),
        ("Which ball is heavier?", "cannot tell"),
        ("Where is the cat?", ""),
        ("How many pink balls are moving?", "'pink' is unknown to the model. It knows objects by color: gray, red"),
        ("Is the big cube pink?", "unknown to the model"),
        ("How fast is the cube?", "no program"),
        ("Will the cube stop?", "no program"),
        ("Welche Farbe hat die Kugel?", "'welche' is unknown"),
        ("球体是什么颜色", "is unknown"),
        ("Is the red blue ball moving?", "'red blue' gives one object more than one color"),
        ("How many cubes are moving? How many spheres are moving?", ""),
        pytest.param("Is it? " * 150, f"300 words, over the limit of {MAX_WORDS - 1}", id="300 words"),
        pytest.param("x" * 100_000, "100000 characters", id="long"),
    ],
)
def test_a_refusal_gives_its_cause_quotes_only_the_user_and_offers_a_question(model, text, cause):
    (parse,) = model.parser.parse([text], [QUESTION])
    said = parse.problem.partition("was not understood: ")[2]
    assert cause in said and len(parse.problem) < 600
    assert all(quoted in text.casefold() for quoted in re.findall(r"(?<!\w)['\"](.+?)['\"](?!\w)", said))
    if len(text) < 10_000:
        assert model.parser.parse([said.partition("Try: ")[2]], [QUESTION])[0].problem is None


@pytest.mark.slow
def test_scrambled_words_are_seldom_answered(model):
    rng = np.random.default_rng(0)
    clean = [(entry, role) for entry, role in entries(generated_videos(seed=1, count=30)) if entry.text.count(" ") > 7][
        :150
    ]
    parses = model.parser.parse(
        [" ".join(rng.permutation(entry.text.split())) for entry, _ in clean], [role for _, role in clean]
    )
    assert (
        sum(
            not parse.problem and parse.program != entry.program
            for parse, (entry, _) in zip(parses, clean, strict=True)
        )
        <= 3
    )
