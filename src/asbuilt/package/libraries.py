"""Recognise well-known libraries by file name, through the renaming that wheel repair tools do."""

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Family:
    name: str
    stem: str
    vendor: str | None = None
    provides: str | None = None
    symbols: str | None = None
    packages: str | None = None

    def exports(self, symbol: str) -> bool:
        return self.symbols is not None and _compiled(self.symbols).match(symbol) is not None

    def is_shipped_by(self, package: str) -> bool:
        pattern = self.packages or _VENDOR_PACKAGES.get(self.vendor or "")
        return pattern is not None and _compiled(pattern).fullmatch(package) is not None


_CUDA_PARTS = (
    "bindings|cccl|compat|compiler|core|crt|cudart|cuobjdump|cupti|driver|gdb|libraries|nvcc|nvdisasm|nvml|nvprof|nvrtc"
    "|nvtx|nvvm|opencl|pathfinder|python|runtime|sanitizer|toolkit|tools|version"
)
_CUDA_LIBRARIES = (
    "cu(blas|dnn|dss|fft|file|rand|solver|sparse|sparselt|tensor)|npp|nv(jpeg|jitlink|shmem|comp|fatbin)|nccl|tensorrt"
)
_SUBPACKAGE = r"(\d+)?(-(dev|static|impl|tools|api|libs|bindings|linux|win|64|aarch64|cu\d+))*"
_VENDOR_PACKAGES = {
    "cuda": f"nvidia-.*|(cuda-({_CUDA_PARTS})|cudatoolkit|(lib)?({_CUDA_LIBRARIES})){_SUBPACKAGE}",
    "rocm": r"rocm(-(sdk|core|comgr|smi|device-libs|llvm).*)?|hip(-runtime-amd)?|(hip|roc)(blas|fft|rand|solver|sparse)"
    r"(lt)?|miopen(-hip)?|rccl",
}
_compiled = cache(re.compile)


@cache
def families() -> tuple[Family, ...]:
    table = json.loads((Path(__file__).parent / "data" / "libraries.json").read_bytes())
    return tuple(Family(**entry) for entry in table["families"])


def stem_of(name: str) -> str:
    """`libcudart-1a2b3c4d.so.12`, `libcudart.1a2b3c4d.so.13` and `cudart64_12.dll` all give `cudart`."""
    stem = name.rpartition("/")[2].lower().removeprefix("lib").partition(".")[0]
    return re.sub(r"(64_\d[\d_]*)?(-[0-9a-f]{8,32})*$", "", stem, count=1)


@cache
def family_of(name: str) -> Family | None:
    if re.search(r"\.(cpython-|pypy|abi3\.)|\.pyd$", name):  # a Python module may be named for what it wraps
        return None
    stem = stem_of(name)
    return next((family for family in families() if _compiled(family.stem).fullmatch(stem)), None)


@cache
def family_exporting(symbol: str) -> Family | None:
    return next((family for family in families() if family.exports(symbol)), None)


def family_name(name: str) -> str | None:
    family = family_of(name)
    return family.name if family else None


def vendor_of(name: str) -> str | None:
    family = family_of(name)
    return family.vendor if family else None


def is_vendor_package(name: str) -> bool:
    """Whether a distribution is a part of CUDA or ROCm."""
    return any(_compiled(pattern).fullmatch(name) for pattern in _VENDOR_PACKAGES.values())
