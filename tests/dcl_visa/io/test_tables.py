"""Annotations and questions in spreadsheets and plain text, as people save and type them."""

import gzip
import json

import pytest

import visa_jax
from dcl_jax.concepts.vocabulary import clevrer_vocabulary
from dcl_jax.data.parsed_programs import read_parsed_programs
from dcl_jax.data.question_files import read_questions
from dcl_jax.data.questions import Choice, Question, VideoQuestions
from dcl_visa.errors import InputError
from dcl_visa.io.catalog import video_catalog
from dcl_visa.io.problems import ProblemsError
from visa_jax.data.annotations import read_annotations
from visa_jax.data.query import Query, shared_sources

HEADER = "video,start,end,sentence\n"
CLEAN = HEADER + 'a,1.5,75,"A dog runs, fast."\na,3,4,A café.\n'
QUERIES = [Query("a#0", "a", "A dog runs, fast.", 0, ((1.5, 75),)), Query("a#1", "a", "A café.", 0, ((3, 4),))]
SAVED = {
    "clean": CLEAN.encode(),
    "Windows-1252": CLEAN.encode("cp1252"),
    "a mark, CRLF and gzip": gzip.compress(CLEAN.replace("\n", "\r\n").encode("utf-8-sig")),
    "Unicode text": "video\tstart\tend\tsentence\na\t1.5\t75\tA dog runs, fast.\na\t3\t4\tA café.\n".encode("utf-16"),
    "semicolons": "sep=;\nVideo;Start (s);END;Sentence\n;;;\na;1,5;75,0;A dog runs, fast.\n\na;3;4;A café.".encode(),
    "clock times": (HEADER + 'a,0:01.5,01:15,"A dog runs, fast."\na,0:00:03,4s,A café.\n').encode(),
    "units": CLEAN.replace("start,end", "start (mm:ss),end (in sec.)").encode(),
    "no header": CLEAN.removeprefix(HEADER).encode(),
    "no quotation marks": CLEAN.replace('"', "").encode(),
    "two files joined": CLEAN.replace("a,3", HEADER + "a,3").encode(),
    "a title, other names and the moment's length": (
        'My clips\n\nText, Notes, End time, Start time, Duration, Clip\n"A dog runs, fast.", x, 75, 1.5, 74, a\n'
        "A café., , 4, 3, 1, a\n"
    ).encode(),
    "Charades-STA": "a 1.5 75##A dog runs, fast.\r\n\r\na 3.0 4.0## A café. \r\n".encode("utf-8-sig"),
}


def written(folder, content, name="file"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.mark.parametrize("form", SAVED)
def test_each_form_gives_the_clean_files_queries(tmp_path, form):
    assert read_annotations(written(tmp_path, SAVED[form])) == QUERIES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + 'a,"1,234",2000,A dog.', "line 2: the comma in the start 1,234 may mark thousands or decimals"),
        ("video;start;end;sentence\na;1,5;1.200;A dog.", "line 2: the point in the end 1.200 may mark thousands"),
        ("video;start;end;sentence\na;1.5;1,200;A dog.", "line 2: the comma in the end 1,200 may mark thousands"),
        (HEADER + "a,1,5,3,5,A dog.", "line 2: it has 6 cells, not 4"),
        (HEADER + "a,1:75,2,A dog.", "'start' must be seconds, mm:ss or h:mm:ss, not '1:75'"),
        (HEADER + "a,1,,A dog.", "'end' is empty"),
        (HEADER + 'a,1,2,"A dog.\nb,1,2,A cat.', "quotation marks do not pair up"),
        ("video,start (ms),end (ms),sentence\na,1000,2000,A dog.", "the times need two columns"),
        ("video,start (in frames),end (in frames),sentence\na,10,20,A dog.", "the times need two columns"),
        ("video,start [min.],end [min.],sentence\na,1,2,A dog.", "the times need two columns"),
        ("video,in,out,sentence\na,1,2,A dog.", "the times need two columns"),
        (HEADER + 'a,1,2,"A dog.\nb,1,2,A screen of 55"', "line 2: a quotation mark opens here"),
        (b"PK\x03\x04\xff", "damaged workbook, or another kind of zip"),
        ('{"a": {"sentences": [], "duration": ' + "1" * 5000 + "}}", "file is not valid JSON"),
        ("video,start_frame,end_frame,sentence\na,10,20,A dog.", "the times need two columns"),
        ("video,start,end,text,caption\na,1,2,A dog.,A cat.", "two columns give 'sentence'"),
        (HEADER, "there is no query"),
        (CLEAN.encode() + "b,1,2,Thé.".encode("cp1252"), r"not UTF-8 or Windows-1252 text \(at line 4\)"),
        (CLEAN.replace("café", "犬が走っている").encode("shift_jis"), "Save it as UTF-8"),
        (CLEAN.encode("utf-16-le"), "Save it as UTF-8"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(16), "a table as .xlsx"),  # The old .xls.
        ("video,sentence,qid\na,A dog.,1\na,A cat.,2\nb,A hen.,1", "file, line 2, line 4: qid 1 appears 2 times"),
        ("video,sentence,duration\na,A dog.,9\na,A cat.,20", "file, line 2, line 3: the video a lasts both 9 and 20"),
        ("a 1 2##A dog.\nb 1##A cat.", "line 2: expected VIDEO START END##sentence"),
    ],
)
def test_what_is_unclear_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_annotations(written(tmp_path, text))


