"""Who is meant to supply a library that the search did not find."""

import posixpath
import re
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from asbuilt.audit.loader import knowledge
from asbuilt.audit.loader.neighbours import Neighbours
from asbuilt.audit.loader.process import Loaded, Miss
from asbuilt.audit.loader.promises import doubt_about, is_promised, lacks_way_to_usr_lib
from asbuilt.audit.loader.site import Site
from asbuilt.package import Dependency, Package, pytorch
from asbuilt.package.claims import Claims
from asbuilt.package.installer import is_system_library
from asbuilt.package.libraries import Family, family_of, is_vendor_package, stem_of
from asbuilt.package.metadata import CONDA

_REPAIRED_NAME = re.compile(r"[-.][0-9a-f]{8,32}\.")
_SOME_DEPENDENCY = "one of its dependencies"
_SDK_NAMES = {"cuda": "the CUDA toolkit", "rocm": "ROCm"}


class Supply(Enum):
    SYSTEM = "system"  # every such system has it, or the GPU driver or the interpreter brings it
    ELSEWHERE = "elsewhere"  # something that was not given should
    BY_LUCK = "by luck"  # it is usually found, but nothing makes sure of that
    NOBODY = "nobody"


@dataclass(frozen=True)
class Supplier:
    supply: Supply
    # Who, or for BY_LUCK, what it depends on.
    name: str = ""

    @property
    def is_sure(self) -> bool:
        """Whether the library will be there, whatever the binary's search path says."""
        return self.supply is Supply.SYSTEM or (self.supply is Supply.ELSEWHERE and self.name != _SOME_DEPENDENCY)


_NOT_EVERYWHERE = Supplier(Supply.BY_LUCK, "not bundled, and not on every system")
NO_WAY_TO_USR_LIB = Supplier(Supply.BY_LUCK, "macOS has it in /usr/lib, but no LC_RPATH of the package leads there")


