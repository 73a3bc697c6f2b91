"""A zip archive's table of contents."""

import io
import struct
import zipfile
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import IO, NamedTuple

from asbuilt.core import limits

TOO_MANY_MEMBERS = "it has more than {} members"
_ENTRY_SIGNATURE = b"PK\x01\x02"
_ENTRY = struct.Struct("<2xBxHH4xIIIHI4xII")
_END = struct.Struct("<4s6xHIIH")
_END_64, _END_64_LENGTH = struct.Struct("<4sQ20xQQQ4sIQI"), 44
_PLAIN_LETTERS = bytes(range(ord(" "), ord("~") + 1)).replace(b"\\", b"")
_PLAIN_VERSION = 20


class PlainEntry(NamedTuple):
    """The fields of a ZipInfo that are needed to read a member."""

    filename: str
    flag_bits: int
    compress_type: int
    CRC: int
    compress_size: int
    file_size: int
    external_attr: int
    header_offset: int


ZipEntry = PlainEntry | zipfile.ZipInfo


class _Counting(io.BufferedReader):
    """The table is read in one piece, and then an object is made for each entry, however many."""

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        limits.MEMBERS.check(data.count(_ENTRY_SIGNATURE), TOO_MANY_MEMBERS)
        return data


def read_directory(path: Path) -> list[ZipEntry]:
    """Raises what zipfile does."""
    with _Counting(io.FileIO(path)) as file:
        if entries := _plain_entries(file):
            return entries
        with zipfile.ZipFile(file) as archive:
            return list(archive.infolist())


def _plain_entries(file: IO[bytes]) -> list[ZipEntry] | None:
    """A table as wheel builders write it, by column and in a tenth of zipfile's time, when no other core has work.

    None for all the rest, which is zipfile's to judge: extra fields, comments, other alphabets, damage.
    """
    table, count = _table(file)
    before, *records = table.split(_ENTRY_SIGNATURE)
    if before or not 0 < count == len(records) or min(map(len, records)) <= _ENTRY.size:
        return None
    versions, flags, methods, checksums, packed, plain, name_sizes, additions, attributes, offsets = zip(
        *map(_ENTRY.unpack_from, records), strict=True
    )
    names = tuple(map(itemgetter(slice(_ENTRY.size, None)), records))
    if max(versions) > _PLAIN_VERSION or any(additions) or tuple(map(len, names)) != name_sizes:
        return None
    if b"".join(names).translate(None, _PLAIN_LETTERS):
        return None
    rows = zip(map(bytes.decode, names), flags, methods, checksums, packed, plain, attributes, offsets, strict=True)
    return list(map(partial(tuple.__new__, PlainEntry), rows))


def _table(file: IO[bytes]) -> tuple[bytes, int]:
    """Its bytes and the number of its entries. Empty unless nothing but the end records follows it."""
    end = file.seek(0, io.SEEK_END) - _END.size
    if end < _END_64.size:
        return b"", 0
    file.seek(end - _END_64.size)
    wide, (signature, count, size, start, comment_size) = file.read(_END_64.size), _END.unpack(file.read(_END.size))
    record, length, *numbers, locator, disk, record_at, disks = _END_64.unpack(wide)
    if locator == b"PK\x06\x07":  # as with more than 65,535 members
        end, (count, size, start) = end - _END_64.size, numbers
        if (record, length, disk, record_at, disks) != (b"PK\x06\x06", _END_64_LENGTH, 0, end, 1):
            return b"", 0
    if signature != b"PK\x05\x06" or comment_size or start + size != end:
        return b"", 0
    file.seek(start)
    return file.read(size), count
