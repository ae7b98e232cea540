"""The commands and the Python API, with the packaged weights."""

import itertools
import json
import shutil
import statistics
import subprocess
import sys

import numpy as np
import pytest
from official_layouts import clevrer_downloads, write_question_table
from PIL import Image
from snapshots import snapshot
from video_files import frames_of, write_video
from workbook_samples import write_workbook

import dcl_jax
from dcl_jax.evaluation.rollouts import mean_errors, rollout_errors
from dcl_jax.reports.printing import format_reply
from dcl_visa.configs import dcl_small
from dcl_visa.io import files


@pytest.fixture(scope="module")
def video(world):
    return next(world.rglob("video_15000.mp4"))


@pytest.fixture(scope="module")
def annotation(world):
    return next(world.rglob("annotation_15000.json"))


def named(description):
    """A description without ids: the objects, and each collision's frame by its objects."""
    names = {item["id"]: "{color} {material} {shape}".format(**item) for item in description["objects"]}
    pairs = {frozenset(map(names.get, hit["object_ids"])): hit["frame_id"] for hit in description["collisions"]}
    return sorted(names.values()), pairs


def test_describe_sees_what_the_annotation_says(run, video, annotation, world):
    true_objects, true_collisions = named(json.loads(run("describe", annotation, "--json")[1]))
    proposals = world / "derender_proposals" / "proposal_15000.json"
    for options in ([], ["--proposals", proposals]):
        status, out, _ = run("describe", video, "--json", *options)
        assert status == 0 and json.loads(out).keys() == {"objects", "collisions", "entries", "exits", "cuts"}
        objects, collisions = named(json.loads(out))
        assert objects == true_objects and len(collisions) > len(true_collisions) / 2
        assert collisions == pytest.approx({pair: true_collisions.get(pair) for pair in collisions}, abs=5)
    assert all(name in run("describe", video)[1] for name in true_objects)


def test_a_folder_of_frames_gives_the_videos_result(model, video, tmp_path):
    for number, frame in enumerate(model.encoder.read(video).frames, 1):
        Image.fromarray(frame).save(tmp_path / f"{number}.bmp")
    assert model.describe(tmp_path) == model.describe(video)


def test_an_empty_floor_has_no_objects(model, tmp_path):
    Image.fromarray(np.full((320, 480, 3), 130, np.uint8)).save(tmp_path / "0.png")
    video = model.encode(tmp_path)
    assert model.describe(video) == {"objects": [], "collisions": [], "entries": [], "exits": [], "cuts": []}
    assert model.ask(video, "How many collisions happen?")["answer"] == "0"
    assert model.ask(video, "What will happen next?")["events"] == []


def test_ask_gives_the_generated_answers(run, world, video):
    questions = json.loads((world / "questions" / "test.json").read_text())[0]["questions"]
    plain = next(question for question in questions if question["question_type"] == "descriptive")
    assert run("ask", video, plain["question"])[:2] == (0, plain["answer"] + "\n")
    # The first video's explanatory questions turn on a hit in its last frames, which the packaged model misses.
    second = json.loads((world / "questions" / "test.json").read_text())[1]
    why = next(question for question in second["questions"] if question["question_type"] == "explanatory")
    video = next(world.rglob(second["video_filename"]))
    options = [word for choice in why["choices"] for word in ("--choice", choice["choice"])]
    reply = json.loads(run("ask", video, why["question"], *options, "--json")[1])
    assert reply["program"] == why["program"]
    assert [(c["choice"], c["answer"]) for c in reply["choices"]] == [
        (c["choice"], c["answer"]) for c in why["choices"]
    ]


def test_ask_foresees_as_evaluate_does_and_predicts_once(model, world, annotation, tmp_path, monkeypatch):
    questions = world / "questions" / "test.json"
    dcl_jax.evaluate(model, questions, scenes=world / "annotations", predictions=tmp_path / "out.json")
    submitted = json.loads((tmp_path / "out.json").read_text())[0]["questions"]
    dynamics, calls = model.dynamics, []
    monkeypatch.setattr(model, "dynamics", lambda *arguments: calls.append(1) or dynamics(*arguments))
    video = model.encode(annotation)
    description = model.describe(video)
    model.ask(video, COUNT)
    assert not calls
    for question, expected in zip(json.loads(questions.read_text())[0]["questions"], submitted, strict=True):
        if question["question_type"] in ("predictive", "counterfactual"):
            texts = [choice["choice"] for choice in question["choices"]]
            reply = model.ask(video, question["question"], texts)
            verdicts = reply["choices"]
            assert [c["answer"] for c in verdicts] == [c["answer"] for c in expected["choices"]]
            assert all((c["probability"] > reply["threshold"]) == (c["answer"] == "correct") for c in verdicts)
            assert model.ask(video, question["question"], texts[0])["choices"] == verdicts[:1]
    assert len(calls) == 1 and model.describe(video) == description


