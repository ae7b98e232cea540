"""Generated questions, and a parser trained on them, for the slow tests."""

import functools
import tempfile

import numpy as np

from dcl_jax.formats.questions import parse_video_questions
from dcl_jax.parser import CHOICE, QUESTION, Parser, ParserConfig
from dcl_jax.tasks.parser import ParserTask, parser_examples, parser_words
from dcl_jax.vocabulary import clevrer_vocabulary
from dcl_visa.data_prep.world.physics import sample_world
from dcl_visa.data_prep.world.questions import QuestionCounts, ask_about
from dcl_visa.trainer import Schedule, fit

SCHEDULE = Schedule(steps=1000, batch_size=32, learning_rate=1e-2, weight_decay=0.1)


@functools.cache
def generated_videos(seed, count):
    videos = []
    for index in range(count):
        rng = np.random.default_rng([seed, index])
        questions = ask_about(sample_world(rng), rng, QuestionCounts(40, 4, 1, 4))
        entry = {"scene_index": index, "video_filename": f"video_{index:05}.mp4", "questions": questions}
        videos.append(parse_video_questions(entry, "generated"))
    return videos


@functools.cache
def trained_parser():
    config, vocabulary = ParserConfig(), clevrer_vocabulary()
    examples = parser_examples(generated_videos(seed=0, count=200), vocabulary, per_type=1000, seed=0)
    words = parser_words(examples, vocabulary)
    with tempfile.TemporaryDirectory() as workdir:
        params = fit(ParserTask(config, vocabulary, words), examples, SCHEDULE, workdir=workdir, stage="parser", seed=0)
    return Parser(config, vocabulary, words, params)


def entries(videos):
    """Every question and choice, with its role."""
    questions = [question for video in videos for question in video.questions]
    return [(q, QUESTION) for q in questions] + [(choice, CHOICE) for q in questions for choice in q.choices]
