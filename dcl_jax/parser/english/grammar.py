"""Draws sentences together with their sketches, from the model-written grammar in the folder `wordings`.

A rule is a line `name = sketch *weight`, with its wordings indented below. In a wording:

    (one|other|)   any of these
    {name}         any rule of that name, whose sketch takes the slot's place. {name2} is another draw
    {name:ing}     the same, with its verbs~ in that form: s, ed or ing; f for any tense, and p for a plural subject
    {@name}        also makes it the subject, for which @ stands in the sketches of the slots around it
    <words>        if they end the sentence, they may open it instead

The slots in `_MENTIONS` are mentions. In a sketch, the symbol before such a slot points at it.
"""

import collections
import functools
import itertools
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from typing import NamedTuple

from dcl_jax.parser.english import mentions, sketches
from dcl_jax.parser.english.sketches import State, Step, advance
from dcl_jax.parser.roles import CHOICE, END, EXPRESSION, MULTIPLE_CHOICE, ONE_THING, OPEN_ENDED, QUESTION

_MENTIONS = {
    **{form: form for form in (*mentions.DESCRIPTIONS, *mentions.ATTRIBUTES, mentions.MOTION, mentions.ORDINAL)},
    "number": mentions.CARDINAL,
}
_IRREGULAR = (
    "be:was come:came go:went get:got have:had hit:hit leave:left make:made run:ran see:saw find:found strike:struck "
    "take:took meet:met fly:flew slide:slid stand:stood sit:sat keep:kept lie:lay hold:held begin:began set:set do:did "
    "quit:quit grind:ground lose:lost become:became speed:sped lead:led bring:brought wind:wound spin:spun"
)
_PAST = dict(pair.split(":") for pair in _IRREGULAR.split())
_DOUBLED = re.compile(r"^([^aeiou]*[aeiou][bdgmnpt]|begin|occur|quit)$")
_SLOT, _ALTERNATIVES = re.compile(r"\{(@?)([a-z_]+)(\d?)(?::(\w+))?\}"), re.compile(r"\(([^()]*)\)")
# Each start of a sentence: its rule, its role, its mark and its share.
_STARTS = (
    ("open", QUESTION, OPEN_ENDED, 63),
    ("multiple", QUESTION, MULTIPLE_CHOICE, 5),
    ("choice", CHOICE, ONE_THING, 5),
    ("expression", EXPRESSION, ONE_THING, 9),
    ("unknowable", QUESTION, sketches.UNKNOWABLE, 5),
    ("unsupported", QUESTION, sketches.UNSUPPORTED, 3),
    ("unnamed", CHOICE, sketches.UNCLEAR, 0.3),
    ("unnamed", EXPRESSION, sketches.UNCLEAR, 0.5),
    ("open", EXPRESSION, sketches.UNCLEAR, 0.1),
)
_SPOILED, _SLOPPY, _POLITE, _PADDED, _FRONTED = 0.07, 0.15, 0.12, 0.06, 0.25  # Shares of the sentences.
_SKIPPABLE = ("the", "a", "does", "did", "do", "is", "are", "there")


class Rule(NamedTuple):
    sketch: str
    weight: float
    wordings: list[str]


class Sample(NamedTuple):
    role: str
    words: list[str]
    steps: list[Step]  # From the mark to the end.


@functools.cache
def rules() -> Mapping[str, Sequence[Rule]]:
    table = collections.defaultdict(list)
    for file in sorted((resources.files(__package__) / "wordings").iterdir(), key=lambda file: file.name):
        for name, sketch, weight, lines in re.findall(
            r"(?m)^(\w+) =([^*\n]*)\*?(.*)\n((?: +.*\n)+)", file.read_text("utf-8")
        ):
            table[name].append(Rule(sketch.strip(), float(weight or 1), lines.strip().split("\n")))
    return dict(table)


def inflect(verb: str, form: str) -> str:
    stem = verb + verb[-1] if _DOUBLED.match(verb) else verb.removesuffix("e")
    if form == "ing":
        return {"be": "being", "see": "seeing", "lie": "lying"}.get(verb, f"{stem}ing")
    if form == "ed":
        return _PAST.get(verb, re.sub("(?<=[^aeiou])y$", "i", stem) + "ed")
    if form == "s":
        regular = re.sub("(?<=[^aeiou])y$", "ie", re.sub("(o|ch|sh|s)$", r"\1e", verb)) + "s"
        return {"be": "is", "have": "has"}.get(verb, regular)
    return verb


def grammar_words(refused: bool) -> set[str]:
    """Every word of the wordings. Those that stand only in texts without a program count only if `refused`."""
    reached, waiting = (
        set(),
        ["opening", "closing", "adverb", *(name for name, _, mark, _ in _STARTS if mark not in sketches.REFUSALS)],
    )
    words = set(_MENTIONS.values())
    for name in rules() if refused else waiting:
        if name in rules() and name not in reached:
            reached.add(name)
            text = " ".join(wording for rule in rules()[name] for wording in rule.wordings)
            waiting += [slot[1] for slot in _SLOT.findall(text)]
            for word, is_verb in re.findall(r"('?[a-z]+)(~?)", _SLOT.sub(" ", text)):
                words |= {inflect(word, form) for form in ("", "s", "ed", "ing")} if is_verb else {word}
    return words


