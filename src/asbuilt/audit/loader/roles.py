"""How much it matters that a binary loads: by what the package's import does, or else by where the binary lies."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Set
from enum import IntEnum
from functools import cache, cached_property
from typing import TYPE_CHECKING

from asbuilt.binary import Binary, Kind
from asbuilt.package import Form, Package
from asbuilt.package.libraries import stem_of
from asbuilt.package.metadata import CONDA, PIP
from asbuilt.package.model import Need
from asbuilt.package.variants import variant_groups

if TYPE_CHECKING:
    from asbuilt.audit.loader.loading import Loading
    from asbuilt.package.reach import Reach

_LIBRARY_FOLDER = re.compile(r"(^|/)lib(64)?(/intel64|/\w+-linux-\w+)?/[^/]+$")
_PLUG_IN_FOLDER = re.compile(r"(^|/)plug-?ins?/", re.IGNORECASE)


class Role(IntEnum):
    OPTIONAL = 0  # a plug-in, or one of several variants
    LATER = 1  # only a submodule, or a library that nothing here imports
    PROGRAM = 2  # bundled beside what the package is for
    ESSENTIAL = 3


class Roles:
    """Following the Python code takes time, so ask only about a binary that has a fault."""

    def __init__(self, loading: "Loading") -> None:
        self._loading = loading
        self._package = loading.package
        self.of = cache(self._role)

    @cached_property
    def _reach(self) -> "Reach":
        from asbuilt.package.reach import Reach

        return Reach(self._package, self._loading.site.note_read)

    def need(self, path: str) -> Need:
        return self._reach.need(path)

    def is_only_tried(self, binary: Binary) -> bool:
        return self._reach.is_only_tried(binary.path)

    @cached_property
    def _import_loads(self) -> dict[str, Need]:
        return self._reach.loaded()

    def _role(self, binary: Binary) -> Role:
        package = self._package
        if binary.kind is Kind.PROGRAM:
            is_alone = package.metadata is None and all(
                t.root.binary.kind is Kind.PROGRAM for t in self._loading.trials
            )
            return Role.ESSENTIAL if is_alone else Role.PROGRAM
        if package.form is Form.BINARY:
            return Role.ESSENTIAL
        if self.is_spare(binary) or self.is_plug_in(binary):
            return Role.OPTIONAL
        need = self.need(binary.path)
        if need is Need.SURE or (need is Need.MAYBE and self._nothing_imported_works):
            others = self._numbered_alike(binary) if not binary.is_python_module else []
            return Role.OPTIONAL if any(map(self._loading.works, others)) else Role.ESSENTIAL
        if self._loading.layers.has_stand_in(binary):
            return Role.OPTIONAL
        if binary in self.unimported_entries and self._no_entry_works:
            return Role.ESSENTIAL
        if binary in self._public:
            return Role.LATER if self._loading.site.shows_every_import else Role.ESSENTIAL
        if self._numbered_alike(binary) or _is_in_plug_ins(binary):
            return Role.OPTIONAL
        if binary.is_python_module and need is Need.NONE and self._reach.is_only_tried(binary.path):
            return Role.OPTIONAL
        is_used = binary.is_python_module or need is Need.MAYBE or package.metadata is None
        return Role.LATER if is_used else Role.OPTIONAL

    @cached_property
    def _nothing_imported_works(self) -> bool:
        imported = (one for one in self._package.loadable if self.need(one.path) >= Need.MAYBE)
        return not any(map(self._loading.works, imported))

    def is_plainly_optional(self, binary: Binary) -> bool:
        """As far as can be told without following Python code."""
        if not self._has_python:
            return self.of(binary) is Role.OPTIONAL
        return self.is_spare(binary) or _is_in_plug_ins(binary) or bool(self._numbered_alike(binary))

    @cached_property
    def _has_python(self) -> bool:
        return any(binary.is_python_module for binary in self._package.loadable) or any(
            text for path, text in self._package.contents.texts.items() if path.endswith(".py")
        )

    def is_plug_in(self, binary: Binary) -> bool:
        """Whether it lies among a wheel's plug-ins, and the code that loads libraries does not name it."""
        is_wheels = self._package.ecosystem == PIP and binary.kind is Kind.LIBRARY
        return is_wheels and _is_in_plug_ins(binary) and not self._loading.neighbours.names(binary.name)

    def is_spare(self, binary: Binary) -> bool:
        """Whether it is one of several for different toolkits or GPUs, of which one loads."""
        return binary in self._spares

    @cached_property
    def _spares(self) -> set[Binary]:
        trials = {trial.root.binary: trial for trial in self._loading.trials}
        groups = (group for group in variant_groups(trials) if len(group) > 1)
        return {one for group in groups if any(self._loading.loads(trials[b]) for b in group) for one in group}

    def _numbered_alike(self, binary: Binary) -> list[Binary]:
        """Such as one for each release of FFmpeg, which are tried in turn."""
        return [other for other in self._by_unnumbered_path[_unnumbered(binary)] if other is not binary]

    @cached_property
    def _by_unnumbered_path(self) -> dict[str, list[Binary]]:
        groups = defaultdict(list)
        for binary in self._package.loadable:
            groups[_unnumbered(binary)].append(binary)
        return groups

    @cached_property
    def unimported_entries(self) -> frozenset[Binary]:
        """All that a package offers, if its import loads nothing. Then it is broken when none of them works."""
        modules = [binary for binary in self._package.loadable if binary.is_python_module]
        loads = self._import_loads
        if any(need >= Need.MAYBE for need in loads.values()) or any(one.path in loads for one in modules):
            return frozenset()
        names = {binary.path.partition(".")[0] for binary in modules}
        # Modules of one name, as for several MPIs, are for an import hook to choose among once there is a need.
        return frozenset() if len(names) == 1 < len(modules) else frozenset(modules) or self._public

    @cached_property
    def _no_entry_works(self) -> bool:
        return not any(map(self._loading.works, self.unimported_entries))

    @cached_property
    def _public(self) -> frozenset[Binary]:
        """What others link, and the modules that lie on no import path, so that there is no import to go by."""
        from asbuilt.package.python_sources import module_name

        package = self._package
        libraries = [binary for binary in package.loadable if binary.kind is Kind.LIBRARY]
        modules = [binary for binary in libraries if binary.is_python_module]
        plain = [binary for binary in libraries if not binary.is_python_module]
        if modules or self._import_loads:
            # Beside Python code, a library is that code's own affair.
            plain = [b for b in plain if package.ecosystem != PIP and module_name(package, b.path) is None]
        unplaced = (binary for binary in modules if module_name(package, binary.path) is None)
        offered = (*unplaced, *(one for one in _for_linking(plain, package) if not self.is_plug_in(one)))
        return frozenset(offered) - _opened_by_applications(package)


