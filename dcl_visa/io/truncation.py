"""Tells from a video file's bytes that it is cut short. FFmpeg reads most such files to their end with no complaint.

A container is a chain of chunks, each of which states its length. The file is cut if the last runs past its end.
Bytes that are no chunk end the search, since whole files may carry padding or another program's notes.
"""

import functools
import re
import struct
from collections.abc import Callable
from typing import IO

_HEAD = 288  # Bytes. The longest header of a chunk is an Ogg page's.
_ASF_OBJECTS = bytes.fromhex("3026b2758e66cf11"), bytes.fromhex("3626b2758e66cf11")  # The header, and the data.
_MP4_BOXES = b"ftyp", b"styp", b"moov", b"moof", b"mdat", b"sidx", b"free", b"skip", b"wide", b"uuid", b"emsg", b"prft"
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"


def is_cut_short(file: IO[bytes], container: str) -> bool:
    """`container` is FFmpeg's name for the format. The file's position is kept."""
    check, position = _CHECKS.get(container.partition(",")[0]), file.tell()
    is_cut = check is not None and check(file, file.seek(0, 2))
    file.seek(position)
    return is_cut


def _read(file: IO[bytes], start: int, count: int = _HEAD) -> bytes:
    file.seek(max(start, 0))
    return file.read(count)


def _overruns(length: Callable[[bytes], int], file: IO[bytes], size: int) -> bool:
    """`length` gives a chunk's length from its first bytes, or 0 if they start no chunk."""
    start = 0
    while start < size and (step := length(_read(file, start))):
        start += step
    return start > size


def _mp4_box(head: bytes) -> int:
    length = int.from_bytes(head[:4]) if head[4:8] in _MP4_BOXES else 0
    return max(int.from_bytes(head[8:16]), 16) if length == 1 else length


def _asf_object(head: bytes) -> int:
    return max(int.from_bytes(head[16:24], "little"), 24) if head.startswith(_ASF_OBJECTS) else 0


def _program_stream_packet(head: bytes) -> int:
    if head.startswith(b"\0\0\1\xba"):  # A pack's header: MPEG-1's, or MPEG-2's with its stuffing.
        return 12 if head[4:5] < b"\x40" else 14 + int.from_bytes(head[13:14]) % 8
    return 6 + int.from_bytes(head[4:6]) if head.startswith(b"\0\0\1") and head[3:4] > b"\xba" else 0


def _flv_tag(head: bytes) -> int:
    if head.startswith(b"FLV"):
        return int.from_bytes(head[5:9]) + 4
    return 15 + int.from_bytes(head[1:4]) if head[0] in (8, 9, 18) and not any(head[8:11]) else 0


def _flv(file: IO[bytes], size: int) -> bool:
    stated = re.search(rb"\x00\x08filesize\x00(.{8})", _read(file, 0, 1024), re.DOTALL)
    return bool(stated and struct.unpack(">d", stated[1])[0] > size) or _overruns(_flv_tag, file, size)


def _ogg(file: IO[bytes], size: int) -> bool:
    """A stream's last page is marked as such."""
    start, is_last = 0, True
    while start < size and b"OggS".startswith((head := _read(file, start))[:4]):
        segments, is_last = int.from_bytes(head[26:27]), bool(int.from_bytes(head[5:6]) & 4)
        start += 27 + segments + sum(head[27 : 27 + segments])
    return start > size or (start == size and not is_last)


def _matroska(file: IO[bytes], size: int) -> bool:
    """A live recording leaves the lengths of its segment and clusters open, so those are entered."""
    start = 0
    while start < size and (head := _read(file, start, 12).ljust(12, b"\x80"))[0] >= 0x10:
        # The place of a number's first set bit gives its width in bytes.
        id_width = 9 - head[0].bit_length()
        width = 9 - head[id_width].bit_length()
        is_open = 2 ** (7 * width) - 1
        length = int.from_bytes(head[id_width : id_width + width]) & is_open
        start += id_width + width + (0 if length == is_open else length)
        if head.startswith(_MATROSKA_SEGMENT) and length != is_open:
            break
    return start > size


def _gif(file: IO[bytes], size: int) -> bool:
    def palette(flags: bytes) -> int:
        return 3 * 2 ** (flags[0] % 8 + 1) if flags >= b"\x80" else 0

    start = 13 + palette(_read(file, 10, 1))
    while (head := _read(file, start, 10))[:1] in (b"!", b","):  # An extension, or an image.
        start += 2 if head.startswith(b"!") else 11 + palette(head[9:])
        while length := int.from_bytes(_read(file, start, 1)):
            start += 1 + length
        start += 1
    return start > size


def _transport_stream(file: IO[bytes], size: int) -> bool:
    """Packets of 188 bytes start with a G. Camcorders put 4 bytes before each, and some receivers 16 behind."""
    tail = _read(file, size - 2048, 2048)[::-1]
    for stride, length in (188, 188), (192, 188), (204, 204):
        lasts = [place + 1 for place in range(stride) if set(tail[place::stride]) == set(b"G")]
        if lasts:
            return length not in lasts
    return False


def _motion_jpeg(file: IO[bytes], size: int) -> bool:
    """An image starts after the last one's end."""
    tail = _read(file, size - 2**22, 2**22)
    return tail.rfind(b"\xff\xd8\xff") > tail.rfind(b"\xff\xd9")


_CHECKS: dict[str, Callable[[IO[bytes], int], bool]] = {
    "asf": functools.partial(_overruns, _asf_object),
    "flv": _flv,
    "gif": _gif,
    "jpeg_pipe": _motion_jpeg,
    "matroska": _matroska,
    "mjpeg": _motion_jpeg,
    "mov": functools.partial(_overruns, _mp4_box),
    "mpeg": functools.partial(_overruns, _program_stream_packet),
    "mpegts": _transport_stream,
    "ogg": _ogg,
}
