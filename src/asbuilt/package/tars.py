"""Tar archives, the two of them inside a .conda file, and one walk through those or a zip."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from asbuilt.binary import CHUNK_SIZE, SNIFF_SIZE, Chunk, Damaged, NotKept, StreamSource
from asbuilt.core import limits
from asbuilt.core.errors import InputError
from asbuilt.core.streams import ChunkFile, compression_of, decompressed, decompression_errors
from asbuilt.package import contents
from asbuilt.package.contents import Contents, Member
from asbuilt.package.limits import Allowance
from asbuilt.package.tar_stream import HARD_LINK, SYMLINK, BrokenTar, TarStream
from asbuilt.package.workers import Workers, read_ahead
from asbuilt.package.zip_directory import ZipEntry
from asbuilt.package.zips import LONGEST_LINK, is_zip, list_zip, member_chunks


class Packed(NamedTuple):
    """A member of an archive. Its chunks can be read only until the next member is asked for."""

    name: str
    size: int = 0
    chunks: Iterable[Chunk] = ()
    is_executable: bool = False
    symlink: str | None = None
    same_as: str | None = None


def members_of(path: Path, allowance: Allowance | None = None, *, has_links: bool = False) -> Iterator[Packed]:
    """Of a zip, tar or .conda file. Without `has_links`, a tar's links are left out and a zip's are text files."""
    if is_zip(path) and not conda_parts(entries := list_zip(path)):
        for one in entries:
            mode, chunks = one.external_attr >> 16, member_chunks(path, one)
            if has_links and stat.S_ISLNK(mode) and one.file_size < LONGEST_LINK:
                yield Packed(one.filename, symlink=os.fsdecode(b"".join(chunks)))
            else:
                yield Packed(one.filename, one.file_size, chunks, bool(mode & 0o111))
        return
    for tar in each_tar(path, allowance):
        for entry in tar.entries():
            if entry.is_file:
                yield Packed(entry.name, entry.size, tar.body(entry.size), entry.is_executable)
            elif has_links and entry.kind == SYMLINK:
                yield Packed(entry.name, symlink=entry.link)
            elif has_links and entry.kind == HARD_LINK:
                yield Packed(entry.name, is_executable=entry.is_executable, same_as=entry.link)


def read_tar(path: Path, compression: str | None, workers: Workers) -> Contents:
    def chunks() -> Iterator[bytes]:
        workers.expect(path.stat().st_size)
        for chunk in _file_chunks(path):
            workers.advance(len(chunk))
            yield chunk

    return contents.collect(*_read(path, chunks, compression, Allowance(path.stat().st_size)))


def _file_chunks(path: Path) -> Iterator[bytes]:
    with path.open("rb", buffering=0) as file:
        yield from iter(partial(file.read, 2 * CHUNK_SIZE), b"")


def conda_parts(entries: list[ZipEntry]) -> list[ZipEntry]:
    return [e for e in entries if e.filename.startswith(("info-", "pkg-")) and e.filename.endswith(".tar.zst")]


def read_conda(path: Path, parts: list[ZipEntry], workers: Workers) -> Contents:
    def chunks(part: ZipEntry) -> Iterator[bytes]:
        workers.expect(part.compress_size)
        return member_chunks(path, part, workers)

    if sorted(part.filename.partition("-")[0] for part in parts) != ["info", "pkg"]:
        raise InputError(path, "a .conda file needs one info-*.tar.zst and one pkg-*.tar.zst")
    members, others, allowance = [], [], Allowance(path.stat().st_size)
    for part in sorted(parts, key=lambda part: -part.file_size):
        read, passed_over = _read(path, partial(chunks, part), "zstd", allowance)
        members += read
        others += passed_over
    return contents.collect(members, others)


def each_tar(path: Path, allowance: Allowance | None = None) -> Iterator[TarStream]:
    """A tar archive, or the two in a .conda file."""
    allowance = allowance or Allowance(path.stat().st_size)
    with path.open("rb") as file:
        head = file.read(SNIFF_SIZE)
    streams = [(_file_chunks(path), compression_of(head))]
    if head.startswith(b"PK"):
        streams = [(member_chunks(path, part), "zstd") for part in conda_parts(list_zip(path))]
    for chunks, compression in streams:
        with opened(chunks, compression, allowance) as tar:
            yield tar


@contextmanager
def opened(
    chunks: Iterator[bytes], compression: str | None, allowance: Allowance | None = None, ending: bytes = b""
) -> Iterator[TarStream]:
    """Decompression is the slowest stage, so it gets a thread that does nothing else. `ending` follows the data."""
    with read_ahead(chunks) as packed:
        stream = decompressed(ChunkFile(packed), compression)
        with read_ahead(iter(partial(stream.read, 2 * CHUNK_SIZE), b"")) as plain:
            yield TarStream(chain(plain, [ending]), allowance)


@contextmanager
def refusing_damage(path: Path) -> Iterator[None]:
    damage: tuple[type[Exception], ...] = (*decompression_errors(), BrokenTar, Damaged)
    try:
        with limits.reading(path):
            yield
    except damage as error:
        if isinstance(error, OSError) and error.errno:  # the system's, such as a full disk, and not a decompressor's
            raise
        raise InputError(path, f"the archive is cut off or damaged: {error}") from None


def _read(
    path: Path, chunks: Callable[[], Iterator[bytes]], compression: str | None, allowance: Allowance
) -> tuple[list[Member], list[str]]:
    """Return the members that were read, and the names of the others."""
    with refusing_damage(path):
        with opened(chunks(), compression, allowance) as tar:
            members, others, again = _first_pass(tar, allowance)
        if again:
            with opened(chunks(), compression) as tar:
                for entry in tar.entries():
                    if (name := contents.member_path(entry.name)) in again and entry.is_file:
                        members.append(contents.read_spooled(name, tar.body(entry.size)))
    return members, others


def _first_pass(tar: TarStream, allowance: Allowance) -> tuple[list[Member], list[str], set[str]]:
    members, others, again = [], [], set()
    for entry in tar.entries():
        name = contents.member_path(entry.name)
        if entry.kind == SYMLINK:
            members.append(Member(name, symlink=entry.link))
        elif entry.kind == HARD_LINK:
            members.append(Member(name, same_as=contents.member_path(entry.link)))
        elif not entry.is_file:
            continue
        elif not contents.is_worth_reading(name):
            others.append(name)
        else:
            try:
                members.append(contents.read_member(name, StreamSource(_guarded(tar, entry.size), entry.size)))
                allowance.add_text(members[-1].text)
            except NotKept:
                again.add(name)
    return members, others, again


def _guarded(tar: TarStream, size: int) -> Iterator[bytes | memoryview]:
    """Damage to the stream is the whole archive's, and must not pass for one member's."""
    try:
        yield from tar.body(size)
    except Damaged as damage:
        raise BrokenTar(damage) from None
