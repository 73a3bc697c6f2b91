"""Wheels and other zip files. Members are inflated in parallel, largest first, and never written out."""

import stat
import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from asbuilt.binary import CHUNK_SIZE, Damaged, NotKept, StreamSource
from asbuilt.errors import InputError
from asbuilt.package import contents
from asbuilt.package.compression import DECOMPRESSION_ERRORS, deflate, inflate
from asbuilt.package.contents import Contents, Member
from asbuilt.package.workers import Workers

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_ENCRYPTED = 1
_LONGEST_LINK = 4096


def list_zip(path: Path) -> list[zipfile.ZipInfo]:
    try:
        with zipfile.ZipFile(path) as archive:
            entries = [entry for entry in archive.infolist() if entry.filename[-1:] not in "/\\"]
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError, struct.error) as error:
        raise InputError(path, "the zip archive is cut off or damaged: it has no readable table of contents") from error
    if any(entry.flag_bits & _ENCRYPTED for entry in entries):
        raise InputError(path, "the zip archive is encrypted")
    return entries


def read_zip(path: Path, entries: list[zipfile.ZipInfo], workers: Workers, *, follows_links: bool) -> Contents:
    """`follows_links` is off for wheels, because pip installs a symbolic link as a text file."""
    named = {contents.member_path(entry.filename): entry for entry in entries}

    def chosen() -> Iterator[str]:
        for name in filter(contents.is_worth_reading, sorted(named, key=lambda name: -named[name].file_size)):
            workers.expect(named[name].compress_size)
            yield name

    def read(name: str) -> Member:
        entry = named[name]
        try:
            if not stat.S_ISLNK(entry.external_attr >> 16):
                return _read_entry(path, entry, name, workers)
            target = StreamSource(member_chunks(path, entry, workers), entry.file_size).read(0, _LONGEST_LINK)
            return Member(name, symlink=target.decode(errors="replace") if follows_links else None)
        except Damaged as damage:
            return Member(name, damage=str(damage))

    return contents.collect(workers.map_files(read, chosen()), named)


def _read_entry(path: Path, entry: zipfile.ZipInfo, name: str, workers: Workers) -> Member:
    chunks = member_chunks(path, entry, workers)
    try:
        member = contents.read_member(name, StreamSource(chunks, entry.file_size))
    except NotKept:
        workers.expect(entry.compress_size)
        return contents.read_spooled(name, member_chunks(path, entry, workers))
    if member.binary or member.text is not None:
        for _ in chunks:  # the checksum comes at the end
            pass
    return member


def member_chunks(path: Path, entry: zipfile.ZipInfo, workers: Workers) -> Iterator[bytes]:
    """Yield one member's bytes. zipfile would do it with zlib, and through one file handle for all threads."""
    checksum = size = 0
    try:
        for chunk in _unpacked(path, entry, workers):
            checksum, size = deflate.crc32(chunk, checksum), size + len(chunk)
            if size > entry.file_size:
                break
            yield chunk
    except (*DECOMPRESSION_ERRORS, zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise Damaged(f"it cannot be decompressed: {error}") from None
    if (checksum, size) != (entry.CRC, entry.file_size):
        raise Damaged("its checksum or size differs from the one in the archive")


def _unpacked(path: Path, entry: zipfile.ZipInfo, workers: Workers) -> Iterator[bytes]:
    if entry.compress_type == zipfile.ZIP_STORED:
        yield from _packed(path, entry, workers)
    elif entry.compress_type == zipfile.ZIP_DEFLATED:
        yield from inflate(_packed(path, entry, workers))
    else:
        with zipfile.ZipFile(path) as archive, archive.open(entry) as member:
            yield from iter(lambda: member.read(CHUNK_SIZE), b"")


def _packed(path: Path, entry: zipfile.ZipInfo, workers: Workers) -> Iterator[bytes]:
    block_size = CHUNK_SIZE * 2 if entry.compress_type == zipfile.ZIP_STORED else CHUNK_SIZE // 4
    with path.open("rb", buffering=0) as file:
        for block in stored_bytes(file, entry, block_size):
            workers.advance(len(block))
            yield block


def stored_bytes(file: IO[bytes], entry: zipfile.ZipInfo, block_size: int) -> Iterator[bytes]:
    """A member as it lies in the archive, still compressed."""
    file.seek(entry.header_offset)
    header = file.read(_LOCAL_HEADER.size)
    if len(header) < _LOCAL_HEADER.size or not header.startswith(b"PK\x03\x04"):
        raise Damaged("it is not where the archive's table of contents says")
    file.seek(sum(_LOCAL_HEADER.unpack(header)[1:]), 1)
    left = entry.compress_size
    while left and (block := file.read(min(left, block_size))):
        left -= len(block)
        yield block
