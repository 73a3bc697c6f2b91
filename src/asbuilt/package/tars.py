"""Tar archives, and the two of them inside a .conda file."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from asbuilt.binary import CHUNK_SIZE, Damaged, NotKept, StreamSource
from asbuilt.errors import InputError
from asbuilt.package import contents
from asbuilt.package.compression import DECOMPRESSION_ERRORS, decompressed
from asbuilt.package.contents import Contents, Member
from asbuilt.package.tar_stream import BrokenTar, TarStream, read_ahead
from asbuilt.package.workers import Workers
from asbuilt.package.zips import member_chunks

_REGULAR, _HARD_LINK, _SYMLINK = (b"0", b"\0", b"7"), b"1", b"2"
_SPARSE = b"S"


class _ChunkFile:
    """The `read` method that decompressors want, over chunks."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._chunk = b""
        self._offset = 0

    def read(self, size: int) -> bytes:
        if self._offset >= len(self._chunk):
            self._chunk, self._offset = next(self._chunks, b""), 0
        self._offset += size
        return self._chunk[self._offset - size : self._offset]

    def readinto(self, buffer: memoryview) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


def read_tar(path: Path, compression: str | None, workers: Workers) -> Contents:
    def chunks() -> Iterator[bytes]:
        workers.expect(path.stat().st_size)
        with path.open("rb", buffering=0) as file:
            while chunk := file.read(2 * CHUNK_SIZE):
                workers.advance(len(chunk))
                yield chunk

    return contents.collect(*_read(path, chunks, compression))


def conda_parts(entries: list[zipfile.ZipInfo]) -> list[zipfile.ZipInfo]:
    return [e for e in entries if e.filename.startswith(("info-", "pkg-")) and e.filename.endswith(".tar.zst")]


def read_conda(path: Path, parts: list[zipfile.ZipInfo], workers: Workers) -> Contents:
    def chunks(part: zipfile.ZipInfo) -> Iterator[bytes]:
        workers.expect(part.compress_size)
        return member_chunks(path, part, workers)

    if sorted(part.filename.partition("-")[0] for part in parts) != ["info", "pkg"]:
        raise InputError(path, "a .conda file needs one info-*.tar.zst and one pkg-*.tar.zst")
    members, others = [], []
    for part in sorted(parts, key=lambda part: -part.file_size):
        read, passed_over = _read(path, partial(chunks, part), "zstd")
        members += read
        others += passed_over
    return contents.collect(members, others)


@contextmanager
def _opened(chunks: Iterator[bytes], compression: str | None) -> Iterator[TarStream]:
    """Decompression is the slowest stage, so it gets a thread that does nothing else."""
    with read_ahead(chunks) as packed:
        stream = decompressed(_ChunkFile(packed), compression)
        with read_ahead(iter(partial(stream.read, 2 * CHUNK_SIZE), b"")) as plain:
            yield TarStream(plain)


def _read(path: Path, chunks: Callable[[], Iterator[bytes]], compression: str | None) -> tuple[list[Member], list[str]]:
    """Return the members that were read, and the names of the others."""
    members: list[Member] = []
    others: list[str] = []
    again: set[str] = set()
    try:
        with _opened(chunks(), compression) as tar:
            _first_pass(tar, members, others, again)
        if again:
            with _opened(chunks(), compression) as tar:
                for entry in tar.entries():
                    if (name := contents.member_path(entry.name)) in again and entry.kind in _REGULAR:
                        members.append(contents.read_spooled(name, tar.body(entry.size)))
    except (*DECOMPRESSION_ERRORS, BrokenTar, Damaged) as error:
        raise InputError(path, f"the archive is cut off or damaged: {error}") from None
    return members, others


def _first_pass(tar: TarStream, members: list[Member], others: list[str], again: set[str]) -> None:
    for entry in tar.entries():
        name = contents.member_path(entry.name)
        if entry.kind == _SYMLINK:
            members.append(Member(name, symlink=entry.link))
        elif entry.kind == _HARD_LINK:
            members.append(Member(name, same_as=contents.member_path(entry.link)))
        elif entry.kind == _SPARSE or "/GNUSparseFile." in entry.name:
            raise BrokenTar(f"{name} is stored as a sparse file, which is not supported")
        elif entry.kind not in _REGULAR or entry.name.endswith("/"):
            continue
        elif not contents.is_worth_reading(name):
            others.append(name)
        else:
            try:
                members.append(contents.read_member(name, StreamSource(_guarded(tar, entry.size), entry.size)))
            except NotKept:
                again.add(name)


def _guarded(tar: TarStream, size: int) -> Iterator[bytes | memoryview]:
    """Damage to the stream is the whole archive's, and must not pass for one member's."""
    try:
        yield from tar.body(size)
    except Damaged as damage:
        raise BrokenTar(damage) from None
