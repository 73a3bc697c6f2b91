"""The file system that the loader sees: archives laid over whatever part of the disk counts."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING

from asbuilt.audit.loader.system import System
from asbuilt.binary import Binary
from asbuilt.core.path_kinds import FILE, FOLDER, MISSING, kind_of
from asbuilt.package import Form, Metadata, Package, disk
from asbuilt.package.contents import is_library_name
from asbuilt.package.environment import NOWHERE, Environment
from asbuilt.package.installer import Installer
from asbuilt.package.metadata import normal_name

if TYPE_CHECKING:
    from asbuilt.audit.loader.loading import Loading

_MOST_LINKS = 40


@dataclass(frozen=True, eq=False)
class Owner:
    """A package at the site. `package` is None for one of an environment that was not read."""

    label: str
    metadata: Metadata | None
    package: Package | None = None
    # Named with --with: evidence only, and its own faults are not reported.
    is_companion: bool = False

    @property
    def key(self) -> str:
        return self.metadata.key if self.metadata else ""


@dataclass(frozen=True, eq=False)
class File:
    path: str  # with every link resolved
    binary: Binary | None
    owner: Owner | None = None

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)


def is_absolute(path: str) -> bool:
    return path.startswith("/") or re.match(r"[A-Za-z]:[/\\]", path) is not None


@dataclass(eq=False)
class Site:
    prefix: str = NOWHERE
    site_folders: tuple[str, ...] = ()
    is_conda: bool = False
    # None for an archive, whose result must not depend on the machine.
    system: System | None = None
    # The package's own environment: a dependency that is not there is missing, not merely not given.
    is_whole_environment: bool = False
    owners: list[Owner] = field(default_factory=list)
    installer: Installer | None = None
    # The one that the packages are in, or else the first that was given.
    environment: Environment | None = None
    # Every package of a Python environment was read, so a library that none of them imports is known to be unused.
    shows_every_import: bool = False

    def __post_init__(self) -> None:
        self._entries: dict[str, str | None] = {}  # a link's target, FILE, FOLDER, or None for nothing
        self._files: dict[str, File] = {}
        self._resolved: dict[str, str | None] = {}
        self._places: dict[Package, dict[str, str]] = {}
        self._nearest_root = cache(lambda package: min(self._places[package], key=len))
        self._disk_roots: list[str] = []
        self._listed: list[tuple[str, Owner]] = []
        # What the disk held at each path that was asked for: a result holds for as long as these stay as they are.
        self.lookups: dict[str, str] = {}
        self.had_read_errors = False
        # One for each package that is being audited, for the rules that compare them.
        self.loadings: list[Loading] = []

    def note_read(self, path: str) -> None:
        """Of a file that a result depends on, though no search led to it."""
        self.lookups[os.path.realpath(path)] = kind_of(os.path.realpath(path))

    def add(self, owner: Owner, places: dict[str, str], *, on_disk: bool) -> None:
        """Install a package. `places` gives each file's absolute path; what was added first keeps its place."""
        assert owner.package is not None
        contents = owner.package.contents
        self.owners.append(owner)
        self._places[owner.package] = places
        binaries = {binary.path: binary for binary in contents.binaries}
        links = {name: binaries[other] for name, other in contents.hard_links.items() if other in binaries}
        for name, binary in (binaries | links).items():
            real = (on_disk and self.resolve(places[name])) or places[name]
            self._files.setdefault(real, File(real, binary, owner))
        named = {*binaries, *links, *filter(is_library_name, contents.symlinks), *contents.damaged}
        self._listed += [(places[name], owner) for name in sorted(named)]
        if on_disk:
            return
        for name in contents.symlinks.keys() & places.keys():
            self._entries.setdefault(places[name], contents.symlinks[name])
        self._entries.update(dict.fromkeys(filterfalse(self._entries.__contains__, places.values()), FILE))
        for folder in {place.rpartition("/")[0] for place in places.values()}:
            while folder.strip("/") and folder not in self._entries and self._on_disk(folder) is None:
                self._entries[folder] = FOLDER
                folder = posixpath.dirname(folder)

    def show_disk(self, folders: Iterable[Path]) -> None:
        """Let an archive see these folders. An installed package sees the whole disk."""
        self._disk_roots += [folder.as_posix() for folder in folders]

    def add_environment(self, environment: Environment, *, is_companion: bool) -> None:
        """Add the distributions that were not read, and hide those that an added package replaces."""
        added = [owner.package for owner in self.owners if owner.package]
        read = {package.source for package in added}
        replacing = {package.key for package in added if package.form is not Form.INSTALLED}
        for distribution in environment.distributions:
            if distribution.record in read:
                continue
            record, root = distribution.metadata, distribution.root.as_posix()
            paths = [posixpath.normpath(f"{root}/{name}") for name in distribution.libraries]
            if record.key in replacing:
                self._entries = dict.fromkeys(path for path in paths if path not in self._files) | self._entries
            else:
                owner = Owner(f"{record.name}-{record.version}", record, is_companion=is_companion)
                self.owners.append(owner)
                self._listed += [(path, owner) for path in paths]
        self._resolved.clear()

    def place(self, package: Package, name: str) -> str:
        places = self._places[package]
        if name in places:
            return places[name]
        # A file that it does not ship: go by one that it does.
        known = self._nearest_root(package)
        return posixpath.normpath(posixpath.join(places[known].removesuffix(known), name))

    def file_of(self, package: Package, binary: Binary) -> File:
        place = self.place(package, binary.path)
        found = self.open(place)
        if found and found.binary is binary:
            return found
        return File(found.path if found else place, binary, self.owner_of(package))

    def owner_of(self, package: Package) -> Owner:
        return next(owner for owner in self.owners if owner.package is package)

    def has(self, distribution: str) -> bool:
        return normal_name(distribution) in self.by_key

    @cached_property
    def by_key(self) -> dict[str, Owner]:
        return {owner.key: owner for owner in reversed(self.owners) if owner.metadata}

    @cached_property
    def preloads(self) -> list[File]:
        """What LD_PRELOAD and .pth files load before any import. The loader goes on without one that it cannot."""
        if self.environment is None or (system := self.system) is None:
            return []
        folders = [*([f"{self.prefix}/lib"] if self.is_conda else ()), *system.library_path]
        files = []
        for name in self.environment.import_path.preloads:
            paths = [name] if "/" in name else [*(f"{one}/{name}" for one in folders), *system.cache.get(name, ())]
            files += [file for path in paths if (file := self.open(system.inside(path)))][:1]
        return [file for file in files if file.binary and file.binary.is_loadable and file.binary.format == "elf"]

    @cached_property
    def interpreter(self) -> Binary | None:
        """The program that the environment's `python` starts."""
        python = self.environment.python if self.environment and self.is_whole_environment else None
        names = (python.folder_name, "python3", "python") if python else ()
        files = (self.open(f"{self.prefix}/bin/{name}") for name in names)
        program = next((file.binary for file in files if file), None)
        return program if program and program.arches else None

    def suits_interpreter(self, binary: Binary) -> bool:
        """By system, CPU and C library. True where the interpreter is not known."""
        if (program := self.interpreter) is None:
            return True
        has_its_libc = None in (binary.c_library, program.c_library) or binary.c_library == program.c_library
        return binary.format == program.format and not set(binary.arches).isdisjoint(program.arches) and has_its_libc

    def libraries_named(self, name: str) -> list[tuple[str, Owner]]:
        """Every package's binary of that file name, in any letter case, wherever it lies. A dangling link is none."""
        return [(path, owner) for path, owner in self._by_name.get(name.lower(), ()) if self.resolve(path)]

    def has_module_named(self, name: str) -> bool:
        """Whether any package has a compiled module with that last name."""
        return any(file.startswith(f"{name.lower()}.") for file in self._by_name)

    def lister_of_lost(self, name: str) -> Owner | None:
        """The package whose record lists a library of that name, which is gone."""
        return self._lost.get(posixpath.basename(name))

    @cached_property
    def _lost(self) -> dict[str, Owner]:
        read = ((path, one) for one in self.owners if one.package for path in one.package.contents.absent)
        unread = ((path, one) for path, one in self._listed if not self.resolve(path))
        return {posixpath.basename(path): owner for path, owner in (*unread, *read)}

    def shared_paths(self) -> Iterator[tuple[str, list[Owner]]]:
        return ((path, owners) for path, owners in self._by_path.items() if len(owners) > 1)

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[str, Owner]]]:
        index = defaultdict(list)
        for path, owner in self._listed:
            index[posixpath.basename(path).lower()].append((path, owner))
        return index

    @cached_property
    def _by_path(self) -> dict[str, list[Owner]]:
        index = defaultdict(list)
        for path, owner in dict.fromkeys(self._listed):
            index[path].append(owner)
        return index

    def open(self, path: str) -> File | None:
        """The regular file at `path`, read from disk if it is no package's."""
        real = self.resolve(path)
        if real is None or self._entry(real) != FILE:
            return None
        if real not in self._files:
            binary = None
            if real not in self._entries:
                try:
                    binary = self.system.libraries.read(real) if self.system else disk.read_file(real, real).binary
                except OSError as error:
                    self.had_read_errors |= not isinstance(error, PermissionError)
            self._files[real] = File(real, binary, next(iter(self._by_path.get(real, ())), None))
        return self._files[real]

    def resolve(self, path: str) -> str | None:
        """Follow links and `..` as the kernel does. None if the path leads nowhere."""
        if path not in self._resolved:
            self._resolved[path] = self._walk(path)
        return self._resolved[path]

    def _walk(self, path: str) -> str | None:
        current, *rest = path.split("/")
        pending, links = rest[::-1], 0
        while pending:
            part = pending.pop()
            if part == "..":
                current = current.rpartition("/")[0]
            elif part not in ("", "."):
                entry = self._entry(f"{current}/{part}")
                if entry is None or (entry == FILE and pending) or links > _MOST_LINKS:
                    return None
                if entry in (FILE, FOLDER):
                    current += f"/{part}"
                    continue
                links += 1
                if entry.startswith("/"):
                    in_sysroot = self.system and f"{current}/".startswith(f"{self.system.sysroot}/")
                    current, entry = "", self.system.inside(entry) if self.system and in_sysroot else entry
                pending += entry.split("/")[::-1]
        return current or "/"

    def _entry(self, path: str) -> str | None:
        return self._entries[path] if path in self._entries else self._on_disk(path)

    def _on_disk(self, path: str) -> str | None:
        if self.system is None:
            near = (
                root for root in self._disk_roots if f"{path}/".startswith(f"{root}/") or root.startswith(f"{path}/")
            )
            if not any(near):
                return None
        if (kind := self.lookups.get(path)) is None:
            kind = self.lookups[path] = kind_of(path)
        return None if kind == MISSING else kind

    def show(self, path: str) -> str:
        """A path as a person would name it, without the made-up prefix of an archive."""
        path = posixpath.normpath(path)
        if path.startswith(NOWHERE):
            site = self.site_folders[0]
            return "site-packages" + path.removeprefix(site) if path.startswith(site) else path[1:]
        return path
