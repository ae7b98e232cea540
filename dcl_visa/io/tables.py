"""CSV files as spreadsheets save them and people type them."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from dcl_visa.io.fields import malformed
from dcl_visa.io.files import PathLike

_DELIMITERS = ",;\t|"
_TITLE_LINES = 20  # The header may follow this many others.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?", re.ASCII)
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:\.\d*)?)", re.ASCII)
_TIME_COLUMNS = ("start", "end", "duration")
_SECONDS_UNIT = re.compile(r"(in)?(s|secs?|seconds?|([a-z]+:)+s[a-z.]*)?")

Columns = Mapping[str, Collection[str]]  # Each column's other names.


class Row(NamedTuple):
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
    text = text.strip().lower().removesuffix("s").rstrip().replace(",", ".")
    if len(text) > 30:
        return None
    if clock := _CLOCK.fullmatch(text):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3])
    return float(text) if _NUMBER.fullmatch(text) else None


def read_table(text: str, path: PathLike, columns: Columns, required: Collection[str]) -> list[Row] | None:
    """The rows below the first line that names the `required` columns, or None if no line does."""
    lines = io.StringIO(text, newline=None).readlines()
    for number, line in enumerate(lines[:_TITLE_LINES]):
        for delimiter in _DELIMITERS:
            header = _header(first_cells(line, delimiter), columns)
            if set(required) <= set(header):
                if twice := [name for name in columns if header.count(name) > 1]:
                    raise malformed(f"{path}, line {number + 1}", f"two columns give '{twice[0]}'")
                return list(_rows(lines, number + 1, header, delimiter, columns, path))
    return None


def first_cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])


def read_headless(text: str, path: PathLike, header: list[str], times: Collection[str]) -> list[Row] | None:
    """Reads a table without a header, if its first row has a time in each of those columns."""
    lines = io.StringIO(text, newline=None).readlines()
    first = next(line for line in lines if line.strip())
    for delimiter in _DELIMITERS:
        cells = dict(zip(header, first_cells(first, delimiter), strict=False))
        if len(cells) == len(header) and all(parse_seconds(cells[name]) is not None for name in times):
            return list(_rows(lines, 0, header, delimiter, {}, path))
    return None


def _header(cells: list[str], columns: Columns) -> list[str]:
    """Letter case, spaces and a unit in brackets make no difference. Other columns keep their text, after a "?"."""
    names = {other.replace("_", ""): name for name, others in columns.items() for other in (*others, name)}
    plain = [re.sub(r"\(.*\)|\[.*\]|[\W_]", "", cell.lower()) for cell in cells]
    # A column's own name wins over its other names.
    known = {cell: names[cell] for cell in plain if cell in names and (names[cell] == cell or names[cell] not in plain)}
    return [
        known[own] if own in known and (known[own] not in _TIME_COLUMNS or _is_in_seconds(cell)) else f"?{own}"
        for own, cell in zip(plain, cells, strict=True)
    ]


def _is_in_seconds(heading: str) -> bool:
    """Times in any other unit would be misread, so their column is not recognised."""
    return all(map(_SECONDS_UNIT.fullmatch, re.findall(r"[(\[](.*?)\.?[)\]]", "".join(heading.lower().split()))))


def _rows(
    lines: list[str], start: int, header: list[str], delimiter: str, columns: Columns, path: PathLike
) -> Iterator[Row]:
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        where = f"{path}, line {start + reader.line_num + 1}"
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            yield Row(where, {}, header, delimiter, f"its quotation marks do not pair up ({error})")
            continue
        if not any(map(str.strip, cells)) or (columns and _header(cells, columns) == header):
            continue  # An empty row, or the header of a second file that was joined on.
        fault, extra = None, cells[len(header) :]
        if any(map(str.strip, extra)) and header[-1] == "sentence" and re.search(r"[^\W\d]", cells[len(header) - 1]):
            cells[len(header) - 1 :] = [
                f"{delimiter} ".join(filter(None, cells[len(header) - 1 :]))
            ]  # Typed without quotes.
        elif any(map(str.strip, extra)):
            fault = f"it has {len(cells)} cells, not {len(header)}: put quotation marks round a text with '{delimiter}'"
        if any(line.count(delimiter) >= len(header) - 1 > 1 for cell in cells for line in cell.split("\n")[1:]):
            fault = "a quotation mark opens here, and takes in the rows below"
        own = {name: " ".join(cell.split()) for name, cell in zip(header, cells, strict=False) if cell.strip()}
        yield Row(where, own, header, delimiter, fault)
