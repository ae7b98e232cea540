"""The packaged model's own weights, through the commands, with a stand-in for SigLIP (scenarios 21 and 22)."""

import functools
import json
import shutil

import color_encoder
import numpy as np
import pytest
from color_encoder import color_video

import visa_jax
from dcl_visa.errors import InputError
from dcl_visa.io import buckets, files
from dcl_visa.io.video import measure_video
from visa_jax import cli
from visa_jax.frontend.embedder import Embedder
from visa_jax.frontend.gallery import Gallery
from visa_jax.siglip.encoder import Encoder

RED = "A red light shines."


@pytest.fixture(scope="module")
def packaged(tmp_path_factory):
    return visa_jax.load(cache=tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def embedded(monkeypatch, packaged):
    shutil.rmtree(packaged.frontend.embedder.folder, ignore_errors=True)
    return color_encoder.install(monkeypatch)


@pytest.fixture
def moments(packaged, tmp_path):
    def moments(plot, sentence=RED):
        result = packaged.ground(color_video(tmp_path / "a.mp4", plot), sentence)
        return [(moment["start"], moment["end"]) for moment in result["moments"]]

    return moments


@pytest.fixture
def run(capsys, monkeypatch, packaged):
    monkeypatch.setattr(visa_jax, "load", lambda folder, **_: packaged if folder is None else None, raising=False)
    return lambda *arguments: (cli.main(list(map(str, arguments))), *capsys.readouterr())


@pytest.mark.parametrize("start", [0, 3, 17, 24])
def test_a_moment_is_found_wherever_it_lies(moments, start):
    assert moments(f"gray {start} red 6 blue {24 - start}")[0] == (start, start + 6)


def test_an_event_that_is_shown_twice_is_found_twice(moments):
    assert sorted(moments("gray 4 red 5 blue 9 red 5 gray 3")[:2]) == [(4, 9), (18, 23)]


def test_other_footage_in_front_only_moves_the_answer(moments):
    plot, sentence = "gray 4 red 2 lime 1 red 3 blue 9 red 1 gray 5", "A man in red walks."
    np.testing.assert_allclose(moments(f"black 3 yellow 4 {plot}", sentence)[0], np.add(moments(plot, sentence)[0], 7))


@pytest.mark.parametrize(
    ("sentence", "start"),
    [
        ("A man holds a red cup and then he lifts a blue box.", 5),
        ("A man lifts a blue box and then he holds a red cup.", 23),
        ("A man lifts a blue box after he holds a red cup.", 5),
        ("Before he holds a red cup, a man lifts a blue box.", 23),
    ],
)
def test_the_clauses_are_held_in_their_order(moments, sentence, start):
    assert moments("gray 5 red 4 blue 4 gray 10 blue 4 red 4 gray 5", sentence)[0] == (start, start + 8)


def test_a_video_of_one_second_and_one_of_twenty_minutes_are_seen_whole(moments):
    assert moments("red 1") == [(0, 1)]
    assert moments("gray 151 red 3 gray 126")[0] == (151, 154)
    assert moments("gray 1100 red 6 gray 94")[0] == pytest.approx((1100, 1106), abs=0.01)


def test_what_is_absent_is_not_found_and_the_answer_says_so_first(run, tmp_path):
    video = color_video(tmp_path / "a.mp4", "gray 5 red 5 gray 5")
    present, absent = (json.loads(run("ground", video, text, "--json")[1]) for text in (RED, "A lime light shines."))
    assert present["found"] and present["moments"][0]["score"] > 0.7
    assert absent["found"] is False and 0 <= absent["moments"][0]["score"] < 0.5
    scores = [moment["score"] for moment in present["moments"]]
    assert scores == sorted(scores, reverse=True) and scores[-1] < 0.3
    assert run("ground", video, RED)[1].startswith("5.0 to 10.0 s")
    status, output, _ = run("ground", video, "A lime light shines.", "--report", tmp_path / "a.html")
    assert status == 0 and output.startswith("Not found") and "Not found." in (tmp_path / "a.html").read_text()


def test_the_report_has_a_curve_for_each_phrase(packaged, tmp_path):
    report = packaged.explain(color_video(tmp_path / "a.mp4", "gray 5 red 5"), "A man opens the <red> door and sits.")
    report.save(tmp_path / "a.html")
    page = (tmp_path / "a.html").read_text()
    assert page.count('class="relevance curve"') >= 7 and "action, first" in page and "<red>" not in page


def test_the_best_moment_is_cut_out_and_no_other_file_is_replaced(run, embedded, tmp_path):
    video, other = color_video(tmp_path / "a.mp4", "gray 5 red 4 gray 5"), color_video(tmp_path / "b.mp4", "blue 1")
    for target in (video, other, tmp_path / "a.txt"):
        status, _, error = run("ground", video, RED, "--cut", target)
        assert status == 2 and str(target) in error and not embedded
    status, _, log = run("ground", video, "A lime light shines.", "--cut", tmp_path / "cut.mp4")
    assert status == 0 and "was not written" in log and not (tmp_path / "cut.mp4").exists()
    for _ in range(2):
        assert run("ground", video, RED, "--cut", tmp_path / "cut.mp4")[0] == 0
    assert measure_video(tmp_path / "cut.mp4", 99) == (pytest.approx(4, abs=0.01), 8)


def test_evaluate_takes_durations_from_the_videos_and_writes_found(run, tmp_path):
    color_video(tmp_path / "a.mp4", "gray 5 red 5 gray 5")
    (tmp_path / "a.csv").write_text(f"video,start,end,sentence\na.mp4,5,10,{RED}\na.mp4,,,A lime light shines.\n")
    options = "--annotations", tmp_path / "a.csv", "--videos", tmp_path, "--predictions", tmp_path / "out.jsonl"
    assert json.loads(run("evaluate", *options, "--json")[1])["miou"] == 100
    assert [row["found"] for _, row in files.read_json_lines(tmp_path / "out.jsonl")] == [True, False]


@pytest.fixture
def folder(tmp_path):
    plots = {"blue.mp4": "gray 5 blue 5", "day 2/long.mp4": "gray 300 red 6 gray 94", "dark.mp4": "black 4 yellow 3"}
    for name, plot in plots.items():
        color_video(tmp_path / "videos" / name, plot)
    return tmp_path / "videos"


def test_retrieve_ranks_the_videos_and_encodes_each_once(run, packaged, folder, embedded):
    retrieve = functools.partial(run, "retrieve", "--videos", folder, "--index", folder / ".index")
    best, *rest = json.loads(retrieve(RED, "--json")[1])
    assert (best["video"], best["start"], best["end"], best["found"]) == ("long.mp4", 300, 306, True)
    assert [row["found"] for row in rest] == [False, False] and len(embedded) == 3
    assert all(row["score"] == packaged.ground(row["path"], RED)["moments"][0]["score"] for row in (best, *rest))
    shutil.rmtree(packaged.frontend.embedder.folder)
    (only,) = json.loads(retrieve("The sky turns blue.", "--top", 1, "--json")[1])
    assert only["path"] == str(folder / "blue.mp4") and len(embedded) == 3
    assert retrieve("A lime light shines.")[1].startswith("Not found")
    color_video(folder / "blue.mp4", "lime 3 gray 6")
    (folder / "dark.mp4").unlink()
    assert [row["found"] for row in json.loads(retrieve("A lime light shines.", "--json")[1])] == [True, False]
    assert embedded[3:] == ["blue.mp4"]


def test_a_file_whose_name_is_not_text_is_listed(run, tmp_path):
    color_video(tmp_path / "a.mp4", "gray 2 red 2").rename(tmp_path / "caf\udce9.mp4")
    assert "caf\\udce9.mp4: " in run("retrieve", RED, "--videos", tmp_path, "--index", tmp_path / ".index")[1]


def test_an_interrupted_index_keeps_the_videos_that_were_done(packaged, folder, embedded, tmp_path, monkeypatch):
    def dying(self, path, *more, video=Encoder.video):
        if len(embedded) == 2:
            raise KeyboardInterrupt
        return video(self, path, *more)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Encoder, "video", dying)
        packaged.index(folder, index=tmp_path / "index")
    shutil.rmtree(packaged.frontend.embedder.folder)
    assert len(packaged.retrieve(packaged.index(folder, index=tmp_path / "index"), RED)) == len(embedded) == 3


