"""Tables as spreadsheets save them and people type them.

`csv` splits a text into numbered records, and `workbooks` gives those of a sheet. All else works on the records:
finding the header, and naming the cells.
"""

import csv
import io
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from dcl_visa.errors import InputError
from dcl_visa.io import files
from dcl_visa.io.files import PathLike
from dcl_visa.io.problems import malformed
from dcl_visa.io.workbooks import Sheet, read_workbook

WORKBOOK_SUFFIX = ".xlsx"
_DELIMITERS = ",;\t|"
_TITLE_LINES = 20  # The header may follow this many others.
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?", re.ASCII)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")
_CLOCK = re.compile(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:\.\d*)?)", re.ASCII)
_NOT_OF_A_KEY = re.compile(r"\(.*\)|\[.*\]|[\W_]")
_TIME_COLUMNS = ("start", "end", "duration")
_SECONDS_UNIT = re.compile(r"(in)?(s|secs?|seconds?|([a-z]+:)+s[a-z.]*)?")

Columns = Mapping[str, Collection[str]]  # Each column's other names.
Content = str | list[Sheet]  # Of a text file, or of a workbook.


class _Record(NamedTuple):
    where: str
    cells: list[str]
    fault: str | None = None  # Why it could not be split.
    cell_faults: tuple[str | None, ...] = ()


class Row(NamedTuple):
    """A row's fault is raised only when the row is read, so that the caller can note it and go on."""

    where: str
    cells: dict[str, str]  # Those that are not empty, by column.
    header: list[str]
    fault: str | None = None
    thousands_marks: str = ""  # Those that may group thousands in this table.

    def text(self, column: str, default: str | None = None) -> str:
        if self.fault:
            raise malformed(self.where, self.fault)
        if (value := self.cells.get(column, default)) is None:
            raise malformed(self.where, f"'{column}' is empty")
        return value

    def seconds(self, column: str) -> float:
        if (value := parse_seconds(text := self._ungrouped(column, None))) is None:
            raise malformed(self.where, f"'{column}' must be seconds, mm:ss or h:mm:ss, not {text!r:.40}")
        return value

    def number(self, column: str, default: str | None = None) -> float:
        if (value := _parse_number(text := self._ungrouped(column, default))) is None:
            raise malformed(self.where, f"'{column}' must be a number, not {text!r:.40}")
        return value

    def _ungrouped(self, column: str, default: str | None) -> str:
        text = self.text(column, default)
        if (grouped := _THOUSANDS.fullmatch(text)) and grouped[1] in self.thousands_marks:
            mark = "comma" if grouped[1] == "," else "point"
            raise malformed(self.where, f"the {mark} in the {column} {text} may mark thousands or decimals")
        return text


def parse_seconds(text: str) -> float | None:
    """Reads seconds, mm:ss or h:mm:ss, with a decimal point or comma."""
    text = text.strip().lower().removesuffix("s").rstrip().replace(",", ".")
    if len(text) > 30:
        return None
    if clock := _CLOCK.fullmatch(text):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3])
    return _parse_number(text)


def _parse_number(text: str) -> float | None:
    """With a decimal point or comma."""
    text = text.strip().lower().replace(",", ".")
    return float(text) if len(text) <= 30 and _NUMBER.fullmatch(text) else None


def read_content(path: PathLike) -> Content:
    """The sheets of a workbook, whatever its name, or else the file's text."""
    data = files.read_bytes(path)
    return read_workbook(data, path) if data.startswith(files.ZIP_MAGIC) else files.decode_text(data, path)


def without_exported(paths: Collection[Path]) -> list[Path]:
    """People keep a workbook beside the CSV that they made of it. The text comes first."""
    exported = {path.name.lower().partition(".")[0] for path in paths if path.suffix.lower() != WORKBOOK_SUFFIX}
    return [path for path in paths if path.suffix.lower() != WORKBOOK_SUFFIX or path.stem.lower() not in exported]