def test_every_bad_row_is_in_one_report(tmp_path):
    with pytest.raises(ProblemsError) as raised:
        read_annotations(written(tmp_path, HEADER + "a,x,2,A dog.\na,1,2,A dog.\n,1,2,A cat.\na,1,2,\n"))
    assert [problem.split(":")[0][-6:] for problem in raised.value.problems] == ["line 2", "line 4", "line 5"]


def test_charades_durations_come_from_its_table_and_only_some_scores_need_them(tmp_path):
    labels = written(tmp_path, "AO8RW 0.0 6.0##a person sits.\n", "charades_sta_test.txt")
    guesses = written(tmp_path, json.dumps({"qid": "AO8RW#0", "pred_relevant_windows": [[0, 3, 1]]}))
    results = visa_jax.score(labels, guesses)
    assert results["miou"] == 50 and results["rule"].endswith("labels as given")
    assert results["notes"] == ["1 video, AO8RW, has no duration to cut the labels to. Give --durations."]
    with pytest.raises(InputError, match="lacks the duration of AO8RW"):
        visa_jax.score(labels, guesses, clip=True)
    table = 'id,subject,script,actions,length\nAO8RW,HR43,"A person sits, then leaves.",c092 0.00 6.00,4.00\n'
    assert visa_jax.score(labels, guesses, clip=True, durations=written(tmp_path, table, "lengths"))["miou"] == 75
    written(tmp_path, table, "Charades_v1_test.csv")
    assert visa_jax.score(labels, guesses)["miou"] == 75
    with pytest.raises(InputError, match="lengths, line 2, line 3: the video AO8RW lasts both 4 and 9"):
        read_annotations(labels, written(tmp_path, table + "AO8RW,,,,9", "lengths"))


