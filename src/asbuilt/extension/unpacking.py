"""Install wheels and conda packages into a scratch prefix, as pip and conda would.

Links are made last, so that nothing is ever written through one, and none may lead out of the prefix.
"""

import os
import re
import shlex
import shutil
import stat
import tarfile
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from asbuilt.binary import CHUNK_SIZE, SNIFF_SIZE, Damaged
from asbuilt.errors import InputError
from asbuilt.package import Workers, metadata, tars, zips
from asbuilt.package.compression import DECOMPRESSION_ERRORS, compression_of, decompressed
from asbuilt.package.tar_stream import is_tar
from asbuilt.text import decode

_RECORDS = ("info/index.json", "info/paths.json", "info/has_prefix")
_WHEEL_DATA = re.compile(r"[^/]+\.data/(\w+)/(.*)")
_LONGEST_LINK = 4096


@dataclass(frozen=True)
class _Entry:
    name: str
    chunks: Iterable[bytes] = ()
    is_executable: bool = False
    symlink: str | None = None
    same_as: str | None = None


def unpack(archives: Sequence[Path], prefix: Path) -> None:
    """Where two archives hold the same file, the earlier one's is kept."""
    prefix.mkdir(parents=True)
    prefix = prefix.resolve()
    links: dict[Path, tuple[str, Path]] = {}
    for archive in reversed(archives):
        try:
            _install(archive, prefix, links)
        except (*DECOMPRESSION_ERRORS, Damaged, tarfile.TarError, zipfile.BadZipFile, ValueError) as error:
            why = getattr(error, "strerror", None) or f"the archive is cut off or damaged: {error}"
            raise InputError(archive, f"cannot unpack it: {why}") from None
    _make_links(links, prefix)


def _install(archive: Path, prefix: Path, links: dict[Path, tuple[str, Path]]) -> None:
    is_wheel = archive.suffix.lower() == ".whl"
    records: dict[str, str] = {}

    def place(name: str) -> Path:
        parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
        if ".." in parts or not parts or name.startswith(("/", "\\")) or re.match(r"[A-Za-z]:", name):
            raise InputError(archive, f"its member {name} would lie outside the folder that it is unpacked in")
        return prefix / (_wheel_place("/".join(parts)) if is_wheel else "/".join(parts))

    for entry in _entries(archive, is_wheel):
        path = place(entry.name)
        name = path.relative_to(prefix).as_posix()
        if name in _RECORDS:
            records[name] = decode(b"".join(entry.chunks))
        elif name.startswith("info/"):
            continue
        elif entry.symlink is not None:
            links[path] = entry.symlink, archive
        else:
            links.pop(path, None)
            path.parent.mkdir(parents=True, exist_ok=True)
            if entry.same_as is None:
                with path.open("wb") as file:
                    file.writelines(entry.chunks)
            elif place(entry.same_as) != path:
                shutil.copyfile(place(entry.same_as), path)
            if entry.is_executable:
                path.chmod(0o755)
    binary = _binary_mode_files(records, archive)
    for name, placeholder in metadata.conda_placeholders(records, archive).items():
        if (path := place(name)).is_file():
            _relocate(path, placeholder.encode(), os.fsencode(prefix), name in binary, archive)
    if _RECORDS[0] in records:
        (prefix / "conda-meta").mkdir(exist_ok=True)


def _wheel_place(name: str) -> str:
    data = _WHEEL_DATA.fullmatch(name)
    if data is None:
        return f"site-packages/{name}"
    return {"scripts": "bin/", "data": "", "headers": "include/"}.get(data[1], "site-packages/") + data[2]


def _entries(archive: Path, is_wheel: bool) -> Iterator[_Entry]:
    if archive.exists() and not archive.is_file():
        raise InputError(archive, "it is neither a regular file nor a folder")
    with archive.open("rb") as file:
        head = file.read(SNIFF_SIZE)
        file.seek(0)
        if not head.startswith(b"PK"):
            if not (compression_of(head) or is_tar(head)):
                raise InputError(archive, "it is not a wheel, a conda package, an archive or a folder")
            yield from _tar_entries(file, compression_of(head))
            return
    members = zips.list_zip(archive)
    if parts := tars.conda_parts(members):
        with zipfile.ZipFile(archive) as outer:
            for part in parts:
                with outer.open(part) as stream:
                    yield from _tar_entries(stream, "zstd")
        return
    with Workers(None) as workers:
        for member in members:
            mode, chunks = member.external_attr >> 16, zips.member_chunks(archive, member, workers)
            # pip installs a link as a text file.
            if stat.S_ISLNK(mode) and not is_wheel and member.file_size < _LONGEST_LINK:
                yield _Entry(member.filename, symlink=os.fsdecode(b"".join(chunks)))
            else:
                yield _Entry(member.filename, chunks, bool(mode & 0o111))


def _tar_entries(stream: object, compression: str | None) -> Iterator[_Entry]:
    with tarfile.open(fileobj=decompressed(stream, compression), mode="r|", bufsize=64 << 10) as tar:
        for member in tar:
            is_executable = bool(member.mode & 0o111)
            if member.issym():
                yield _Entry(member.name, symlink=member.linkname)
            elif member.islnk():
                yield _Entry(member.name, (), is_executable, same_as=member.linkname)
            elif member.isfile() and (body := tar.extractfile(member)):
                yield _Entry(member.name, iter(partial(body.read, CHUNK_SIZE), b""), is_executable)


def _binary_mode_files(records: dict[str, str], archive: Path) -> set[str]:
    paths = metadata.load_record(records.get("info/paths.json", "{}"), archive, "info/paths.json").get("paths")
    entries = [entry for entry in paths if isinstance(entry, dict)] if isinstance(paths, list) else []
    lines = [shlex.split(line) for line in records.get("info/has_prefix", "").splitlines() if " binary " in line]
    return {str(e.get("_path")) for e in entries if e.get("file_mode") == "binary"} | {words[-1] for words in lines}


def _relocate(path: Path, placeholder: bytes, prefix: bytes, is_binary: bool, archive: Path) -> None:
    data = path.read_bytes()
    if not is_binary:
        path.write_bytes(data.replace(placeholder, prefix))
        return
    if len(prefix) > len(placeholder):
        why = f"the prefix recorded in {path.name} is shorter than the scratch folder's path; set TMPDIR to a short one"
        raise InputError(archive, why)

    def padded(string: re.Match[bytes]) -> bytes:
        return string[0].replace(placeholder, prefix).ljust(len(string[0]), b"\0")

    path.write_bytes(re.sub(re.escape(placeholder) + rb"[^\0]*", padded, data))


def _make_links(links: dict[Path, tuple[str, Path]], prefix: Path) -> None:
    def check(path: Path, link: Path) -> None:
        if not Path(os.path.realpath(path)).is_relative_to(prefix):
            target, archive = links[link]
            raise InputError(archive, f"its link {link.relative_to(prefix)} leads out of the package, to {target}")

    for link, (target, archive) in links.items():
        check(link.parent, link)
        check(link.parent / target, link)
        if os.path.isdir(link):
            continue
        try:
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(target)
        except OSError as error:
            raise InputError(archive, f"cannot make its link {link.relative_to(prefix)}: {error.strerror}") from None
    # A later link can change where an earlier one leads.
    for link in links:
        check(link, link)
