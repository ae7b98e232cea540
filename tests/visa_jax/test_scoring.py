"""Annotation and prediction files, and their scores."""

import gzip
import json

import pytest

import visa_jax
from visa_jax import cli
from visa_jax.data.annotations import read_annotations
from visa_jax.data.inspection import query_problems
from visa_jax.data.predictions import Answer, write_predictions
from visa_jax.metrics import Rules, constant_interval, constant_scores

# Past the end; reversed; empty; an IoU of exactly one half that rounding would put below it; left unanswered.
LABELS = [[6, 14], [4, 2], [3, 3], [0.1, 0.7], [0, 5]]
GUESSES = [[[6, 10, 1]], [[8, 9, 1], [2, 4, 0.5]], [[2, 4, 1]], [[0.4, 0.7, 1]]]
VIDEOS = {
    "a": {
        "duration": 10,
        "sentences": [" A dog runs."] * 5,
        "timestamps": LABELS,
        "novels": [{"v-n": [["x", "y"]]}, {"v-n": [["x", "y"]], "p-n": [["x", "y"]]}, {}, {}, {}],
    }
}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


@pytest.fixture
def paths(tmp_path):
    (tmp_path / "labels.json").write_text(json.dumps(VIDEOS))
    guesses = ({"qid": f"a#{i}", "vid": "a", "pred_relevant_windows": moments} for i, moments in enumerate(GUESSES))
    (tmp_path / "guesses.jsonl").write_text(lines(guesses))
    return tmp_path / "labels.json", tmp_path / "guesses.jsonl"


def test_dirty_moments_score_as_by_hand(paths):
    results = visa_jax.score(*paths, clip=False)
    assert [results[key] for key in ("count", "r1@0.5", "r1@0.7", "r5@0.5", "miou")] == [5, 40, 0, 60, 20]
    assert results["dirty_labels"] == {"outside_video": 1, "reversed": 1, "empty": 1} and results["unanswered"] == 1
    assert {kind: row["r1@0.5"] for kind, row in results["by_composition"].items()} == {"v-n": 50, "p-n": 0}
    assert visa_jax.score(*paths, strict=True, clip=False)["r1@0.5"] == 0
    assert visa_jax.score(*paths)["miou"] == visa_jax.score(*paths, clip=True)["miou"] == pytest.approx(30)
    assert results["notes"] == [
        f"1 query has no prediction, and counts as a miss: {paths[0]}, query a#4.",
        f"1 label is reversed (the end is before the start): {paths[0]}, query a#1.",
        f"1 label is empty: {paths[0]}, query a#2.",
        f"1 label is outside the video: {paths[0]}, query a#0.",
    ]


def test_a_long_list_of_rows_is_cut_short(paths):
    paths[0].write_text("video,start,end,sentence,duration\n" + "a,5,11,A dog.,10\n" * 25)
    rows = ", ".join(f"line {number}" for number in range(2, 22))
    assert f"25 labels are outside the video: {paths[0]}, {rows} and 5 more." in visa_jax.score(*paths)["notes"]


@pytest.mark.parametrize("split", ["train", "test_trivial"])
def test_a_perfect_prediction_on_charades_scores_100(real_data, tmp_path, split):
    queries = read_annotations(labels := real_data / f"charades/{split}.json")
    moments = {q.qid: Answer([[start, min(end, q.duration), 1] for start, end in q.windows], 1) for q in queries}
    write_predictions(tmp_path / "perfect", queries, moments)
    results = visa_jax.score(labels, tmp_path / "perfect")
    assert [results[key] for key in ("r1@0.7", "miou")] == [100, 100]
    assert visa_jax.score(labels, tmp_path / "perfect", clip=False)["miou"] < 99


