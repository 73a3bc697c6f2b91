"""Libraries that many systems have, but that the package's platform does not promise."""

import re

from asbuilt.audit.loader import knowledge
from asbuilt.audit.loader.process import Miss
from asbuilt.binary import Binary
from asbuilt.package import Package
from asbuilt.package.claims import Claims
from asbuilt.package.libraries import family_name
from asbuilt.package.metadata import PIP

# musl answers to glibc's names too. That a binary is linked against glibc is the rule `platform`'s to say.
_MUSLLINUX = re.compile(r"libc\.musl-.*|ld-musl-.*|lib(c|m|dl|rt|pthread|util)\.so(\.\d)?|libz\.so\.1")
_IN_USR_LIB = re.compile(r"/usr/lib(/swift)?/[^/]+$")
_FIRST_SDK_WITHOUT_FALLBACK = (14,)  # sdkOnOrAfter2022 in dyld's MachOFile.cpp
# python.org's and uv's Pythons bring vcruntime140.dll and vcruntime140_1.dll, and none of the rest (CPython gh-115167).
_REDISTRIBUTABLE = re.compile(r"((msvcp|vcomp|concrt|vccorlib|vcamp|mfcm?)140(u|_\w+)?|vcruntime140_threads)\.dll")


def is_promised(package: Package, claims: Claims, system: str | None, library: str) -> bool:
    if system == "linux" and claims.musl and claims.target.glibc is None:
        return _MUSLLINUX.fullmatch(library) is not None
    return knowledge.system_supplies(system, library) and doubt_about(package, claims, system, library) is None


def lacks_way_to_usr_lib(package: Package, binary: Binary, miss: Miss) -> bool:
    """For `@rpath/libc++.1.dylib`, dyld falls back on /usr/lib only if the file that needs it has an old SDK."""
    if package.ecosystem != PIP or binary.macos_sdk < _FIRST_SDK_WITHOUT_FALLBACK:
        return False
    is_systems = miss.name.startswith("@rpath/") and "python" not in miss.name.lower()
    return is_systems and not any(_IN_USR_LIB.search(place.path) for place in miss.searched)


def doubt_about(package: Package, claims: Claims, system: str | None, library: str) -> str | None:
    """Why a library that is often there may be absent."""
    is_for_pip = package.ecosystem == PIP
    if system == "windows" and is_for_pip and _REDISTRIBUTABLE.fullmatch(library.lower()):
        if not any(dependency.name == "msvc-runtime" for dependency in package.dependencies):
            return "part of the Visual C++ Redistributable, which neither Windows nor Python brings"
    elif system == "macos" and library.startswith("/usr/lib/"):
        # One of a family that macOS has nothing of, such as libomp, is sure to be absent.
        may_ship = family_name(library) in (None, "blas", "c++", "glibc", "python", "zlib", "expat")
        if may_ship and not knowledge.system_supplies(system, library):
            return "not among the libraries that macOS is known to ship"
    elif library == "libexpat.so.1" and is_for_pip and (claims.target.glibc or (2, 12)) < (2, 12):
        return "not on every system that manylinux1 admits"
    return None
