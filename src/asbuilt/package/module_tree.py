"""A site's module files: which belongs to an install, and what loading it puts on LD_LIBRARY_PATH."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

from asbuilt import text
from asbuilt.package.module_files import ModuleFile, parse_module_file

_FOLDER_NAMES = ("modules", "modulefiles", "lmod")
_LARGEST_FILE = 1 << 20
_DEEPEST = 8
_MOST_NAME_PARTS = 4
# Those that lead into the module's own install, the most telling first.
_OWN_VARIABLES = ("CMAKE_PREFIX_PATH", "PATH", "LD_LIBRARY_PATH", "PYTHONPATH")
_INSIDE_A_PREFIX = re.compile(r"/(s?bin|lib(64)?)(/python[^/]*/site-packages)?$")
_SYSTEM_PREFIXES = ("", "/", "/usr", "/usr/local")


@dataclass(frozen=True, eq=False)
class Module:
    path: str  # without .lua
    file: ModuleFile

    @property
    def own_folders(self) -> list[str]:
        roots = [name for name in self.file.in_front if name.startswith("EBROOT")]
        return [folder for variable in (*roots, *_OWN_VARIABLES) for folder in self.file.folders(variable)]


@dataclass(frozen=True)
class Loaded:
    """The effect of `module load`."""

    library_path: tuple[str, ...]
    is_understood: bool


def usual_folders(root: Path) -> list[Path]:
    """Beside or inside a tree of installs, and wherever MODULEPATH leads."""
    root = root.resolve()
    near = [parent / name for parent in (root, root.parent) for name in _FOLDER_NAMES]
    named = [Path(entry) for entry in os.environ.get("MODULEPATH", "").split(os.pathsep) if entry]
    return [folder for folder in (*near, *named) if os.path.isdir(folder)]


class ModuleTree:
    def __init__(self, folders: Iterable[Path]) -> None:
        self.modules: list[Module] = []
        self._by_name: dict[str, list[Module]] = defaultdict(list)
        self._by_short_name: dict[str, list[Module]] = defaultdict(list)
        self._by_added_folder: dict[str, Module] = {}
        self._needs = cache(self._find_needs)
        self._real = cache(os.path.realpath)
        listed: set[str] = set()
        pending = [self._real(folder) for folder in folders]
        # A compiler's module adds the folder of what was built with it.
        for folder in pending:
            for module in _modules_in(folder, listed, 0):
                self._add(module)
                pending += map(self._real, module.file.folders("MODULEPATH"))

    def _add(self, module: Module) -> None:
        self.modules.append(module)
        parts = module.path.split("/")
        for count in range(1, _MOST_NAME_PARTS + 1):
            self._by_name["/".join(parts[-count:])].append(module)
            self._by_short_name["/".join(parts[-count - 1 : -1])].append(module)
        for folder in module.file.folders("MODULEPATH"):
            self._by_added_folder.setdefault(self._real(folder), module)

    def prefixes(self, folder: str) -> dict[Path, Module]:
        """The installs that the modules in a folder name."""
        found: dict[Path, Module] = {}
        for module in (module for module in self.modules if module.path.startswith(folder)):
            prefixes = (_INSIDE_A_PREFIX.sub("", own) for own in module.own_folders)
            if prefix := next((prefix for prefix in prefixes if prefix not in _SYSTEM_PREFIXES), None):
                found.setdefault(Path(self._real(prefix)), module)
        return found

    def modules_of(self, prefixes: Iterable[Path]) -> dict[Path, Module]:
        """Each module belongs to the first install that it leads into."""
        by_real = {self._real(prefix): prefix for prefix in prefixes}
        found: dict[Path, Module] = {}
        for module in self.modules:
            above = (one for folder in module.own_folders for one in _and_parents(self._real(folder)))
            if prefix := next(filter(None, map(by_real.get, above)), None):
                found.setdefault(prefix, module)
        return found

    def load(self, module: Module) -> Loaded:
        order = self._order(module)
        is_understood = all(one.file.is_understood and None not in self._needs(one) for one in order)
        front = [folder for one in reversed(order) for folder in one.file.in_front.get("LD_LIBRARY_PATH", ())]
        behind = [folder for one in order for folder in one.file.behind.get("LD_LIBRARY_PATH", ())]
        return Loaded(tuple(dict.fromkeys(front + behind)), is_understood)

    def _order(self, module: Module) -> list[Module]:
        """The modules in the order in which they take effect: each after those that it loads."""
        order, seen, pending = [], {module}, [(module, iter(self._needs(module)))]
        while pending:
            for other in pending[-1][1]:
                if other and other not in seen:
                    seen.add(other)
                    pending.append((other, iter(self._needs(other))))
                    break
            else:
                order.append(pending.pop()[0])
        return order

    def _find_needs(self, module: Module) -> list[Module | None]:
        """None for one that is not there. In a hierarchy, a module needs the one that made it available."""
        above = filter(None, map(self._by_added_folder.get, _and_parents(module.path)))
        optional = filter(None, (self._find(name, module) for name in module.file.may_load))
        return [*above, *(self._find(name, module) for name in module.file.loads), *optional]

    def _find(self, name: str, asker: Module) -> Module | None:
        """In a hierarchy one name has many files. With no version, `default` or else the highest is meant."""
        candidates = self._by_name.get(name) or self._by_short_name.get(name, [])

        def rank(module: Module) -> tuple[object, ...]:
            folder = module.path.removesuffix(name) if name in self._by_name else posixpath.dirname(module.path)
            nearness = len(os.path.commonpath([folder, asker.path])), -folder.count("/")
            default = self._real(posixpath.join(posixpath.dirname(module.path), "default")).removesuffix(".lua")
            return nearness, default == module.path, [int(n) for n in re.findall(r"\d{1,9}", module.path)]

        return candidates[0] if len(candidates) == 1 else max(candidates, key=rank, default=None)


def _and_parents(path: str) -> Iterator[str]:
    while path.strip("/"):
        yield path
        path = path.rpartition("/")[0]


def _modules_in(folder: str, listed: set[str], depth: int) -> Iterator[Module]:
    if folder in listed or depth > _DEEPEST:
        return
    listed.add(folder)
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return
    for entry in entries:
        # A link is another name for a module: a default, or EasyBuild's view by class.
        if entry.is_dir(follow_symlinks=False):
            yield from _modules_in(entry.path, listed, depth + 1)
        elif entry.is_file(follow_symlinks=False) and (file := _read(entry.path)):
            yield Module(re.sub(r"(?i)\.lua$", "", entry.path), file)


def _read(path: str) -> ModuleFile | None:
    try:
        with open(path, "rb") as file:
            return parse_module_file(text.decode(file.read(_LARGEST_FILE)), PurePosixPath(path))
    except OSError:
        return None