def test_without_choices_the_events_are_listed(run, model, annotation):
    video, listed = model.encode(annotation), 0
    objects = model.describe(video)["objects"]
    for item in objects:
        question = "What will happen if the {color} {material} {shape} is removed?".format(**item)
        for event in model.ask(video, question)["events"]:
            listed += 1
            assert item["id"] not in event["object_ids"]
            assert model.ask(video, question, event["event"])["choices"][0]["probability"] == pytest.approx(
                event["probability"], abs=2e-5
            )
            line = f"{event['event']} (probability {event['probability']:.2f})"
            assert listed > 1 or line in run("ask", annotation, question)[1]
    assert listed and run("ask", annotation, "What will happen next?")[0] == 0
    with pytest.raises(dcl_jax.InputError, match="Only collisions"):
        model.ask(video, "What will happen next?", "the presence of the {color} {material} {shape}".format(**item))
    colors = {"gray", "red", "blue", "green", "brown", "cyan", "purple", "yellow"} - {o["color"] for o in objects}
    with pytest.raises(dcl_jax.InputError, match="is absent"):
        model.ask(video, f"What will happen if the {min(colors)} object is removed?")
    shared = statistics.mode(item["material"] for item in objects)
    with pytest.raises(dcl_jax.InputError, match="is ambiguous"):
        model.ask(video, f"What will happen if the {shared} object is removed?")
    for named in ("the object is", "the red cube and the blue sphere are"):
        with pytest.raises(dcl_jax.InputError, match="was not understood"):
            model.ask(video, f"What will happen if {named} removed?")
    with pytest.raises(dcl_jax.InputError, match="Only collisions"):
        model.ask(video, "What will happen next?", f"the {min(colors)} object's exit")
    unlikely = model.ask(video, question.replace("will", "will not"))["events"]
    assert unlikely and all(event["event"].endswith("do not collide") for event in unlikely)


def test_one_right_choice_is_an_option_and_both_figures_are_reported(model, world, annotation, tmp_path):
    objects = ["{color} {material} {shape}".format(**item) for item in model.describe(annotation)["objects"]]
    texts = [f"The {one} and the {other} collide" for one, other in itertools.combinations(objects, 2)]
    reply = model.ask(annotation, "What will happen next?", texts)["choices"]
    unlikely = sorted((c for c in reply if c["answer"] == "wrong"), key=lambda c: -c["probability"])
    choices = [
        {"choice_id": index, "choice": unlikely[index - 1]["choice"], "answer": answer}
        for index, answer in enumerate(["wrong", "correct"])
    ]
    question = {"question_id": 0, "question": "What will happen next?", "question_type": "predictive"}
    entry = {"scene_index": 15000, "video_filename": "video_15000.mp4", "questions": [question | {"choices": choices}]}
    (tmp_path / "questions.json").write_text(json.dumps([entry]))
    arguments = {"scenes": world / "annotations", "predictions": tmp_path / "out.json", "one_right_choice": True}
    results = dcl_jax.evaluate(model, tmp_path / "questions.json", **arguments)
    assert results["questions"]["predictive"]["per_question"] == 0
    assert results["one_right_choice"]["per_question"] == 100
    written = json.loads((tmp_path / "out.json").read_text())[0]["questions"][0]["choices"]
    assert [choice["answer"] for choice in written] == ["wrong", "correct"]


def test_a_verdict_below_one_half_is_explained():
    choice = {"choice": "The cube and the sphere collide", "answer": "correct", "probability": 0.3}
    assert format_reply({"choices": [choice], "threshold": 0.1}).endswith("correct above a probability of 0.10.")
    assert format_reply({"choices": [choice | {"probability": 0.8}], "threshold": 0.1}).endswith("(probability 0.80)")


