"""One forward pass over a binary, for device code and telltale strings.

Section names come last in a file, so device code is found by signature and given to its section afterwards.
Once found it is stepped over, which in a GPU library is most of the file.
"""

import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial

from asbuilt.binary import fatbin, hip
from asbuilt.binary.fatbin import Effort, Found
from asbuilt.binary.markers import MARKERS
from asbuilt.binary.matcher import Matcher
from asbuilt.binary.source import CHUNK_SIZE, Source
from asbuilt.core import limits
from asbuilt.target import Version

_ROCM_RELEASE = b"llvm-project roc-"
_GENCODE = b"-gencode;arch="
_ARCH_LIST = b"\0sm_"
_NUMPY_API = b"against NumPy C-API version 0x%x (NumPy "
# Plain `libcu` also starts tens of thousands of symbols in NVIDIA's static libraries.
_CUDA_LIBRARIES = tuple(b"libcu" + name for name in b"dart. blas. blasLt. dnn fft. solver. sparse.".split())
_OVERLAP = 128
_ALWAYS_SAMPLED, _SAMPLED_ONE_IN = 4, 32
# Else every thread would compile the matcher for itself.
_compiling = threading.Lock()


@dataclass
class Scan:
    effort: Effort
    containers: list[Found] = field(default_factory=list)
    bundles: list[Found] = field(default_factory=list)
    bare_ptx: list[Found] = field(default_factory=list)
    device_links: int = 0
    # Where bytes that are neither padding nor a container follow a container.
    litter: list[int] = field(default_factory=list)
    markers: set[str] = field(default_factory=set)
    recorded_arches: tuple[str, ...] = ()
    rocm: Version | None = None
    oldest_numpy: Version | None = None
    named_libraries: set[str] = field(default_factory=set)


def scan(source: Source, passed_over: Sequence[range] = ()) -> Scan:
    result = Scan(Effort(source.size))
    hits = limits.Tally(limits.ENTRIES, "it has more than {} of the strings that asbuilt looks for")
    with _compiling:
        matcher = _matcher()
    position = 0
    while position < source.size:
        if beyond := max((extent.stop for extent in passed_over if position in extent), default=0):
            position = beyond
            continue
        window_start, window_end = position, position + CHUNK_SIZE
        found = matcher.find(source.read(window_start, CHUNK_SIZE + _OVERLAP))
        hits.add(len(found))
        for offset, needle in found:
            if not position <= window_start + offset < window_end:
                continue
            if needle in MARKERS:
                result.markers.add(MARKERS[needle])
            else:
                position = _READERS[needle](source, window_start + offset, result)
        position = max(position, window_end)
    return result


def _containers(source: Source, position: int, result: Scan) -> int:
    while True:
        count = len(result.containers)
        sample = count < _ALWAYS_SAMPLED or count % _SAMPLED_ONE_IN == 0
        result.effort.images.add()
        found = fatbin.read_container(source, position, result.effort, sample=sample)
        result.containers.append(found)
        if found.fatbin is None:
            return found.end
        following = source.read(found.end, 256)
        unpadded = following.lstrip(b"\0")
        position = found.end + len(following) - len(unpadded)
        if not unpadded.startswith(fatbin.FATBIN_SIGNATURE):
            if len(unpadded) >= len(fatbin.FATBIN_SIGNATURE):
                result.litter.append(position)
            return found.end


def _bundle(read: Callable[[Source, int, Effort], Found], source: Source, start: int, result: Scan) -> int:
    result.effort.images.add()
    result.bundles.append(read(source, start, result.effort))
    return result.bundles[-1].end


def _bare_ptx(source: Source, start: int, result: Scan) -> int:
    found = fatbin.read_bare_ptx(source, start)
    result.effort.images.add(found is not None)
    if found and found.fatbin:
        result.bare_ptx.append(found)
    return found.end if found else start


def _device_link(_source: Source, start: int, result: Scan) -> int:
    result.device_links += 1
    return start


def _rocm_release(source: Source, start: int, result: Scan) -> int:
    if release := re.match(rb"(\d{1,3})\.(\d{1,3})", source.read(start + len(_ROCM_RELEASE), 16)):
        result.rocm = max(result.rocm or (), (int(release[1]), int(release[2])))
    return start


def _numpy_api(source: Source, start: int, result: Scan) -> int:
    if release := re.match(rb"(\d{1,3})\.(\d{1,3})\)", source.read(start + len(_NUMPY_API), 16)):
        result.oldest_numpy = max(result.oldest_numpy or (), (int(release[1]), int(release[2])))
    return start


def _cuda_library(source: Source, start: int, result: Scan) -> int:
    if name := re.match(rb"libcu\w+\.so(\.\d{1,4}){0,3}(?=\0)", source.read(start, 64)):
        result.named_libraries.add(name[0].decode())
    return start


def _gencode(source: Source, start: int, result: Scan) -> int:
    text = source.read(start, 4096).partition(b"\0")[0]
    _record_arches(gencode_arches(text.decode("latin-1")), result)
    return start + len(text)


def _arch_list(source: Source, start: int, result: Scan) -> int:
    if names := re.match(rb"sm_[1-9]\d\d?[af]?( (sm|compute)_[1-9]\d\d?[af]?)+(?=\0)", source.read(start + 1, 512)):
        _record_arches(tuple(names[0].decode().split()), result)
    return start


def _record_arches(names: tuple[str, ...], result: Scan) -> None:
    result.recorded_arches = max(result.recorded_arches, names, key=len)


def gencode_arches(flags: str) -> tuple[str, ...]:
    """The `sm_` and `compute_` names that nvcc's -gencode flags ask for."""
    codes = re.findall(r"code=(\[[^\]]*\]|\w+)", flags)
    return tuple(dict.fromkeys(re.findall(r"(?:sm|compute)_[1-9][0-9]{1,2}[af]?", " ".join(codes))))


# Each returns the offset from which the search goes on.
_READERS: dict[bytes, Callable[[Source, int, Scan], int]] = {
    fatbin.FATBIN_SIGNATURE: _containers,
    fatbin.PTX_SIGNATURE: _bare_ptx,
    fatbin.LINK_SIGNATURE: _device_link,
    hip.BUNDLE_SIGNATURE: partial(_bundle, hip.read_bundle),
    **dict.fromkeys(hip.COMPRESSED_SIGNATURES, partial(_bundle, hip.read_compressed_bundle)),
    _ROCM_RELEASE: _rocm_release,
    _NUMPY_API: _numpy_api,
    **dict.fromkeys(_CUDA_LIBRARIES, _cuda_library),
    _GENCODE: _gencode,
    _ARCH_LIST: _arch_list,
}


@cache
def _matcher() -> Matcher:
    return Matcher([*MARKERS, *_READERS], only_before={_ARCH_LIST: rb"[0-9af]{2,4} "})
