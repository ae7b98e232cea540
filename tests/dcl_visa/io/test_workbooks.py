"""A workbook gives what its CSV does, or a message that names the sheet and the row."""

import subprocess
import sys
import zipfile
from datetime import date, time, timedelta

import pytest
from workbook_samples import write_workbook

from dcl_jax.concepts.vocabulary import clevrer_vocabulary
from dcl_jax.data.question_files import read_questions
from dcl_visa.errors import InputError
from visa_jax.data.annotations import read_annotations
from visa_jax.data.query import Query

HEADER = ["video", "start", "end", "sentence"]
ROWS = [[7, 1.5, 75, "A dog runs, fast."], [7.0, 3, "4", "A café."]]
QUERIES = [Query("7#0", "7", "A dog runs, fast.", 0, ((1.5, 75),)), Query("7#1", "7", "A café.", 0, ((3, 4),))]
SAVED = {
    "clean": [[HEADER, *ROWS]],
    "no header": [ROWS],
    "a title, a margin and empty rows": [[["My clips"], [], [None, *HEADER], [None, *ROWS[0]], [], [None, *ROWS[1]]]],
    "other columns": [[[*HEADER, "seen"], [*ROWS[0], date(2024, 1, 2), "a note"], [*ROWS[1], "#N/A", "=A1"]]],
    "other sheets": [[["Read me"]], [HEADER], [HEADER, *ROWS], []],
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.xlsx"


def rewrite(path, old, new):
    """Puts in the first sheet's XML what openpyxl cannot write."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    assert old in members["xl/worksheets/sheet1.xml"]
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data.replace(old, new))


@pytest.mark.parametrize("form", SAVED)
def test_each_form_gives_the_clean_files_queries(path, form):
    assert read_annotations(write_workbook(path, *SAVED[form])) == QUERIES


def test_merged_cells_hidden_sheets_and_a_wrong_size_change_nothing(path):
    def edit(workbook):
        workbook["Sheet 1"].merge_cells("A2:A3")
        workbook["Sheet 2"].sheet_state = "hidden"

    write_workbook(path, [HEADER, *ROWS], [HEADER, ROWS[0]], edit=edit)
    rewrite(path, b'<dimension ref="A1:D3"', b'<dimension ref="A1:A1"')
    assert read_annotations(path) == QUERIES


def test_a_formula_gives_its_result(path):
    write_workbook(path, [[*HEADER, "qid"], [7, 1.5, "=B2*50", ROWS[0][3], '=""'], ROWS[1]])
    rewrite(path, b"<f>B2*50</f><v />", b"<f>B2*50</f><v>75</v>")
    rewrite(path, b'<c r="E2">', b'<c r="E2" t="str">')
    assert read_annotations(path) == QUERIES


@pytest.mark.parametrize(
    ("start", "end", "window"),
    [
        ((time(0, 8), "h:mm"), (time(1, 5), "h:mm"), (8, 65)),  # Typed as 0:08 and 1:05.
        ((time(23, 0), "hh:mm"), (timedelta(hours=25, minutes=30), "[h]:mm:ss"), (1380, 1530)),
        ((time(0, 0, 1, 500_000), "mm:ss.0"), (time(0, 2), "mm:ss"), (1.5, 120)),
        (time(0, 1), time(0, 1, 5), (60, 65)),
        (time(0), timedelta(hours=1, seconds=5), (0, 3605)),
    ],
)
def test_a_time_of_day_is_read_as_it_was_typed(path, start, end, window):
    assert read_annotations(write_workbook(path, [HEADER, ["a", start, end, "A dog."]]))[0].windows == (window,)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (time(1, 5), "is 1:05:00, which may have been typed as 1:05"),
        ((time(0, 1, 5), "h:mm"), "holds 0:01:05, and shows only a part"),
        ((time(1, 5), "mm:ss"), "holds 1:05:00, and shows only a part"),
        (date(2024, 5, 1), "has become the date 2024-05-01"),
        ("#DIV/0!", "holds the error #DIV/0!"),
        ("=B2+1", "is a formula that was never computed"),
        (True, "must be seconds"),
    ],
)
def test_an_unclear_cell_is_named(path, cell, message):
    with pytest.raises(InputError, match=f"a.xlsx, sheet 'Sheet 1', row 3: 'end' {message}"):
        read_annotations(write_workbook(path, [HEADER, [], ["a", 1, cell, "A dog."]]))


def test_two_tables_and_a_cut_file_are_refused(path):
    with pytest.raises(InputError, match=r"'Sheet 1', row 2 and at .*'Sheet 2', row 2\. Join the sheets"):
        read_annotations(write_workbook(path, [HEADER, *ROWS], [HEADER, *ROWS]))
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match=r"a\.xlsx is a damaged workbook"):
        read_annotations(path)


def test_questions_take_numbers_and_truth_values(path, tmp_path):
    rows = [
        ["video", "question", "choice", "answer"],
        [(7, "00000"), "How many cubes enter?", None, 0],
        ["a.mp4", "Are there any cubes?", None, False],
        ["a.mp4", "What will happen next?", "A hit", True],
    ]
    text = "video,question,choice,answer\n00007,How many cubes enter?,,0\na.mp4,Are there any cubes?,,no\n"
    (tmp_path / "a.csv").write_text(text + "a.mp4,What will happen next?,A hit,correct")
    expected = read_questions(tmp_path / "a.csv", clevrer_vocabulary())
    assert read_questions(write_workbook(path, rows), clevrer_vocabulary()) == expected


def test_durations_come_from_a_workbook(path, tmp_path):
    (tmp_path / "labels.txt").write_text("7 1 2##A dog.")
    assert read_annotations(tmp_path / "labels.txt", write_workbook(path, [["id", "length"], [7, 9]]))[0].duration == 9
    path.rename(tmp_path / "Charades_v1_test.xlsx")
    assert read_annotations(tmp_path / "labels.txt")[0].duration == 9


def test_only_a_workbook_imports_its_library():
    subprocess.run(
        [sys.executable, "-c", "import sys, dcl_visa.io.tables; sys.exit('openpyxl' in sys.modules)"], check=True
    )