def test_the_route_is_one_flag_away(run, annotation):
    status, _, log = run("ask", annotation, "What will happen next?", "--route", "paper")
    assert status == 2 and "has no pixels, and PropNet needs them" in log
    status, _, log = run("ask", annotation, "What will happen next?", "--route", "magic")
    assert status == 2 and "one of learned, rigid, propnet, paper, observed" in log
    status, _, log = run("ask", annotation, "What will happen next?", "--route", "paper", "--splice")
    assert status == 2 and "never splices" in log
    assert not dcl_jax.load(splice=False).dynamics.config.splices


@pytest.mark.slow
def test_propnet_beats_constant_velocity_on_videos_of_another_world(model, world):
    videos = map(model.encode, sorted(world.rglob("*.mp4")))
    errors = mean_errors([row for video in videos for row in rollout_errors(model.dynamics, video.trajectories)])
    assert list(errors) == ["5", "10", "20"]
    assert all(row["propnet"] < row["constant_velocity"] for row in errors.values())


@pytest.mark.slow
def test_predictions_need_the_videos_and_no_labels(run, world, tmp_path):
    def evaluate(change):
        entries = json.loads((world / "questions" / "test.json").read_text())
        change(entries)
        (tmp_path / "questions.json").write_text(json.dumps(entries))
        files = "--questions", tmp_path / "questions.json", "--predictions", tmp_path / "predictions.json"
        status, out, _ = run("evaluate", *files, "--videos", world / "videos", "--json")
        assert status == 0
        return json.loads(out), json.loads((tmp_path / "predictions.json").read_text())

    def items(entries):
        return [item for entry in entries for q in entry["questions"] for item in (q, *q.get("choices", []))]

    def remove_labels(entries):
        for item in items(entries):
            item.pop("answer", None), item.pop("program")

    def scramble_labels(entries):
        for item in items(entries):
            item.update(program=["objects", "count"], answer="wrong")

    def swap_videos(entries):
        names = [entry["video_filename"] for entry in entries]
        for entry, name in zip(entries, np.roll(names, 1), strict=True):
            entry["video_filename"] = name

    results, predictions = evaluate(lambda _: None)
    assert results["questions"]["descriptive"]["per_question"] > 85
    assert results["concepts"]["counts"]["videos"] == 4 and results["unparsed"] == 0
    assert evaluate(remove_labels)[1] == evaluate(scramble_labels)[1] == predictions
    assert evaluate(swap_videos)[0]["questions"]["descriptive"]["per_question"] < 65


def test_evaluate_prints_both_tables(run, world):
    status, out, _ = run(
        "evaluate", "--questions", world / "questions" / "test.json", "--videos", world / "videos/test"
    )
    assert status == 0 and "Table 1" in out and "Table 2" in out


def test_evaluate_names_the_rows_of_a_workbook(run, world, tmp_path):
    questions = [("How many collisions happen?", None), ("Who won the match?", 2)]
    rows = [["video", "question", "answer"], *(["video_15000.mp4", *row] for row in questions)]
    path = write_workbook(tmp_path / "a.xlsx", rows)
    status, _, log = run("evaluate", "--questions", path, "--scenes", world / "annotations")
    assert status == 0 and f"1 answer is missing: {path}, sheet 'Sheet 1', row 2." in log
    assert f"1 question or choice had no program: {path}, sheet 'Sheet 1', row 3." in log


def test_a_table_zips_and_nsdrs_programs_give_the_same_answers(model, world, tmp_path):
    clevrer_downloads(tmp_path, {"test": 4}, world, seed=5)
    write_question_table(tmp_path / "test.csv", files.read_json(world / "questions" / "test.json"))

    def answers(questions, **options):
        results = dcl_jax.evaluate(model, questions, predictions=tmp_path / "out", **options)
        return results["unparsed"], files.read_json(tmp_path / "out")

    official, scenes = tmp_path / "questions" / "test.json", {"scenes": world / "annotations"}
    assert answers(official, **scenes) == answers(tmp_path / "test.csv", **scenes)
    programs = [tmp_path / "oe_test.json", tmp_path / "mc_test.json"]
    assert answers(official, **scenes, programs=programs) == answers(official, **scenes)
    changed = files.read_json(programs[0])
    changed[0]["questions"][0]["program"], changed[0]["questions"][1]["program"] = ["objects", "exist"], ["count"]
    files.write_json(programs[0], changed)
    zips = {"videos": tmp_path / "videos" / "test" / "video_test.zip", "proposals": tmp_path / "derender_proposals.zip"}
    unparsed, submitted = answers(official, **zips, programs=programs)
    assert unparsed == 1 and submitted[0]["questions"][:2] == [
        {"question_id": 0, "answer": "yes"},
        {"question_id": 1, "answer": "error"},
    ]
    assert [list(entry) for entry in submitted] == [["scene_index", "questions"]] * 4