def test_bad_input_to_retrieve_is_named(run, folder, embedded, tmp_path):
    retrieve = functools.partial(run, "retrieve", "--index", tmp_path / "index", "--videos")
    (tmp_path / "empty").mkdir()
    for arguments, cause in {
        (tmp_path / "empty", RED): "holds no videos",
        (tmp_path / "none", RED): "is not a folder",
        (folder, "?"): "has no word",
        (folder, RED, "--top", 0): "--top cannot be 0",
    }.items():
        status, _, error = retrieve(*arguments)
        assert status == 2 and cause in error and not embedded
    (folder / "broken.mp4").write_bytes(b"no video")
    status, _, error = retrieve(folder, RED)
    assert status == 2 and "broken.mp4" in error and "--skip-bad" in error
    assert len(json.loads(retrieve(folder, RED, "--skip-bad", "--json")[1])) == 3


def test_a_wrong_path_is_named_before_the_encoder_is_fetched(run, tmp_path, monkeypatch):
    monkeypatch.setattr(Encoder, "identity", property(lambda _: pytest.fail("It was fetched.")))
    missing = tmp_path / "none"
    for arguments in (["ground", missing, RED], ["retrieve", RED, "--videos", missing]):
        assert str(missing) in run(*arguments)[2]
    assert str(missing) in run("evaluate", "--annotations", missing, "--videos", tmp_path)[2]


