"""Decide what can be mended in a package's ELF files without changing what they load."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from asbuilt.binary import Binary, Kind
from asbuilt.checks import paths
from asbuilt.checks.case import Case
from asbuilt.checks.exec_stack import asks_for_executable_stack
from asbuilt.checks.loader import Loaded, Miss, Site
from asbuilt.checks.loader.site import is_absolute
from asbuilt.checks.loader.supply import Supply
from asbuilt.checks.rpath_leak import leaked_entries
from asbuilt.checks.rpath_stub import stub_entries
from asbuilt.checks.stub_library import is_stub
from asbuilt.package import Package, disk


@dataclass(frozen=True)
class Repair:
    binary: Binary
    removed: tuple[str, ...] = ()
    # Leaked entries that stay, each with the library that is found through it.
    kept: tuple[tuple[str, str], ...] = ()
    clears_stack: bool = False

    @property
    def changes_file(self) -> bool:
        return bool(self.removed or self.clears_stack)

    @property
    def is_runpath(self) -> bool:
        return self.binary.linkage.runpath is not None

    @property
    def new_search_path(self) -> tuple[str, ...]:
        """A binary that has both kinds uses only its RUNPATH."""
        linkage = self.binary.linkage
        entries = linkage.rpath if linkage.runpath is None else linkage.runpath
        return tuple(entry for entry in entries if entry not in self.removed)


def plan_repairs(case: Case, site_for: Callable[[Package], Site]) -> list[Repair]:
    """`site_for` lays out a changed copy of the package, in which the loader tries the result."""
    binaries = [binary for binary in case.package.loadable if binary.format == "elf"]
    doomed = {b.path: list(dict.fromkeys(stub_entries(b) + leaked_entries(case, b))) for b in binaries}
    kept: dict[str, dict[str, str]] = {binary.path: {} for binary in binaries}
    # A library that one restored entry brings in may itself need another.
    while any(doomed.values()):
        changed = _without(case.package, doomed)
        needed = list(_needed_entries(Case.at(site_for(changed), changed), doomed))
        for path, entry, library in needed:
            kept[path].setdefault(entry, library)
            doomed[path] = [other for other in doomed[path] if other != entry]
        if not needed:
            break
    repairs = [Repair(b, tuple(doomed[b.path]), tuple(kept[b.path].items()), _needs_clearing(b)) for b in binaries]
    return [repair for repair in repairs if repair.changes_file or repair.kept]


def _needs_clearing(binary: Binary) -> bool:
    return asks_for_executable_stack(binary) if binary.kind is Kind.LIBRARY else binary.execstack


def _without(package: Package, doomed: dict[str, list[str]]) -> Package:
    def stripped(binary: Binary) -> Binary:
        if not doomed.get(binary.path):
            return binary
        repair = Repair(binary, tuple(doomed[binary.path]))
        entries = repair.new_search_path
        rpath, runpath = ((), entries or None) if repair.is_runpath else (entries, None)
        return replace(binary, linkage=replace(binary.linkage, rpath=rpath, runpath=runpath))

    return replace(
        package, contents=replace(package.contents, binaries=tuple(map(stripped, package.contents.binaries)))
    )


def _needed_entries(case: Case, doomed: dict[str, list[str]]) -> Iterator[tuple[str, str, str]]:
    """For each library that is missing without them: the binary, its entry that would supply it, and the library."""
    for trial in case.loading.trials:
        for requester in trial.process:
            for miss in requester.misses:
                supplier = case.loading.suppliers.of(miss, requester)
                is_covered = supplier.supply is Supply.SYSTEM or (
                    supplier.supply is Supply.ELSEWHERE and supplier.is_sure
                )
                if not is_covered and (holder := _entry_for(case, miss, requester, doomed)):
                    yield *holder, miss.name


def _entry_for(case: Case, miss: Miss, requester: Loaded, doomed: dict[str, list[str]]) -> tuple[str, str] | None:
    candidates = [
        (holder.binary.path, entry, case.site.system.inside(entry) if case.site.system else entry)
        for holder in filter(case.loading.is_own, requester.chain)
        for entry in doomed.get(holder.binary.path, ())
        if is_absolute(entry) and not paths.is_stubs_folder(entry)
    ]
    for path, entry, folder in candidates:
        if os.path.isfile(location := f"{folder}/{miss.name}"):
            library = disk.read_file(location, location).binary
            if library and not is_stub(library, os.path.realpath(location)):
                return path, entry
    # A folder that this machine lacks may well hold the library where the package is used.
    absent = (c for c in candidates if not os.path.isdir(c[2]) and not paths.is_build_folder(c[1]))
    return next(((path, entry) for path, entry, _ in absent), None)
