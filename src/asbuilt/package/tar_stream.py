"""Walk a tar stream while another thread decompresses it.

tarfile takes longer over the 10,000 headers of a PyTorch package than zstd takes over its contents.
"""

import queue
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from asbuilt.binary import Chunk

_BLOCK = 512
_LONGEST_EXTENSION = 1 << 20
_CHUNKS_AHEAD = 16


class BrokenTar(Exception):
    pass


class Entry(NamedTuple):
    name: str
    kind: bytes
    size: int
    link: str


def is_tar(head: bytes) -> bool:
    with suppress(BrokenTar):
        return len(head) >= _BLOCK and _has_valid_checksum(head[:_BLOCK])
    return False


@contextmanager
def read_ahead(source: Iterator[bytes]) -> Iterator[Iterator[bytes]]:
    """Have another thread produce the chunks."""
    chunks: queue.Queue[bytes | BaseException] = queue.Queue(_CHUNKS_AHEAD)
    done = threading.Event()

    def produce() -> None:
        try:
            while not done.is_set():
                chunks.put(chunk := next(source, b""))
                if not chunk:
                    return
        except BaseException as error:
            chunks.put(error)

    def consume() -> Iterator[bytes]:
        while chunk := chunks.get():
            if isinstance(chunk, BaseException):
                raise chunk
            yield chunk

    producer = threading.Thread(target=produce, daemon=True)
    producer.start()
    try:
        yield consume()
    finally:
        done.set()
        with suppress(queue.Empty):
            while True:
                chunks.get_nowait()
        producer.join()


class TarStream:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._chunk = memoryview(b"")
        self._position = 0

    def entries(self) -> Iterator[Entry]:
        """After each, `body` yields its bytes. What is not read is passed over."""
        extended: dict[str, str] = {}
        while (header := self._take(_BLOCK)).strip(b"\0"):
            if not _has_valid_checksum(header):
                raise BrokenTar("a tar header is damaged")
            kind, size = header[156:157], _number(header[124:136])
            if kind in b"xgLK":
                extended |= self._extension(kind, size)
                continue
            prefix = _text(header[345:500]) if header[257:263] == b"ustar\0" else ""
            name = extended.get("path") or (prefix + "/" if prefix else "") + _text(header[:100])
            size = 0 if kind in b"123456" else int(extended["size"]) if extended.get("size", "").isdecimal() else size
            end = self._position + size + -size % _BLOCK
            yield Entry(name, kind, size, extended.get("linkpath") or _text(header[157:257]))
            extended = {}
            for _ in self.body(end - self._position):
                pass
        for _ in self._chunks:  # the compressor's checksum comes at the end
            pass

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
        return b"".join(self.body(size))

    def _extension(self, kind: bytes, size: int) -> dict[str, str]:
        if size > _LONGEST_EXTENSION:
            raise BrokenTar("an extended tar header is too long")
        data = self._take(size + -size % _BLOCK)[:size]
        if kind != b"x":
            return {} if kind == b"g" else {"path" if kind == b"L" else "linkpath": _text(data)}
        records = {}
        while data:
            length, _, _ = data[:20].partition(b" ")
            if not length.isdigit() or not len(length) < int(length) <= len(data):
                raise BrokenTar("an extended tar header is damaged")
            key, _, value = data[len(length) + 1 : int(length) - 1].partition(b"=")
            records[_text(key)], data = _text(value), data[int(length) :]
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
    return _number(header[148:156]) == sum(header.translate(None, b"\0")) - sum(header[148:156]) + 8 * ord(" ")
