"""The errors on a file of questions, for `dcl-jax evaluate --report`."""

from collections.abc import Iterable, Iterator

from dcl_jax.data.questions import VideoQuestions
from dcl_jax.evaluation.accuracies import descriptive_subtype, labelled_items
from dcl_jax.evaluation.scoring import Scored
from dcl_jax.parser.roles import DESCRIPTIVE
from dcl_visa.reports.mistakes import Mistake


def question_mistakes(videos: Iterable[VideoQuestions], scored: Scored) -> Iterator[Mistake]:
    """One for each descriptive question, and each choice, that is answered wrongly or not at all."""
    for video in videos:
        for question in video.questions:
            programs = {choice.choice_id: choice.program or () for choice in question.choices}
            for key, text, label in labelled_items(video, question):
                if label is None or (given := scored.predictions.get(key)) == label:
                    continue
                notes = []
                if given is None:
                    has_program = question.program and programs.get(key.choice_id or 0) != ()
                    cause = "cannot be run" if has_program else "not understood"
                    cause = cause if video.scene_index in scored.encoded else "video skipped"
                else:
                    cause = "unclear referent" if key in scored.problems else "wrong answer"
                    program = (*programs.get(key.choice_id or 0, ()), *(question.program or ()))
                    notes = [note for note in (scored.problems.get(key), " ".join(program)) if note]
                kind = f"{DESCRIPTIVE}: {descriptive_subtype(label)}" if question.kind == DESCRIPTIVE else question.kind
                facets = {"Type": [kind], "Cause": [cause]}
                yield Mistake(facets, video.video_filename, text, label, given or "no answer", notes)