def test_evaluate_names_all_bad_videos_and_skipping_them_keeps_the_denominator(run, world, tmp_path):
    shutil.copytree(world / "videos", tmp_path / "videos")
    next(tmp_path.rglob("video_15001.mp4")).write_bytes(b"")
    next(tmp_path.rglob("video_15002.mp4")).unlink()
    command = "evaluate", "--questions", world / "questions" / "test.json", "--videos", tmp_path / "videos", "--json"
    status, _, log = run(*command)
    assert status == 2 and all(text in log for text in ("15001.mp4 is empty", "video video_15002.mp4", "--skip-bad"))
    results = json.loads(run(*command, "--skip-bad")[1])
    assert results["skipped_videos"] == 2 and results["questions"]["descriptive"]["questions"] == 44
    assert 40 < results["questions"]["descriptive"]["per_question"] <= 50


def test_104_frames_and_proposals_from_1_with_an_empty_frame_and_8_masks_line_up(model, world, video, tmp_path):
    """CLEVRER's oddities (scenario 8). The frames of the proposals are also sorted as text."""
    short = write_video(tmp_path / "short.mp4", list(frames_of(video))[:104], crf=12)
    document = files.read_json(world / "derender_proposals" / "proposal_15000.json")
    del document["frames"][104:]
    files.write_json(tmp_path / "plain.json", document)
    frames = document["frames"]
    frames[50]["objects"], frames[70]["objects"] = [], (frames[70]["objects"] * 8)[:8]
    frames = sorted(
        (frame | {"frame_index": frame["frame_index"] + 1} for frame in frames),
        key=lambda frame: str(frame["frame_index"]),
    )
    files.write_json(tmp_path / "odd.json", {"frames": frames})
    plain, odd = (
        named(model.describe(model.encode(short, proposals=tmp_path / f"{n}.json"))) for n in ("plain", "odd")
    )
    assert plain[1] and odd[0] == plain[0] and odd[1] == pytest.approx(plain[1], abs=1)
    with pytest.raises(dcl_jax.InputError, match="more frames than its 104 of proposals"):
        model.encode(video, proposals=tmp_path / "odd.json")


@pytest.mark.slow
def test_a_long_video_is_seen_to_its_end_and_one_past_the_limit_is_refused(model, video, tmp_path):
    """Scenario 13: the first frame stands still for 15 seconds."""
    frames = list(frames_of(video))
    late = named(model.describe(write_video(tmp_path / "late.mp4", frames[:1] * 375 + frames, crf=12)))
    objects, collisions = named(model.describe(video))
    assert late[0] == objects and late[1] == pytest.approx({pair: t + 375 for pair, t in collisions.items()}, abs=3)
    with pytest.raises(dcl_jax.InputError, match=r"longer than the limit of 600 seconds"):
        model.describe(write_video(tmp_path / "endless.mp4", [frames[0].resize((48, 32))] * 1200, 1))


@pytest.mark.slow
@pytest.mark.long
def test_a_folder_of_videos_and_a_table_tune_the_packaged_concepts(model, world, tmp_path):
    """The walk-through of docs/own_data.md, in few steps, past a video that is skipped."""
    entries, root = files.read_json(world / "questions" / "test.json"), tmp_path / "data"
    root.mkdir()
    for number, entry in enumerate(entries):
        shutil.copy(next(world.rglob(entry["video_filename"])), root / f"my clip {number}.mp4")
        entry["video_filename"] = f"My Clip {number}"
    (root / "my clip 3.mp4").write_bytes(b"")
    write_question_table(root / "train.csv", [entries[0], entries[3], entries[1]])
    write_question_table(root / "validation.csv", entries[2:])
    config = dcl_jax.load_config("dcl_videos")
    config.data.update(root=str(root), cache=str(tmp_path / "cache"), skip_bad=True)
    config.stages.update(refined_concepts={"steps": 2}, all_questions={"steps": 2}, tuned_physics={"steps": 2})
    results = dcl_jax.train(config, tmp_path / "run")["validation"]
    assert results["skipped_videos"] == 1 and 35 < results["questions"]["descriptive"]["per_question"] <= 50
    tuned = dcl_jax.load(tmp_path / "run")
    assert dcl_jax.evaluate(tuned, root / "validation.csv", videos=root, skip_bad=True).items() <= results.items()
    same = {
        part: files.fingerprint(tuned.params[part]) == files.fingerprint(tree) for part, tree in model.params.items()
    }
    assert same == {"parser": True, "detector": True, "propnet": True, "concepts": False, "physics": False}


