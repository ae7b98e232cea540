"""The packaged model on drawn videos of other cameras and lengths: it is right, or it refuses."""

import functools

import numpy as np
import pytest
from foreign_videos import clip, street
from PIL import Image, ImageColor, ImageOps
from scipy.ndimage import find_objects, label
from video_files import frames_of, write_video

import dcl_jax
from dcl_jax.encoded import EncodedVideo
from dcl_jax.encoding import named_objects, stitching
from dcl_jax.encoding.settings import MAX_FRAMES
from dcl_jax.perception import editing
from dcl_jax.perception.evidence import is_colorless
from dcl_visa.io import spool

RADIUS = 16
CLOTH = Image.fromarray(np.random.default_rng(0).normal([40, 110, 150], 2, (288, 512, 3)).astype(np.uint8))


@functools.cache
def ball(color):
    x, y = np.meshgrid(*[np.linspace(-1, 1, 8 * RADIUS)] * 2)
    z = np.sqrt((1 - x**2 - y**2).clip(0))
    light = (0.25 + 0.75 * (0.8 * z - 0.4 * x - 0.45 * y).clip(0)) ** 0.6
    pixels = np.dstack([light[..., None] * ImageColor.getrgb(color), 255 * (z > 0)])
    return Image.fromarray(pixels.astype(np.uint8)).reduce(4)


def table(*balls):
    image = CLOTH.copy()
    for color, x, y in balls:
        image.paste(ball(color), (round(x) - RADIUS, round(y) - RADIUS), ball(color))
    return image


def shot(tick):
    """Seen from above, red stops dead against yellow at frame 20, which leaves and comes back lower down."""
    yellow = (332 + 10 * max(tick - 20, 0), 100) if tick < 55 else (540 - 8 * (tick - 55), 220)
    return table(("#d02020", 100 + 10 * min(tick, 20), 100), ("#e8d820", *yellow), ("#8828b0", 90, 210))


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return clip(tmp_path_factory.mktemp("table") / "shot.mp4", shot, 90)


def events(description):
    colors = {item["id"]: item["color"] for item in description["objects"]}
    return {
        kind: [
            (sorted(colors[id_] for id_ in row.get("object_ids", [row.get("object_id")])), row["frame_id"])
            for row in description[kind]
        ]
        for kind in ("collisions", "exits", "entries")
    }


def test_a_view_from_above_gives_its_objects_and_one_that_comes_back_is_the_same(model, video):
    description = model.describe(video, tracks=True)
    assert sorted((item["color"], item["shape"]) for item in description["objects"]) == [
        (color, "sphere") for color in ("purple", "red", "yellow")
    ]
    assert events(description) == {
        "collisions": [(["red", "yellow"], pytest.approx(20, abs=2))],
        "exits": [(["yellow"], pytest.approx(40, abs=2))],
        "entries": [(["yellow"], pytest.approx(57, abs=2))],
    }
    (red,) = (item for item in description["objects"] if item["color"] == "red")
    assert red["track"][10]["box"] == pytest.approx([184, 84, 216, 116], abs=2.5)


def test_a_video_read_in_pieces_gives_what_it_gives_whole(model, video, monkeypatch):
    whole = model.describe(video)
    for module, name, value in ((stitching, "WINDOW", 78), (editing, "_BLOCK", 32), (spool, "_IN_MEMORY", 1000)):
        monkeypatch.setattr(module, name, value)
    assert model.describe(video) == whole


@pytest.mark.slow
def test_a_video_may_last_minutes(model, tmp_path):
    def there_and_back(tick):
        return table(("#d02020", 100 + 2 * min(abs((tick + 150) % 300 - 150), 100), 100), ("#8828b0", 90, 210))

    description = model.describe(clip(tmp_path / "long.mp4", there_and_back, 2300), tracks=True)
    assert [len(item["track"]) for item in description["objects"]] == [2300] * 2 and not description["cuts"]
    assert model.config.perception.max_seconds == 600 == MAX_FRAMES / 25


def test_without_colour_it_tells_none_and_refuses_only_the_questions_that_need_it(model, video, run, tmp_path):
    path = write_video(tmp_path / "gray.mp4", (ImageOps.grayscale(image).convert("RGB") for image in frames_of(video)))
    gray = model.encode(path)
    assert [item["color"] for item in model.describe(gray)["objects"]] == [None] * 3
    assert model.ask(gray, "How many collisions happen?")["answer"] == "1"
    for ask in (
        lambda: model.ask(gray, "How many red objects are there?"),
        lambda: model.ground(gray, "The red object"),
    ):
        with pytest.raises(dcl_jax.InputError, match=r"depends on the color of object \d, which the model cannot tell"):
            ask()
    assert "(cannot tell its color" in run("describe", path, "--tracks", "--overlay", tmp_path / "drawn.mp4")[1]


