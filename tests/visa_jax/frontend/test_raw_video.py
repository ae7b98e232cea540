"""VISA from pixels: the pretrained models, a phone's video (scenario 9), a long one (13), and the walk-through."""

import fractions
import json
import shutil
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from ten_clips import cut_clips
from video_files import frames_of, write_video

import visa_jax
from dcl_visa.data_prep import cli as data_cli
from dcl_visa.errors import InputError
from visa_jax import cli
from visa_jax.data.clips import ClipFiles, read_clips
from visa_jax.data.query import Query
from visa_jax.frontend import pixels, pretrained
from visa_jax.frontend.pixels import PixelConfig, VideoExtractor


def extract(extractor, video):
    clips = extractor(read_clips([ClipFiles((Query(0, "a", "A dog.", 0),), videos=video)]), 25)
    assert not clips[0].problems
    return clips[0], clips.features(0)


@pytest.fixture
def meter(monkeypatch, tmp_path):
    """In place of the models, light meters: of a frame's top and bottom, and of a window's brightest frame."""
    monkeypatch.setitem(pixels.MODELS, "features", lambda _: lambda frames: frames[:, [4, -4]].mean((2, 3)))
    monkeypatch.setitem(pixels.MODELS, "objects", lambda _: lambda frames: {"flash": 1.0} if frames.max() > 200 else {})
    return VideoExtractor(PixelConfig(actions="", features_per_window=16), tmp_path / "cache")


def test_a_phones_video_is_upright_and_a_flash_at_7_seconds_is_found_there(meter, tmp_path):
    """Stored on its side, at 321x241, at a varying rate, from 3 s on, with 12 s of sound."""
    times = np.r_[0:4000:33, 4000:6900:100, 6900:10000:20]
    with av.open(str(path := tmp_path / "Fête d'été 2.mov"), "w") as container:
        stream, audio = container.add_stream("libx264", 30), container.add_stream("aac", 8000, layout="mono")
        stream.width, stream.height, stream.pix_fmt = 321, 241, "yuv444p"
        stream.codec_context.time_base = fractions.Fraction(1, 1000)
        stream.set_display_rotation(-90)
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 96000), np.float32), "fltp", "mono")
        silence.sample_rate, silence.pts = 8000, 24000
        container.mux(audio.encode(silence) + audio.encode())
        for time in times:
            upright = np.zeros((321, 241, 3), np.uint8)
            upright[:100] = 255 if 7000 <= time < 7200 else 100
            frame = av.VideoFrame.from_ndarray(np.rot90(upright).copy(), "rgb24")
            frame.pts, frame.time_base = 3000 + time, fractions.Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    clip, features = extract(meter, path)
    duration = clip.queries[0].duration
    assert duration == pytest.approx(10, abs=0.05) and (features[:, 0] > features[:, 1] + 80).all()
    assert np.flatnonzero(features[:, 0] > 200) * duration / len(features) == pytest.approx([7, 7.125], abs=0.04)
    assert [(found.label, found.start, found.end) for found in clip.detections] == [("flash", 6, 8)]


def test_one_frame_and_twenty_minutes_are_seen_whole_and_five_hours_are_refused(meter, tmp_path):
    dark, bright = (Image.new("RGB", (32, 32), (level,) * 3) for level in (0, 255))
    assert extract(meter, write_video(tmp_path / "one.mp4", [bright]))[1].shape == (1, 2)
    clip, features = extract(meter, write_video(tmp_path / "long.mp4", [dark] * 1192 + [bright] * 4 + [dark] * 4, 1))
    assert len(features) == 9600 and {found.start for found in clip.detections} == {1190, 1192, 1194}
    endless = write_video(tmp_path / "endless.mp4", [dark] * 300, fractions.Fraction(1, 60))
    (problem,) = read_clips([ClipFiles((Query(0, "a", "A dog.", 0),), videos=endless)])[0].problems
    assert "longer than the limit of 14400 seconds" in problem


def test_a_video_is_decoded_once_and_again_when_it_or_a_setting_changes(meter, tmp_path, monkeypatch):
    dark, bright = ([Image.new("RGB", (32, 32), (level,) * 3)] * 50 for level in (0, 255))
    before = extract(meter, write_video(tmp_path / "a.mp4", dark))[1]
    with monkeypatch.context() as patch:
        patch.setattr(VideoExtractor, "_extract", None)
        np.testing.assert_equal(extract(meter, Path(shutil.copy(tmp_path / "a.mp4", tmp_path / "b.mp4")))[1], before)
    assert extract(meter, write_video(tmp_path / "a.mp4", bright))[1].min() > 200
    assert len(extract(VideoExtractor(PixelConfig(actions=""), tmp_path / "cache"), tmp_path / "a.mp4")[1]) == 4