class Sampler:
    """Draws samples.

    Args:
        seed: Fixes the draws.
        foreign: Words that have nothing to do with the grammar's. A text that has one is refused.
    """

    def __init__(self, seed: int, foreign: Sequence[str]) -> None:
        self._random, self._foreign, self._ids = random.Random(seed), foreign, itertools.count()

    def __iter__(self) -> Iterator[Sample]:
        while True:
            ((name, role, mark, _),) = self._random.choices(_STARTS, [start[-1] for start in _STARTS])
            text, sketch = self.draw(name)
            words = self._as_typed(text, role)
            if mark in sketches.REFUSALS:
                sketch = ""
            elif self._random.random() < _SPOILED:
                (words, mark), sketch = self._spoiled(words), ""
            # A pronoun may have no subject, or one of the wrong type.
            if words and "@" not in sketch and (sample := _sample(role, words, f"{mark} {sketch} {END}")):
                yield sample

    def draw(self, name: str, form: str = "") -> tuple[str, str]:
        """A text and its sketch. In both, a mention has an id after a #."""
        rng = self._random
        if name in _MENTIONS:
            return f"{_MENTIONS[name]}#{(number := next(self._ids))}", f"#{number}"
        if name == "foreign":
            return rng.choice(self._foreign), ""
        (rule,) = rng.choices(rules()[name], [rule.weight for rule in rules()[name]])
        text, count = rng.choice(rule.wordings), 1
        while count:
            text, count = _ALTERNATIVES.subn(lambda found: rng.choice(found[1].split("|")), text)
        form = rng.choice({"f": ("s", "s", "s", "s", "ed", "ed", ""), "p": ("", "", "ed")}.get(form, (form,)))
        text = re.sub(r"(\w+)~", lambda found: inflect(found[1], form), text)
        parts: dict[str, str] = {}

        def fill(slot: re.Match[str]) -> str:
            is_subject, inner, number, inner_form = slot.groups()
            words, parts[inner + number] = self.draw(inner, inner_form or form * (slot.start() == 0))
            parts.update({"@": parts[inner + number]} if is_subject else {})
            return words

        text = _SLOT.sub(fill, text.strip())
        sketch = _SLOT.sub(lambda slot: parts[slot[2] + slot[3]], rule.sketch)
        return text, sketch.replace("@", parts.get("@", "@"))

    def _as_typed(self, text: str, role: str) -> list[str]:
        rng = self._random
        if (tail := re.fullmatch(r"([^<]*)<(.*)>\s*", text)) and rng.random() < _FRONTED and _is_balanced(tail[2]):
            text = f"{tail[2]} {tail[1]}"
        if role == QUESTION and rng.random() < _POLITE:
            text = rng.choice((f"{self.draw('opening')[0]} {text}",) * 2 + (f"{text} {self.draw('closing')[0]}",))
        words = re.sub("[<>]", " ", text).split()
        if rng.random() < _SLOPPY:
            words = [word for word in words if word not in _SKIPPABLE or rng.random() < 0.45]
        if rng.random() < _PADDED:
            words.insert(rng.randrange(len(words) + 1), self.draw("adverb")[0])
        return words

    def _spoiled(self, words: list[str]) -> tuple[list[str], str]:
        """A text that is nearly a good one, and why it is refused."""
        rng, draw = self._random, self._random.random()
        described = [
            index for index, word in enumerate(words) if word.partition("#")[0] in mentions.DESCRIPTIONS and "#" in word
        ]
        if described and draw < 0.65:
            index = rng.choice(described)
            form = words[index].partition("#")[0]
            name = {mentions.SINGULAR: "stranger", mentions.PLURAL: "strangers"}.get(form, "strange")
            if draw < 0.4:
                words[index] = self.draw(rng.choice((name, "foreign")))[0]
            else:
                words.insert(index, self.draw(rng.choice(("strange", "strange", "foreign")))[0])
            return words, sketches.UNSEEN_THING
        if len(words) > 7 and draw > 0.88:
            return rng.sample(words, len(words)), sketches.UNCLEAR
        index = rng.randrange(len(words) + 1)
        words[index : index + rng.randrange(2)] = [rng.choice(self._foreign)]
        return words, sketches.UNCLEAR


def _is_balanced(text: str) -> bool:
    return min(itertools.accumulate((sign == "<") - (sign == ">") for sign in text), default=0) >= 0


def _sample(role: str, words: list[str], sketch: str) -> Sample | None:
    """None if the sketch is ill-typed."""
    places = {word.partition("#")[2]: index for index, word in enumerate(words)}
    # One sketch for each meaning, or the network would share its confidence among several.
    sketch = re.sub(" objects filter_among", "", " ".join(sketch.split())).replace("get_objects exist", "exist")
    steps: list[Step] = []
    state: State | None = State(role)
    for symbol, _, number in (token.partition("#") for token in sketch.split()):
        steps.append(Step(symbol, places[number]) if number else Step(symbol))
        state = state and advance(state, symbol)
    return state and Sample(role, [word.partition("#")[0] for word in words], steps)
