"""Names what is wrong with a set of clips, before any long work on them."""

import re
from collections import Counter
from collections.abc import Iterator

from dcl_visa.io.problems import Findings, with_rows
from visa_jax.data.clips import Clips
from visa_jax.data.query import Query, label_notes

MAX_WORDS = 128
MAX_CHARACTERS = 4096


def usual_width(clips: Clips) -> int:
    """The commonest width of the features, or 0 if there are none."""
    widths = Counter(shape[1] for index in range(len(clips)) if (shape := clips[index].shape))
    return max(widths, key=widths.__getitem__, default=0)


def usable_clips(clips: Clips, name: str, width: int, english: bool, findings: Findings) -> list[int]:
    """Checks the clips of a split.

    Args:
        clips: The split.
        name: Its name, for the report.
        width: The width that the features must have.
        english: Whether an English parser will read the queries.
        findings: Gets the counts, the notes, and the problems of the clips that cannot be used.

    Returns:
        The indices of the clips that can be used.
    """
    usable, queries = [], list[Query]()
    for index in range(len(clips)):
        clip = clips[index]
        problems = list(clip.problems)
        if clip.shape and clip.shape[1] != width:
            video = clip.queries[0].video
            problems.append(f"The features of {video} have width {clip.shape[1]}, not {width}. Check their source.")
        problems = with_rows(problems, (query.where for query in clip.queries))
        problems += [problem for query in clip.queries for problem in query_problems(query, english)]
        findings.skippable.add(problems)
        usable += [] if problems else [index]
        queries += clip.queries
    findings.counts[name] = {"videos": len(clips), "queries": len(queries)}
    findings.notes += [f"{name}: {note}" for note in label_notes(queries)]
    return usable


def query_problems(query: Query, english: bool) -> Iterator[str]:
    """Why the model cannot take this query, if it cannot."""
    subject, words = f"The query {query.qid}", len(query.text.split())
    subject = f"{query.where}: {subject}" if query.where else subject
    if words > MAX_WORDS:
        yield f"{subject} has {words} words, over the limit of {MAX_WORDS}. Shorten it."
    elif len(query.text) > MAX_CHARACTERS:
        yield f"{subject} has {len(query.text)} characters, over the limit of {MAX_CHARACTERS}. Shorten it."
    elif not any(map(str.isalnum, query.text)):
        yield f"{subject} has no word. Write one."
    elif english and not re.search("[a-zA-Z]", query.text):
        yield f"{subject} has no English word, and the parser reads English. Translate it."
    for start, end in query.windows:
        # Official labels overrun by a second or two. Far more is another unit, or mm:ss that a spreadsheet made h:mm.
        if query.duration and max(start, end) > 2 * query.duration + 10:
            yield (
                f"{subject} is labelled {start:g} to {end:g} seconds, and its video lasts {query.duration:.1f}. "
                "Give times in seconds, or as mm:ss."
            )
