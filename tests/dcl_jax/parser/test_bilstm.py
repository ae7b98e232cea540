"""The BiLSTM parser's parts, without training."""

import dataclasses
import json

import jax
import numpy as np
import pytest

from dcl_jax.concepts.vocabulary import Vocabulary, clevrer_vocabulary
from dcl_jax.data.questions import Choice, Question, VideoQuestions, parse_questions
from dcl_jax.parser.bilstm import checks
from dcl_jax.parser.bilstm.decoding import decode
from dcl_jax.parser.bilstm.grammar import grammar, output_tokens
from dcl_jax.parser.bilstm.lexicon import Lexicon
from dcl_jax.parser.bilstm.parser import BiLSTMParser
from dcl_jax.parser.parser import ParserConfig
from dcl_jax.parser.roles import (
    CHOICE,
    END,
    MULTIPLE_CHOICE,
    ONE_THING,
    OPEN_ENDED,
    QUESTION,
    ROLES,
)
from dcl_jax.parser.text import normalise, paraphrases
from dcl_jax.programs.language import Language
from dcl_jax.programs.signatures import ANSWER_TYPES, EVENT, OBJECT
from dcl_jax.training.parser import ParserTask, parser_examples, parser_words
from dcl_visa.errors import InputError

VOCABULARY = clevrer_vocabulary()
LANGUAGE = Language(VOCABULARY)
CONFIG = ParserConfig(embedding=6, hidden=5, paraphrase_rate=0.0)


def split(text):
    return tuple(text.split())


CUBE, RED = "objects cube filter_shape unique", "objects red filter_color unique"
COUNTING = Question(
    0,
    "How many red cubes are moving?",
    "descriptive",
    split("objects red filter_color cube filter_shape null filter_moving count"),
)
PARTNER = Question(
    1,
    "What color is the first object to collide with the cube?",
    "descriptive",
    split(f"events {CUBE} filter_collision first filter_order {CUBE} get_col_partner query_color"),
)
PAIR = Choice(
    0,
    "The cube and the red object collide",
    split(f"all_events {CUBE} filter_collision {RED} filter_collision unique"),
)
REMOVAL = Question(
    2,
    "What will not happen without the cube?",
    "counterfactual",
    split(f"all_events {CUBE} get_counterfact belong_to negate"),
    choices=(PAIR,),
)
VIDEOS = [VideoQuestions(0, "video_00000.mp4", (COUNTING, PARTNER, REMOVAL))]
EXAMPLES = parser_examples(VIDEOS, VOCABULARY, 1000, seed=0)
WORDS = parser_words(EXAMPLES, VOCABULARY)


def random_params(seed, config=CONFIG):
    rng = np.random.default_rng(seed)
    shapes = BiLSTMParser.parameter_shapes(config, VOCABULARY, WORDS)
    return jax.tree.map(lambda leaf: rng.normal(size=leaf.shape).astype(np.float32), shapes)


def batch_of(task):
    examples = [task.example(record, np.random.default_rng(0)) for record in EXAMPLES]
    return jax.tree.map(lambda *rows: np.stack(rows), *examples)


def softmax(scores):
    return np.exp(scores - scores.max()) / np.exp(scores - scores.max()).sum()


def numpy_lstm(params, inputs, cell, hidden):
    outputs = []
    for x in inputs:
        i, f, g, o = np.split(x @ params["input"]["kernel"] + params["input"]["bias"] + hidden @ params["recurrent"], 4)
        cell = cell / (1 + np.exp(-f)) + np.tanh(g) / (1 + np.exp(-i))
        hidden = np.tanh(cell) / (1 + np.exp(-o))
        outputs.append(hidden)
    return np.array(outputs)


def test_the_network_computes_equations_7_and_8():
    lexicon, params = Lexicon(CONFIG, VOCABULARY, WORDS), random_params(0)
    sentence = normalise("red cube and blue cube collide", VOCABULARY)
    words, names = lexicon.encode_sentence(sentence)
    previous = np.array([lexicon.token_ids[token] for token in (END, ONE_THING, "objects", "blue")])
    actual = np.exp(jax.jit(lexicon.network.apply)({"params": params}, words[None], names[None], previous[None])[0])

    def dense(name, x):
        return x @ params[name]["kernel"] + params[name]["bias"]

    zero, symbols = np.zeros(CONFIG.hidden), np.array(lexicon.network.symbols)
    embedded = params["word_embedding"]["embedding"][words[: len(sentence)]]
    forward = numpy_lstm(params["forward_encoder"], embedded, zero, zero)
    backward = numpy_lstm(params["backward_encoder"], embedded[::-1], zero, zero)[::-1]
    encoded = np.concatenate([forward, backward], -1)
    cell, hidden = np.split(dense("bridge", np.concatenate([forward[-1], backward[0]])), 2)
    inputs = params["symbol_embedding"]["embedding"][symbols[previous]]
    for step, state in enumerate(numpy_lstm(params["decoder"], inputs, cell, np.tanh(hidden))):
        alpha = softmax(encoded @ dense("query", state))
        by_symbol = softmax(dense("output", np.concatenate([state, alpha @ encoded])))
        shares = {"unique": 1, "red": alpha[0], "blue": alpha[3], "cube": alpha[1] + alpha[4], "green": 0}
        for token, share in shares.items():
            index = lexicon.token_ids[token]
            np.testing.assert_allclose(actual[step, index], by_symbol[symbols[index]] * share, rtol=1e-3, atol=1e-11)


