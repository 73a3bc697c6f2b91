"""Wheels and other zip files. Members are inflated in parallel, largest first, and never written out."""

import io
import stat
import struct
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import IO

from asbuilt.binary import CHUNK_SIZE, Damaged, NotKept, StreamSource
from asbuilt.core import limits
from asbuilt.core.errors import InputError
from asbuilt.core.streams import ChunkFile, decompressed, decompression_errors
from asbuilt.package import contents
from asbuilt.package.compression import deflate, inflate, zip_lzma
from asbuilt.package.contents import Contents, Member
from asbuilt.package.limits import Allowance
from asbuilt.package.workers import Workers, read_ahead
from asbuilt.package.zip_directory import ZipEntry, read_directory

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_ENCRYPTED = 1
LONGEST_LINK = 4096
_WORTH_A_THREAD, _WORTH_TWO_THREADS = 256 << 10, 32 << 20
_STREAMS = {zipfile.ZIP_BZIP2: "bzip2", 93: "zstd"}


def is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"PK"


def is_file(entry: ZipEntry) -> bool:
    return entry.filename[-1:] not in "/\\"


def list_zip(path: Path) -> list[ZipEntry]:
    """The files of an archive that is within the limits."""
    with limits.reading(path):
        try:
            entries, size = read_directory(path), path.stat().st_size
        except (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError, OSError, struct.error) as error:
            cause = "the zip archive is cut off or damaged: it has no readable table of contents"
            raise InputError(path, cause) from error
        Allowance(size).add_zip_members(entries)
    if sum(entry.compress_size for entry in entries) > size:
        raise InputError(path, "the zip archive is damaged: its members overlap")
    entries = list(filter(is_file, entries))
    if any(entry.flag_bits & _ENCRYPTED for entry in entries):
        raise InputError(path, "the zip archive is encrypted")
    return entries


def read_zip(path: Path, entries: list[ZipEntry], workers: Workers, *, follows_links: bool) -> Contents:
    """`follows_links` is off for wheels, because pip installs a symbolic link as a text file."""
    named = {contents.member_path(entry.filename): entry for entry in entries}
    large = {name: entry.file_size for name, entry in named.items() if entry.file_size > _WORTH_A_THREAD}
    fair_share = max(sum(large.values()) // workers.threads, _WORTH_TWO_THREADS)
    allowance = Allowance(path.stat().st_size)

    def chosen(names: Iterable[str]) -> Iterator[str]:
        for name in filter(contents.is_worth_reading, names):
            workers.expect(named[name].compress_size)
            yield name

    def read(name: str) -> Member:
        entry = named[name]
        try:
            if not stat.S_ISLNK(entry.external_attr >> 16):
                member = _read_entry(path, entry, name, workers, is_longest_job=entry.file_size > fair_share)
                allowance.add_text(member.text)
                return member
            target = StreamSource(member_chunks(path, entry, workers), entry.file_size).read(0, LONGEST_LINK)
            return Member(name, symlink=target.decode(errors="replace") if follows_links else None)
        except Damaged as damage:
            return Member(name, damage=str(damage))

    largest_first, small = sorted(large, key=large.__getitem__, reverse=True), filterfalse(large.__contains__, named)
    with limits.reading(path):
        return contents.collect(workers.map_files(read, chosen(largest_first), chosen(small)), named)


def _read_entry(path: Path, entry: ZipEntry, name: str, workers: Workers, *, is_longest_job: bool) -> Member:
    """The longest job would leave a core idle, so one thread inflates it while another scans it."""
    inflated = member_chunks(path, entry, workers)
    with suppress(NotKept), read_ahead(inflated) if is_longest_job else nullcontext(inflated) as chunks:
        member = contents.read_member(name, StreamSource(chunks, entry.file_size))
        if member.binary or member.text is not None:
            for _ in chunks:  # the checksum comes at the end
                pass
        return member
    workers.expect(entry.compress_size)
    return contents.read_spooled(name, member_chunks(path, entry, workers))


def member_chunks(path: Path, entry: ZipEntry, workers: Workers | None = None) -> Iterator[bytes]:
    """Yield one member's bytes.

    zipfile would do it with zlib, through one file handle for all threads, and with no bound on bzip2's output.
    """
    checksum = size = 0
    try:
        for chunk in _unpacked(path, entry, workers):
            checksum, size = deflate.crc32(chunk, checksum), size + len(chunk)
            if size > entry.file_size:
                break
            yield chunk
    except decompression_errors() as error:
        raise Damaged(f"it cannot be decompressed: {error}") from None
    if (checksum, size) != (entry.CRC, entry.file_size):
        raise Damaged("its checksum or size differs from the one in the archive")


def _unpacked(path: Path, entry: ZipEntry, workers: Workers | None) -> Iterator[bytes]:
    packed, method = _packed(path, entry, workers), entry.compress_type
    if method == zipfile.ZIP_STORED:
        return packed
    if method == zipfile.ZIP_DEFLATED:
        return inflate(packed)
    if method == zipfile.ZIP_LZMA:
        return zip_lzma(packed)
    if method not in _STREAMS:
        raise Damaged(f"it cannot be decompressed: compression method {method} is not supported")
    return iter(partial(decompressed(ChunkFile(packed), _STREAMS[method]).read, CHUNK_SIZE), b"")


def _packed(path: Path, entry: ZipEntry, workers: Workers | None) -> Iterator[bytes]:
    block_size = CHUNK_SIZE * 2 if entry.compress_type == zipfile.ZIP_STORED else CHUNK_SIZE // 4
    with path.open("rb", buffering=0) as file:
        for block in stored_bytes(file, entry, block_size):
            if workers:
                workers.advance(len(block))
            yield block


def stored_bytes(file: IO[bytes], entry: ZipEntry, block_size: int) -> Iterator[bytes]:
    """A member as it lies in the archive, still compressed."""
    try:
        file.seek(entry.header_offset)
    except (OSError, ValueError, OverflowError):
        file.seek(0, io.SEEK_END)
    header = file.read(_LOCAL_HEADER.size)
    if len(header) < _LOCAL_HEADER.size or not header.startswith(b"PK\x03\x04"):
        raise Damaged("it is not where the archive's table of contents says")
    file.seek(sum(_LOCAL_HEADER.unpack(header)[1:]), 1)
    left = entry.compress_size
    while left and (block := file.read(min(left, block_size))):
        left -= len(block)
        yield block