class Suppliers:
    def __init__(self, package: Package, claims: Claims, site: Site, neighbours: Neighbours) -> None:
        self._package = package
        self._claims = claims
        self._site = site
        self._neighbours = neighbours
        self._has_libc: dict[str, bool] = {}

    def of(self, miss: Miss, requester: Loaded) -> Supplier:
        binary, family = requester.binary, family_of(miss.name)
        if miss.is_fatal:
            return Supplier(Supply.NOBODY)
        if (family and family.name == "driver") or (binary.os == "windows" and self._is_added_at_start(miss.name)):
            return Supplier(Supply.SYSTEM)
        sees_system = self.sees_system(requester)
        # conda ships its own zlib and expat, and counts on the system for neither.
        is_condas = self._package.ecosystem == CONDA and family is not None and family.name in ("zlib", "expat")
        platform = (self._package, self._claims, binary.os)
        if not sees_system and is_promised(*platform, miss.name) and not (is_condas and binary.os == "linux"):
            return self._of_promised(miss, requester, family)
        if self._site.is_whole_environment and sees_system:
            return Supplier(Supply.NOBODY)
        owner = requester.file.owner
        ships_it = any(holder is owner for _, holder in self._site.libraries_named(posixpath.basename(miss.name)))
        if ships_it and (binary.os == "windows" or self._may_be_loaded_first(miss, requester)):
            return Supplier(Supply.BY_LUCK, "in the package, but found only if loaded earlier")
        if not ships_it and (doubt := doubt_about(*platform, miss.name)):
            return Supplier(Supply.BY_LUCK, doubt)
        if ships_it or ("/" in miss.name and not miss.name.startswith("@rpath/")):
            return Supplier(Supply.NOBODY)
        if family and family.name == "python" and self._package.metadata:
            return Supplier(Supply.ELSEWHERE, "the Python installation")
        name = self._dependency_for(miss.name, family) or self._implied_for(family)
        if name in (None, _SOME_DEPENDENCY) and family is None and is_system_library(miss.name) and not sees_system:
            if self._package.ecosystem == CONDA and not self._site.is_whole_environment:
                return Supplier(Supply.ELSEWHERE, "a dependency or the system")
            return _NOT_EVERYWHERE if self._package.metadata else Supplier(Supply.NOBODY)
        if name:
            return Supplier(Supply.ELSEWHERE, name)
        comes_with_compiler = family and family.name in ("openmp", "compiler runtime")
        if comes_with_compiler and not sees_system and not _REPAIRED_NAME.search(miss.name):
            promised = (
                self._claims.target.glibc is not None or self._claims.musl
            ) and not self._neighbours.imports_torch
            if promised or binary.os != "linux":
                return _NOT_EVERYWHERE
            return Supplier(Supply.ELSEWHERE, "the system's compiler runtime")
        return Supplier(Supply.NOBODY)

    def _of_promised(self, miss: Miss, requester: Loaded, family: Family | None) -> Supplier:
        if lacks_way_to_usr_lib(self._package, requester.binary, miss):
            return NO_WAY_TO_USR_LIB
        # A wheel's tag may count on X11 and OpenGL, but a slim image that is yet to be made will not have them.
        is_desktops = self._site.is_whole_environment and family is not None and family.name == "desktop"
        return _NOT_EVERYWHERE if is_desktops and self._site.system is None else Supplier(Supply.SYSTEM)

    def _is_added_at_start(self, library: str) -> bool:
        """Whether its folder is put on the DLL search path by a module that a .pth file can run, as in pywin32."""
        paths = (path for path, owner in self._site.libraries_named(library) if owner.package is self._package)
        folders = (re.escape(posixpath.basename(posixpath.dirname(path))) for path in paths)
        return any(re.search(rf"(?i)(?<!\w){folder}(?!\w)".encode(), self._dll_path_hooks) for folder in folders)

    @cached_property
    def _dll_path_hooks(self) -> bytes:
        if not any(path.endswith(".pth") and "/" not in path for path in self._package.contents.files):
            return b""
        from asbuilt.package.python_sources import PythonSources

        sources = PythonSources(self._package, self._site.note_read)
        return b"\n".join(text for text in map(sources.read, sources.paths) if text and b"add_dll_directory" in text)

    def _may_be_loaded_first(self, miss: Miss, requester: Loaded) -> bool:
        """By Python code that opens libraries in its folder, or by a program of the package, as Java's are."""
        if self._neighbours.loads_by_hand and self._site.open(f"{posixpath.dirname(requester.path)}/{miss.name}"):
            return True
        root = requester.first.binary
        if not (root.is_plain_library and self._package.has_programs):
            return False
        return self._package.metadata is None or (self._package.ecosystem == CONDA and self._has_own_bin(root.path))

    def _has_own_bin(self, library: str) -> bool:
        """Whether a `bin` other than the prefix's lies beside its folder."""
        above = posixpath.dirname(posixpath.dirname(library))
        return bool(above) and any(one.path.startswith(f"{above}/bin/") for one in self._package.loadable)

    def sees_system(self, requester: Loaded) -> bool:
        """Whether the machine, or the sysroot, has a C library for this binary, so that its own can be asked."""
        system, binary = self._site.system, requester.binary
        if system is None or binary.os != "linux":
            return False
        arch = binary.arches[0]
        if requester.is_musl:
            # A glibc machine may have musl for its compiler's sake, with none of the libraries of a musl system.
            is_beside_glibc = "libc.so.6" in system.cache and not system.sysroot
            return self._site.open(system.musl_loader(arch)) is not None and not is_beside_glibc
        if arch not in self._has_libc:
            paths = [f"{folder}/libc.so.6" for folder in system.default_folders(arch)]
            files = map(self._site.open, [*map(system.inside, system.cache.get("libc.so.6", ())), *paths])
            self._has_libc[arch] = any(file and file.binary and arch in file.binary.arches for file in files)
        return self._has_libc[arch] and not self._claims.musl

    def absent_dependencies_for(self, libraries: list[str]) -> list[Dependency]:
        """Those that are not installed, and are plainly the ones that have these libraries."""
        names = set()
        for library in libraries:
            family = family_of(library)
            name = self._dependency_for(library, family)
            if family and family.vendor and not (name and _is_named_for(name, family)):
                name = self._implied_for(family)
            names.add(name)
        return [one for one in self._absent if one.name in names and not one.optional]

    def absent_shipper_of(self, family: Family) -> str | None:
        """The dependency, not given, that ships this family of libraries."""
        return next((d.name for d in self._absent if family.is_shipped_by(d.name)), None)

    @cached_property
    def _absent(self) -> list[Dependency]:
        """The dependencies that were not given, with those of the dependencies that were."""
        absent: dict[str, Dependency] = {}
        seen, pending = {self._package.key}, list(self._package.dependencies)
        if self._neighbours.imports_torch:
            pending += [Dependency(name) for name in pytorch.PACKAGE_NAMES if self._site.has(name)]
        for dependency in pending:
            if dependency.name not in seen and dependency.only_on in (
                None,
                self._claims.target.os or dependency.only_on,
            ):
                seen.add(dependency.name)
                given = self._site.by_key.get(dependency.name)
                if given and given.metadata:
                    pending += [d for d in given.metadata.dependencies if not d.optional]
                else:
                    absent[dependency.name] = dependency
        return list(absent.values())

    @cached_property
    def _has_torch(self) -> bool:
        names = ("libtorch_cpu.so", "libc10.so", "libc10.dylib", "c10.dll")
        return any(self._site.libraries_named(name) for name in names)

    def _dependency_for(self, library: str, family: Family | None) -> str | None:
        stem = stem_of(library).replace("_", "-")
        candidates = [d.name for d in self._absent if not d.name.startswith("__")]
        if family and (family.packages or family.vendor):
            shippers = [name for name in candidates if family.is_shipped_by(name) and name != "cuda-version"]
            if family.name == "torch" and self._has_torch:
                shippers = [name for name in shippers if name == "libtorch"]
            if shippers:
                return next((name for name in shippers if _is_named_for(name, family)), shippers[0])
            if family.name == "torch":
                return None
        if _REPAIRED_NAME.search(library):
            return None
        # hdf5 has libhdf5_hl, too.
        alike = [name for name in candidates if len(stem) > 2 and stem in name]
        if alike := alike or [name for name in candidates if stem.startswith(name.removeprefix("lib") + "-")]:
            return alike[0]
        # File names tell little about packages, so any dependency that is not well known may be the one.
        unknown = [
            d.name
            for d in self._absent
            if not d.optional and knowledge.may_ship_any_library(d.name) and not is_vendor_package(d.name)
        ]
        in_conda = self._package.ecosystem == CONDA
        return _SOME_DEPENDENCY if unknown and (in_conda or not family) else None

    def _implied_for(self, family: Family | None) -> str | None:
        """What a package may count on without declaring it."""
        if family is None:
            return None
        if (
            self._neighbours.imports_torch
            and not self._has_torch
            and (family.vendor or family.name in ("torch", "openmp"))
        ):
            return "torch"
        if family.name == "mpi":
            return "the site's MPI"
        # ROCm is installed system-wide, and a package named for a CUDA version asks the user for that toolkit.
        named_for_it = self._claims.target.accelerator == family.vendor or is_vendor_package(self._package.key)
        if family.vendor == "rocm" or (family.vendor and named_for_it):
            return _SDK_NAMES[family.vendor]
        return None


def is_renamed_copy(library: str) -> bool:
    """Whether a tool such as auditwheel gave it a name of its own."""
    return _REPAIRED_NAME.search(library) is not None


def _is_named_for(distribution: str, family: Family) -> bool:
    return family.name in re.split("-|^lib", distribution.replace("cuda-runtime", "cudart"))
