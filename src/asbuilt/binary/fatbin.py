"""CUDA fatbins, cubins and PTX. No library reads these, and NVIDIA's cuobjdump decompresses every image."""

import re
import struct
import threading
from collections import Counter
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

import lz4.block
import zstandard

from asbuilt.binary.facts import Fatbin
from asbuilt.binary.source import Source
from asbuilt.core import limits
from asbuilt.target import CudaArch, Version, toolkits_for_ptx_isa

FATBIN_SIGNATURE = b"\x50\xed\x55\xba\x01\x00\x10\x00"
PTX_SIGNATURE = b".target sm_"
# The host's record of an image that a device link made: FATBINC_MAGIC and FATBINC_LINK_VERSION in fatbinary_section.h.
LINK_SIGNATURE = struct.pack("<II", 0x466243B1, 2)

_CONTAINER = struct.Struct("<8sQ")
_ENTRY = struct.Struct("<HHIQI4xHHI8xQ8xQ")
_SHORTEST_HEADER, _LONGEST_PART_TABLE = 48, 1 << 20
_PTX, _CUBIN, _LTO_IR, _TILE_IR, _CONCATENATED = 1, 2, 8, 0x80, 0x100
_PREFIXES = {_PTX: "compute", _CUBIN: "sm", _LTO_IR: "lto", _TILE_IR: "tile"}
_LZ4, _ZSTD, _SUFFIX_A, _SUFFIX_F = 0x2000, 0x8000, 0x100000, 0x200000

# An image without kernels is a few KiB at most, so only small ones are opened to see.
_MAY_BE_EMPTY = 8 << 10
_LARGEST_SAMPLE = 16 << 20
_MOST_SAMPLED = 256 << 20
_RELEASE = re.compile(rb"Cuda compilation tools, release (\d{1,3})\.(\d{1,3})")
_PTX_HEADER = re.compile(rb"\.version (\d{1,3})\.(\d{1,3})\s+\.target sm_(\d{2,4})([af]?)\b")


@dataclass(frozen=True)
class Found:
    """Device code that lies at start:end. Without a fatbin, `end` is where it stopped making sense."""

    start: int
    end: int
    fatbin: Fatbin | None
    toolkit: Version | None = None
    ptx_isa: Version | None = None
    # The architecture and stored bytes of each image whose size is known.
    sizes: tuple[tuple[str, int], ...] = ()


class _Image(NamedTuple):
    kind: int
    arch: CudaArch
    version: Version
    flags: int
    offset: int
    stored_size: int
    compressed_size: int
    plain_size: int

    def lies_within(self, start: int, end: int) -> bool:
        fits = start + _SHORTEST_HEADER <= self.offset <= end - self.stored_size
        return fits and self.compressed_size <= self.stored_size


class Effort:
    """What the device code of one binary may still cost."""

    def __init__(self, size: int) -> None:
        self.images = limits.Tally(limits.IMAGES, "it has more than {} images of device code")
        # Large images are opened only to learn the toolkit, so past this they are left shut, and nothing is refused.
        self.sample_bytes = min(limits.RATIO.value * size, size + _MOST_SAMPLED)


_arch = cache(CudaArch)


