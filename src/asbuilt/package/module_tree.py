"""A site's module files: which belongs to an install, and what loading it puts on LD_LIBRARY_PATH."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

from asbuilt import text
from asbuilt.package.module_files import OWN_VARIABLES, ModuleFile, parse_module_file

_FOLDER_NAMES = ("modules", "modulefiles", "lmod")
_LARGEST_FILE = 1 << 20
_DEEPEST = 8
_MOST_NAME_PARTS = 4
_SETTINGS_FILES = (".modulerc", ".version")
_BACKUPS = ("~", "#", ".bak", ".swp")
_INSIDE_A_PREFIX = re.compile(r"/(s?bin|lib(64)?)(/python[^/]*/site-packages)?$")
_SYSTEM_PREFIXES = ("", "/", "/usr", "/usr/local")


@dataclass(frozen=True, eq=False)
class Module:
    path: str  # without .lua
    file: ModuleFile

    @property
    def own_folders(self) -> list[str]:
        roots = [name for name in self.file.in_front if name.startswith("EBROOT")]
        return [folder for variable in (*roots, *OWN_VARIABLES) for folder in self.file.folders(variable)]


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
        listing = _Listing()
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


class _Listing:
    """Reads folders of module files, each once."""

    def __init__(self) -> None:
        self._listed: set[tuple[str, str]] = set()
        self._files: dict[tuple[str, ...], ModuleFile | None] = {}
        # By path, other names with the path that each stands for.
        self._aliases: dict[str, str] = {}

    def modules_in(self, folder: str) -> list[Module]:
        """Links come last, so that an install goes by its real module, and not by EasyBuild's view by class."""
        links: list[tuple[str, int]] = []
        modules = list(self._walk(folder, folder, 0, links))
        shared = set()
        for link, depth in links:
            real = os.path.realpath(link)
            if os.path.isdir(real):
                modules += self._walk(link, real, depth, links)
            elif os.path.basename(link) == "default":
                self._aliases[link] = _without_suffix(real)
            elif os.path.isfile(real):
                modules += self._read(link, real)
                if os.path.basename(real) != os.path.basename(link) and "/." in real.removeprefix(folder):
                    shared.add(_without_suffix(real))
        # One hidden file may serve every version, going by the name of the link to it.
        return [module for module in modules if module.path not in shared]

    def aliases(self, modules: Iterable[Module]) -> Iterator[Module]:
        files = {module.path: module.file for module in modules}
        for path, meant in self._aliases.items():
            if path not in files and meant in files:
                yield Module(path, files.setdefault(path, files[meant]))

    def _walk(self, folder: str, real: str, depth: int, links: list[tuple[str, int]]) -> Iterator[Module]:
        if (key := (real, os.path.basename(folder))) in self._listed or depth > _DEEPEST:
            return
        self._listed.add(key)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            if isinstance(error, PermissionError):
                yield Module(folder, _unreadable())
            return
        for entry in entries:
            if entry.name.endswith(_BACKUPS) or entry.name == ".git":
                continue
            if entry.is_symlink():
                links.append((entry.path, depth + 1))
            elif entry.is_dir():
                yield from self._walk(entry.path, f"{real}/{entry.name}", depth + 1, links)
            elif entry.is_file():
                yield from self._read(entry.path, f"{real}/{entry.name}")

    def _read(self, path: str, real: str) -> Iterator[Module]:
        # A file may ask for its own name and version.
        key = (real, *path.split("/")[-2:])
        if key not in self._files:
            self._files[key] = _parse(path)
        file, (folder, name) = self._files[key], posixpath.split(_without_suffix(path))
        if file and name in _SETTINGS_FILES:
            self._aliases |= {_place(folder, alias): _place(folder, meant) for alias, meant in file.aliases.items()}
        elif file:
            yield Module(f"{folder}/{name}", file)


def _place(folder: str, name: str) -> str:
    """The path of a module that a .modulerc in `folder` names, in full or by its version."""
    parent, version = posixpath.split(name.removeprefix("./").lstrip("/"))
    return posixpath.join(folder, "" if folder.endswith(f"/{parent}") else parent, version)


def _without_suffix(path: str) -> str:
    return path[:-4] if path.lower().endswith(".lua") else path


def _parse(path: str) -> ModuleFile | None:
    try:
        with open(path, "rb") as file:
            return parse_module_file(text.decode(file.read(_LARGEST_FILE)), PurePosixPath(path))
    except OSError:
        return _unreadable()


def _unreadable() -> ModuleFile:
    return ModuleFile(is_understood=False, hides_folders=True)
