"""Generated questions, for the parser's tests."""

import functools

import numpy as np

from dcl_jax.data.question_files import parse_video_questions
from dcl_jax.parser.roles import CHOICE, QUESTION
from dcl_visa.data_prep.worlds.clevrer.questions import QuestionCounts, ask_about
from dcl_visa.data_prep.worlds.clevrer.world import sample_world


@functools.cache
def generated_videos(seed, count):
    videos = []
    for index in range(count):
        rng = np.random.default_rng([seed, index])
        questions = ask_about(sample_world(rng), rng, QuestionCounts(40, 4, 1, 4))
        entry = {"scene_index": index, "video_filename": f"video_{index:05}.mp4", "questions": questions}
        videos.append(parse_video_questions(entry, "generated"))
    return videos


def entries(videos):
    """Every question and choice, with its role."""
    questions = [question for video in videos for question in video.questions]
    return [(q, QUESTION) for q in questions] + [(choice, CHOICE) for q in questions for choice in q.choices]
