"""SigLIP in Flax: equal to the reference implementation, and fed the right frames."""

import fractions
import json

import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image
from video_files import frames_of, write_video

import visa_jax
from dcl_visa.errors import InputError
from dcl_visa.io.hub import model_file
from visa_jax.siglip.encoder import SIGLIP, Encoder


@pytest.mark.parametrize(("rate", "count"), [(25, 1), (25, 62), (25, 63), (2, 41), (fractions.Fraction(1, 5), 4)])
def test_the_middle_of_each_second_is_embedded(tmp_path, monkeypatch, rate, count):
    monkeypatch.setattr(Encoder, "image_size", 16)
    monkeypatch.setattr(Encoder, "images", lambda _, images: np.mean(images, (1, 2)) / 4)
    path = write_video(
        tmp_path / "a.mp4", [Image.new("RGB", (32, 32), (4 * n,) * 3) for n in range(count)], rate, crf=0
    )
    frames, duration = Encoder().video(path, 99, 25)
    assert duration == pytest.approx(count / rate)
    wanted = [min(int((second + 0.5) * rate), count - 1) for second in range(max(round(duration), 1))]
    assert frames[:, 0].round().tolist() == wanted


def test_a_folder_of_another_model_or_with_a_damaged_file_is_refused(tmp_path):
    for kind, cause in {"clip": "is no SigLIP", "siglip": "model.safetensors cannot be read"}.items():
        (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
        (tmp_path / "model.safetensors").write_bytes(b"cut short")
        with pytest.raises(InputError, match=cause):
            Encoder(str(tmp_path)).texts(["a"])


def test_the_packaged_model_notices_other_weights_under_the_hub_s_name(tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "siglip"}))
    names = "text_model.head.bias", "vision_model.head.mlp.fc2.bias"
    safetensors.numpy.save_file({name: np.ones(768, np.float32) for name in names}, tmp_path / "model.safetensors")
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda _, name: str(tmp_path / name))
    video = write_video(tmp_path / "a.mp4", [Image.new("RGB", (32, 32))] * 2, 2)
    with pytest.raises(InputError, match=f"{SIGLIP} is not the model's encoder: its weights differ"):
        visa_jax.load(cache=tmp_path).encode(video)


def test_a_download_is_announced_and_without_a_network_a_folder_is_suggested(monkeypatch, caplog):
    def unreachable(*_):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda _: type("Metadata", (), {"size": 15 * 10**8}))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_: "here")
    assert model_file(SIGLIP, "model.safetensors") == "here" and f"{SIGLIP} (1500 MB)" in caplog.text
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", unreachable)
    with pytest.raises(InputError, match="--encoder FOLDER"):
        Encoder().texts(["a"])


@pytest.mark.slow
def test_frames_and_texts_get_the_reference_implementation_s_vectors(real_data):
    import torch
    import transformers

    images = [next(frames_of(real_data / "videos" / "bottle-detection.mp4", 7))]
    images.append(Image.effect_mandelbrot((100, 300), (-2, -1, 1, 1), 50).convert("RGB"))
    texts = ["A hand picks up a Bottle.", "Un café, s'il vous plaît ☕", "three bottles " * 31]
    inputs = transformers.AutoProcessor.from_pretrained(SIGLIP)(
        images,
        [text.lower() for text in texts],
        padding="max_length",
        max_length=64,
        truncation=True,
        return_tensors="pt",
    )
    with torch.inference_mode():
        wanted = transformers.AutoModel.from_pretrained(SIGLIP)(**inputs)
    encoder = Encoder()
    np.testing.assert_allclose(encoder.texts(texts), wanted.text_embeds, atol=1e-5)
    start, end = encoder.texts(["a dog " * 40 + "a cat " * 20, "a dog " * 40 + "a car " * 20])
    assert start @ end < 0.99, "The end of a long text counts."
    # The two libraries' resizing rounds some pixels differently.
    assert (encoder.images([*map(np.asarray, images)]) * wanted.image_embeds.numpy()).sum(1).min() > 0.999
    pixels = ((inputs["pixel_values"] + 1) * 127.5).round().permute(0, 2, 3, 1).to(torch.uint8).numpy()
    np.testing.assert_allclose(encoder.images(pixels), wanted.image_embeds, atol=1e-5)
