"""Users' own boxes: every format gives the same table, and DCL answers from it."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw
from video_files import write_video

import dcl_jax
from dcl_jax.data.box_files import read_box_file
from dcl_jax.data.given_boxes import fit_boxes
from dcl_visa.errors import InputError

ROWS = [(0, 7, 10, 20, 30, 10), (1, 7, 12.5, 20, 30, 10), (1, 3, 100, 0, 20, 50), (2, 3, 100, 10, 20, 50)]
WANTED = np.zeros((3, 2, 5))
for frame, track, x, y, w, h in ROWS:
    WANTED[frame, int(track == 7)] = x / 200, y / 100, (x + w) / 200, (y + h) / 100, 1
HEADER = "frame,id,x,y,w,h\n"


def lines(form, header=""):
    return header + "".join(form(*row) + "\n" for row in ROWS)


def coco(image, track, scale=1):
    images = [{"id": 9 - n, "width": 200 * scale, "height": 100 * scale, **image(n)} for n in range(3)]
    boxes = [{"image_id": 9 - n, "bbox": [scale * x for x in box], **track(number)} for n, number, *box in ROWS]
    return json.dumps({"images": images, "annotations": boxes, "categories": []})


def given(tmp_path, text, count=3):
    (path := tmp_path / "boxes").write_text(text)
    return fit_boxes(read_box_file(path), str(path), (200, 100), count / 25, count)


FORMS = {
    "table": lines(lambda *row: ",".join(map(str, row)), HEADER),
    "corners": lines(
        lambda n, i, x, y, w, h: f"{i};{n};{x};{y};{x + w};{y + h}".replace(".", ","), "Track ID;Frame;x1;y1;x2;y2\n"
    ),
    "fractions": lines(lambda n, i, x, y, w, h: f"{n},{i},{x / 200},{y / 100},{w / 200},{h / 100}", HEADER),
    "table from 1": lines(lambda n, *row: ",".join(map(str, (n + 1, *row))), HEADER),
    "mot": lines(lambda n, *row: ",".join(map(str, (n + 1, *row, -1, -1, -1, -1)))) + "2,9,1,1,5,5,0,1,1\n",
    "mot with spaces": lines(lambda n, *row: " ".join(map(str, (n + 1, *row)))),
    "coco": coco(lambda n: {"frame_id": n}, lambda number: {"track_id": number}),
    "cvat": coco(
        lambda n: {"file_name": f"take2/frame_{n:06d}.PNG"}, lambda number: {"attributes": {"track_id": number}}
    ),
    "ffmpeg's frames, halved": coco(lambda n: {"file_name": f"v2_{n + 1}.jp2"}, lambda n: {"instance_id": n}, 0.5),
    "coco results": json.dumps([{"image_id": n, "track_id": i, "bbox": box, "score": 0.1} for n, i, *box in ROWS]),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_tracks(tmp_path, form):
    proposals, ids = given(tmp_path, FORMS[form])
    assert ids == [3, 7]
    np.testing.assert_allclose(proposals, WANTED, atol=1e-6)


def test_boxes_without_ids_keep_their_scores(tmp_path):
    proposals, ids = given(tmp_path, lines(lambda n, _, *box: ",".join(map(str, (n + 1, -1, *box, 0.5)))))
    assert not ids and proposals[..., 4].tolist() == [[0.5, 0], [0.5, 0.5], [0.5, 0]]


def test_a_track_is_interpolated_only_over_frames_that_nobody_labelled(tmp_path):
    proposals, _ = given(tmp_path, HEADER + "0,1,0,0,9,9\n4,1,40,0,9,9\n6,2,0,0,9,9\n8,1,80,0,9,9\n", count=20)
    np.testing.assert_allclose(proposals[:5, 0, 0] * 200, [0, 10, 20, 30, 40], atol=1e-4)
    assert np.flatnonzero(proposals[:, 0, 4]).tolist() == [0, 1, 2, 3, 4, 8]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2\n", "expected COCO JSON, MOT text, or a table"),
        (HEADER, "has no box"),
        (HEADER + "0,1,1,1,9,9\n31,1,1,1,9,9\n", "line 3.*frame 31 is not in the video"),
        (HEADER + "0.5,1,1,1,9,9\n", "'frame' must be a whole number"),
        (HEADER + "0,1,1,1,nan,9\n", "'width' must be a number"),
        (HEADER + "0,1,1,1,0,9\n", "no width"),
        (HEADER + "0,1,900,1,9,9\n", "outside the video's 200x100"),
        (HEADER + "0,1,1,1,9,9\n0,1,5,5,9,9\n", "two boxes in frame 0"),
        (HEADER + "0,1,1,1,9,9\n1,,5,5,9,9\n", "no track id"),
        (HEADER + "0,,1,1,9,9\n10,,5,5,9,9\n", "too few frames"),
        (HEADER + "".join(f"0,{n},1,1,9,9\n" for n in range(101)), "101 tracks"),
        ("frame,x,y,w,h,score\n0,1,1,9,9,87\n", "score 87"),
        (HEADER + '0,1,"1,100",1,9,9\n', "thousands or decimals"),
        ("frame;x;y;w;h\n0;1.100;1,5;9;9\n", "thousands or decimals"),
        ("0,1,1,1,9,9\n", "frames are 1 to 30"),
        ("1,1,1,1,9,9\n2,1,1\n", "line 2.*'top' is empty"),
        (coco(lambda n: {"file_name": "a.png"}, lambda _: {}), "needs a 'frame_id'"),
        (coco(lambda n: {"frame_id": n, "video_id": n}, lambda _: {}), "not the frames of one video"),
        ('{"images": [], "annotations": [{"image_id": 1, "bbox": [1, 1, 9, 9]}]}', "no image 1"),
    ],
    ids=lambda value: value[:24],
)
def test_a_fault_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        given(tmp_path, text, count=30)


@pytest.mark.parametrize(("has_ids", "stride"), [(True, 1), (True, 3), (False, 1)])
def test_only_the_given_objects_are_described(run, world, tmp_path, has_ids, stride):
    """The boxes are the model's own, without one object."""

    def describe(*options):
        status, output, log = run("describe", min(world.rglob("*.mp4")), "--tracks", "--json", *options)
        assert status == 0, log
        return {row.pop("id"): row for row in json.loads(output)["objects"]}

    _, *kept = describe().values()
    rows = (
        (step["frame_id"], 50 - number if has_ids else "", *step["box"])
        for number, row in enumerate(kept)
        for step in row["track"]
        if step["frame_id"] % stride == 0
    )
    (path := tmp_path / "a.csv").write_text(
        "frame,id,x1,y1,x2,y2\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
    )
    found = describe("--boxes", path)
    names = [[[row[key] for key in ("color", "material", "shape")] for row in rows] for rows in (kept, found.values())]
    assert sorted(names[0]) == sorted(names[1])
    assert not has_ids or [found[50 - number]["color"] for number in range(len(kept))] == [row["color"] for row in kept]
    assert run("describe", min(world.rglob("*.mp4")), "--boxes", path, "--proposals", path)[0] == 2


