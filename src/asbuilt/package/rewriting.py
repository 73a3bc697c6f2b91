"""Copy an archive with some members replaced. Nothing is unpacked under a name that the archive chooses."""

import copy
import io
import shutil
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, cast

from asbuilt.binary import CHUNK_SIZE, SNIFF_SIZE
from asbuilt.package import tars, zips
from asbuilt.package.compression import compressed, compression_of, decompressed
from asbuilt.package.contents import member_path

_HAS_DATA_DESCRIPTOR = 0x08


def extract(archive: Path, is_wanted: Callable[[str], bool], scratch: Path) -> dict[str, Path]:
    """Copy the wanted members to numbered files in `scratch`."""
    copies = {}
    for number, (name, open_member) in enumerate(_members(archive)):
        if is_wanted(name):
            copies[name] = scratch / str(number)
            with open_member() as source, copies[name].open("wb") as target:
                shutil.copyfileobj(source, target, CHUNK_SIZE)
    return copies


def rewrite(archive: Path, replacements: Mapping[str, Path], output: IO[bytes]) -> None:
    if _head(archive)[:2] != b"PK":
        with archive.open("rb") as source:
            _rewrite_tar(source, compression_of(_head(archive)), replacements, output)
        return
    with zipfile.ZipFile(archive) as old, zipfile.ZipFile(output, "w") as new, archive.open("rb") as raw:
        new.comment = old.comment
        parts = tars.conda_parts(old.infolist())
        for entry in old.infolist():
            if entry in parts:
                with old.open(entry) as part, tempfile.TemporaryFile() as rewritten:
                    _rewrite_tar(part, "zstd", replacements, rewritten)
                    _write_member(new, entry, rewritten)
            elif (name := member_path(entry.filename)) in replacements and not entry.is_dir():
                with replacements[name].open("rb") as replacement:
                    _write_member(new, entry, replacement)
            else:
                _copy_compressed(raw, entry, new)


def _head(archive: Path) -> bytes:
    with archive.open("rb") as file:
        return file.read(SNIFF_SIZE)


def _members(archive: Path) -> Iterator[tuple[str, Callable[[], IO[bytes]]]]:
    with ExitStack() as stack:
        if _head(archive)[:2] == b"PK":
            outer = stack.enter_context(zipfile.ZipFile(archive))
            streams = [(stack.enter_context(outer.open(part)), "zstd") for part in tars.conda_parts(outer.infolist())]
            for entry in [] if streams else outer.infolist():
                yield member_path(entry.filename), lambda entry=entry: outer.open(entry)  # type: ignore[misc]
        else:
            streams = [(stack.enter_context(archive.open("rb")), compression_of(_head(archive)) or "")]
        for stream, compression in streams:
            with _reading_tar(stream, compression) as tar:
                for member in filter(tarfile.TarInfo.isfile, tar):
                    yield member_path(member.name), lambda: cast(IO[bytes], tar.extractfile(member))  # noqa: B023


@contextmanager
def _reading_tar(source: IO[bytes], compression: str | None) -> Iterator[tarfile.TarFile]:
    with tarfile.open(fileobj=decompressed(source, compression), mode="r|", bufsize=64 << 10) as tar:
        yield tar


def _rewrite_tar(
    source: IO[bytes], compression: str | None, replacements: Mapping[str, Path], output: IO[bytes]
) -> None:
    with (
        _reading_tar(source, compression) as old,
        compressed(output, compression) as packed,
        tarfile.open(fileobj=packed, mode="w|", bufsize=64 << 10) as new,
    ):
        for member in old:
            replacement = replacements.get(member_path(member.name)) if member.isfile() else None
            if replacement is None:
                new.addfile(member, old.extractfile(member) if member.isfile() else None)
                continue
            resized = copy.copy(member)
            resized.size = replacement.stat().st_size
            resized.pax_headers = {key: value for key, value in member.pax_headers.items() if key != "size"}
            with replacement.open("rb") as data:
                new.addfile(resized, data)


def _like(entry: zipfile.ZipInfo) -> zipfile.ZipInfo:
    twin = zipfile.ZipInfo(entry.filename, entry.date_time)
    for name in ("compress_type", "comment", "create_system", "external_attr", "internal_attr"):
        setattr(twin, name, getattr(entry, name))
    return twin


def _write_member(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, data: IO[bytes]) -> None:
    twin = _like(entry)
    twin.file_size = data.seek(0, io.SEEK_END)
    data.seek(0)
    with archive.open(twin, "w") as member:
        shutil.copyfileobj(data, member, CHUNK_SIZE)


def _copy_compressed(raw: IO[bytes], entry: zipfile.ZipInfo, archive: zipfile.ZipFile) -> None:
    """zipfile has no call for this, and compressing a PyTorch wheel again takes a minute."""
    twin, writer = _like(entry), cast(Any, archive)
    twin.CRC, twin.file_size, twin.compress_size = entry.CRC, entry.file_size, entry.compress_size
    twin.flag_bits = entry.flag_bits & ~_HAS_DATA_DESCRIPTOR
    twin.header_offset = writer.fp.tell()
    writer.fp.write(twin.FileHeader(zip64=max(twin.file_size, twin.compress_size) > zipfile.ZIP64_LIMIT))
    writer.fp.writelines(zips.stored_bytes(raw, entry, CHUNK_SIZE))
    writer.start_dir = writer.fp.tell()
    archive.filelist.append(twin)
