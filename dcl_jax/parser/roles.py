"""What a text can be, and the marks by which a parser's output says so."""

from collections.abc import Sequence

QUESTION, CHOICE, EXPRESSION = ROLES = ("question", "choice", "expression")
DESCRIPTIVE = "descriptive"  # Any question with an answer of its own.
KINDS = (DESCRIPTIVE, "explanatory", "predictive", "counterfactual")
# A decoder opens with one of three marks, which fixes the first stack and the last. END also starts and pads.
END, OPEN_ENDED, MULTIPLE_CHOICE, ONE_THING = MARKS = ("<end>", "<open-ended>", "<multiple-choice>", "<thing>")


def opening_mark(role: str, kind: str) -> str:
    """The first token that the decoder writes. `kind` is a question's type."""
    if role != QUESTION:
        return ONE_THING
    return OPEN_ENDED if kind == DESCRIPTIVE else MULTIPLE_CHOICE


def kind_of(mark: str, program: Sequence[str]) -> str | None:
    """A question's type. Choices and expressions have none."""
    if mark != MULTIPLE_CHOICE:
        return None if mark == ONE_THING else DESCRIPTIVE
    if "get_counterfact" in program:
        return "counterfactual"
    return "predictive" if "unseen_events" in program else "explanatory"