@pytest.mark.slow
def test_a_few_labelled_frames_tune_the_detector_to_new_objects(model, tmp_path):
    """Rings are what the packaged detector has learned to take for logos."""

    def rings(tick, seed):
        image, corners = Image.new("RGB", (480, 320), (90, 110, 130)), []
        for row, color in enumerate(("red", "yellow")):
            left, top = 40 + 30 * seed + 9 * tick + 120 * row, 60 + 130 * row + 10 * seed
            ImageDraw.Draw(image).ellipse(corner := (left, top, left + 40, top + 40), None, color, 3)
            corners.append(corner)
        return image, corners

    (root := tmp_path / "videos" / "boxes").mkdir(parents=True)
    for seed in range(3):
        write_video(root.parent / f"clip{seed}.mp4", (rings(tick, seed)[0] for tick in range(16)))
        rows = [",".join(map(str, (tick, *box))) for tick in (2, 11) for box in rings(tick, seed)[1]]
        (root / f"clip{seed}.csv").write_text("\n".join(["frame,x1,y1,x2,y2", *rows]))
    rows = [f"clip{seed}.mp4,Are there any collisions?,no" for seed in range(2)]
    (root.parent / "train.csv").write_text("\n".join(["video,question,answer", *rows]))
    settings = [f"data.root={root.parent}", f"data.cache={tmp_path}/cache", "data.videos.validation=0"]
    settings += ["start.fixed=parser,concepts,propnet,physics", "start.tuned=detector", "stages.detector.steps=40"]
    settings += ["stages.detector.optimizer=adamw", "stages.detector.learning_rate=0.0005"]
    dcl_jax.train(dcl_jax.load_config("dcl_videos", [f"--config.{line}" for line in settings]), tmp_path / "run")

    def found(model):
        objects = model.describe(model.encode(root.parent / "clip2.mp4", force=True), tracks=True)["objects"]
        return sorted(item["track"][5]["box"] for item in objects)

    np.testing.assert_allclose(found(dcl_jax.load(tmp_path / "run")), rings(5, 2)[1], atol=4)
    assert len(found(model)) < 2