def test_the_command_prints_the_rule_and_the_constant_interval(paths, capsys):
    arguments = ["score", f"--annotations={paths[0]}", f"--predictions={paths[1]}", f"--training={paths[0]}"]
    assert cli.main(arguments) == 0
    out = capsys.readouterr().out
    assert "IoU >= threshold; labels clipped" in out and f"1 label is empty: {paths[0]}, query a#2." in out
    assert cli.main([*arguments, "--no-clip"]) == 0
    assert "IoU >= threshold; labels as given" in capsys.readouterr().out
    assert cli.main([*arguments, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["constant"]["r1@0.5"] == 40


@pytest.mark.parametrize("layout", ["json", "lines"])
def test_files_as_people_save_them_read_as_the_clean_one(tmp_path, layout):
    record = {"qid": 7, "vid": "a", "query": "A dog runs.", "duration": 10, "relevant_windows": [[1, 2]]}
    clean = json.dumps(VIDEOS) if layout == "json" else lines([record, record | {"qid": 8}])
    spread = json.dumps(VIDEOS, indent=1) if layout == "json" else "\n" + clean.replace("\n", "\n\n")
    saved = spread.replace("\n", "\r\n").replace('"duration": 10', '"duration": "10"').encode("utf-8-sig")
    (tmp_path / "clean").write_text(clean)
    (tmp_path / "saved").write_bytes(gzip.compress(saved))
    assert read_annotations(tmp_path / "saved") == read_annotations(tmp_path / "clean")


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        (0, '" A dog runs."]', '" "]', "query a#4: 'sentence' must be some text"),
        (0, '" A dog runs."]', r'"A \ud83d"]', "has half a character"),
        (0, ", [0, 5]]", "]", "5 sentences and 4 timestamps"),
        (0, '"duration": 10', '"duration": 0', "above 0"),
        (0, "[6, 14]", "[6, NaN]", "finite"),
        (0, '{"a": ', '{"a": {}, "a": ', "a appears 2 times"),
        (0, "}]}}", "}]}", "not valid JSON"),
        (1, "a#1", "a#0", "qid a#0 appears 2 times"),
        (1, "a#", "b#", "none of its qids"),
        (1, '"vid": "a"', '"vid": "b"', "is about the video a"),
        (1, "[6, 10, 1]", "[6]", "line 1: a moment must be"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(paths, file, old, new, message):
    paths[file].write_text(paths[file].read_text().replace(old, new))
    with pytest.raises(visa_jax.InputError, match=message):
        visa_jax.score(*paths)


def test_long_ids_stay_whole_and_a_video_has_one_duration(tmp_path):
    record = {"qid": 2**62 + 1, "vid": 2**62 + 3, "query": "A dog.", "duration": 10, "relevant_windows": [[1, 2]]}
    (path := tmp_path / "both").write_text(lines([record | {"pred_relevant_windows": [[1, 2, 1]]}]))
    assert visa_jax.score(path, path)["miou"] == 100 and read_annotations(path)[0].video == str(2**62 + 3)
    path.write_text(lines([record, record | {"qid": 1, "duration": 20}]))
    with pytest.raises(visa_jax.InputError, match="lasts both 10 and 20 seconds"):
        read_annotations(path)


@pytest.mark.parametrize(
    ("model", "expected", "strict"),
    [("moment_detr", [53.35, 34.51, 49.07], [50.82, 33.38]), ("vtg_gpt", [58.15, 38.81, 54.61], [55.63, 37.93])],
)
def test_published_predictions_get_their_known_scores(real_data, model, expected, strict):
    paths = (real_data / "qvhighlights" / name for name in ("validation.jsonl", f"predictions_{model}.jsonl"))
    plain = visa_jax.score(*(paths := list(paths)))
    assert [round(plain[key], 2) for key in ("r1@0.5", "r1@0.7", "miou")] == expected
    assert [round(visa_jax.score(*paths, strict=True)[key], 2) for key in ("r1@0.5", "r1@0.7")] == strict


@pytest.mark.slow
def test_the_counts_and_the_constant_interval_of_activitynet_cg(real_data):
    expected = {
        "train": (9659, 36724),
        "test_trivial": (4775, 15712, 29.46, 8.67, 29.66),
        "novel_composition": (4202, 12028, 20.94, 6.94, 25.60),
        "novel_word": (1991, 3920, 24.13, 9.16, 27.03),
    }
    for name, (videos, count, *figures) in expected.items():
        queries = read_annotations(real_data / f"activitynet_cg/{name}.json.gz")
        assert (len({query.video for query in queries}), len(queries)) == (videos, count)
        assert not [problem for query in queries for problem in query_problems(query, english=True)]
        if name == "train":
            interval = constant_interval(queries)
        else:
            scores = constant_scores(queries, interval, Rules(clip=True))
            assert [round(scores[key], 2) for key in ("r1@0.5", "r1@0.7", "miou")] == figures
    assert interval == (0.29, 0.95)