def test_a_table_of_questions_takes_plain_words_for_answers_and_gathers_choices(tmp_path):
    table = (
        "Video;Question;Choice;Answer\n"
        "video_00007.mp4;How many cubes enter?;;Two\n"
        "mine.mov;What will happen next?;A hits B;TRUE\n"
        "mine.mov;What shape is it?;;Ball\n"
        "mine.mov;What will happen next?;B hits C;no\n"
    )
    choices = Choice(0, "A hits B", None, "correct"), Choice(1, "B hits C", None, "wrong")
    mine = (
        Question(0, "What will happen next?", "predictive", choices=choices),
        Question(1, "What shape is it?", "descriptive", answer="sphere"),
    )
    assert read_questions(written(tmp_path, table), clevrer_vocabulary()) == [
        VideoQuestions(7, "video_00007.mp4", (Question(0, "How many cubes enter?", "descriptive", answer="2"),)),
        VideoQuestions(100_000, "mine.mov", mine),
    ]
    with pytest.raises(
        ProblemsError, match=r"(?s)2 problems.*line 6.*needs a 'type'.*line 7: the answer 'pink' is not"
    ):
        read_questions(written(tmp_path, table + "a;Why?;Because;yes\na;What color?;;pink\n"), clevrer_vocabulary())


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("a,What next?,A hit,maybe,", "line 3: 'answer' must be 'correct' or 'wrong'"),
        ("a,What next?,A hit,yes,guess", "line 3: 'type' must be one of"),
        ("a,What next?,A hit,yes,descriptive", "line 3: a descriptive question takes no choices"),
    ],
)
def test_a_bad_choice_is_named_by_its_row(tmp_path, row, message):
    with pytest.raises(InputError, match=message):
        read_questions(written(tmp_path, f"video,question,choice,answer,type\na,What next?,A miss,no,\n{row}"))


def test_a_table_of_questions_loses_no_column(tmp_path):
    table = (
        "video,question,choices,answers,program,choice_program\n"
        "one/video_1.mp4,What will happen next?,A hits B,correct.,unseen_events belong_to,all_events\n"
        "two/video_1.mp4,How many?,,2,objects count\n"
    )
    one, two = read_questions(written(tmp_path, table))
    assert one.scene_index != two.scene_index and two.questions[0].answer == "2"
    assert one.questions[0].program == ("unseen_events", "belong_to")
    assert one.questions[0].choices == (Choice(0, "A hits B", ("all_events",), "correct"),)
    with pytest.raises(InputError, match="line 2: the question needs a row for each 'choice'"):
        read_questions(written(tmp_path, table.replace("choices", "choice 1")))
    with pytest.raises(InputError, match="there is no question"):
        read_questions(written(tmp_path, table.splitlines()[0]))


def test_parsed_programs_match_whatever_the_punctuation_and_none_is_dropped_in_silence(tmp_path, caplog):
    asked = read_questions(written(tmp_path, "video,question\nvideo_1.mp4,How many?\nvideo_1.mp4,Any cubes?"))

    def programs(*texts):
        records = [{"question": text, "program": ["objects", "count"]} for text in texts]
        return read_parsed_programs([written(tmp_path, json.dumps({"1": {"questions": records}}))], asked)

    assert programs("how many ?", "Any balls?")[1, 0].program == ("objects", "count")
    assert "1 of its questions is not asked: 'Any balls?' of video 1." in caplog.text
    assert f"1 question has no given program: {tmp_path}/file, line 3." in caplog.text
    with pytest.raises(InputError, match="none of its questions is asked, such as 'Any balls"):
        programs("Any balls?")


def test_a_videos_folder_tells_it_from_its_namesakes(tmp_path):
    for name in ("all/train/1.mp4", "all/train/2.mp4", "all/test/2.mp4"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    catalog = video_catalog(tmp_path)
    assert catalog.matches("test/1.mp4") == []
    assert catalog.find("1") == catalog.find("elsewhere/1.mp4") == tmp_path / "all/train/1.mp4"
    assert catalog.find("test/2") == catalog.find("C:\\data\\test\\2.mp4") == tmp_path / "all/test/2.mp4"
    one, other = ([Query(0, name, "", 0) for name in names] for names in (("clips/a.mp4", "x/b"), ("a", "y/b")))
    assert shared_sources(one, other) == shared_sources(other, one) == ["a"]


def test_a_near_miss_is_shown_and_never_taken(tmp_path):
    for name in ("cover.mp4", "room-2.mp4"):
        (tmp_path / name).touch()
    assert video_catalog(tmp_path).matches("room_2.mp4") == []
    with pytest.raises(InputError, match=r"such as room_2\.mp4: it has such as room-2\.mp4"):
        video_catalog(tmp_path).require_any(["room_2.mp4", "room_3.mp4"])
