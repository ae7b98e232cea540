"""Names what is wrong with a set of clips, before any long work on them."""

import re
from collections import Counter
from collections.abc import Iterator

from dcl_visa.io.problems import Findings
from visa_jax.data.clips import Clips
from visa_jax.data.query import Query, faults_of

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
    usable, count, unlabelled, faults = [], 0, 0, Counter[str]()
    for index in range(len(clips)):
        clip = clips[index]
        problems = [*clip.problems, *(problem for query in clip.queries for problem in query_problems(query, english))]
        if clip.shape and clip.shape[1] != width:
            video = clip.queries[0].video
            problems.append(f"The features of {video} have width {clip.shape[1]}, not {width}. Check their source.")
        findings.skippable.add(problems)
        usable += [] if problems else [index]
        count += len(clip.queries)
        unlabelled += sum(not query.windows for query in clip.queries)
        faults.update(fault for query in clip.queries for fault in faults_of(query))
    findings.counts[name] = {"videos": len(clips), "queries": count}
    if unlabelled:
        findings.notes.append(f"{name}: {unlabelled} of {count} queries have no moment.")
    findings.notes += [
        f"{name}: {number} labels are {fault.replace('_', ' the ')}." for fault, number in faults.items()
    ]
    return usable


def query_problems(query: Query, english: bool) -> Iterator[str]:
    """Why the model cannot take this query, if it cannot."""
    subject, words = f"The query {query.qid}", len(query.text.split())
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
