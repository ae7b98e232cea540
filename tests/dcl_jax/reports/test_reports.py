"""What DCL's pages and overlays hold. tests/dcl_visa/reports opens the pages in a browser."""

import json
import pickle  # noqa: TID251
import shutil

import av
import numpy as np
import pytest
from PIL import Image
from report_samples import CHAIN, SENTENCE, chain_scene, visa_sample
from snapshots import snapshot
from video_files import frames_of, write_video

import dcl_jax
from dcl_jax.asking import program_question
from dcl_jax.concepts.conversion import facts_of
from dcl_jax.facts import Event, EventKind
from dcl_jax.perception.camera import Camera
from dcl_jax.programs.answer import answer_programs
from dcl_jax.programs.interpreter import interpret
from dcl_jax.reports.causes import causal_graph
from dcl_jax.reports.steps import trace
from dcl_jax.reports.timeline import observed_timeline, predicted_timeline
from dcl_visa.data_prep.worlds.clevrer.records import annotation
from dcl_visa.data_prep.worlds.clevrer.simulation import Body, centers
from dcl_visa.data_prep.worlds.clevrer.world import World
from dcl_visa.io import files
from dcl_visa.io.video import frames_at
from visa_jax import cli as visa_cli


@pytest.fixture(scope="module")
def chain(model, tmp_path_factory):
    return model.encode(chain_scene(tmp_path_factory.mktemp("chain")))


@pytest.fixture(scope="module")
def video(model, world):
    return model.encode(next(world.rglob("video_15000.mp4")))


def test_a_step_is_as_sure_as_the_scores_say(model, chain):
    vocabulary, attributes = model.encoder.vocabulary, chain.scene.attributes.copy()
    metal, rubber = map(vocabulary.concepts.index, ("metal", "rubber"))
    attributes[:2, [metal, rubber]] = np.log([[0.8, 0.2], [0.3, 0.7]])
    scene, metals = chain.scene.replace(attributes=attributes), "objects metal filter_material"
    programs = [
        f"{metals} count",
        "objects red filter_color unique query_material",
        f"{metals} blue filter_color exist negate",
    ]
    counted, queried, negated = trace(
        scene, answer_programs(scene, [text.split() for text in programs], vocabulary), vocabulary
    )
    assert (counted[1].token, counted[1].arguments) == ("filter_material", [1, "metal"])
    assert [(member.thing, round(member.probability, 3), member.selected) for member in counted[1].members] == [
        (0, 0.8, True),
        (2, 1, True),
        (1, 0.3, False),
    ]
    lasts = [(step.answer, step.confidence) for step in (counted[1], counted[2], queried[-1], *negated[-2:])]
    wanted = [(None, 0.8 * 0.7), ("2", 0.8 * 0.7 + 0.2 * 0.3), ("metal", 0.8), ("no", 0.7), ("yes", 0.7)]
    assert lasts == [(answer, pytest.approx(chance, abs=1e-3)) for answer, chance in wanted]


def test_every_generated_program_is_traced_to_the_interpreter_s_steps(model, world):
    vocabulary, scene = model.encoder.vocabulary, model.encode(next(world.rglob("annotation_15000.json"))).scene
    questions = json.loads((world / "questions" / "test.json").read_text())[0]["questions"]
    programs = [question["program"] for question in questions if "choices" not in question]
    for tokens, steps in zip(
        programs, trace(scene, answer_programs(scene, programs, vocabulary), vocabulary), strict=True
    ):
        result = interpret(tokens, facts_of(scene, vocabulary), vocabulary)
        assert steps[-1].answer == result.answer and {step.token for step in steps} == {
            step.token for step in result.steps
        }
        assert all(step.confidence > 0.99 for step in steps)


def test_the_causal_graph_follows_earlier_events_that_share_an_object():
    events = [
        Event(EventKind.IN, (0,), 3),
        *(Event(EventKind.COLLISION, *hit) for hit in (((0, 1), 9), ((2, 3), 9), ((1, 2), 20))),
    ]
    nodes = causal_graph(5, [*events, Event(EventKind.OUT, (2,), 20)])
    assert [sorted(node.ancestors) for node in nodes[5:]] == [[0], [0, 1, 5], [2, 3], [0, 1, 2, 3, 5, 6, 7], [2, 3, 7]]
    assert nodes[8].parents == [(6, 1), (7, 2)]


