"""Find the installs of a software stack: the prefixes of a module tree, environments, and package files."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from asbuilt.package import disk
from asbuilt.package.contents import is_library_name
from asbuilt.package.opening import ARCHIVE_SUFFIXES

PACKAGE_SUFFIXES = (".whl", ".conda", ".tar.bz2")
_DEEPEST = 8
_PREFIX_FOLDERS = frozenset(("bin", "lib", "lib64"))
_NEVER_HOLD_INSTALLS = _PREFIX_FOLDERS | {"include", "libexec", "share"}
_PROJECT_FILES = ("pyproject.toml", "setup.py", "CMakeLists.txt", "CMakeCache.txt", "build.ninja", "meson.build")
_NO_INSTALLS_OF_EASYBUILD = ("build", "sources", "modules", "ebfiles_repo")
_VERSION = re.compile(r"(^|-)v?\d|\d\.\d")


class Sign(Enum):
    """What makes something an install."""

    RECORDED = "EasyBuild or Spack left its records there"
    ENVIRONMENT = "it is a virtual environment or a conda prefix"
    VERSIONED = "it has bin or lib, and a version in its name"
    PACKAGE = "it is named as a wheel or a conda package"
    ARCHIVE = "it is some other archive"
    LEFTOVER = "it lies among installs, and may hold binaries"
    CLOSED = "it is a folder that cannot be listed, or a link to nothing that is named as a version"


@dataclass(frozen=True)
class Install:
    path: Path
    sign: Sign

    @property
    def is_archive(self) -> bool:
        return self.sign in (Sign.PACKAGE, Sign.ARCHIVE)

    @property
    def is_certain(self) -> bool:
        return self.sign not in (Sign.LEFTOVER, Sign.ARCHIVE, Sign.CLOSED)


def find_installs(root: Path, *, is_stack: bool = False) -> list[Install]:
    """Empty if `root` looks like one package and `is_stack` does not say otherwise."""
    entries = _list(root)
    names = set(entries or ())
    is_python = "__init__.py" in names or any(name.endswith(".dist-info") for name in names)
    if not entries or (not is_stack and (is_python or _sign_of(root, names) in (Sign.RECORDED, Sign.ENVIRONMENT))):
        return []
    found = list(_Search(root).inside(root, entries, 1))
    signs = [install.sign for install in found]
    prefixes = signs.count(Sign.VERSIONED) + signs.count(Sign.ENVIRONMENT)
    # A prefix, a checkout or a build tree is one package, whatever it bundles.
    is_one = not is_stack and not names.isdisjoint((*_PREFIX_FOLDERS, *_PROJECT_FILES))
    if Sign.RECORDED in signs or (prefixes > 1 and not is_one):
        # Beside installs, a tarball is somebody's source code.
        return [install for install in found if install.sign is not Sign.ARCHIVE]
    if is_stack:
        return found
    archives = [install for install in found if install.sign is Sign.PACKAGE]
    archives = archives or [install for install in found if install.is_archive]
    closed = [install for install in found if install.sign is Sign.CLOSED]
    return archives + closed if archives and not disk.holds_binaries(root, if_unreadable=False) else []


def _list(folder: Path) -> dict[str, os.DirEntry[str]] | None:
    try:
        with os.scandir(folder) as entries:
            return {entry.name: entry for entry in sorted(entries, key=lambda entry: entry.name)}
    except OSError:
        return None


def _sign_of(folder: Path, names: set[str]) -> Sign | None:
    if "pyvenv.cfg" in names or "conda-meta" in names:
        return Sign.ENVIRONMENT
    # Sites also give the name `easybuild` to the root of a whole tree.
    records = _list(folder / "easybuild") or () if "easybuild" in names else ()
    if any(name.endswith((".eb", "-easybuild-devel")) or re.match(r"easybuild-.*\.log", name) for name in records):
        return Sign.RECORDED
    if ".spack" in names and any(name.startswith("spec.") for name in _list(folder / ".spack") or ()):
        return Sign.RECORDED
    is_prefix = not names.isdisjoint(_PREFIX_FOLDERS)
    return Sign.VERSIONED if is_prefix and _VERSION.search(folder.name) else None


class _Search:
    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self._searched = {self._root}

    def inside(self, folder: Path, entries: dict[str, os.DirEntry[str]], depth: int) -> Iterator[Install]:
        is_easybuild_root = "software" in entries and "modules" in entries
        for name, entry in entries.items():
            path = folder / name
            if (
                name.startswith(".")
                or name == "lost+found"
                or (is_easybuild_root and name in _NO_INSTALLS_OF_EASYBUILD)
            ):
                continue
            if entry.is_symlink() and not self._leads_somewhere_new(path):
                continue
            if os.path.isdir(path):
                yield from self._folder(path, depth)
            elif name.lower().endswith(ARCHIVE_SUFFIXES):
                yield Install(path, Sign.PACKAGE if name.lower().endswith(PACKAGE_SUFFIXES) else Sign.ARCHIVE)
            elif disk.may_be_binary(os.fspath(path), name):
                yield Install(path, Sign.LEFTOVER)
            elif _VERSION.search(name) and not is_library_name(name) and not os.path.exists(path):
                yield Install(path, Sign.CLOSED)

    def _folder(self, folder: Path, depth: int) -> Iterator[Install]:
        entries = {} if folder.name in _NEVER_HOLD_INSTALLS or depth > _DEEPEST else _list(folder)
        sign = Sign.CLOSED if entries is None else _sign_of(folder, set(entries))
        if sign in (Sign.RECORDED, Sign.ENVIRONMENT) or not entries:
            yield Install(folder, sign or Sign.LEFTOVER)
            if sign is Sign.ENVIRONMENT and os.path.isdir(folder / "envs"):
                yield from self._folder(folder / "envs", depth + 1)
            return
        inner = list(self.inside(folder, entries, depth + 1))
        is_prefix = not _PREFIX_FOLDERS.isdisjoint(entries)
        # A prefix is one install whatever it bundles, unless a package manager says that it holds others.
        if any(one.sign is Sign.RECORDED if is_prefix else self._stands_alone(one) for one in inner):
            yield from inner
        else:
            yield Install(folder, sign or Sign.LEFTOVER)

    def _stands_alone(self, install: Install) -> bool:
        is_named_as_one = install.sign is Sign.CLOSED and _VERSION.search(install.path.name)
        has_prefix_folders = (os.path.isdir(install.path / name) for name in _PREFIX_FOLDERS)
        return install.is_certain or bool(is_named_as_one) or any(has_prefix_folders)

    def _leads_somewhere_new(self, link: Path) -> bool:
        """`default` and `latest` lead to an install that is found anyway, unless that is in a hidden folder."""
        target = Path(os.path.realpath(link))
        if self._root.is_relative_to(target):
            return False
        for above in (target, *target.parents):
            if above in self._searched:
                return False
            if above.name.startswith("."):
                break
        self._searched.add(target)
        return True
