"""From no data to predictions, on the smoke configs."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace

import jax
import numpy as np
import pytest
from snapshots import snapshot

import visa_jax
from visa_jax import cli

pytestmark = pytest.mark.slow
CONFIG = "visa_small:smoke", "--config.data.options.training_videos=140", "--config.stages.grounding.steps=150"


def train(folder, name, *more, on_metrics=None):
    places = [f"--config.data.root={folder}/world", f"--config.data.cache={folder}/cache"]
    return visa_jax.train(visa_jax.load_config(name, [*places, *more]), folder / "run", on_metrics)


@pytest.fixture(scope="module")
def logged():
    """The rows that `on_metrics` got."""
    return []


@pytest.fixture(scope="module")
def trained(tmp_path_factory, logged):
    folder = tmp_path_factory.mktemp("visa")
    train(folder, *CONFIG, on_metrics=logged.append)
    return folder


@pytest.fixture(scope="module")
def model(trained):
    return visa_jax.load(trained / "run", roles=trained / "world" / "roles.jsonl")


@pytest.fixture(scope="module")
def records(trained):
    """703 queries, as lines."""
    videos = json.loads((trained / "world" / "train.json").read_text())
    queries = [
        {"vid": video, "duration": entry["duration"], "query": text, "relevant_windows": [window]}
        for video, entry in videos.items()
        for text, window in zip(entry["sentences"], entry["timestamps"], strict=True)
    ]
    return [query | {"qid": index} for index, query in enumerate(queries[:703])]


def sources(trained):
    names = {"features": "features", "detections": "detections.jsonl"}
    return {key: trained / "world" / name for key, name in names.items()}


def write(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def evaluate(model, trained, folder, records, **changes):
    annotations, out = write(folder / "queries.jsonl", records), folder / "out.jsonl"
    return visa_jax.evaluate(model, annotations, predictions=out, **sources(trained) | changes), read(out)


def firsts(predictions):
    """Start, end and score."""
    return np.array([row["pred_relevant_windows"][0] for row in predictions])


def test_a_run_learns_scores_every_split_and_is_then_left_alone(trained):
    rows, results = read(trained / "run" / "metrics.jsonl"), json.loads((trained / "run" / "results.json").read_text())
    assert rows[-1]["with_prior"] < rows[0]["with_prior"] / 1.5 and rows[-1]["divergence"] >= 0
    assert set(results) == {"test_trivial", "novel_composition", "novel_word"}
    assert "by_composition" in results["novel_composition"] and "constant" in results["novel_word"]
    assert results["novel_word"]["rule"].endswith("labels clipped")
    before = snapshot(trained)
    train(trained, *CONFIG, on_metrics=pytest.fail)
    assert snapshot(trained) == before


def test_the_callback_gets_every_logged_row(trained, logged):
    assert logged == read(trained / "run" / "metrics.jsonl") and logged[-1]["step"] == 150


@pytest.mark.parametrize(
    "setting",
    [
        "model.network.width=18",
        "model.network.dropout=1.0",
        "model.frontend.pixels.features=",
        "model.frontend.pixels.window_seconds=0.05",
        "model.frontend.pixels.features_per_window=17",
        "objective.prior_share=1.5",
        "objective.reversed_share=1.5",
    ],
)
def test_a_setting_out_of_range_is_refused_by_name_before_any_work(tmp_path, setting):
    with pytest.raises(visa_jax.InputError, match=f"config.{setting.partition('=')[0]} "):
        train(tmp_path, "visa_small:smoke", f"--config.{setting}")
    assert not any(tmp_path.iterdir())


def test_labels_change_no_prediction_and_swapped_videos_lower_the_score(model, trained, records, tmp_path):
    results, predictions = evaluate(model, trained, tmp_path, records)
    assert results["count"] == 703 and results["r1@0.5"] > 2 * results["constant"]["r1@0.5"]
    assert visa_jax.score(tmp_path / "queries.jsonl", tmp_path / "out.jsonl")["miou"] == results["miou"]
    for windows in (None, [[0, 1]]):
        assert (
            evaluate(model, trained, tmp_path, [row | {"relevant_windows": windows} for row in records])[1]
            == predictions
        )
    swapped = []
    for row, other in zip(records, records[10:] + records[:10], strict=True):
        windows = np.array(row["relevant_windows"]) * other["duration"] / row["duration"]
        swapped.append(other | {"query": row["query"], "relevant_windows": windows.tolist()})
    assert evaluate(model, trained, tmp_path, swapped)[0]["r1@0.5"] < results["r1@0.5"] / 2


def test_moving_the_event_moves_the_answer(model, trained, records, tmp_path):
    """Every video is turned round by half its length."""
    half = {row["vid"]: row["duration"] / 2 for row in records}
    features = shutil.copytree(trained / "world" / "features", tmp_path / "features")
    for video in half:
        np.save(features / f"{video}.npy", np.roll(np.load(features / f"{video}.npy"), 32, 0))
    detections = read(trained / "world" / "detections.jsonl")
    for row in detections:
        segments = row["segments"]
        moved = zip(segments[16:] + segments[:16], segments, strict=True)
        row["segments"] = [labels | {key: times[key] for key in ("start", "end")} for labels, times in moved]
    changes = {"features": features, "detections": write(tmp_path / "detections.jsonl", detections)}
    early = [row for row in records if row["relevant_windows"][0][1] < half[row["vid"]]]
    later = [
        row | {"relevant_windows": (np.array(row["relevant_windows"]) + half[row["vid"]]).tolist()} for row in early
    ]
    stale, following = (evaluate(model, trained, tmp_path, rows, **changes)[0]["r1@0.5"] for rows in (early, later))
    assert following > 25 > 2 * stale


def test_each_query_counts_once_alone_in_a_batch_and_on_any_number_of_devices(model, trained, records, tmp_path):
    results, predictions = evaluate(model, trained, tmp_path, records)
    for count in (1, 13):
        scores, few = evaluate(model, trained, tmp_path, records[:count])
        assert scores["count"] == count and firsts(few) == pytest.approx(firsts(predictions[:count]), abs=1e-3)
    command = [os.path.join(os.path.dirname(sys.executable), "visa-jax"), "evaluate", "--json"]
    files = {"model": trained / "run", "annotations": write(tmp_path / "all", records), "predictions": tmp_path / "out"}
    command += [f"--{key}={path}" for key, path in (files | sources(trained)).items()]
    command += [f"--roles={trained}/world/roles.jsonl"]
    for devices in (2, 8):
        environment = os.environ | {"XLA_FLAGS": f"--xla_force_host_platform_device_count={devices}"}
        output = json.loads(subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout)
        assert output["count"] == 703 and output["miou"] == pytest.approx(results["miou"], abs=0.3)
        assert firsts(read(tmp_path / "out")) == pytest.approx(firsts(predictions), abs=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"vid": "nowhere"}, "nothing for the video nowhere"),
        ({"vid": "narrow"}, "The features of narrow have width 3, not 128"),
        ({"query": " "}, "(qid 0): 'query' must be some text"),
        ({"query": "一只狗"}, "The query 0 has no English word"),
        ({"query": "?"}, "The query 0 has no word"),
        ({"query": "dog " * 300}, "over the limit of 128"),
    ],
)
def test_bad_input_gets_status_2_and_its_name(trained, records, tmp_path, capsys, change, message):
    np.save(tmp_path / "narrow.npy", np.ones((4, 3)))
    np.save(tmp_path / "train_00000.npy", np.ones((4, 128)))
    annotations = write(tmp_path / "queries.jsonl", [records[0] | change])
    assert (
        cli.main(["evaluate", f"--model={trained}/run", f"--annotations={annotations}", f"--features={tmp_path}"]) == 2
    )
    assert message in capsys.readouterr().err


def test_ground_gives_what_evaluate_does_from_an_id_or_a_file_of_features(model, trained, records, tmp_path, capsys):
    _, (expected, *_) = evaluate(model, trained, tmp_path, records[:13])
    row, world = records[0], trained / "world"
    video = model.encode(row["vid"], duration=row["duration"], **sources(trained))
    best = model.ground(video, row["query"])["moments"][0]
    assert list(best.values()) == pytest.approx(expected["pred_relevant_windows"][0], abs=1e-3)
    command = ["ground", f"{world}/features/{row['vid']}.npy", row["query"], f"--model={trained}/run", "--json"]
    command += [f"--detections={world}/detections.jsonl", f"--roles={world}/roles.jsonl"]
    assert cli.main(command) == 2 and "--duration" in capsys.readouterr().err
    assert cli.main([*command, f"--duration={row['duration']}"]) == 0
    assert json.loads(capsys.readouterr().out)["moments"][0] == best


def test_a_trained_model_finds_its_sentences_and_explains_them(model, trained, records, tmp_path):
    row = records[0]
    video = model.encode(row["vid"], duration=row["duration"], **sources(trained))
    (report := model.explain(video, row["query"])).save(tmp_path / "a.html")
    assert report.result["found"] and "Each phrase along time" in (tmp_path / "a.html").read_text()
    parsing = visa_jax.load(trained / "run", cache=tmp_path)
    assert parsing.ground(video, "Zorb flimmed a quaggy wug.")["found"] is False


def test_skipping_is_opt_in_and_keeps_the_denominator(model, trained, records, tmp_path):
    queries = [*records[:10], *(row | {"vid": "nowhere"} for row in records[12:17])]
    queries = [row | {"duration": 30} if row["vid"] == "nowhere" else row for row in queries]
    whole, _ = evaluate(model, trained, tmp_path, records[:10])
    with pytest.raises(visa_jax.InputError, match="--skip-bad"):
        evaluate(model, trained, tmp_path, queries)
    results, predictions = evaluate(model, trained, tmp_path, queries, skip_bad=True)
    assert (results["count"], results["unanswered"], len(predictions)) == (15, 5, 15)
    assert results["miou"] == pytest.approx(whole["miou"] * 10 / 15)


def test_200_lengths_and_a_sentence_at_the_limit_need_few_compilations(trained, records, tmp_path, monkeypatch):
    """The one-row video and the 20-minute one are among them."""
    model, shapes = visa_jax.load(trained / "run", cache=tmp_path), set()

    def recording(batch_size):
        def run(corpus, description):
            shapes.add((batch_size, *(leaf.shape for leaf in jax.tree.leaves(corpus[0]))))
            return [np.zeros((1, 4))] * len(corpus)

        return run

    monkeypatch.setattr(vars(model)["_predictor"], "_runner", recording)
    lengths = [*range(1, 70), *range(70, 2400, 18), 2400, 2401]
    for rows in lengths:
        np.save(tmp_path / str(rows), np.ones((rows, 128), np.float16))
    queries = [{"qid": rows, "vid": rows, "query": "A dog runs.", "duration": rows / 2} for rows in lengths]
    queries[0]["query"] = "dog " * 128
    assert (
        evaluate(model, trained, tmp_path, queries, features=tmp_path, detections=None)[0]["unlabelled"]
        == len(lengths)
        >= 200
    )
    assert len(shapes) <= 6


def test_a_model_says_when_it_misses_its_detections(model, trained, records, tmp_path, caplog):
    results, _ = evaluate(model, trained, tmp_path, records[:13], detections=None)
    assert results["count"] == 13 and "was trained with detections" in caplog.text


def test_detections_are_not_read_by_a_model_that_learned_without(model, trained, records, tmp_path, monkeypatch):
    monkeypatch.setattr(model, "metadata", replace(model.metadata, detections=False))
    without = evaluate(model, trained, tmp_path, records[:13], detections=None)
    assert evaluate(model, trained, tmp_path, records[:13]) == without


def test_a_long_video_gets_moments_as_fine_as_a_short_one(model, trained, records, tmp_path):
    """Each video follows seven times its length of noise."""
    world, queries = trained / "world", records[:40]
    durations = {row["vid"]: row["duration"] for row in queries}
    detections = [row for row in read(world / "detections.jsonl") if row["vid"] in durations]
    for row in detections:
        features = np.load(world / "features" / f"{row['vid']}.npy")
        np.save(tmp_path / row["vid"], np.r_[np.random.default_rng(0).normal(size=(7 * 64, 128)), features])
        for segment in row["segments"]:
            segment |= {key: segment[key] + 7 * durations[row["vid"]] for key in ("start", "end")}
    late = [
        row | {"duration": 8 * row["duration"], "relevant_windows": [[t + 7 * row["duration"] for t in window]]}
        for row in queries
        for window in row["relevant_windows"]
        if row["duration"] > 29
    ]
    changes = {"features": tmp_path, "detections": write(tmp_path / "detections.jsonl", detections)}
    results, _ = evaluate(model, trained, tmp_path, late, **changes)
    assert results["count"] > 10 and results["r1@0.7"] > 25


@pytest.mark.parametrize(
    ("width", "message"),
    [(3, "other.txt have width 3, and the model was trained on width 64"), (64, "other.txt are not those that")],
)
def test_other_word_vectors_get_status_2_and_their_name(trained, records, tmp_path, capsys, width, message):
    config = (model := visa_jax.load(trained / "run")).config
    config = replace(config, frontend=replace(config.frontend, vectors="glove"))
    model.trained._replace(config=config).write(tmp_path / "model")
    (tmp_path / "other.txt").write_text("man" + " 1" * width)
    paths = {"model": tmp_path / "model", "annotations": write(tmp_path / "queries", records[:1]), **sources(trained)}
    assert cli.main(["evaluate", f"--vectors={tmp_path}/other.txt", *(f"--{k}={v}" for k, v in paths.items())]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.long
def test_the_papers_form_trains_on_captions_with_the_jraph_kernel(tmp_path):
    results = train(tmp_path, "visa_qvh_captions:smoke,paper", "--config.model.network.kernel=jraph")["test_trivial"]
    rows, world = read(tmp_path / "run" / "metrics.jsonl"), tmp_path / "world"
    assert all(row["loss"] == pytest.approx(row["with_posterior"] + row["divergence"], rel=1e-4) for row in rows)
    model, annotations = visa_jax.load(tmp_path / "run", roles=world / "roles.jsonl"), world / "test_trivial.json"
    assert visa_jax.evaluate(model, annotations, captions=world / "captions.jsonl") == results
    with pytest.raises(visa_jax.InputError, match="trained on captions"):
        visa_jax.evaluate(model, annotations, features=world / "features")