@pytest.mark.parametrize(("removed", "run"), [(None, CHAIN.run), (1, CHAIN.removals[1])])
def test_a_rollout_follows_the_true_run(model, chain, removed, run):
    rollout = model.dynamics.rollout(chain.scene, "", None, removed)
    errors = np.linalg.norm(
        rollout.centers * Camera().size - Camera().project(centers(run.positions)).swapaxes(0, 1), axis=-1
    )
    assert rollout.visible.any(1).tolist() == [slot != removed for slot in range(4)]
    known = slice(run.collisions[0].frame if removed else 128)  # An unseen impact on a cube may go either way.
    assert errors[:, known][rollout.visible[:, known]].mean() < 3 and np.ptp(rollout.centers[2, :, 0]) > 0.05
    assert rollout.predicted[0, -1] and not rollout.predicted[3, :120].any()
    assert rollout.predicted[0, 60] == (removed is not None)


def test_an_exit_is_marked_where_it_is_and_a_kept_collision_when_it_was(model, tmp_path):
    leaving = Body("gray", "metal", "sphere", position=(1.2, 0.8), velocity=(0, 2.0))
    files.write_json(tmp_path / "a.json", annotation(World.of([*CHAIN.bodies, leaving]), 0))
    seen = observed_timeline(video := model.encode(tmp_path / "a.json"), Camera())
    (frame,) = (event.frame for event, _ in seen.events if event.objects == (4,))
    assert seen.boxes[4, frame, 2] > 1
    program = "all_events objects yellow filter_color unique get_counterfact belong_to"
    reply = model.reply(program_question(model.parser, program, ()), video)
    other = predicted_timeline(reply, model.dynamics.rollout(video.scene, "", None, 3), Camera())
    assert [event for event, _ in other.events][:2] == [event for event, _ in seen.events if len(event.objects) == 2][
        :2
    ]
    assert not other.visible[4, frame:].any()


