"""A site's module files: which belongs to an install, and what loading it puts on LD_LIBRARY_PATH."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from asbuilt.package.module_listing import Listing, Module

_FOLDER_NAMES = ("modules", "modulefiles", "lmod")
_MOST_NAME_PARTS = 4
_INSIDE_A_PREFIX = re.compile(r"/(s?bin|lib(64)?)(/python[^/]*/site-packages)?$")
_SYSTEM_PREFIXES = ("", "/", "/usr", "/usr/local")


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
        self._find = cache(self._find_from)
        self._real = cache(os.path.realpath)
        listing = Listing()
        pending = [self._real(folder) for folder in folders]
        # A compiler's module adds the folder of what was built with it.
        for folder in pending:
            for module in listing.modules_in(folder):
                self._add(module)
                pending += map(self._real, module.file.folders("MODULEPATH"))
        for alias in listing.aliases(self.modules):
            self._index(alias)

    def _add(self, module: Module) -> None:
        self.modules.append(module)
        self._index(module)
        for folder in module.file.folders("MODULEPATH"):
            self._by_added_folder.setdefault(self._real(folder), module)

    def _index(self, module: Module) -> None:
        parts = module.path.split("/")
        for count in range(1, _MOST_NAME_PARTS + 1):
            self._by_name["/".join(parts[-count:])].append(module)
            self._by_short_name["/".join(parts[-count - 1 : -1])].append(module)

    def prefixes(self, folder: str) -> dict[Module, list[Path]]:
        """The installs that the modules in a folder name, each once. Empty for a module that hides its install."""
        modules = [module for module in self.modules if module.path.startswith(folder)]
        firsts = {self._prefix_of(own) for module in modules for own in module.own_folders[:1]}
        held = Counter(parent for prefix in firsts for parent in _and_parents(posixpath.dirname(prefix)))

        def installs(module: Module) -> list[str]:
            # A site's /apps/bin does not make one install of all of /apps.
            pairs = ((self._prefix_of(own), self._real(own)) for own in module.own_folders)
            found = [own if held[prefix] > 1 and not _is_conda(prefix) else prefix for prefix, own in pairs if prefix]
            return [one for one in dict.fromkeys(found) if set(found).isdisjoint(_and_parents(posixpath.dirname(one)))]

        named = {module: installs(module) for module in modules}
        owners = {prefixes[0]: module for module, prefixes in reversed(named.items()) if prefixes}
        # A suite such as NVIDIA's HPC SDK has several, but a folder that is not there is a common and harmless slip.
        for module, prefixes in named.items():
            for prefix in filter(os.path.isdir, prefixes[1:]):
                if owners.keys().isdisjoint(_and_parents(prefix)):
                    owners[prefix] = module
        return {
            module: own
            for module, prefixes in named.items()
            if (own := [Path(prefix) for prefix in prefixes if owners.get(prefix) is module])
            or (module.file.hides_folders and not prefixes)
        }

    def _prefix_of(self, folder: str) -> str:
        """Empty for the system's own."""
        prefix = _INSIDE_A_PREFIX.sub("", folder)
        return "" if prefix in _SYSTEM_PREFIXES else self._real(prefix)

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
        place = posixpath.dirname(posixpath.dirname(module.path))
        optional = filter(None, (self._find(name, place) for name in module.file.may_load))
        return [*above, *(self._find(name, place) for name in module.file.loads), *optional]

    def _find_from(self, name: str, place: str) -> Module | None:
        """In a hierarchy one name has many files. With no version, `default` or else the highest is meant."""
        candidates = self._by_name.get(name) or self._by_short_name.get(name, [])

        def rank(module: Module) -> tuple[object, ...]:
            folder = module.path.removesuffix(name) if name in self._by_name else posixpath.dirname(module.path)
            nearness = len(os.path.commonpath([folder, place])), -folder.count("/")
            version = posixpath.basename(module.path)
            numbers = [int(number) for number in re.findall(r"\d{1,9}", module.path)]
            return nearness, version == "default", not version.startswith("."), numbers

        return candidates[0] if len(candidates) == 1 else max(candidates, key=rank, default=None)


def _is_conda(prefix: str) -> bool:
    return os.path.isdir(f"{prefix}/conda-meta")


def _and_parents(path: str) -> Iterator[str]:
    while path.strip("/"):
        yield path
        path = path.rpartition("/")[0]
