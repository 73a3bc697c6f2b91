"""Walk a tar stream while another thread decompresses it.

tarfile takes longer over the 10,000 headers of a PyTorch package than zstd takes over its contents.
"""

import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from asbuilt.binary import Chunk
from asbuilt.package.limits import Allowance

_BLOCK = 512
_LONGEST_EXTENSION = 1 << 20
_MOST_DIGITS = 20
_REGULAR = (b"0", b"\0", b"7")
HARD_LINK, SYMLINK = b"1", b"2"


class BrokenTar(Exception):
    pass


class Entry(NamedTuple):
    name: str
    kind: bytes
    size: int
    link: str
    # The blocks before its body, and what the extended ones among them say.
    headers: bytes
    extended: Mapping[str, str]

    @property
    def is_file(self) -> bool:
        return self.kind in _REGULAR and not self.name.endswith("/")

    @property
    def is_executable(self) -> bool:
        return bool(_number(self.headers[-_BLOCK:][100:108]) & 0o111)


def is_tar(head: bytes) -> bool:
    with suppress(BrokenTar):
        return len(head) >= _BLOCK and _has_valid_checksum(head[:_BLOCK])
    return False


class TarStream:
    def __init__(self, chunks: Iterator[bytes], allowance: Allowance | None = None) -> None:
        """Without an allowance, the stream must be one that has been read within the limits before."""
        self._chunks = chunks
        self._allowance = allowance
        self._chunk = memoryview(b"")
        self._position = 0

    def entries(self) -> Iterator[Entry]:
        """After each, `body` yields its bytes. What is not read is passed over."""
        extended: dict[str, str] = {}
        before = bytearray()
        while (header := self._take(_BLOCK)).strip(b"\0"):
            if not _has_valid_checksum(header):
                raise BrokenTar("a tar header is damaged")
            kind, size = header[156:157], _number(header[124:136])
            if kind in b"xLK":
                if len(before) + size > _LONGEST_EXTENSION:
                    raise BrokenTar("an extended tar header is too long")
                before += header + (data := self._take(size + -size % _BLOCK))
                extended |= _extension(kind, data[:size])
                continue
            entry = _entry(header, size, bytes(before), extended)
            if self._allowance:
                self._allowance.add_member(entry.name, entry.size, entry.link, len(entry.headers))
            end = self._position + entry.size + -entry.size % _BLOCK
            yield entry
            extended, before = {}, bytearray()
            for _ in self.body(end - self._position):
                pass
        for chunk in self._chunks:  # the compressor's checksum comes at the end
            if self._allowance:
                self._allowance.add_bytes(len(chunk))

    def body(self, size: int) -> Iterator[Chunk]:
        while size > 0:
            if not self._chunk:
                self._chunk = memoryview(next(self._chunks, b""))
                if not self._chunk:
                    raise BrokenTar("it ends in the middle")
            part, self._chunk = self._chunk[:size], self._chunk[size:]
            size -= len(part)
            self._position += len(part)
            yield part

    def _take(self, size: int) -> bytes:
        if size <= len(self._chunk):
            part, self._chunk = self._chunk[:size], self._chunk[size:]
            self._position += size
            return part.tobytes()
        return b"".join(self.body(size))


def _entry(header: bytes, size: int, before: bytes, extended: Mapping[str, str]) -> Entry:
    kind, prefix = header[156:157], _text(header[345:500]) if header[257:263] == b"ustar\0" else ""
    name = extended.get("path") or (prefix + "/" if prefix else "") + _text(header[:100])
    if kind == b"S" or "/GNUSparseFile." in name or "GNU.sparse.size" in extended:
        raise BrokenTar(f"{name[:200]} is stored as a sparse file, which is not supported")
    if (stated := extended.get("size", "")).isdecimal():
        size = int(stated[:_MOST_DIGITS])
    link = extended.get("linkpath") or _text(header[157:257])
    return Entry(name, kind, 0 if kind in b"123456" else size, link, before + header, extended)


def _extension(kind: bytes, data: bytes) -> dict[str, str]:
    if kind != b"x":
        return {"path" if kind == b"L" else "linkpath": _text(data)}
    records, start = {}, 0
    while start < len(data):
        length, _, _ = data[start : start + _MOST_DIGITS].partition(b" ")
        if not length.isdigit() or not len(length) < int(length) <= len(data) - start:
            raise BrokenTar("an extended tar header is damaged")
        key, _, value = data[start + len(length) + 1 : start + int(length) - 1].partition(b"=")
        records[_text(key)] = _text(value)
        start += int(length)
    return records


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode("utf-8", "surrogateescape")


def _number(field: bytes) -> int:
    if field[0] == 0x80:
        return int.from_bytes(field[1:], "big")
    try:
        return abs(int(field.partition(b"\0")[0].strip() or b"0", 8))
    except ValueError:
        raise BrokenTar("a tar header is damaged") from None


def _has_valid_checksum(header: bytes) -> bool:
    # The low half of Adler-32 is the sum of up to 256 bytes, several times as fast as `sum`.
    total = (zlib.adler32(header[:148] + header[156:256], 0) & 0xFFFF) + (zlib.adler32(header[256:], 0) & 0xFFFF)
    return _number(header[148:156]) == total + 8 * ord(" ")
