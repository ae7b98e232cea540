"""The sheets of an .xlsx workbook as rows of text: what was typed, as far as Excel has kept it."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterable
from typing import Any, NamedTuple

from dcl_visa.errors import InputError
from dcl_visa.io.files import MAX_TEXT_BYTES, PathLike

_CLOCK_TYPES = datetime.time, datetime.timedelta
_NOT_A_UNIT = re.compile(r'"[^"]*"|\[\$[^\]]*\]|am/pm|[^hms]')  # In a number format: literals, locales and punctuation.
_IN_SECONDS = "type the time in seconds"


class Cell(NamedTuple):
    text: str = ""
    fault: str | None = None  # Why the text cannot be trusted. It matters only in a column that is read.


class Sheet(NamedTuple):
    name: str
    rows: dict[int, list[Cell]]  # Those that are not empty, by their numbers from 1.


def read_workbook(data: bytes, path: PathLike) -> list[Sheet]:
    """The visible sheets in the bytes of the file `path`."""
    import openpyxl  # Only those who give a workbook wait for it.

    try:
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MAX_TEXT_BYTES:
            raise ValueError(f"it unpacks to more than {MAX_TEXT_BYTES:,} bytes")
        # openpyxl gives either the formulas' results, or the formulas and the merged ranges.
        results = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        sheets = openpyxl.load_workbook(io.BytesIO(data)).worksheets
        return [_sheet(sheet, results[sheet.title]) for sheet in sheets if sheet.sheet_state == "visible"]
    except Exception as error:  # A damaged file raises whatever zipfile, the XML parser or openpyxl runs into.
        raise InputError(
            f"{path} is a damaged workbook, or another kind of zip ({error}). Save it as .xlsx or CSV, or unpack it."
        ) from None


def _sheet(sheet: Any, results: Any) -> Sheet:
    results.reset_dimensions()  # Some programs state a wrong size, which would cut the table short.
    stored = [cell for row in results.iter_rows() for cell in row if hasattr(cell, "row")]
    has_seconds = _has_seconds(stored)
    rows: dict[int, dict[int, Cell]] = {}
    for cell in stored:
        if cell.value is not None:
            rows.setdefault(cell.row, {})[cell.column] = _cell(cell, has_seconds)
        elif cell.data_type != "str" and sheet.cell(cell.row, cell.column).data_type == "f":  # "str" is a result of "".
            fault = "is a formula that was never computed: open the workbook in a spreadsheet program, and save it"
            rows.setdefault(cell.row, {})[cell.column] = Cell("=", fault)
    for merged in sheet.merged_cells.ranges:  # Such as a video's name, beside all of its rows.
        if first := rows.get(merged.min_row, {}).get(merged.min_col):
            for number in filter(rows.__contains__, range(merged.min_row, merged.max_row + 1)):
                rows[number][merged.min_col] = first
    filled = {number: [row.get(column, Cell()) for column in range(1, max(row) + 1)] for number, row in rows.items()}
    return Sheet(sheet.title, filled)


def _cell(cell: Any, has_seconds: bool) -> Cell:
    value = cell.value
    if cell.data_type == "e":
        return Cell(value, f"holds the error {value}")
    if isinstance(value, _CLOCK_TYPES):
        return _clock(_seconds(value), _units(cell), has_seconds)
    if isinstance(value, datetime.date):
        return Cell(str(value), f"has become the date {value:%Y-%m-%d}: format the cell as text, and type it again")
    if isinstance(value, str):
        return Cell(value.replace("_x000D_", ""))  # Excel's spelling of a carriage return.
    if isinstance(value, bool) or value % 1:
        return Cell(str(value))
    digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 0  # The format 00000 shows 7 as 00007.
    return Cell(str(int(value)).zfill(digits))


def _clock(seconds: float, units: set[str], has_seconds: bool) -> Cell:
    """A spreadsheet takes a typed 1:05 for five past one. Excel still shows 1:05, and other programs 1:05:00."""
    hours, minutes, rest = int(seconds // 3600), int(seconds // 60 % 60), round(seconds % 60, 3)
    short, full = f"{hours}:{minutes:02}", f"{hours}:{minutes:02}:{rest:06.3f}".removesuffix(".000")
    if not rest and ("s" not in units or hours >= 24):  # Excel shows a typed 25:30 as 25:30:00.
        return Cell(short)
    if "s" not in units or (hours and "h" not in units):
        return Cell(full, f"holds {full}, and shows only a part of that: {_IN_SECONDS}")
    if seconds and "h" in units and not has_seconds:
        return Cell(full, f"is {full}, which may have been typed as {short} for minutes and seconds: {_IN_SECONDS}")
    return Cell(full)


def _has_seconds(cells: Iterable[Any]) -> bool:
    """Whether the times that show as h:mm:ss were typed so. Those that were typed as mm:ss all end in :00."""
    return any(
        isinstance(cell.value, _CLOCK_TYPES) and _units(cell) >= {"h", "s"} and _seconds(cell.value) % 60
        for cell in cells
    )


def _units(cell: Any) -> set[str]:
    """Which of h, m and s a time shows."""
    return set(_NOT_A_UNIT.sub("", cell.number_format.lower()))


def _seconds(value: datetime.time | datetime.timedelta) -> float:
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    return value.total_seconds()
