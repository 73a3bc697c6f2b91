"""Recognise a binary by its first bytes, and join its format's facts with the device code found in it."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from itertools import accumulate
from typing import Protocol, cast

from asbuilt.binary import ar, fatbin, hip
from asbuilt.binary.facts import Binary, DeviceCode, Fatbin, Kind, Layout
from asbuilt.binary.fatbin import Found
from asbuilt.binary.relocatable import with_relinked_ptx
from asbuilt.binary.scan import Scan, scan
from asbuilt.binary.source import Damaged, Source

SNIFF_SIZE = 4096

_MACHO_MAGICS = (b"\xce\xfa\xed\xfe", b"\xcf\xfa\xed\xfe", b"\xfe\xed\xfa\xce", b"\xfe\xed\xfa\xcf")
_UNIVERSAL_MAGICS = (b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf")
# A Java class has the universal magic too, followed by a version of 45 or more.
_MOST_SLICES = 30
_DEVICE_MACHINES = {b"\xbe\0": "cubin", b"\xe0\0": "hsaco"}
_HOST_FORMATS = ("elf", "pe", "macho")
_LARGEST_DEVICE_FILE_READ = 16 << 20
_MOST_LEADING_PADDING = 256


class _Format(Protocol):
    def plan(self, source: Source) -> list[range]:
        """Announce what `read` will need, and return the ranges that hold nothing to scan for."""

    def read(self, source: Source, path: str) -> Layout: ...


def is_recognised(head: bytes, path: str) -> bool:
    return _format_of(head, path) is not None


def _format_of(head: bytes, path: str) -> str | None:
    if head.startswith(b"\x7fELF"):
        return _DEVICE_MACHINES.get(head[18:20], "elf")
    if head.startswith(b"MZ") and head[int.from_bytes(head[60:64], "little") :].startswith(b"PE\0\0"):
        return "pe"
    if head.startswith(_MACHO_MAGICS):
        return "macho"
    if head.startswith(_UNIVERSAL_MAGICS) and 0 < int.from_bytes(head[4:8], "big") <= _MOST_SLICES:
        return "macho"
    if head.startswith(b"!<arch>\n"):
        return "ar"
    if head.startswith((fatbin.FATBIN_SIGNATURE, hip.BUNDLE_SIGNATURE, *hip.COMPRESSED_SIGNATURES)):
        return "fatbin"
    return "ptx" if path.lower().endswith(".ptx") and fatbin.PTX_SIGNATURE in head else None


def read_binary(source: Source, path: str) -> Binary | None:
    """Return None for a file that is no binary. A damaged one comes back with `damage` set."""
    name = _format_of(source.read(0, SNIFF_SIZE), path)
    if name is None:
        return None
    kind = Kind.LIBRARY if name in _HOST_FORMATS else Kind.STATIC if name == "ar" else Kind.DEVICE
    bare = Binary(path, source.size, name, kind)
    try:
        if name in ("cubin", "hsaco"):
            return replace(bare, device=_code_object(source.read(0, _LARGEST_DEVICE_FILE_READ), name, source.size))
        if kind is Kind.DEVICE:
            return _with_contents(Layout(bare), scan(source))
        if name == "ar":
            contents = scan(archive := ar.Archive(source))
            return _with_contents(archive.layout(path), contents)
        # pefile and macholib are slow to import, and most audits need neither.
        reader = cast(_Format, import_module(f"asbuilt.binary.{name}"))
        contents = scan(source, reader.plan(source))
        return _with_contents(reader.read(source, path), contents)
    except Damaged as damage:
        return replace(bare, damage=str(damage))


def _code_object(data: bytes, name: str, size: int) -> DeviceCode:
    if len(data) < 64:
        raise Damaged("it ends inside the ELF header")
    if name == "hsaco":
        target = hip.code_object_target(data)
        return DeviceCode((Fatbin(hip=(target,)),), sizes={target: size}) if target else DeviceCode()
    arch, toolkit = fatbin.cubin_arch(data), fatbin.cubin_toolkit(data)
    return DeviceCode((Fatbin(sass=(arch,)),), cuda=(toolkit,) if toolkit else (), sizes={arch.sass_name: size})


def _with_contents(layout: Layout, contents: Scan) -> Binary:
    _require_whole_sections(layout, contents)
    registered, relocatable, embedded = _by_section(layout, contents.containers)
    linked = with_relinked_ptx(_fatbins(registered), _fatbins(relocatable), contents.device_links)
    device = DeviceCode(
        loadable=_filled(linked + _fatbins(contents.bare_ptx + contents.bundles)),
        embedded=_filled(_fatbins(embedded)),
        cuda=fatbin.likeliest_toolkits(registered) or fatbin.likeliest_toolkits(embedded + relocatable),
        rocm=contents.rocm,
        bare_ptx_isa=max((found.ptx_isa for found in contents.bare_ptx if found.ptx_isa), default=None),
        sizes=_sizes(registered + embedded + contents.bare_ptx + contents.bundles),
    )
    return replace(
        layout.binary,
        device=device,
        markers=frozenset(contents.markers),
        recorded_arches=contents.recorded_arches,
        oldest_numpy=contents.oldest_numpy,
        named_libraries=tuple(sorted(contents.named_libraries)),
        is_stub=layout.binary.is_stub or ("stub" in contents.markers and not device.fatbins),
    )


def _by_section(layout: Layout, containers: list[Found]) -> tuple[list[Found], list[Found], list[Found]]:
    """Those that the runtime is given, those that they were linked from, and those kept as data."""
    if layout.fatbin_sections is None:
        return containers, [], []
    loaded, unlinked = _Extents(layout.fatbin_sections), _Extents(layout.relocatable_sections)
    registered = [found for found in containers if found.start in loaded]
    relocatable = [found for found in containers if found.start in unlinked]
    embedded = [found for found in containers if found.start not in loaded and found.start not in unlinked]
    # Before the device link, the relocatable code is all that there is.
    return (registered, relocatable, embedded) if registered else (relocatable, [], embedded)


def _require_whole_sections(layout: Layout, contents: Scan) -> None:
    cuda_sections, hip_sections = layout.fatbin_sections or (), layout.hip_sections
    if layout.binary.format == "fatbin":
        whole = (range(layout.binary.size),)
        cuda_sections, hip_sections = (whole, ()) if contents.containers else ((), whole)
    for name, sections, found, litter in (
        ("CUDA fatbin", cuda_sections, contents.containers, contents.litter),
        ("HIP bundle", hip_sections, contents.bundles, []),
    ):
        broken = [item.start for item in found if item.fatbin is None] + litter
        starts, extents = [item.start for item in found], _Extents(sections)
        for section in sections:
            first, beyond = bisect_left(starts, section.start), bisect_left(starts, section.stop)
            if first == beyond or starts[first] - section.start > _MOST_LEADING_PADDING:
                broken.append(section.start)
            elif found[beyond - 1].end > section.stop:
                broken.append(starts[beyond - 1])
        if offsets := [offset for offset in broken if offset in extents]:
            raise Damaged(f"the {name} at byte {min(offsets):,} is damaged")


class _Extents:
    """The offsets that lie in any of some ranges."""

    def __init__(self, ranges: Sequence[range]) -> None:
        ordered = sorted(ranges, key=lambda extent: extent.start)
        self._starts = [extent.start for extent in ordered]
        self._reaches = [0, *accumulate((extent.stop for extent in ordered), max)]

    def __contains__(self, offset: int) -> bool:
        return offset < self._reaches[bisect_right(self._starts, offset)]


def _sizes(found: list[Found]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for item in found:
        for name, size in item.sizes:
            sizes[name] = sizes.get(name, 0) + size
    return sizes


def _fatbins(found: list[Found]) -> list[Fatbin]:
    return [item.fatbin for item in found if item.fatbin]


def _filled(fatbins: list[Fatbin]) -> tuple[Fatbin, ...]:
    return tuple(fatbin for fatbin in fatbins if fatbin.is_readable or fatbin.unknown_kinds)