def test_an_expression_without_an_answer_is_listed_with_its_cause(model, video, tmp_path):
    shutil.copy(video.name, tmp_path / "a.mp4")
    texts = "The first collision", "The blorp"
    targets = [{"expression": text, "type": "collision", "object_ids": [0, 1], "frame_id": 0} for text in texts]
    grounding = [{"video": name, "tracks": np.zeros((2, 1, 4)), "expressions": targets} for name in ("a.mp4", "b.mp4")]
    files.write_json(tmp_path / "a.json", {"grounding": grounding})
    dcl_jax.evaluate_expressions(model, tmp_path / "a.json", videos=tmp_path, skip_bad=True, report=tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    assert all(cause in page for cause in ("wrong place (1)", "not understood (1)", "video skipped (2)"))
    assert (page.count("frames off"), page.count("no answer")) == (1, 3)


@pytest.mark.slow
@pytest.mark.parametrize("route", ["paper", "observed"])
def test_the_other_routes_show_their_runs(model, video, route):
    question = "What will happen if the {color} {material} {shape} is removed?".format(
        **model.describe(video)["objects"][0]
    )
    other = dcl_jax.load(route=route)
    page, rollout = other.explain(video, question), other.dynamics.rollout(video.scene, "", video.trajectories, 0)
    assert page.result == other.ask(video, question) and page.html.count("<video") == 2
    assert not rollout.visible[0].any() and rollout.predicted.any() == (route == "paper")
    early = rollout.visible[:, :5] & video.scene.visible[:, :5]
    assert early.any() and abs(rollout.centers[:, :5] - video.scene.centers[:, :5])[early].max() < 0.01


@pytest.mark.parametrize("question", ["How many collisions happen?", "What will happen next?"])
def test_an_empty_floor_has_a_page(model, tmp_path, question):
    Image.new("RGB", (48, 32), "gray").save(tmp_path / "0.png")
    assert "<video" in model.explain(tmp_path, question).html


def test_an_overlay_draws_on_the_objects_and_a_grounding_on_its_own(run, model, video, tmp_path):
    name = "The {color} {material} {shape}".format(**model.describe(video)["objects"][0])
    assert run("describe", video.name, "--overlay", tmp_path / "all.mp4")[:2] == run("describe", video.name)[:2]
    shutil.copy(tmp_path / "all.mp4", tmp_path / "one.mp4")  # An earlier overlay is replaced.
    assert run("ground", video.name, name, "--overlay", tmp_path / "one.mp4")[0] == 0
    plain, every, one = (
        np.array(list(frames_of(path)), int) for path in (video.name, tmp_path / "all.mp4", tmp_path / "one.mp4")
    )
    assert plain.shape == every.shape == one.shape
    timeline = observed_timeline(video, Camera())
    bottoms = [
        (round(480 * box[::2].mean()), round(320 * box[3]) - 1) for box in timeline.boxes[timeline.visible[:, 0], 0]
    ]
    marked = [[abs(drawn[0] - plain[0])[y - 2 : y + 2, x].max() > 35 for x, y in bottoms] for drawn in (every, one)]
    assert len(bottoms) > 1 and marked == [[True] * len(bottoms), [True] + [False] * (len(bottoms) - 1)]


def test_a_phone_video_s_overlay_plays_upright_for_as_long(model, tmp_path):
    (frame := Image.new("RGB", (240, 322), "gray")).paste("white", (0, 0, 120, 322))
    path = write_video(tmp_path / "a clip é.mp4", [frame] * 30, 30, rotation=90)
    model.overlay(encoded := model.encode(path, force=True), tmp_path / "out.mp4")
    (first, *_), (upright,) = frames_of(tmp_path / "out.mp4"), frames_at(path, [0], lambda size: size, 9, 25)
    with av.open(tmp_path / "out.mp4") as container:
        assert container.duration == av.time_base and container.streams.video[0].pix_fmt == "yuv420p"
    assert first.size == (322, 240) and np.median(abs(np.array(first, int) - upright)) < 4
    write_video(path, [frame] * 9, 30)
    with pytest.raises(dcl_jax.InputError, match="has changed"):
        model.overlay(encoded, tmp_path / "again.mp4")


def test_a_page_or_an_overlay_replaces_no_other_file(run, video, world, tmp_path):
    clip, count = shutil.copy(video.name, tmp_path / "clip.mp4"), "How many collisions happen?"
    (notes := tmp_path / "notes.txt").write_text("mine")
    evaluate = "evaluate", "--questions", world / "questions/test.json", "--videos", world / "videos"
    other = shutil.copy(clip, tmp_path / "other.mp4")
    before = snapshot(tmp_path)
    for arguments, cause in (
        (("ask", clip, count, "--report", clip), "an input"),
        (("ask", clip, count, "--report", notes), "is no earlier output"),
        (("describe", clip, "--overlay", other), "is no earlier output"),
        (("ask", clip, count, "--report", tmp_path / ("a" * 300)), "cannot be written"),
        (("ask", clip, count, "--report", tmp_path), "a folder"),
        (("ask", clip, "What color is the blorp?", "--report", tmp_path / "a.html"), "is unknown"),
        (("describe", clip, "--overlay", clip), "an input"),
        (("describe", clip, "--overlay", tmp_path / "a.gif"), "in .mp4"),
        ((*evaluate, "--report", tmp_path / "a.html", "--predictions", tmp_path / "a.html"), "another output"),
    ):
        status, _, log = run(*arguments)
        assert status == 2 and cause in log
    assert snapshot(tmp_path) == before
    with pytest.raises(dcl_jax.InputError, match="is no report"):
        dcl_jax.Report.read(notes)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.slow
def test_a_pickle_given_as_data_is_refused_and_not_run(run, chain, tmp_path):
    video, options = visa_sample(tmp_path / "visa")
    data = pickle.dumps(payload := Payload(tmp_path / "it ran"))
    np.save(tmp_path / "objects.npy", np.array([payload], object))
    np.savez(tmp_path / "objects.npz", features=np.array([payload], object))
    paths = [tmp_path / f"pickle.{suffix}" for suffix in ("pkl", "npy", "json", "mp4", "h5", "safetensors")]
    for path in (*paths, tmp_path / "model.json"):
        path.write_bytes(data)
    for path in map(str, (*paths, tmp_path / "objects.npy", tmp_path / "objects.npz")):
        assert run("describe", path)[0] == run("describe", video, "--proposals", path)[0] == 2
        assert run("evaluate", "--questions", path, "--scenes", tmp_path)[0] == 2
        assert visa_cli.main(["ground", path, SENTENCE, "--duration=8", options[0]]) == 2
        assert visa_cli.main(["score", "--annotations", path, "--predictions", path]) == 2
        for flag in ("features", "detections", "roles"):
            assert visa_cli.main(["ground", str(video), SENTENCE, *options, f"--{flag}={path}"]) == 2
    assert run("describe", chain.name, "--model", tmp_path)[0] == 2
    assert not payload.path.exists()
    pickle.loads(data).close()
    assert payload.path.exists()
