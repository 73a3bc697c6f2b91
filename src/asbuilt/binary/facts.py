"""What the readers found in one binary."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import NamedTuple

from asbuilt.binary.symbols import SymbolTable
from asbuilt.target import CudaArch, Version, parse_version
from asbuilt.target.manylinux import glibc_markers

_MODULE_SUFFIX = re.compile(r"\.(cpython-|pypy|abi3\.)|\.pyd$", re.IGNORECASE)
_VERSION = re.compile(r"[0-9]{1,9}(\.[0-9]{1,9}){0,9}")

_NEW_IN_GLIBC_2_18 = re.compile(r"__cxa_thread_atexit_impl|__issignaling[fl]?|pthread_[gs]etattr_default_np")
_FIRST_GLIBC_WITH_LIBMVEC = (2, 22)


class Kind(str, Enum):
    LIBRARY = "library"
    PROGRAM = "program"
    OBJECT = "object"  # never loaded: a relocatable object, or split debug information
    STATIC = "static"  # an `ar` archive
    DEVICE = "device"  # device code in a file of its own


class Fatbin(NamedTuple):
    """The images of one translation unit. The runtime picks one of them for the GPU at hand."""

    sass: tuple[CudaArch, ...] = ()
    ptx: tuple[CudaArch, ...] = ()
    hip: tuple[str, ...] = ()
    has_kernels: bool = True
    # Of `sass`, what is compressed with zstd, which older drivers cannot unpack.
    zstd: tuple[CudaArch, ...] = ()
    # Code that something must first compile or link: ("lto", arch) or ("tile", arch).
    intermediate: tuple[tuple[str, CudaArch], ...] = ()
    # The numbers of the kinds of entry that asbuilt cannot read.
    unknown_kinds: tuple[int, ...] = ()
    is_concatenated: bool = False
    # Whether `ptx` lies in the objects that it was linked from; see relocatable.py.
    ptx_is_relocatable: bool = False
    # Of `hip`, what is there only as `xnack+`.
    needs_xnack: tuple[str, ...] = ()

    @property
    def is_readable(self) -> bool:
        return bool(self.sass or self.ptx or self.hip or self.intermediate)


@dataclass(frozen=True)
class DeviceCode:
    loadable: tuple[Fatbin, ...] = ()
    # Fatbins kept as data, which the library chooses among and loads by itself.
    embedded: tuple[Fatbin, ...] = ()
    # The toolkits that may have compiled it: two where only a PTX version that both write is known.
    cuda: tuple[Version, ...] = ()
    rocm: Version | None = None
    # Bare PTX comes from compilers other than nvcc, so its version tells of the driver it needs, not of a toolkit.
    bare_ptx_isa: Version | None = None
    # Stored bytes by architecture (sm_90a, compute_90, gfx90a), loadable and embedded together.
    sizes: Mapping[str, int] = field(default_factory=dict)

    @property
    def fatbins(self) -> tuple[Fatbin, ...]:
        return self.loadable + self.embedded

    @cached_property
    def distinct(self) -> Counter[Fatbin]:
        """The loadable fatbins by kind: a library has hundreds, but few that differ."""
        return Counter(self.loadable)

    @cached_property
    def accelerators(self) -> frozenset[str]:
        return frozenset("rocm" if fatbin.hip else "cuda" for fatbin in self.fatbins)

    def has_kernels_for(self, accelerator: str) -> bool:
        """nvcc leaves a fatbin even for a file that holds only host code."""
        fatbins = (*self.distinct, *self.embedded)
        return any(fatbin.has_kernels and bool(fatbin.hip) == (accelerator == "rocm") for fatbin in fatbins)

    @cached_property
    def sass(self) -> Counter[CudaArch]:
        return Counter(arch for fatbin in self.loadable for arch in fatbin.sass)

    @cached_property
    def ptx(self) -> Counter[CudaArch]:
        return Counter(arch for fatbin in self.loadable for arch in fatbin.ptx)

    @cached_property
    def relocatable_ptx(self) -> Counter[CudaArch]:
        """The part of `ptx` that plain `cuobjdump` does not list."""
        return Counter(arch for fatbin in self.loadable if fatbin.ptx_is_relocatable for arch in fatbin.ptx)

    @cached_property
    def hip(self) -> Counter[str]:
        return Counter(arch for fatbin in self.loadable for arch in fatbin.hip)


@dataclass(frozen=True)
class Linkage:
    """What the loader reads."""

    soname: str | None = None
    needed: tuple[str, ...] = ()
    # Weak on macOS, delay-loaded on Windows: the binary loads without them.
    optional: tuple[str, ...] = ()
    rpath: tuple[str, ...] = ()
    runpath: tuple[str, ...] | None = None
    interpreter: str | None = None
    skips_default_paths: bool = False
    version_needs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    symbols: SymbolTable = field(default_factory=SymbolTable)

    @property
    def search_path(self) -> tuple[str, ...]:
        return self.rpath + (self.runpath or ())

    @property
    def markers(self) -> list[str]:
        """The features of glibc's loader that it needs."""
        return sorted({name for names in self.version_needs.values() for name in names if "GLIBC_ABI_" in name})

    def newest_needed(self, family: str) -> Version | None:
        """The highest symbol version needed of a family such as GLIBC."""
        prefix = family + "_"
        numbers = [
            name.removeprefix(prefix)
            for names in self.version_needs.values()
            for name in names
            if name.startswith(prefix)
        ]
        versions = [parse_version(number) for number in numbers if _VERSION.fullmatch(number)]
        if family == "GLIBC":
            versions += [parse_version(glibc_markers()[m]["since"]) for m in self.markers if m in glibc_markers()]
            versions += [_FIRST_GLIBC_WITH_LIBMVEC] * ("libmvec.so.1" in self.needed)
        return max(versions, default=None)


