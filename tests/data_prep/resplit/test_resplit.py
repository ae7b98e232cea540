"""The compositional re-splitter and its audit, with the real parser."""

import itertools
import json
import re

import numpy as np
import pytest

from dcl_visa.data_prep import cli
from dcl_visa.data_prep.resplit.terms import read_terms
from dcl_visa.io import files
from visa_jax.data.annotations import read_annotations
from visa_jax.data.query import COMPOSITION_TYPES

WORDS = [
    "old young tall small happy tired angry thin".split(),
    "man woman boy girl doctor farmer teacher dancer".split(),
    "slowly quickly gently carefully quietly proudly".split(),
    "opens carries paints cleans lifts pushes drops throws".split(),
    "glass paper metal plastic".split(),
    "box door bottle chair plate basket bucket lamp".split(),
    "in near behind under beside".split(),
    "kitchen garden garage bridge station tower".split(),
]
RARE = "zebra violin cactus helmet lantern pumpkin anchor trumpet".split()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("resplit"), np.random.default_rng(0)
    rows = ["video,start,end,duration,sentence"]
    for video, number in itertools.product(range(60), range(2)):
        words = [choices[int(len(choices) * rng.random() ** 2)] for choices in WORDS]
        words[5] = RARE[video] if video < len(RARE) and number else words[5]
        times = (0, 30) if video % 2 and not number else (video % 20, video % 20 + 3)
        rows.append("v{},{},{},30,The {} {} {} {} a {} {} {} the {}.".format(video, *times, *words))
    (folder / "all.csv").write_text("\n".join(rows))
    return folder


@pytest.fixture
def run(folder, capsys):
    def run(*arguments):
        status = cli.main([*map(str, arguments), f"--cache={folder}/cache", "--json"])
        out, log = capsys.readouterr()
        return json.loads(out) if status == 0 else log

    return run


def splits_in(folder):
    return {path.name.split(".")[0]: read_annotations(path) for path in folder.iterdir()}


def test_the_five_types_are_read_off_the_parse(folder):
    text = "The old man slowly opens a glass door and a box in the kitchen."
    assert set(read_terms([text], folder / "cache")[text].compositions) >= {
        ("a-n", "old", "man"),
        ("v-adv", "open", "slowly"),
        ("v-n", "open", "door"),
        ("v-n", "open", "box"),
        ("n-n", "glass", "door"),
        ("p-n", "in", "kitchen"),
    }


def test_what_is_called_novel_is_in_no_training_sentence(folder, run, tmp_path):
    assert run("resplit", folder / "all.csv", "--out", tmp_path)["leaks"] == 0
    splits = splits_in(tmp_path)
    rows = sorted((query.video, query.text, query.windows) for queries in splits.values() for query in queries)
    assert rows == sorted((query.video, query.text, query.windows) for query in read_annotations(folder / "all.csv"))
    training, videos = " ".join(query.text for query in splits["train"]), {query.video for query in splits["train"]}
    assert len(videos) >= 39 and all(
        query.video not in videos for name in splits.keys() - {"train"} for query in splits[name]
    )
    assert all(query.news and word not in training for query in splits["novel_word"] for _, word in query.news)
    # The sentences are regular enough for these types to be checked without the parser.
    forms = {"a-n": "{0} {1} ", "n-n": "{0} {1} ", "p-n": "{0} the {1}", "v-adv": "{1} {0}"}
    novels = [novel for query in splits["novel_composition"] for novel in query.novels]
    assert {kind for kind, *_ in novels} == set(COMPOSITION_TYPES)
    for kind, *pair in novels:
        assert all(word[:4] in training for word in pair)
        assert kind == "v-n" or not re.search(rf"\b{forms[kind].format(*pair)}", training)


