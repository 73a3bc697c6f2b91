"""The files of a package, whatever holds them, and which of them are worth reading."""

import posixpath
import re
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from asbuilt.binary import SNIFF_SIZE, Binary, Chunk, Damaged, FileSource, Source, read_binary
from asbuilt.core import limits, text
from asbuilt.core.errors import LimitError

_TEXT_AND_PICTURE_SUFFIXES = """
    .c .cc .cfg .cpp .css .csv .cu .cuh .cxx .f .f90 .gif .h .hh .hpp .htm .html .hxx .inc .ini .inl .ipp .jinja .jpg
    .js .json .md .pc .pl .pm .png .pod .proto .pxd .py .pyc .pyi .pyx .rst .svg .tcc .tcl .toml .txt .xml .yaml .yml
"""
_NEVER_BINARY = frozenset(_TEXT_AND_PICTURE_SUFFIXES.split())
_READ_AS_TEXT = re.compile(
    r"""\.dist-info/(METADATA|WHEEL|RECORD)$
    | ^info/(index\.json|paths\.json|hash_input\.json|has_prefix)$
    # Python files near the top of a package, where libraries are loaded by hand.
    | (^|site-packages/)([^/]+/){0,2}\w*(init|load|extension)\w*\.py$
    | (^|site-packages/)([^/]+/){1,2}_?(lib|ops|utils?|base|core|ffi)\.py$
    | (^|/)torch/version\.py$ | ^version\.py$
    | (^|/)include/(ATen/Config|ATen/cuda/CUDAConfig|caffe2/core/macros)\.h$""",
    re.VERBOSE,
)
_TEXT_ENDINGS = ("METADATA", "WHEEL", "RECORD", ".json", "has_prefix", ".py", "Config.h", "macros.h")
_LIBRARY_NAME = re.compile(r"(^|/)(?!\._)[^/]+\.(so(\.\d+)*|dll|pyd|dylib)$", re.IGNORECASE)
_LINKER_SCRIPT = re.compile(rb"\b(GROUP|INPUT|OUTPUT_FORMAT)\s*\(|GNU ld script")


@dataclass(frozen=True)
class Member:
    """One file. With nothing but its path set, it is of no further interest."""

    path: str
    binary: Binary | None = None
    text: str | None = None
    symlink: str | None = None
    same_as: str | None = None  # a hard link's other name
    damage: str | None = None


class Unread(NamedTuple):
    why: str
    # Unlike an I/O error, it will be the same until a file changes.
    lasts: bool = True
    is_link: bool = False

    @classmethod
    def of(cls, error: Exception) -> "Unread":
        return cls(getattr(error, "strerror", None) or str(error), isinstance(error, PermissionError))


@dataclass(frozen=True)
class Contents:
    files: frozenset[str] = frozenset()
    binaries: tuple[Binary, ...] = ()
    texts: Mapping[str, str] = field(default_factory=dict)
    symlinks: Mapping[str, str] = field(default_factory=dict)
    hard_links: Mapping[str, str] = field(default_factory=dict)
    damaged: Mapping[str, str] = field(default_factory=dict)
    # Libraries that the installer's record lists, and that are gone.
    absent: tuple[str, ...] = ()
    unread: Mapping[str, Unread] = field(default_factory=dict)


def collect(members: Iterable[Member], other_files: Iterable[str] = ()) -> Contents:
    # As when unpacking, the last of two members with one name wins.
    by_path = sorted({member.path: member for member in members}.items())
    return Contents(
        files=frozenset(other_files).union(path for path, _ in by_path),
        binaries=tuple(member.binary for _, member in by_path if member.binary),
        texts={path: member.text for path, member in by_path if member.text is not None},
        symlinks={path: member.symlink for path, member in by_path if member.symlink is not None},
        hard_links={path: member.same_as for path, member in by_path if member.same_as is not None},
        damaged={path: member.damage for path, member in by_path if member.damage},
    )


def member_path(name: str) -> str:
    name = name.replace("\\", "/")
    return posixpath.normpath(name).lstrip("/") if "./" in name or name.startswith("/") else name.rstrip("/")


def is_library_name(path: str) -> bool:
    return _LIBRARY_NAME.search(path) is not None


def is_wanted_as_text(path: str) -> bool:
    if path.endswith(".py") and path.count("/") > 2 and "site-packages/" not in path:
        return path.endswith("torch/version.py")
    if path.endswith(_TEXT_ENDINGS):
        return _READ_AS_TEXT.search(path) is not None
    return path[-6:].lower() == ".cmake"


def is_worth_reading(path: str) -> bool:
    return path[path.rfind(".") :] not in _NEVER_BINARY or (path.endswith(_TEXT_ENDINGS) and is_wanted_as_text(path))


def read_member(path: str, source: Source) -> Member:
    """Raises NotKept if `source` is a stream and the file must be read again with `read_spooled`."""
    try:
        if is_wanted_as_text(path):
            return Member(path, text=read_text(source))
        if binary := read_binary(source, path):
            return Member(path, binary, damage=binary.damage)
        head = source.read(0, SNIFF_SIZE)
    except Damaged as damage:
        return Member(path, damage=str(damage))
    except LimitError as error:
        raise error.inside(path) from None
    if is_library_name(path) and not _LINKER_SCRIPT.search(head):
        return Member(path, damage=f"it is named as a library, but {describe_non_binary(head)}")
    return Member(path)


def read_text(source: Source) -> str:
    limits.TEXT_SIZE.check(source.size, "it is a text of more than {}")
    decoded = text.decode(source.read(0, source.size))
    if len(decoded) > limits.ENTRIES.value:
        limits.ENTRIES.check(decoded.count("\n"), "it has more than {} lines")
    return decoded


def read_spooled(path: str, chunks: Iterable[Chunk]) -> Member:
    """The slow way, through a temporary copy of this one file, for a binary whose tables lie in unusual places."""
    with tempfile.TemporaryFile() as copy:
        copy.writelines(chunks)
        return read_member(path, FileSource(copy, copy.tell()))


def describe_non_binary(head: bytes) -> str:
    start = text.decode(head).lstrip().lower()
    if not head:
        return "is empty"
    if start.startswith(("<!doctype html", "<html", "<head", "<?xml")):
        return "is a web page, probably the error page of a failed download"
    if start.startswith("version https://git-lfs"):
        return "is a Git LFS pointer"
    if head.startswith(b"MZ"):
        return "has a PE header that is cut off or invalid"
    return "is in no known binary format" if b"\0" in head else "is text"