def read_container(source: Source, start: int, effort: Effort, *, sample: bool) -> Found:
    """Walk one container. With `sample`, open a cubin even if it is large, to learn the toolkit."""
    header = source.read(start, _CONTAINER.size)
    position = start + _CONTAINER.size
    end = position + int.from_bytes(header[8:], "little")
    if end > source.size:
        return Found(start, start + 1, None)
    images: list[_Image] = []
    toolkit, has_kernels, opened, is_concatenated = None, True, False, False
    while position < end:
        entry = _parse_entry(source.read(position, _ENTRY.size), position)
        if entry is None or not entry.lies_within(position, end):
            return Found(start, position, None)
        parts = _parts(source, entry, position) if entry.kind == _CONCATENATED else []
        is_concatenated |= bool(parts)
        effort.images.add(len(parts) or 1)
        images += parts or [entry]
        position = entry.offset + entry.stored_size
        first = parts[0] if parts else entry
        limit = _LARGEST_SAMPLE if sample and first.kind == _CUBIN else _MAY_BE_EMPTY
        # zstd can stop after the first part, and LZ4 cannot.
        size = entry.plain_size if entry.flags & _LZ4 else first.plain_size
        is_affordable = first.plain_size <= limit and size <= max(
            min(effort.sample_bytes, _LARGEST_SAMPLE), _MAY_BE_EMPTY
        )
        if not opened and first.kind in (_PTX, _CUBIN) and is_affordable:
            effort.sample_bytes -= size
            payload = _payload(source, entry._replace(plain_size=size))
            has_kernels = _has_kernels(payload)
            opened = first.kind == _CUBIN
            toolkit = cubin_toolkit(payload)
    isa = max((image.version for image in images if image.kind == _PTX), default=None)
    named = (image for image in images if image.kind in _PREFIXES)
    sizes = tuple([(_name(one.kind, one.arch.number, one.arch.suffix), one.stored_size) for one in named])
    forms = tuple([(one.kind, one.arch.number, one.arch.suffix, one.flags & _ZSTD) for one in images])
    return Found(start, end, _fatbin(forms, has_kernels, is_concatenated), toolkit, isa, sizes)


@lru_cache(maxsize=1024)
def _fatbin(forms: tuple[tuple[int, int, str, int], ...], has_kernels: bool, is_concatenated: bool) -> Fatbin:
    """A library's thousands of containers are of a few forms, and those alike share one object."""
    images = [(kind, _arch(number, suffix), is_zstd) for kind, number, suffix, is_zstd in forms]
    others = [(kind, arch) for kind, arch, _ in images if kind not in (_PTX, _CUBIN)]
    return Fatbin(
        sass=tuple(arch for kind, arch, _ in images if kind == _CUBIN),
        ptx=tuple(arch for kind, arch, _ in images if kind == _PTX),
        # An empty cubin may stand beside the intermediate code that has the kernels.
        has_kernels=has_kernels or any(kind != _LTO_IR for kind, _ in others),
        zstd=tuple(arch for kind, arch, is_zstd in images if kind == _CUBIN and is_zstd),
        intermediate=tuple((_PREFIXES[kind], arch) for kind, arch in others if kind in _PREFIXES),
        unknown_kinds=tuple(sorted({kind for kind, _ in others} - _PREFIXES.keys())),
        is_concatenated=is_concatenated,
    )


@cache
def _name(kind: int, number: int, suffix: str) -> str:
    """Not by the architecture itself, which is slow to hash."""
    return f"{_PREFIXES[kind]}_{_arch(number, suffix)}"


def _parse_entry(header: bytes, position: int) -> _Image | None:
    if len(header) < _ENTRY.size:
        return None
    kind, _, header_size, stored, compressed, minor, major, number, flags, plain = _ENTRY.unpack(header)
    if not kind or (kind in (_PTX, _CUBIN) and not 10 <= number <= 9999):
        return None
    suffix = "a" if flags & _SUFFIX_A else "f" if flags & _SUFFIX_F else ""
    plain = plain if flags & (_LZ4 | _ZSTD) else stored
    arch = _arch(min(number, 9999), suffix)
    return _Image(kind, arch, (major, minor), flags, position + header_size, stored, compressed, plain)


def _parts(source: Source, entry: _Image, position: int) -> list[_Image]:
    """The images that `nvcc --concat` compresses as one. Empty if their headers are not laid out as expected.

    They follow the entry's own header, each with its options, and give an offset where others give their length.
    """
    table = source.read(position + _ENTRY.size, min(entry.offset - position - _ENTRY.size, _LONGEST_PART_TABLE))
    count, at = int.from_bytes(table[:4], "little"), 8
    parts: list[_Image] = []
    while len(parts) < count:
        part = _parse_entry(table[at : at + _ENTRY.size], 0)
        if part is None or part.offset + part.plain_size > entry.plain_size:
            return []
        share = entry.stored_size * part.plain_size // max(entry.plain_size, 1)
        parts.append(part._replace(flags=entry.flags, stored_size=share))
        at += _part_header_size(table, at)
    return parts


