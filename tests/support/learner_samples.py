"""One collision, as the concept learner reads it."""

import numpy as np
from perception_samples import SIZE, detections_of, path, pictures

from dcl_jax.concepts.vocabulary import clevrer_vocabulary
from dcl_jax.data.questions import Question, VideoQuestions
from dcl_jax.perception.observation import observe
from dcl_jax.perception.tracking import TrackingConfig, link
from dcl_jax.training.stage1_concepts import answered_programs
from dcl_visa.training.parallel import stack

VOCABULARY = clevrer_vocabulary()


IMPACT = [
    path((80, 150), (200, 150), range(31)) | path((200, 150), (200, 150), range(31, 60)),
    path((240, 150), (240, 150), range(30)) | path((240, 150), (330, 150), range(30, 60)),
]


def observation_of(paths, count=0):
    detections, _ = detections_of(paths, 60)
    tracks = link(detections, None, TrackingConfig(), SIZE)
    order = np.argsort([detections.boxes[track[0], 0] for track in tracks]).astype(int)
    return observe(detections, tracks[order], SIZE, 2).replace(pictures=pictures(count))


def batch_of(task, paths):
    asked = {
        "events objects filter_collision count": "1",
        "objects red filter_color null filter_moving exist": "yes",
        "events objects filter_in unique get_object query_shape": "cube",
    }
    questions = [
        Question(i, "", "descriptive", tuple(p.split()), answer) for i, (p, answer) in enumerate(asked.items())
    ]
    record = vars(observation_of(paths)) | answered_programs(VideoQuestions(0, "", tuple(questions)), VOCABULARY)
    return stack([task.example(record, np.random.default_rng(0))])
