"""DCL as a library: tracks and probabilities, a user's programs and scenes, and the pure parts under JAX."""

import json
import runpy

import jax
import numpy as np
import pytest
from report_samples import chain_scene

import dcl_jax
from dcl_jax import EventKind, InputError

VOCABULARY = dcl_jax.clevrer_vocabulary()
OBJECTS = ("red metal cube", "blue rubber sphere", "green metal sphere")
ATTRIBUTES = np.array([[4.0 if word in name.split() else -4.0 for word in VOCABULARY.concepts] for name in OBJECTS])
EVENTS = dcl_jax.Events(
    kinds=np.array([EventKind.IN, EventKind.COLLISION, EventKind.COLLISION]),
    objects=np.array([[2, -1], [1, 0], [1, 2]]),
    frames=np.array([3, 5, 8]),
    logits=np.array([5.0, np.log(0.8 / 0.2), -1.0]),
)
CENTERS = np.linspace(0.2, 0.8, 60).reshape(3, 10, 2)
WITHOUT_BLUE = "all_events objects blue filter_color unique get_counterfact"


def scene(**changes):
    arrays = {"attributes": ATTRIBUTES, "centers": np.full((3, 10, 2), 0.25), "events": EVENTS}
    return dcl_jax.make_scene(VOCABULARY, **arrays | changes)


@pytest.fixture(scope="module")
def path(world):
    return next(world.rglob("video_15000.mp4"))


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    return chain_scene(tmp_path_factory.mktemp("chain"))


def test_describe_gives_the_tracks_of_ground_and_the_probabilities_of_the_scene(run, model, path):
    status, out, _ = run("describe", path, "--tracks", "--json")
    full, video = json.loads(out), model.encode(path)
    assert status == 0 and full["collisions"]
    for item in full["objects"]:
        assert item.pop("track") == model.ground(video, "The {color} {material} {shape}".format(**item))["track"]
        for attribute, values in item.pop("probabilities").items():
            assert max(values, key=values.get) == item[attribute] and sum(values.values()) == pytest.approx(1)
    chances = [event.pop("probability") for key in ("collisions", "entries", "exits") for event in full[key]]
    logits = video.scene.events.logits[video.scene.events.kinds >= EventKind.IN]
    assert sorted(chances) == pytest.approx(sorted(jax.nn.sigmoid(logits[logits > 0]).tolist()))
    assert full == model.describe(video) == model.describe(video.scene)
    assert "), in view from frame 0 to 127" in run("describe", path, "--tracks")[1]


@pytest.mark.slow
def test_only_propnet_has_patches_cut(model, path, monkeypatch):
    monkeypatch.setattr("dcl_jax.encoding.reading.trajectories_of", lambda *_: pytest.fail("Patches were cut."))
    video = model.encode(path)
    assert "events" in model.ask(video, "What will happen next?") and model.ground(video, "The first collision")["box"]
    with pytest.raises(pytest.fail.Exception):
        dcl_jax.load(route="paper").ask(video, "What will happen next?")


@pytest.mark.parametrize("command", [("ask", "How many collisions happen?"), ("ground", "The first collision")])
def test_a_command_parses_its_text_once(run, model, chain, monkeypatch, command):
    parse, calls = model.parser.parse, []
    monkeypatch.setattr(model.parser, "parse", lambda *arguments: calls.append(1) or parse(*arguments))
    assert run(command[0], chain, "--json", command[1])[0] == 0 and len(calls) == 1


def test_a_scene_from_arrays_is_described_asked_and_grounded(model):
    description = model.describe(scene(), tracks=True)
    assert ["{color} {material} {shape}".format(**item) for item in description["objects"]] == list(OBJECTS)
    assert description["collisions"] == [{"object_ids": [0, 1], "frame_id": 5, "probability": pytest.approx(0.8)}]
    assert description["objects"][0]["track"] == [{"frame_id": frame, "center": [120, 80]} for frame in range(10)]
    assert model.ask(scene(), "What color is the object that collides with the cube?")["answer"] == "blue"
    assert model.ground(scene(), "The object that enters the scene")["object_ids"] == [2]
    assert model.ask(dcl_jax.make_scene(VOCABULARY, ATTRIBUTES), "How many spheres are there?")["answer"] == "2"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"attributes": ATTRIBUTES[:, :5]}, r"attributes cannot have the shape \(3, 5\). Give it the shape \(3, 13\)"),
        ({"visible": np.ones((3, 9))}, r"visible cannot have the shape \(3, 9\)"),
        ({"attributes": ATTRIBUTES * np.nan}, "only finite numbers"),
        ({"present": [False, True, True]}, "padding after its real objects"),
        ({"events": EVENTS.replace(objects=EVENTS.objects + 1)}, "two real objects in a collision"),
        ({"events": EVENTS.replace(kinds=[EventKind.END, EventKind.END, 4])}, "one start and one end"),
        ({"centers": 480 * CENTERS}, "not in pixels"),
        ({"centers": None}, "with events needs a length"),
        ({"attributes": ATTRIBUTES[None]}, "with vmap"),
        ({"events": EVENTS.replace(frames=-EVENTS.frames)}, "before frame 0"),
    ],
)
def test_a_scene_that_would_be_misread_is_refused(model, changes, message):
    with pytest.raises(InputError, match=message):
        model.describe(scene(**changes))