COUNT = "How many collisions happen?"
BAD_INPUT = {
    "no such file": ["ask", "missing.mp4", COUNT],
    "is empty": ["describe", "empty.mp4"],
    "cut short": ["describe", "cut.mp4"],
    "is not a model": ["describe", "good.mp4", "--model", "."],
    "not understood": ["ask", "good.mp4", "Who won the match?"],
    "is ambiguous": ["ask", "sim_0.json", "What color is the object to collide with the metal sphere?"],
    "needs choices": ["ask", "good.mp4", "Which of the following is responsible for the cube's exit?"],
    "does not state one answer": ["ask", "good.mp4", COUNT, "--choice", "the presence of the cube"],
    "nothing for any of the 4 videos": [
        "evaluate",
        "--questions",
        "test.json",
        "--videos",
        ".",
        "--predictions",
        "out.json",
    ],
    "an input": ["evaluate", "--questions", "one.json", "--scenes", ".", "--predictions", "sim_0.json"],
    "multiples of 8": ["train", "--config=dcl_small", "--workdir=run", "--config.model.perception.camera.width=500"],
    "unrecognized arguments": ["describe", "good.mp4", "--config.seed=1"],
    "Did you mean --config.seed": ["train", "--config=dcl_small", "--workdir=run", "--config.sead=1"],
    "no variant": ["train", "--config=dcl_small:tiny", "--workdir=run"],
    "one of assignment, greedy": [
        *("train", "--config=dcl_small", "--workdir=run", "--config.model.perception.tracking.linking=best"),
    ],
    "above 0": ["train", "--config=dcl_small", "--workdir=run", "--config.model.perception.detector_width=0"],
}


@pytest.mark.parametrize("cause", BAD_INPUT)
def test_bad_input_gets_one_message_and_changes_no_file(cause, run, world, video, annotation, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = video.read_bytes()
    for name, content in {"good.mp4": data, "empty.mp4": b"", "cut.mp4": data[: len(data) // 2]}.items():
        (tmp_path / name).write_bytes(content)
    shutil.copy(annotation, "sim_0.json")
    (tmp_path / "one.json").write_text('[{"scene_index": 0, "video_filename": "good.mp4", "questions": []}]')
    shutil.copy(world / "questions" / "test.json", ".")
    before = snapshot(tmp_path)
    status, out, err = run(*BAD_INPUT[cause])
    assert (status, out) == (2, "") and cause in err and err.count("\n") == 1
    assert snapshot(tmp_path) == before


def test_a_saved_model_loads_again_and_a_mismatch_is_named(model, annotation, tmp_path):
    model.save(tmp_path)
    assert dcl_jax.load(tmp_path).ask(annotation, COUNT) == model.ask(annotation, COUNT)
    manifest = json.loads((tmp_path / "model.json").read_text())
    manifest["config"]["perception"]["detector_width"] += 2
    (tmp_path / "model.json").write_text(json.dumps(manifest))
    with pytest.raises(dcl_jax.InputError, match="does not fit the model: detector/"):
        dcl_jax.load(tmp_path)


def test_help_needs_no_jax_and_a_predictor_no_tfds():
    script = (
        "import sys, dcl_jax.cli; assert 'jax' not in sys.modules; dcl_jax.load, dcl_jax.evaluate; "
        "assert not {'tensorflow_datasets', 'tensorflow', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_another_videos_proposals_are_refused(model, video, world):
    with pytest.raises(dcl_jax.InputError, match="holds the proposals of video_15001"):
        model.encode(video, proposals=world / "derender_proposals" / "proposal_15001.json")


def test_a_copy_of_a_config_loads_with_its_variants(tmp_path):
    copy = shutil.copy(dcl_small.__file__, tmp_path / "mine.py")
    assert dcl_jax.load_config(copy).to_dict() == dcl_jax.load_config("dcl_small").to_dict()
    assert dcl_jax.load_config(f"{copy}:clevrer").data.options.to_dict() == {}
