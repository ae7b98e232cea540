"""Tables as spreadsheets save them and people type them.

`csv` splits the text into numbered records. All else works on those: finding the header, and naming the cells.
"""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from dcl_visa.io.files import PathLike
from dcl_visa.io.problems import malformed

_DELIMITERS = ",;\t|"
_TITLE_LINES = 20  # The header may follow this many others.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?", re.ASCII)
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:\.\d*)?)", re.ASCII)
_NOT_OF_A_KEY = re.compile(r"\(.*\)|\[.*\]|[\W_]")
_TIME_COLUMNS = ("start", "end", "duration")
_SECONDS_UNIT = re.compile(r"(in)?(s|secs?|seconds?|([a-z]+:)+s[a-z.]*)?")

Columns = Mapping[str, Collection[str]]  # Each column's other names.
_Record = tuple[str, list[str], str | None]  # Its place, its cells, and why it could not be split.


class Row(NamedTuple):
    """A row's fault is raised only when the row is read, so that the caller can note it and go on."""

    where: str
    cells: dict[str, str]  # Those that are not empty, by column.
    header: list[str]
    delimiter: str
    fault: str | None = None

    def text(self, column: str, default: str | None = None) -> str:
        if self.fault:
            raise malformed(self.where, self.fault)
        if (value := self.cells.get(column, default)) is None:
            raise malformed(self.where, f"'{column}' is empty")
        return value

    def seconds(self, column: str) -> float:
        text = self.text(column)
        if self.delimiter == "," and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
            raise malformed(self.where, f"the comma in the {column} {text} may mark thousands or decimals")
        if (value := parse_seconds(text)) is None:
            raise malformed(self.where, f"'{column}' must be seconds, mm:ss or h:mm:ss, not {text!r:.40}")
        return value


def parse_seconds(text: str) -> float | None:
    """Reads seconds, mm:ss or h:mm:ss, with a decimal point or comma."""
    text = text.strip().lower().removesuffix("s").rstrip().replace(",", ".")
    if len(text) > 30:
        return None
    if clock := _CLOCK.fullmatch(text):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3])
    return float(text) if _NUMBER.fullmatch(text) else None


def read_table(text: str, path: PathLike, columns: Columns, required: Collection[str]) -> list[Row] | None:
    """Reads a table that has a header, perhaps below a title.

    Args:
        text: The file's text, with commas, semicolons, tabs or bars between the cells.
        path: The file, for messages.
        columns: The columns to look for.
        required: Those by which the header is known.

    Returns:
        The rows below the header, without empty ones. None if there is no such header.
    """
    for delimiter in _DELIMITERS:
        records = _records(text, delimiter, path)
        for where, cells, _ in itertools.islice(records, _TITLE_LINES):
            if set(required) <= set(header := _header(cells, columns)):
                if twice := [name for name in columns if header.count(name) > 1]:
                    raise malformed(where, f"two columns give '{twice[0]}'")
                keys = list(map(_key, cells))  # Where two files were joined, the header comes again.
                return _rows((record for record in records if list(map(_key, record[1])) != keys), header, delimiter)
    return None


def read_headless(text: str, path: PathLike, header: list[str], times: Collection[str]) -> list[Row] | None:
    """Reads a table that lacks its `header`, if its first row has a time in each of the columns `times`."""
    for delimiter in _DELIMITERS:
        first = _rows(itertools.islice(_records(text, delimiter, path), _TITLE_LINES), header, delimiter)[:1]
        if first and all(parse_seconds(first[0].cells.get(name, "")) is not None for name in times):
            return _rows(_records(text, delimiter, path), header, delimiter)
    return None


def _records(text: str, delimiter: str, path: PathLike) -> Iterator[_Record]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        where = f"{path}, line {reader.line_num + 1}"
        try:
            yield where, next(reader), None
        except csv.Error as error:
            yield where, [], f"its quotation marks do not pair up ({error})"
        except StopIteration:
            return


def _key(heading: str) -> str:
    """Letter case, spaces and a unit in brackets make no difference."""
    return _NOT_OF_A_KEY.sub("", heading.lower())


def _header(cells: list[str], columns: Columns) -> list[str]:
    """Each cell's column. Other columns keep their text, after a "?"."""
    names = {other.replace("_", ""): name for name, others in columns.items() for other in (*others, name)}
    plain = list(map(_key, cells))
    # A column's main name wins over its other names.
    known = {cell: names[cell] for cell in plain if cell in names and (names[cell] == cell or names[cell] not in plain)}
    return [
        known[key] if key in known and (known[key] not in _TIME_COLUMNS or _is_in_seconds(cell)) else f"?{key}"
        for key, cell in zip(plain, cells, strict=True)
    ]


def _is_in_seconds(heading: str) -> bool:
    """Times in any other unit would be misread, so their column is not recognised."""
    return all(map(_SECONDS_UNIT.fullmatch, re.findall(r"[(\[](.*?)\.?[)\]]", "".join(heading.lower().split()))))


def _rows(records: Iterable[_Record], header: list[str], delimiter: str) -> list[Row]:
    rows, last = [], len(header) - 1
    for where, cells, fault in records:
        if any(map(str.strip, cells[last + 1 :])):
            if header[last] == "sentence" and re.search(r"[^\W\d]", cells[last]):  # Typed without quotation marks.
                cells[last] = f"{delimiter} ".join(filter(None, cells[last:]))
            else:
                fault = (
                    f"it has {len(cells)} cells, not {last + 1}: put quotation marks round a text with '{delimiter}'"
                )
        if any(line.count(delimiter) >= last > 1 for cell in cells for line in cell.split("\n")[1:]):
            fault = "a quotation mark opens here, and takes in the rows below"
        named = {name: " ".join(cell.split()) for name, cell in zip(header, cells, strict=False) if cell.strip()}
        if named or fault:
            rows.append(Row(where, named, header, delimiter, fault))
    return rows