def _part_header_size(table: bytes, at: int) -> int:
    """It ends with its source's name or its options, whichever is last; each is given as an offset and a length."""
    options_at = int.from_bytes(table[at + 20 : at + 24], "little")
    texts = (table[at + field : at + field + 8].ljust(8, b"\0") for field in (32, options_at) if field)
    end = max(_ENTRY.size, *(sum(struct.unpack("<II", text)) + 1 for text in texts))
    return end + -end % 8


class _PerThread(threading.local):
    def __init__(self) -> None:
        # Setting one up takes longer than unpacking a small image.
        self.zstd = zstandard.ZstdDecompressor()


_per_thread = _PerThread()


def _payload(source: Source, image: _Image) -> bytes:
    if not image.flags & (_LZ4 | _ZSTD):
        return source.read(image.offset, image.plain_size)
    packed = source.read(image.offset, min(image.compressed_size, _LARGEST_SAMPLE))
    try:
        if image.flags & _ZSTD:
            return _per_thread.zstd.stream_reader(packed).read(image.plain_size)
        return bytes(lz4.block.decompress(packed, uncompressed_size=image.plain_size))
    except (zstandard.ZstdError, lz4.block.LZ4BlockError, ValueError):
        return b""


def _has_kernels(payload: bytes) -> bool:
    if payload.startswith(b"\x7fELF"):
        return b".text." in payload
    return PTX_SIGNATURE not in payload or b".entry" in payload or b".func" in payload


def cubin_toolkit(cubin: bytes) -> Version | None:
    if not cubin.startswith(b"\x7fELF") or len(cubin) < 24:
        return None
    number = int.from_bytes(cubin[20:24], "little")
    if cubin[8] == 7 and 10 < number < 1000:
        return divmod(number, 10)
    release = _RELEASE.search(cubin)
    return (int(release[1]), int(release[2])) if release else None


def cubin_arch(cubin: bytes) -> CudaArch:
    """The architecture of a cubin that is a file of its own."""
    flags = int.from_bytes(cubin[48:52], "little")
    number = flags & 0xFF if cubin[8] <= 7 else flags >> 8 & 0xFF
    named = re.search(rb"-arch sm_%d([af])" % number, cubin)
    if named:
        return CudaArch(number, named[1].decode())
    return CudaArch(number, "a" if cubin[8] <= 7 and flags & 0x800 else "")


def read_bare_ptx(source: Source, signature_at: int) -> Found | None:
    """PTX text outside any container. Compilers hold such fragments too, so it counts only with a kernel."""
    start = max(0, signature_at - 64)
    header = _PTX_HEADER.search(source.read(start, 128))
    if not header:
        return None
    end, has_kernel, ended = signature_at, False, False
    step, overlap = 64 << 10, len(b".entry")
    while not ended:
        block = source.read(end, step + overlap)
        text = block.partition(b"\0")[0]
        has_kernel = has_kernel or b".entry" in text
        ended = len(text) <= step
        end += min(len(text), step)
    if not has_kernel:
        return Found(signature_at, end, None)
    arch = CudaArch(int(header[3]), header[4].decode())
    sizes = ((_name(_PTX, arch.number, arch.suffix), end - start - header.start()),)
    return Found(signature_at, end, Fatbin(ptx=(arch,)), ptx_isa=(int(header[1]), int(header[2])), sizes=sizes)


def likeliest_toolkits(found: list[Found]) -> tuple[Version, ...]:
    """The toolkit of most cubins, so that one statically linked library does not decide."""
    sampled = Counter(item.toolkit for item in found if item.toolkit)
    if sampled:
        return (max(sorted(sampled), key=sampled.__getitem__),)
    isa = max((item.ptx_isa for item in found if item.ptx_isa), default=None)
    return toolkits_for_ptx_isa(isa) if isa else ()
