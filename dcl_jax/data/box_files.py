"""Users' own boxes for one video, as labelling tools and trackers write them: COCO JSON, MOT text or a table."""

import re
from pathlib import PurePath
from typing import Annotated, Any, NamedTuple

from pydantic import AliasChoices, AliasPath, BaseModel, Field

from dcl_visa.io import files
from dcl_visa.io.problems import malformed
from dcl_visa.io.schema import Id, Integer, Number, Text, validate
from dcl_visa.io.tables import Row, read_content, read_headless, read_table

_COLUMNS = {
    "frame": ("frame_id", "frame_index", "frame_number"),
    "id": ("track", "track_id", "object_id"),
    "left": ("x", "x1", "xmin", "bb_left"),
    "top": ("y", "y1", "ymin", "bb_top"),
    "right": ("x2", "xmax"),
    "bottom": ("y2", "ymax"),
    "width": ("w", "bb_width"),
    "height": ("h", "bb_height"),
    "score": ("conf", "confidence"),
}
_MOT = ["frame", "id", "left", "top", "width", "height", "score", "?x", "?y", "?z"]
_Positive = Annotated[Number, Field(gt=0)]


class Box(NamedTuple):
    frame: int  # As the file numbers it.
    corners: tuple[float, ...]  # Left, top, right and bottom, in pixels.
    score: float
    track: int | None
    where: str
    size: tuple[float, float] | None = None  # Of the image, if the file states it.


class BoxFile(NamedTuple):
    boxes: list[Box]
    frames: set[int]  # Those that were labelled, even if with no box.
    first: int | None  # The number of the video's first frame, if the format fixes it.


class _Image(BaseModel):
    id: Id
    file_name: Text = ""
    frame: Annotated[Integer | None, Field(validation_alias=AliasChoices("frame_id", "frame_index"))] = None
    video_id: Id = ""
    width: _Positive | None = None
    height: _Positive | None = None


class _Annotation(BaseModel):
    image_id: Id
    bbox: tuple[Number, Number, Number, Number]
    score: Number = 1.0
    track: Annotated[
        Integer | None,
        Field(validation_alias=AliasChoices("track_id", "instance_id", AliasPath("attributes", "track_id"))),
    ] = None


class _Coco(BaseModel):
    images: list[_Image]
    annotations: list[_Annotation]


def read_box_file(path: files.PathLike) -> BoxFile:
    """The format is told by the content."""
    content = read_content(path)
    text = content if isinstance(content, str) else ""
    if re.match(r"\s*[{\[]", text):
        return _coco(files.parse_json(text, path), str(path))
    if (rows := read_table(content, path, _COLUMNS, ("frame", "left", "top"))) is not None:
        boxes, first = [_box(row) for row in rows], None
    elif (rows := read_headless(_with_commas(text) or content, path, _MOT, _MOT[:2])) is not None:
        # Its confidence has no fixed range, and 0 marks a box to ignore.
        boxes, first = [_in_range(box) for box in map(_box, rows) if box.score], 1
    else:
        raise malformed(str(path), "expected COCO JSON, MOT text, or a table with frame, left, top, width and height")
    return BoxFile(boxes, {box.frame for box in boxes}, first)


def _with_commas(text: str) -> str:
    """Some trackers put spaces between the numbers."""
    return text if re.search("[,;\t]", text) else re.sub(r"(?<=\S) +(?=\S)", ",", text)


def _in_range(box: Box) -> Box:
    return box._replace(score=box.score if 0 <= box.score <= 1 else 1.0)


def _box(row: Row) -> Box:
    def number(column: str, default: str | None = None) -> float:
        if not (value := row.number(column, default)).is_integer() and column in ("frame", "id"):
            raise malformed(row.where, f"'{column}' must be a whole number, not {value:g}")
        return value

    left, top = number("left"), number("top")
    right = number("right") if "right" in row.header else left + number("width")
    bottom = number("bottom") if "bottom" in row.header else top + number("height")
    track = int(number("id", "-1"))
    return Box(int(number("frame")), (left, top, right, bottom), number("score", "1"), _track(track), row.where)


def _track(number: int | None) -> int | None:
    return None if number is None or number < 0 else number


def _coco(document: Any, where: str) -> BoxFile:
    if isinstance(document, list):  # A detector's results, whose images are known only by their ids.
        annotations = validate(list[_Annotation], document, where)
        images = {annotation.image_id: _Image(id=annotation.image_id) for annotation in annotations}
    else:
        coco = validate(_Coco, document, where)
        annotations, images = coco.annotations, {image.id: image for image in coco.images}
    frames = {name: _frame(image, where) for name, image in images.items()}
    if len({image.video_id for image in images.values()}) > 1 or len(set(frames.values())) < len(frames):
        raise malformed(where, "its images are not the frames of one video, each with a number of its own")
    boxes = []
    for number, annotation in enumerate(annotations, 1):
        if (image := images.get(annotation.image_id)) is None:
            raise malformed(f"{where}, annotation {number}", f"there is no image {annotation.image_id}")
        left, top, width, height = annotation.bbox
        size = (image.width, image.height) if image.width and image.height else None
        found = (left, top, left + width, top + height), annotation.score, _track(annotation.track)
        boxes.append(Box(frames[image.id], *found, f"{where}, annotation {number}", size))
    return BoxFile(boxes, set(frames.values()), None)


def _frame(image: _Image, where: str) -> int:
    if image.frame is not None:
        return image.frame
    if not (numbers := re.findall(r"\d{1,9}", PurePath(image.file_name).stem or image.id, re.ASCII)):
        raise malformed(f"{where}, image {image.id}", "it needs a 'frame_id', or a frame's number in its 'file_name'")
    return int(numbers[-1])