def test_another_encoder_is_refused(packaged, folder, monkeypatch):
    index = packaged.index(folder, index=folder / ".index")
    monkeypatch.setattr(Encoder, "identity", "other")
    with pytest.raises(InputError, match="is not the model's encoder"):
        packaged.encode(folder / "blue.mp4")
    with pytest.raises(InputError, match="made by another model"):
        packaged.retrieve(index, RED)


def test_a_gallery_of_many_videos_gives_each_its_evidence_alone(packaged):
    rng, references = np.random.default_rng(0), packaged.trained.references
    sentence, *videos = (rng.normal(0, 0.036, (length, 768)).astype(np.float16) for length in (1, 1, 5000, 2, 30))
    together = (gallery := Gallery(videos, references)).evidence(sentence := sentence[0].astype(np.float32))
    alone = [Gallery([video], references).evidence(sentence) for video in videos]
    for found, wanted in zip(together, map(np.concatenate, zip(*alone, strict=True)), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)
    np.testing.assert_array_equal(gallery.frames(1, 4000, 4200), videos[1][4000:4200])


@pytest.mark.slow
def test_beam_s_workers_encode_the_videos_for_the_index(packaged, folder, embedded, tmp_path, monkeypatch):
    from visa_jax.search import indexing

    (folder / "broken.mp4").write_bytes(b"no video")
    pipelines, on_beam = [], indexing.on_beam
    monkeypatch.setattr(indexing, "on_beam", lambda *x, **more: on_beam(*x, **more) or pipelines.append([*embedded]))
    options = {"index": tmp_path / "index", "skip_bad": True, "beam": "--direct_num_workers=1"}
    assert packaged.retrieve(packaged.index(folder, **options), RED)[0]["video"] == "long.mp4"
    assert len(pipelines[0]) == len(embedded) == 3


def test_each_embedded_video_reaches_a_cache_in_a_bucket_at_once(bucket, tmp_path):
    Embedder("unused", buckets.local("gs://lab/cache")).video(color_video(tmp_path / "a.mp4", "red 1"), 25)
    assert len(bucket.read("gs://lab/cache/pixels")) == 1