def test_padding_and_neighbours_change_no_loss():
    params = random_params(1)
    task = ParserTask(CONFIG, VOCABULARY, WORDS)
    wide = ParserTask(dataclasses.replace(CONFIG, max_words=31, max_tokens=40), VOCABULARY, WORDS)
    together = jax.jit(task.losses)(params, batch_of(task), None)["loss"]
    alone = jax.jit(wide.losses)(params, jax.tree.map(lambda rows: rows[1:2], batch_of(wide)), None)["loss"]
    np.testing.assert_allclose(alone[0], together[1], rtol=1e-5)
    assert not np.isclose(together[0], together[1])


def test_the_stated_shapes_are_the_trained_ones():
    task = ParserTask(CONFIG, VOCABULARY, WORDS)
    stored = json.loads(json.dumps(WORDS))
    assert jax.eval_shape(task.init, jax.random.key(0), batch_of(task)) == BiLSTMParser.parameter_shapes(
        CONFIG, VOCABULARY, stored
    )


def assert_compiles(role, mark, program):
    assert mark in ((OPEN_ENDED, MULTIPLE_CHOICE) if role == QUESTION else (ONE_THING,))
    for choice in (split(CUBE), PAIR.program) if mark == MULTIPLE_CHOICE else ((),):
        result = LANGUAGE.parse((*choice, *program)).signature.result
        assert result in (ANSWER_TYPES if role == QUESTION else (OBJECT, EVENT))


def test_every_output_of_an_untrained_network_compiles():
    network, tokens = Lexicon(CONFIG, VOCABULARY, WORDS).network, output_tokens(VOCABULARY)
    rng, seen = np.random.default_rng(0), set()
    for seed in range(30):
        words = rng.integers(network.word_count, size=(8, CONFIG.max_words), dtype=np.int32)
        names = rng.integers(-1, len(tokens), size=words.shape, dtype=np.int32)
        roles = np.arange(8, dtype=np.int32) % 2
        rows, _ = decode(network, random_params(seed), grammar(VOCABULARY), words, names, roles)
        for role, row in zip(roles, rows.tolist(), strict=True):
            mark, *program = (tokens[index] for index in row[: row.index(0)])
            assert_compiles(ROLES[role], mark, program)
            seen.add((mark, *program))
    assert len(seen) > 50
    assert {output[0] for output in seen} == {OPEN_ENDED, MULTIPLE_CHOICE, ONE_THING}


def test_every_walk_through_the_grammar_compiles():
    (successors, distances), tokens = grammar(VOCABULARY), output_tokens(VOCABULARY)
    rng, used = np.random.default_rng(0), set()
    for walk in range(1000):
        state, written = walk % 2, []
        while distances[state]:
            token = rng.choice(np.flatnonzero(distances[successors[state]] < 20 - len(written)))
            state = successors[state, token]
            written.append(tokens[token])
        assert_compiles(ROLES[walk % 2], written[0], written[1:-1])
        used.update(written)
    assert used == set(tokens)


def test_a_ninth_colour_needs_no_new_weights():
    table = VOCABULARY.to_json()
    table["attributes"]["color"].insert(0, "orange")
    params = random_params(2)
    [red] = BiLSTMParser(CONFIG, VOCABULARY, WORDS, params).parse(["How many red cubes are moving?"], [QUESTION])
    extended = BiLSTMParser(CONFIG, Vocabulary.from_json(table), WORDS, params)
    [orange] = extended.parse(["How many orange cubes are moving?"], [QUESTION])
    assert orange.program and "unknown" not in orange.problem
    assert orange.confidence == pytest.approx(red.confidence, rel=1e-3, abs=0)


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("  WHAT\u2019S the  Colour of the grey ball ", "What is the color of the gray sphere?"),
        ("how many shiny boxes were static", "How many metal cubes are stationary?"),
        ("the block\u2019s leaving the scene.", "the cube's exiting the scene"),
        ("What won't happen without the violet thing?!", "What will not happen without the purple object?"),
        ("\ufeff\uff23ube\u00a0hits ball\r\n", "cube collides with sphere"),
    ],
)
def test_human_wording_gives_the_clean_words(typed, clean):
    assert normalise(typed, VOCABULARY) == normalise(clean, VOCABULARY)


