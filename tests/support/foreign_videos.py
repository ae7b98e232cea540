"""Frames of videos that are unlike CLEVRER's, by their time."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from video_files import write_video


def street(time):
    """People on asphalt that has the colour of CLEVRER's floor."""
    image = Image.fromarray(np.random.default_rng(0).normal(130, 4, (320, 480)).astype(np.uint8)).convert("RGB")
    draw = ImageDraw.Draw(image)
    for x, y, coat in ((60 + 30 * time, 90, "navy"), (400 - 30 * time, 200, "brown")):
        draw.ellipse((x - 7, y - 16, x + 7, y), "tan")
        draw.rectangle((x - 11, y, x + 11, y + 35), coat)
        draw.line((x - 12, y + 70, x, y + 30, x + 12, y + 70), "black", 7)
    return image


def discs(time):
    image = Image.new("RGB", (480, 320), (30, 120, 50))
    for y, color in ((90, "red"), (200, "yellow")):
        ImageDraw.Draw(image).circle((100 + 4 * time, y), 15, color)
    return image


def slide(time):
    image = Image.new("RGB", (480, 320), (130, 130, 130))
    ImageDraw.Draw(image).text((40, 60), "Results\n- sales are up", "yellow", ImageFont.load_default(30))
    return image


def noise(time):
    return Image.fromarray(np.random.default_rng(time).integers(256, size=(320, 480, 3), dtype=np.uint8))


def clip(path, picture, length=8):
    return write_video(path, map(picture, range(length)))