def _is_in_plug_ins(binary: Binary) -> bool:
    return _PLUG_IN_FOLDER.search(binary.path) is not None and not binary.is_python_module


def _unnumbered(binary: Binary) -> str:
    return re.sub(r"(?<=[a-z_])\d{1,2}(?=\.[^/]*$)", "#", binary.path, count=1)


def _for_linking(libraries: list[Binary], package: Package) -> Iterator[Binary]:
    """Plug-ins lie in folders below the libraries, or are named after the library that opens them."""
    top = min((binary.path.count("/") for binary in libraries), default=0)
    is_laid_out = package.metadata is not None or not package.top_folders.isdisjoint(("lib", "lib64"))
    stems = {stem_of(binary.name) for binary in libraries} if package.metadata else set()
    has_prefixed = any(binary.name.startswith("lib") and binary.os != "windows" for binary in libraries)
    for binary in libraries:
        stem, is_deeper = stem_of(binary.name), binary.path.count("/") > top
        is_set_aside = _PLUG_IN_FOLDER.search(binary.path) or (is_laid_out and not _LIBRARY_FOLDER.search(binary.path))
        is_unlinkable = bool(stems) and has_prefixed and not binary.name.startswith("lib")
        is_add_on = package.ecosystem == PIP and any(stem[:end] in stems for end in range(3, len(stem)))
        if not ((is_deeper and is_set_aside) or is_unlinkable or is_add_on):
            yield binary


def _opened_by_applications(package: Package) -> set[Binary]:
    """What lies with programs in a folder of their own, and is not linked by one."""
    programs = [one for one in package.loadable if one.kind is Kind.PROGRAM and one.os != "windows"]
    if package.ecosystem == PIP:
        folders = {posixpath.dirname(one.path) for one in programs}
    else:
        is_prefix = package.ecosystem == CONDA or "bin" in package.top_folders
        folders = {one.path.partition("/")[0] for one in programs if is_prefix} - {"bin", "lib", "lib64"}
    starts = tuple(f"{folder}/" for folder in folders)
    linked = {posixpath.basename(name) for one in programs for name in one.linkage.needed}
    beside = (one for one in package.loadable if one.path.startswith(starts) and not _LIBRARY_FOLDER.search(one.path))
    return {one for one in beside if posixpath.basename(one.linkage.soname or one.name) not in linked}


class Chosen(Set[Binary]):
    """Those of some binaries that pass a test, which is put only to the ones that are asked about."""

    def __init__(self, among: Set[Binary], passes: Callable[[Binary], bool]) -> None:
        self._among = among
        self._passes = passes

    def __contains__(self, binary: object) -> bool:
        return isinstance(binary, Binary) and binary in self._among and self._passes(binary)

    def __iter__(self) -> Iterator[Binary]:
        return filter(self._passes, self._among)

    def __len__(self) -> int:
        return sum(1 for _ in self)
