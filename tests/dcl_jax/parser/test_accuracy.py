"""The packaged parser, which learned from generated questions alone. Run with -s to see the figures."""

import collections

from question_samples import entries, generated_videos

from dcl_jax.data.question_files import read_questions
from dcl_jax.data.questions import parse_questions
from dcl_jax.parser.roles import KINDS, QUESTION


def exact_match(model, videos):
    """In percent. A refusal is a miss."""
    pairs = zip(entries(videos), entries(parse_questions(model.parser, videos)), strict=True)
    hits = collections.Counter(true.program == parsed.program for (true, _), (parsed, _) in pairs)
    print(f"{hits[True]} of {hits.total()} parsed exactly")
    return 100 * hits[True] / hits.total()


def test_held_out_generated_questions(model):
    videos = generated_videos(seed=1, count=30)
    assert {question.kind for video in videos for question in video.questions} == set(KINDS)
    assert exact_match(model, videos) >= 99.9


def test_official_explanatory_programs(model, real_data):
    assert exact_match(model, read_questions(real_data / "clevrer/questions/explanatory_programs.json")) >= 99.5


def test_real_questions_are_accepted_as_their_own_type(model, real_data):
    real = entries(read_questions(real_data / "clevrer/questions/validation_250.json"))
    parses = model.parser.parse([entry.text for entry, _ in real], [role for _, role in real])
    assert [parse.problem for parse in parses if parse.problem] == []
    assert [parse.kind for parse in parses] == [entry.kind if role == QUESTION else None for entry, role in real]