@pytest.mark.slow
def test_the_default_models_tell_an_empty_room_from_a_person(real_data, tmp_path):
    source = real_data / "videos" / "one-by-one-person-detection.mp4"
    video = write_video(tmp_path / "a.mp4", [*frames_of(source, 0, 2), *frames_of(source, 10, 12)], 10)
    clip, features = extract(VideoExtractor(PixelConfig(actions=""), tmp_path), video)
    assert [found.start for found in clip.detections if found.label == "person"] == [2]
    assert {found.level for found in clip.detections} == {"objects"} and features.shape == (8, 384)
    similarity = np.corrcoef(features)
    assert min(similarity[:4, :4].min(), similarity[4:, 4:].min()) > similarity[:4, 4:].max()


@pytest.mark.slow
def test_an_untrained_action_model_and_clip_encoder_load_from_folders(tmp_path):
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    vision, crop = sizes | {"image_size": 32, "patch_size": 16}, {"crop_size": {"height": 32, "width": 32}}
    config = transformers.VideoMAEConfig(**vision, id2label={0: "Riding_a_bike", 1: "sitting"})
    parts = {
        "actions": (transformers.VideoMAEForVideoClassification(config), transformers.VideoMAEImageProcessor(**crop)),
        "headless": (transformers.VideoMAEModel(config), transformers.VideoMAEImageProcessor(**crop)),
        "features": (
            transformers.CLIPModel(transformers.CLIPConfig(text_config=sizes, vision_config=vision, projection_dim=8)),
            transformers.CLIPImageProcessor(**crop),
        ),
    }
    for name, (network, processor) in parts.items():
        network.save_pretrained(tmp_path / name), processor.save_pretrained(tmp_path / name)
    settings = PixelConfig(str(tmp_path / "features"), "", str(tmp_path / "actions"))
    video = write_video(tmp_path / "a.mp4", [Image.effect_noise((64, 48), 50).convert("RGB")] * 75)
    clip, features = extract(VideoExtractor(settings, tmp_path), video)
    assert features.shape == (6, 8)
    assert {found[:4] for found in clip.detections} == {
        ("actions", label, *times) for label in ("riding a bike", "sitting") for times in ((0, 2), (2, 3))
    }
    assert sum(found.score for found in clip.detections) == pytest.approx(2, abs=0.01)
    assert extract(VideoExtractor(replace(settings, actions=""), tmp_path), video)[0].detections is None
    with pytest.raises(InputError, match=r"has no weights for classifier.*pixels\.actions"):
        pretrained.ActionRecognizer(str(tmp_path / "headless"))


@pytest.mark.slow
def test_ten_clips_go_through_check_train_evaluate_and_ground(real_data, tmp_path, capsys):
    """As in docs/own_data.md, with fewer features and steps, and no detector."""
    cut_clips(real_data / "videos", root := tmp_path / "data")
    settings = {"data.root": root, "data.cache": tmp_path / "cache", "stages.grounding.steps": 50}
    settings |= {
        "model.frontend.pixels.objects": "",
        "model.frontend.pixels.features_per_window": 1,
        "model.frontend.segments": 32,
    }
    config = ["--config=visa_videos", *(f"--config.{name}={value}" for name, value in settings.items())]
    model = [f"--model={tmp_path}/run", f"--cache={tmp_path}/cache"]

    def run(main, *arguments):
        assert main([*arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    assert run(data_cli.main, "check", *config)["splits"]["test"] == {"videos": 3, "queries": 12}
    results = run(cli.main, "train", *config, f"--workdir={tmp_path}/run")["test"]
    assert run(cli.main, "evaluate", *model, f"--annotations={root}/test.csv", f"--videos={root}") == results
    assert results["miou"] > results["constant"]["miou"]
    best = run(cli.main, "ground", *model, f"{root}/room_3.mp4", "A woman is standing at the table.")["moments"][0]
    assert best["start"] < 13 < best["end"]
    with pytest.raises(InputError, match="trained on videos"):
        visa_jax.evaluate(visa_jax.load(tmp_path / "run"), root / "test.csv", features=root)