def test_the_seed_alone_decides_whatever_the_order_of_the_rows(folder, run, tmp_path):
    header, *rows = (folder / "all.csv").read_text().splitlines()
    (tmp_path / "turned.csv").write_text("\n".join([header, *rows[::-1]]))
    run("resplit", folder / "all.csv", "--out", tmp_path / "one")
    run("resplit", tmp_path / "turned.csv", folder / "all.csv", "--out", tmp_path / "same")
    run("resplit", folder / "all.csv", "--out", tmp_path / "other", "--seed=1")
    assert splits_in(tmp_path / "one") == splits_in(tmp_path / "same") != splits_in(tmp_path / "other")
    assert "holds splits already" in run("resplit", folder / "all.csv", "--out", tmp_path / "one")


def test_dirty_labels_are_named_by_their_rows(folder, tmp_path, capsys):
    (dirty := tmp_path / "dirty.csv").write_text("video,start,end,sentence\nx,5,2,A dog runs.\n")
    arguments = folder / "all.csv", dirty, "--out", tmp_path / "out", "--cache", folder / "cache"
    assert cli.main(["resplit", *map(str, arguments)]) == 0
    assert f"1 label is reversed (the end is before the start): {dirty}, line 2." in capsys.readouterr().err


def test_the_audit_finds_each_kind_of_leak(folder, run, tmp_path):
    run("resplit", folder / "all.csv", "--out", tmp_path)
    splits, training = splits_in(tmp_path), files.read_json(tmp_path / "train.json")
    leaked = {"v_" + splits["test_trivial"][0].video: ["A dog."], "x": [splits["novel_word"][0].text]}
    leaked["y"] = [splits["novel_composition"][0].text]
    files.write_json(tmp_path / "leaky", training | {video: {"sentences": texts} for video, texts in leaked.items()})
    report = run("audit", tmp_path, "--train", tmp_path / "leaky")["splits"]
    assert report["test_trivial"]["shared_videos"] == 1
    assert report["novel_word"]["seen_words"] and report["novel_composition"]["seen_compositions"]


def test_queries_that_the_video_gives_away_can_be_dropped(folder, run, tmp_path):
    assert run("resplit", folder / "all.csv", "--out", tmp_path / "prior", "--drop-given-away")["dropped"] == 30
    guesses = [{"qid": f"v{video}#1", "pred_relevant_windows": [[video, video + 3]]} for video in range(5)]
    files.write_json_lines(tmp_path / "guesses", guesses)
    report = run("resplit", folder / "all.csv", "--out", tmp_path / "model", "--drop-given-away", tmp_path / "guesses")
    assert report["dropped"] == 5 and sum(map(len, splits_in(tmp_path / "model").values())) == 115


def test_clips_of_one_source_stay_together_and_several_moments_are_kept(folder, run, tmp_path):
    records = [
        {
            "qid": index,
            "vid": f"s{index // 4}_{index}.0_{index + 1}.0",
            "query": query.text,
            "relevant_windows": [[0, 1], [2, 3]],
        }
        for index, query in enumerate(read_annotations(folder / "all.csv"))
    ]
    files.write_json_lines(tmp_path / "lines", records)
    run("resplit", tmp_path / "lines", "--out", tmp_path / "out")
    splits = splits_in(tmp_path / "out")
    training = [query.qid for query in splits.pop("train")]
    assert 0 < len(training) == 4 * len({qid // 4 for qid in training}) < 120
    assert all(query.windows == ((0, 1), (2, 3)) for queries in splits.values() for query in queries)


@pytest.mark.slow
def test_real_sentences_split_without_a_leak(real_data, run, tmp_path):
    report = run("resplit", real_data / "activitynet_cg" / "novel_word.json.gz", "--out", tmp_path)
    assert report["leaks"] == 0 and all(row["queries"] > 20 for row in report["splits"].values())
    splits = splits_in(tmp_path)
    seen = {word for query in splits["train"] for word in query.text.lower().replace(".", " ").split()}
    assert not seen & {word for query in splits["novel_word"] for _, word in query.news}
