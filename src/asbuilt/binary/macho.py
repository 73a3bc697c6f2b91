"""Facts from a macOS binary, thin or universal.

Uses macholib's structures but not its MachO class, which opens a path and reads every section.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from macholib import mach_o
from macholib.ptypes import sizeof

from asbuilt.binary.facts import Binary, Kind, Layout, Linkage
from asbuilt.binary.source import CHUNK_SIZE, Damaged, Source, read_exactly, require_inside
from asbuilt.binary.symbols import to_text
from asbuilt.core import limits
from asbuilt.target import Version

_CPUS = {7: "i686", 12: "arm", 18: "ppc", 0x1000007: "x86_64", 0x100000C: "aarch64", 0x1000012: "ppc64"}
_KINDS = {mach_o.MH_EXECUTE: Kind.PROGRAM, mach_o.MH_DYLIB: Kind.LIBRARY, mach_o.MH_BUNDLE: Kind.LIBRARY}
_HEADERS = {
    b"\xce\xfa\xed\xfe": (mach_o.mach_header, "<"),
    b"\xcf\xfa\xed\xfe": (mach_o.mach_header_64, "<"),
    b"\xfe\xed\xfa\xce": (mach_o.mach_header, ">"),
    b"\xfe\xed\xfa\xcf": (mach_o.mach_header_64, ">"),
}
_SLICE_ENTRIES = {b"\xca\xfe\xba\xbe": mach_o.fat_arch, b"\xca\xfe\xba\xbf": mach_o.fat_arch64}
_NEEDS = (mach_o.LC_LOAD_DYLIB, mach_o.LC_REEXPORT_DYLIB, mach_o.LC_LOAD_UPWARD_DYLIB)
_MAY_USE = (mach_o.LC_LOAD_WEAK_DYLIB, mach_o.LC_LAZY_LOAD_DYLIB)
_UNIQUE = {mach_o.LC_RPATH: "LC_RPATH"} | dict.fromkeys((*_NEEDS, mach_o.LC_LOAD_WEAK_DYLIB), "the library")
_PLATFORM_MACOS = 1


@dataclass
class _Slice:
    arch: str
    kind: Kind
    os: str = "macos"
    oldest: Version | None = None
    sdk: Version = ()
    names: list[tuple[int, str]] = field(default_factory=list)

    @property
    def repeated_commands(self) -> list[str]:
        counts = Counter(f"{_UNIQUE[command]} {name}" for command, name in self.names if command in _UNIQUE)
        return [command for command, count in counts.items() if count > 1]


def plan(source: Source) -> list[range]:
    source.keep(0, CHUNK_SIZE)
    for start, _ in _extents(source):
        source.keep(start, start + CHUNK_SIZE)
    return []


def read(source: Source, path: str) -> Layout:
    extents = _extents(source)
    if source.read(extents[0][0], 8) == b"!<arch>\n":
        return Layout(Binary(path, source.size, "ar", Kind.STATIC))
    slices = [_read_slice(source, start, size) for start, size in extents]

    def named(*commands: int) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for part in slices for command, name in part.names if command in commands))

    linkage = Linkage(
        soname=next(iter(named(mach_o.LC_ID_DYLIB)), None),
        needed=named(*_NEEDS),
        optional=named(*_MAY_USE),
        rpath=named(mach_o.LC_RPATH),
    )
    return Layout(
        Binary(
            path,
            source.size,
            "macho",
            kind=slices[0].kind,
            os=slices[0].os,
            arches=tuple(dict.fromkeys(part.arch for part in slices)),
            linkage=linkage,
            oldest_macos={part.arch: part.oldest for part in slices if part.oldest},
            macos_sdk=max(part.sdk for part in slices),
            repeated_commands={
                command: part.sdk for part in sorted(slices, key=lambda p: p.sdk) for command in part.repeated_commands
            },
        )
    )


def _structure(kind: Any, data: bytes, order: str) -> Any:
    if len(data) < sizeof(kind):
        raise Damaged("a Mach-O header or load command is cut off")
    return kind.from_str(data[: sizeof(kind)], _endian_=order)


def _extents(source: Source) -> list[tuple[int, int]]:
    head = read_exactly(source, 0, 8, "the Mach-O header")
    entry = _SLICE_ENTRIES.get(head[:4])
    if entry is None:
        return [(0, source.size)]
    step = sizeof(entry)
    table = read_exactly(source, 8, int.from_bytes(head[4:], "big") * step, "the table of architectures")
    slices = [_structure(entry, table[offset:], ">") for offset in range(0, len(table), step)]
    for part in slices:
        require_inside(source, part.offset, part.size, "one of its architectures")
    if sum(part.size for part in slices) > source.size:
        raise Damaged("its architectures overlap")
    return [(int(part.offset), int(part.size)) for part in slices]


def _read_slice(source: Source, start: int, size: int) -> _Slice:
    head = source.read(start, sizeof(mach_o.mach_header_64))
    if head[:4] not in _HEADERS:
        raise Damaged("one of its architectures is not a Mach-O file")
    layout, order = _HEADERS[head[:4]]
    header = _structure(layout, head, order)
    part = _Slice(_CPUS.get(header.cputype, f"cpu-{header.cputype:#x}"), _KINDS.get(header.filetype, Kind.OBJECT))
    if sizeof(layout) + header.sizeofcmds > size:
        raise Damaged(f"the list of load commands ends at byte {sizeof(layout) + header.sizeofcmds:,} of {size:,}")
    commands = read_exactly(source, start + sizeof(layout), header.sizeofcmds, "the list of load commands")
    for command, body in _commands(commands, header.ncmds, order):
        if command in (*_NEEDS, *_MAY_USE, mach_o.LC_ID_DYLIB, mach_o.LC_RPATH):
            # Each of these begins, as an rpath command does, with the offset of its text.
            offset = _structure(mach_o.rpath_command, body, order).path - sizeof(mach_o.load_command)
            part.names.append((command, to_text(body[offset:].partition(b"\0")[0])))
        elif command == mach_o.LC_BUILD_VERSION:
            build = _structure(mach_o.build_version_command, body, order)
            if build.platform == _PLATFORM_MACOS:
                part.os, part.oldest, part.sdk = "macos", _version(build.minos), _version(build.sdk)
            elif part.oldest is None:
                part.os = "ios"
        elif command == mach_o.LC_VERSION_MIN_MACOSX:
            part.oldest, part.sdk = (_version(_structure(mach_o.p_uint32, body[at:], order)) for at in (0, 4))
        elif command in (mach_o.LC_SEGMENT, mach_o.LC_SEGMENT_64):
            segment = _structure(mach_o.LC_REGISTRY[command], body, order)
            if segment.filesize and segment.fileoff + segment.filesize > size:
                raise Damaged(f"a segment ends at byte {segment.fileoff + segment.filesize:,} of {size:,}")
    return part


def _commands(data: bytes, count: int, order: str) -> Iterator[tuple[int, bytes]]:
    offset, head_size = 0, sizeof(mach_o.load_command)
    for number in range(count):
        limits.LOAD_COMMANDS.check(number + 1, "it has more than {} load commands")
        command = _structure(mach_o.load_command, data[offset : offset + head_size], order)
        if not head_size <= command.cmdsize <= len(data) - offset:
            raise Damaged("a load command has an impossible size")
        yield int(command.cmd), data[offset + head_size : offset + command.cmdsize]
        offset += command.cmdsize


def _version(packed: int) -> Version:
    return int(packed >> 16), int(packed >> 8 & 0xFF)