def test_a_scene_is_rebuilt_from_its_arrays_with_one_start_and_one_end(model, chain):
    encoded = model.encode(chain).scene
    rebuilt = dcl_jax.make_scene(VOCABULARY, **vars(encoded))
    assert model.run(rebuilt, "events count") == model.run(encoded, "events count")
    assert model.describe(scene(events=dcl_jax.Events([], [], [], [])))["collisions"] == []


def test_a_scene_s_predictions_are_used_or_refused_and_never_replaced(model):
    future = scene(centers=CENTERS, events=EVENTS.replace(frames=[3, 15, 8]))
    removal = scene(centers=CENTERS, counterfactual=np.full((3, 3, 3), 9.0))
    as_given = dcl_jax.load(route="observed")
    for given, program, count in ((future, "unseen_events count", "1"), (removal, f"{WITHOUT_BLUE} count", "3")):
        assert as_given.run(given, program)["answer"] == count
        with pytest.raises(InputError, match="which the model's dynamics would replace"):
            model.run(given, program)


@pytest.mark.parametrize(
    ("question", "lacking"), [("What will happen next?", "centers"), ("How many moving objects are there?", "motion")]
)
def test_a_question_that_needs_an_array_that_was_left_out_is_refused(model, question, lacking):
    with pytest.raises(InputError, match=f"Give `{lacking}`"):
        model.ask(dcl_jax.make_scene(VOCABULARY, ATTRIBUTES), question)


def test_the_modules_name_what_is_wrong_with_their_input(pytestconfig):
    program, key = dcl_jax.compile_program("objects count", VOCABULARY), jax.random.key(0)
    orange = dcl_jax.Vocabulary.from_json(json.loads((pytestconfig.rootpath / "examples/orange.json").read_text()))
    for message, call in {
        "with vmap": lambda: dcl_jax.execute(jax.tree.map(lambda array: array[None], scene()), program, VOCABULARY),
        "one vocabulary": lambda: dcl_jax.execute(scene(), program, orange),
        "no conjunction 'and'": lambda: dcl_jax.execute(scene(), program, VOCABULARY, conjunction="and"),
        r"shape \(3, 1, 4\)": lambda: dcl_jax.PropNet().init(key, np.ones((3, 1, 4))),
        r"`present` of \(2,\)": lambda: dcl_jax.PropNet().init(key, np.ones((3, 2, 4)), present=[True, True]),
    }.items():
        with pytest.raises(InputError, match=message):
            call()


def test_a_program_gives_a_value_for_each_token(model):
    program = "events objects red filter_color unique filter_collision unique get_frame"
    entry = {"type": "in", "object_ids": [2], "frame_id": 3}
    collision = {"type": "collision", "object_ids": [0, 1], "frame_id": 5}
    start, end = ({"type": name, "object_ids": [], "frame_id": frame} for name, frame in (("start", 0), ("end", 9)))
    values = [[start, entry, collision, end], [0, 1, 2], "red", [0], 0, [collision], collision, 5]
    steps = [{"token": token, "value": value} for token, value in zip(program.split(), values, strict=True)]
    assert model.run(scene(), program) == {
        "answer": "frame 5",
        "frame_id": 5,
        "seconds": 0.2,
        "understood": "When does the red object collide with anything?",
        "program": program.split(),
        "steps": steps,
    }


@pytest.mark.parametrize(
    ("program", "answer"),
    [
        ("objects metal filter_material", "red metal cube, green metal sphere"),
        ("objects yellow filter_color", "none"),
        ("events objects filter_in unique", "the entry of the green metal sphere at frame 3"),
        ("objects cube filter_shape exist negate", "no"),
        (["objects", "count"], "3"),
    ],
)
def test_a_program_may_end_in_anything(model, program, answer):
    assert model.run(scene(), program)["answer"] == answer


@pytest.mark.parametrize(
    ("question", "choices"),
    [
        ("How many collisions happen?", []),
        ("What will happen next?", []),
        ("Without the blue object, what will not happen?", ["The red object collides with the green object"]),
        (
            "Which of the following is responsible for the collision between the red object and the blue object?",
            ["The presence of the red object"],
        ),
    ],
)
def test_a_reply_s_program_gives_the_reply(run, chain, question, choices):
    options = ["--json", *(["--choice", *choices] if choices else [])]
    reply = json.loads(run("ask", chain, question, *options)[1])
    again = json.loads(run("ask", chain, "--program", " ".join(reply["program"]), *options)[1])
    assert all(part.pop("steps") for part in (again, *again.get("choices", ()))) and again == reply