def test_signs_and_unknown_words_are_kept():
    assert normalise("Cubes > 2 größe?", VOCABULARY) == ("cube", ">", "2", "grösse")


def test_paraphrases_are_in_plain_words():
    sentence = normalise("What color is the object that enters the scene when the video begins?", VOCABULARY)
    wordings = paraphrases(sentence)
    assert wordings[0] == sentence
    assert split("what color is the object to enter at the beginning") in wordings
    assert all(normalise(" ".join(wording), VOCABULARY) == wording for wording in wordings)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (" ?! ", "is empty"),
        ("cube " * 300, "300 words, over the limit of 24"),
        ("x" * 100_000, "100000 characters"),
        ("How many pink cubes are moving?", "'pink' is unknown. Use English, and describe objects by color: gray, red"),
        ("How many red cbues are moving?", "'cbues' is unknown. Did you mean cubes?"),
        ("How many red blue cubes are moving?", "gives one object more than one color"),
        ("How many the cubes are moving?", "is worded so"),
        ("Many cubes are moving?", "starts like it"),
        ("How many cubes are?", "ends like it"),
    ],
    ids=range(10),
)
def test_refusals_name_their_cause(text, cause):
    [parse] = BiLSTMParser(CONFIG, VOCABULARY, WORDS, random_params(0)).parse([text], [QUESTION])
    assert cause in parse.problem
    assert len(parse.problem) < 500


def test_a_program_must_account_for_its_text():
    for example in EXAMPLES:
        assert checks.mismatch(example.sentence, example.role, example.program, VOCABULARY) is None
    for entry, old, new in [
        (REMOVAL, " negate", ""),
        (COUNTING, "count", "exist"),
        (COUNTING, "filter_moving", "filter_stationary"),
        (COUNTING, "red filter_color ", ""),
        (COUNTING, "null", "end get_frame"),
        (COUNTING, "filter_shape", "filter_shape unique"),
        (PARTNER, "first", "last"),
        (PARTNER, "query_color", "query_shape"),
        (PARTNER, f"{CUBE} get_col", "objects unique get_col"),
        (PAIR, "unique filter_collision objects red", "red"),
    ]:
        program = split(" ".join(entry.program).replace(old, new))
        assert checks.mismatch(normalise(entry.text, VOCABULARY), QUESTION, program, VOCABULARY), (old, new)


def test_a_text_parses_alike_alone_and_in_bulk():
    parser = BiLSTMParser(CONFIG, VOCABULARY, WORDS, random_params(3))
    texts = [COUNTING.text, "", PARTNER.text, PAIR.text, COUNTING.text]
    roles = [QUESTION, QUESTION, QUESTION, CHOICE, CHOICE]
    filler = [COUNTING.text + " " * spaces for spaces in range(300)]
    bulk = parser.parse(filler + texts, [QUESTION] * len(filler) + roles)[len(filler) :]
    for text, role, together in zip(texts, roles, bulk, strict=True):
        [alone] = parser.parse([text], [role])
        assert (alone.program, alone.problem, alone.kind) == (together.program, together.problem, together.kind)
        assert alone.confidence == pytest.approx(together.confidence, rel=1e-3, abs=0)
    assert parser.parse([], []) == []


def test_refused_texts_lose_their_stored_programs():
    [video] = parse_questions(BiLSTMParser(CONFIG, VOCABULARY, WORDS, random_params(0)), VIDEOS)
    assert [question.program for question in video.questions] == [None] * 3
    assert video.questions[2].choices == (dataclasses.replace(PAIR, program=None),)


def test_the_budget_counts_choices_and_favours_rare_outlines():
    common = [
        dataclasses.replace(COUNTING, text=f"How many {what} are moving?")
        for what in ("cubes", "red objects", "metal cubes", "red cubes", "red metal cubes")
    ]
    videos = [VideoQuestions(0, "video_00000.mp4", (*common, PARTNER, REMOVAL))]
    for seed in range(5):
        assert [a.kind for a in parser_examples(videos, VOCABULARY, 1, seed)] == ["descriptive", "counterfactual"]
        assert PARTNER.program in [a.program for a in parser_examples(videos, VOCABULARY, 2, seed)]


def test_unusable_training_data_is_refused():
    for config, remedy in [(ParserConfig(max_words=4), "max_words"), (ParserConfig(max_tokens=4), "max_tokens")]:
        with pytest.raises(InputError, match=remedy):
            batch_of(ParserTask(config, VOCABULARY, WORDS))