def test_a_question_is_refused_if_any_values_of_what_is_unknown_change_its_answer(model):
    objects = [("red", "metal", "cube"), ("blue", "rubber", "sphere"), ("green", "rubber", "cylinder")]
    logits = np.array([[5.0 if word in words else -5.0 for word in model.vocabulary.concepts] for words in objects])
    scene = dcl_jax.make_scene(model.vocabulary, logits)
    video = EncodedVideo("clip", model.vocabulary, scene, range(3), np.arange(1))
    video = video.without(np.array([[1, 0, 1], [0, 0, 0], [0, 0, 0]], bool))
    assert model.ask(video, "What is the material of the blue sphere?")["answer"] == "rubber"
    assert model.ask(video, "How many metal objects are there?")["answer"] == "1"
    for question in ("What is the material of the red object?", "Are there any yellow spheres?"):
        with pytest.raises(dcl_jax.InputError, match="of object 0, which the model cannot tell"):
            model.ask(video, question)
    with pytest.raises(dcl_jax.InputError, match="cannot tell"):
        model.ground(video, "The red object")


def test_one_colour_on_a_flat_floor_is_not_taken_for_a_tint():
    crops = np.full((3, 32, 32, 3), 255, np.uint8)
    crops[:, 8:24, 8:24] = 200, 30, 30
    sepia = (crops.mean(-1, keepdims=True) * [1, 0.9, 0.75]).astype(np.uint8)
    assert is_colorless(sepia) and not is_colorless(crops)


@pytest.mark.parametrize("rate", [30, 50, 60])
def test_no_labelled_frame_is_lost_to_resampling(model, tmp_path, rate):
    proposals = np.zeros((64, 1, 5))
    proposals[9::10] = 0.1, 0.1, 0.2, 0.2, 1
    picture = model.encoder.open(write_video(tmp_path / "fast.mp4", map(shot, range(64)), rate))
    assert model.encoder.in_pixels(proposals, picture)[..., 4].sum() == 6


def test_a_low_frame_rate_makes_no_cut_where_two_blocks_meet(model, tmp_path, monkeypatch):
    monkeypatch.setattr(editing, "_BLOCK", 48)
    frames = (table(("#d02020", 40 + 44 * abs(tick % 20 - 10), 100), ("#8828b0", 90, 210)) for tick in range(38))
    assert len(model.encoder.open(write_video(tmp_path / "slow.mp4", frames, 10)).edits.shots) == 1


def test_an_upside_down_video_is_refused(model, world, tmp_path):
    frames = (image.rotate(180) for image in frames_of(next(world.rglob("video_15000.mp4"))))
    with pytest.raises(dcl_jax.InputError, match="upside down"):
        model.encode(write_video(tmp_path / "turned.mp4", frames))


def test_people_are_refused_by_every_command_unless_forced(model, run, tmp_path):
    for name in "ab":
        path = clip(tmp_path / f"{name}.mp4", lambda tick: street(tick / 4), 32)
    status, out, message = run("describe", path, "--json")
    assert (status, out) == (2, "") and "b.mp4 cannot be read" in message and "--objects" in message
    assert "cannot be read" in model.describe(model.encode(path, force=True))["forced"]
    (tmp_path / "asked.csv").write_text(
        "video,question\na.mp4,Are there any collisions?\nb.mp4,Are there any collisions?"
    )
    with pytest.raises(dcl_jax.InputError, match=r"(?s)--skip-bad.*a\.mp4 cannot be read.*b\.mp4 cannot be read"):
        dcl_jax.evaluate(model, tmp_path / "asked.csv", videos=tmp_path)


def by_color(image, names):
    """Stands in for the open-vocabulary detector: whatever is red or purple or yellow has every name."""
    red, green, _ = np.moveaxis(np.asarray(image).astype(int), -1, 0)
    blobs = [blob for blob in find_objects(label(red > 0.9 * green + 2)[0]) if red[blob].size > 100]
    boxes = [[across.start, down.start, across.stop, down.stop] for down, across in blobs]
    return np.reshape(boxes, (-1, 4)).astype(float), np.full((len(boxes), len(names)), 0.3)


@pytest.mark.parametrize("detector_knows_them", [True, False])
def test_named_objects_are_tracked_and_their_names_are_words(model, video, run, monkeypatch, detector_knows_them):
    monkeypatch.setattr(named_objects, "find_by_name", by_color)
    if not detector_knows_them:
        monkeypatch.setattr(type(model.encoder), "propose", lambda _, frames: np.zeros((len(frames), 1, 5)))
    named = model.encode(video, objects="Red marble, yellow marble")
    objects = model.describe(named)["objects"]
    assert sorted(item["name"] for item in objects) == ["red marble", "yellow marble"]
    assert {item["shape"] for item in objects} == {"sphere" if detector_knows_them else None}
    assert model.ask(named, "How many yellow marbles exit the scene?")["answer"] == "1"
    hit = model.ground(named, "The collision between the red marble and the yellow marble")
    assert hit["frame_id"] == pytest.approx(20, abs=2)
    question = "What will happen if the red marble is removed?"
    assert run("ask", video, question, "--objects", "red marble, yellow marble")[:2] == (0, "no likely event\n")