def test_a_predicted_collision_has_the_scene_s_probability_and_the_model_s_threshold(model, monkeypatch):
    def ask(chance, negation=""):
        predicted = scene(counterfactual=np.full((3, 3, 3), np.log(chance / (1 - chance))))
        monkeypatch.setattr(model, "predicted_scene", lambda video: predicted)
        tracked = scene(centers=CENTERS)
        reply = model.run(tracked, f"{WITHOUT_BLUE} belong_to {negation}", "The cube collides with the green sphere")
        (listed,) = model.run(tracked, f"{WITHOUT_BLUE} belong_to {negation}")["events"]
        assert listed["object_ids"] == [0, 2]
        return (
            reply["choices"][0]["answer"],
            reply["choices"][0]["probability"],
            listed["probability"],
            reply["threshold"],
        )

    low, high = (model.thresholds.counterfactual + step for step in (-0.01, 0.01))
    assert ask(high) == pytest.approx(("correct", high, high, high - 0.01), abs=1e-4)
    assert ask(low) == pytest.approx(("wrong", low, low, high - 0.01), abs=1e-4)
    assert ask(low, "negate") == pytest.approx(("correct", 1 - low, 1 - low, 1.01 - high), abs=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either a QUESTION or --program"),
        (["How many collisions happen?", "--program", "objects count"], "either a QUESTION or --program"),
        (["--program", ""], "must leave one result"),
        (["--program", "objects blorp"], "token 2, 'blorp', is not in the language"),
        (["--program", "objects unique"], "the object is ambiguous"),
        (["--program", "objects count", "--choice", "The presence of the red object"], "does not state one answer"),
        (["--program", "events belong_to"], "needs choices"),
        (["--program", "unseen_events objects red filter_color filter_collision belong_to negate"], "needs choices"),
    ],
)
def test_a_bad_program_is_refused_with_its_cause(run, chain, arguments, message):
    status, out, log = run("ask", chain, *arguments)
    assert (status, out) == (2, "") and message in log


def test_a_program_has_printed_steps_and_a_page(run, chain, tmp_path):
    status, out, _ = run("ask", chain, "--program", f"{WITHOUT_BLUE} exist", "--report", tmp_path / "a.html")
    assert status == 0 and "  filter_color: [1]\n  unique: 1\n" in out and "(probability" in out.splitlines()[-1]
    assert "Without the blue" in (tmp_path / "a.html").read_text()


def test_the_executor_works_under_jit_vmap_and_grad():
    program = dcl_jax.compile_program("objects metal filter_material count", VOCABULARY, length=3)

    def count(attributes):
        return dcl_jax.execute(scene(attributes=attributes), program, VOCABULARY).count

    counts, gradients = jax.jit(jax.vmap(jax.value_and_grad(count)))(np.stack([ATTRIBUTES, 0 * ATTRIBUTES]))
    assert counts.tolist() == pytest.approx([2, 1.5], abs=0.01)
    expected = [{"metal": 0.25, "rubber": -0.25}.get(word, 0) for word in VOCABULARY.concepts]
    np.testing.assert_allclose(gradients[1], [expected] * 3, atol=1e-6)
    assert dcl_jax.decode_answer(dcl_jax.execute(scene(), program, VOCABULARY, hard=True).answer, VOCABULARY) == "2"


@pytest.mark.slow
def test_the_example_learns_its_concepts_from_answers(pytestconfig):
    assert runpy.run_path(str(pytestconfig.rootpath / "examples" / "dcl_backbone.py"))["main"]() > 0.95


@pytest.mark.parametrize(
    ("frames", "tied"), [((3, 3, 8), {"first", "second"}), ((3, 8, 8), {"second", "last"}), ((3, 4, 8), set())]
)
def test_an_order_among_events_in_one_frame_is_a_tie(model, frames, tied):
    entries = scene(events=dcl_jax.Events([EventKind.IN] * 3, [[0, -1], [1, -1], [2, -1]], frames, [5.0, 6.0, 7.0]))
    for slot, order in enumerate(("first", "second", "last")):
        question, expression = (
            f"What color is the {order} object to enter the scene?",
            f"The {order} object to enter the scene",
        )
        if order in tied:
            with pytest.raises(InputError, match=f"the {order} entry is ambiguous: it is a tie"):
                model.ask(entries, question)
            with pytest.raises(InputError, match="is ambiguous"):
                model.ground(entries, expression)
        else:
            assert model.ask(entries, question)["answer"] == OBJECTS[slot].split()[0]
            assert model.ground(entries, expression)["object_ids"] == [slot]