@dataclass(frozen=True, eq=False)
class Binary:
    path: str
    size: int
    format: str  # "elf", "pe", "macho", "ar", or that of a device file
    kind: Kind = Kind.LIBRARY
    os: str | None = None
    arches: tuple[str, ...] = ()
    linkage: Linkage = field(default_factory=Linkage)
    device: DeviceCode = field(default_factory=DeviceCode)
    # Names of the telltale strings in it; see markers.py.
    markers: frozenset[str] = frozenset()
    # A list of architectures recorded as text, as PyTorch does. A claim, not evidence.
    recorded_arches: tuple[str, ...] = ()
    # The oldest NumPy whose C API is enough for it. Only builds against NumPy 2 record it.
    oldest_numpy: Version | None = None
    # The file names of CUDA's libraries among its strings: those that it links, and those that it hands to dlopen.
    named_libraries: tuple[str, ...] = ()
    execstack: bool = False
    marks_stack: bool = True
    oldest_macos: Mapping[str, Version] = field(default_factory=dict)
    macos_sdk: Version = ()
    # The x86-64 level, 2 to 4, that its ISA note demands. None proves nothing: -march alone writes no note.
    x86_64_level: int | None = None
    # The largest pages of a kernel that can map it.
    page_size: int | None = None
    # Load commands that one slice of a Mach-O file has twice, each with that slice's SDK.
    repeated_commands: Mapping[str, Version] = field(default_factory=dict)
    is_stub: bool = False
    damage: str | None = None

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_host_code(self) -> bool:
        return self.kind not in (Kind.STATIC, Kind.DEVICE)

    @property
    def is_loadable(self) -> bool:
        return self.kind in (Kind.LIBRARY, Kind.PROGRAM) and self.damage is None

    @cached_property
    def is_python_module(self) -> bool:
        if self.kind is not Kind.LIBRARY:
            return False
        entry_point = f"PyInit_{self.name.partition('.')[0]}\0".encode("utf-8", "surrogateescape")
        return _MODULE_SUFFIX.search(self.name) is not None or self.linkage.symbols.mentions(entry_point)

    @property
    def is_plain_library(self) -> bool:
        return self.kind is Kind.LIBRARY and not self.is_python_module

    @cached_property
    def glibc(self) -> Version | None:
        return self.linkage.newest_needed("GLIBC")

    @cached_property
    def runs_on_red_hats_glibc_2_17(self) -> bool:
        """Its Arm port has the version GLIBC_2.18, but not the functions that came with that release."""
        if self.arches != ("aarch64",) or self.glibc != (2, 18):
            return False
        return not any(_NEW_IN_GLIBC_2_18.fullmatch(one.name) for one in self.linkage.symbols.imports if not one.weak)

    @property
    def c_library(self) -> str | None:
        """`glibc` or `musl`. None where it needs neither."""
        linkage = self.linkage
        names = (*linkage.needed, (linkage.interpreter or "").rpartition("/")[2]) if self.os == "linux" else ()
        if self.glibc or any(name == "libc.so.6" or name.startswith("ld-linux") for name in names):
            return "glibc"
        # Outside Alpine, musl is plain libc.so. So is Android's C library, but that has symbol versions.
        is_plain_musl = "libc.so" in names and "libc.so" not in linkage.version_needs
        return "musl" if is_plain_musl or any(name.startswith(("libc.musl-", "ld-musl-")) for name in names) else None

    @cached_property
    def glibcxx(self) -> Version | None:
        return self.linkage.newest_needed("GLIBCXX")


@dataclass(frozen=True)
class Layout:
    """A format reader's result: the binary without its device code, and where that code may lie."""

    binary: Binary
    # None where the format, or a stripped file, has no sections to tell.
    fatbin_sections: tuple[range, ...] | None = None
    relocatable_sections: tuple[range, ...] = ()
    hip_sections: tuple[range, ...] = ()