def read_table(content: Content, path: PathLike, columns: Columns, required: Collection[str]) -> list[Row] | None:
    """Reads a table that has a header, perhaps below a title.

    Args:
        content: From `read_content`. A text has commas, semicolons, tabs or bars between the cells.
        path: The file, for messages.
        columns: The columns to look for.
        required: Those by which the header is known.

    Returns:
        The rows below the header, without empty ones. None if there is no such header.
    """

    def below_header(records: Iterator[_Record], delimiter: str | None) -> list[Row] | None:
        for where, cells, *_ in itertools.islice(records, _TITLE_LINES):
            if set(required) <= set(header := _header(cells, columns)):
                if twice := [name for name in columns if header.count(name) > 1]:
                    raise malformed(where, f"two columns give '{twice[0]}'")
                keys = list(map(_key, cells))  # Where two files were joined, the header comes again.
                return _rows((record for record in records if list(map(_key, record.cells)) != keys), header, delimiter)
        return None

    return _find_table(content, path, below_header)


def read_headless(content: Content, path: PathLike, header: list[str], times: Collection[str]) -> list[Row] | None:
    """Reads a table that lacks its `header`, if its first row has a time in each of the columns `times`."""

    def if_timed(records: Iterator[_Record], delimiter: str | None) -> list[Row] | None:
        top = _rows(itertools.islice(records, _TITLE_LINES), header, delimiter)
        if top and all(parse_seconds(top[0].cells.get(name, "")) is not None for name in times):
            return top + _rows(records, header, delimiter)
        return None

    return _find_table(content, path, if_timed)


def _find_table(
    content: Content, path: PathLike, read: Callable[[Iterator[_Record], str | None], list[Row] | None]
) -> list[Row] | None:
    """What `read` gives for the first delimiter that fits a text, or for the one sheet that holds the table."""
    if isinstance(content, str):
        tries = (read(_text_records(content, delimiter, path), delimiter) for delimiter in _DELIMITERS)
        return next((rows for rows in tries if rows is not None), None)
    tables = [rows for sheet in content if (rows := read(_sheet_records(sheet, path), None)) is not None]
    if len(starts := [rows[0].where for rows in tables if rows]) > 1:
        raise InputError(f"A table starts at {' and at '.join(starts)}. Join the sheets, or give each its own file.")
    return max(tables, key=len, default=None)


def _sheet_records(sheet: Sheet, path: PathLike) -> Iterator[_Record]:
    for number, cells in sheet.rows.items():
        texts, faults = zip(*cells, strict=True)
        yield _Record(f"{path}, sheet '{sheet.name}', row {number}", list(texts), None, faults)


def _text_records(text: str, delimiter: str, path: PathLike) -> Iterator[_Record]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=True)
    while True:
        where = f"{path}, line {reader.line_num + 1}"
        try:
            yield _Record(where, next(reader))
        except csv.Error as error:
            yield _Record(where, [], f"its quotation marks do not pair up ({error})")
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


def _rows(records: Iterable[_Record], header: list[str], delimiter: str | None) -> list[Row]:
    rows, last = [], len(header) - 1
    for where, cells, fault, cell_faults in records:
        if delimiter and any(map(str.strip, cells[last + 1 :])):
            if header[last] == "sentence" and re.search(r"[^\W\d]", cells[last]):  # Typed without quotation marks.
                cells[last] = f"{delimiter} ".join(filter(None, cells[last:]))
            else:
                fault = (
                    f"it has {len(cells)} cells, not {last + 1}: put quotation marks round a text with '{delimiter}'"
                )
        if delimiter and any(line.count(delimiter) >= last > 1 for cell in cells for line in cell.split("\n")[1:]):
            fault = "a quotation mark opens here, and takes in the rows below"
        for name, cause in zip(header, cell_faults, strict=False):
            if cause and not name.startswith("?"):
                fault = fault or f"'{name}' {cause}"
        named = {name: " ".join(cell.split()) for name, cell in zip(header, cells, strict=False) if cell.strip()}
        if named or fault:
            rows.append(Row(where, named, header, fault))
    marks = _thousands_marks(rows, delimiter)
    return [row._replace(thousands_marks=marks) for row in rows]


def _thousands_marks(rows: list[Row], delimiter: str | None) -> str:
    """Where some numbers have a decimal comma, a point may group thousands, and the other way round."""
    times = [row.cells[column] for row in rows for column in _TIME_COLUMNS if column in row.cells]
    numbers = times or [text for row in rows for name, text in row.cells.items() if not name.startswith("?")]
    clear = "".join(text for text in numbers if not _THOUSANDS.fullmatch(text))
    return "." * ("," in clear) + "," * ("." in clear or delimiter in (",", None))
