"""Virtual environments, conda prefixes and Python installations, found from their files alone."""

import csv
import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from asbuilt.core.documents import text_of
from asbuilt.core.errors import InputError
from asbuilt.package import import_path, metadata, shadowing
from asbuilt.package.distribution import Distribution as Distribution
from asbuilt.package.distribution import conda_distribution, pip_distribution
from asbuilt.package.import_path import OWN, USER_SITE, ImportPath
from asbuilt.package.interpreter import Interpreter
from asbuilt.package.model import Package
from asbuilt.package.root_system import enclosing_root, locate, python_prefixes, real_path
from asbuilt.package.shadowing import Hidden

# The prefix that archives are installed into when no real one is given.
NOWHERE = "/<prefix>"
_SITE_FOLDERS = (
    "local/lib/{}/dist-packages",
    "lib/{}/site-packages",
    "lib64/{}/site-packages",
    "lib/python3/dist-packages",
    "Lib/site-packages",
)
# Fedora's Python has pip install here. Elsewhere they belong to a Python in /usr/local.
_LOCAL_SITE_FOLDERS = ("local/lib64/{}/site-packages", "local/lib/{}/site-packages")
# An installation that pipx or uv made for asbuilt alone is not what the user works in.
_TOOL_RECEIPTS = ("pipx_metadata.json", "uv-receipt.toml")


@dataclass(frozen=True, eq=False)
class Environment:
    prefix: Path
    site_folders: tuple[Path, ...]
    # Those that its Python is started with, as far as they change what is imported.
    variables: Mapping[str, str] = field(default_factory=dict)

    def started_with(self, variables: Mapping[str, str]) -> "Environment":
        return replace(self, variables={name: variables[name] for name in import_path.VARIABLES if name in variables})

    @property
    def is_conda(self) -> bool:
        return (self.prefix / "conda-meta").is_dir()

    @property
    def only_in_memory(self) -> tuple[Package, ...]:
        """For an environment that is not installed yet, all of its packages."""
        return ()

    @cached_property
    def root(self) -> Path | None:
        """The root file system that it lies in, unless that is this machine's."""
        return enclosing_root(self.prefix)

    def as_seen_inside(self, path: Path) -> str:
        return os.fspath(path).removeprefix(os.fspath(self.root or ""))

    @cached_property
    def python(self) -> Interpreter | None:
        """The folders of a Python that has since been replaced come last, and do not count."""
        by_folder = [found for site in self.site_folders if (found := Interpreter.named(site.parent.name))]
        default = _default_python(self.prefix, self.root)
        is_shared = not (self.is_conda or _settings(self.prefix))
        return by_folder[0] if by_folder and (is_shared or default is None) else default

    @cached_property
    def import_path(self) -> ImportPath:
        sites, settings = [(site, OWN) for site in self.site_folders], _settings(self.prefix)
        is_open = not settings or settings.get("include-system-site-packages", "").lower() == "true"
        python = self.python if is_open and self.prefix not in self.site_folders else None
        if python and (user := import_path.user_site(python, self.variables, self.root)):
            own = sum(site.is_relative_to(self.prefix) for site in self.site_folders) if settings else 0
            sites.insert(own, (user, USER_SITE))
        return import_path.import_path(sites, self.variables, self.root)

    @property
    def distributions(self) -> tuple[Distribution, ...]:
        """Of two copies of a package, only the one that Python imports."""
        return self._records[0]

    @property
    def hidden(self) -> tuple[Hidden, ...]:
        return self._records[1]

    @property
    def unreadable(self) -> tuple[InputError, ...]:
        return self._records[2]

    def find(self, name: str) -> Distribution | None:
        key = metadata.normal_name(name)
        named = [one for one in self.distributions if one.metadata.key == key]
        # conda's `pytorch` installs the distribution `torch`.
        named += [one for one in self.distributions if key in dict(one.metadata.provides)]
        named += [pair.by for pair in self.hidden if pair.copy.metadata.key == key]
        return named[0] if named else None

    @cached_property
    def _records(self) -> tuple[tuple[Distribution, ...], tuple[Hidden, ...], tuple[InputError, ...]]:
        errors: list[InputError] = []

        def read(records: list[Path]) -> Iterator[Distribution]:
            for record in sorted(records):
                try:
                    is_condas = record.suffix == ".json"
                    yield conda_distribution(record) if is_condas else pip_distribution(record, self.root)
                except InputError as error:
                    errors.append(error)
                except (OSError, csv.Error) as error:
                    errors.append(InputError(record, f"its record cannot be read: {getattr(error, 'strerror', error)}"))

        by_conda = list(read([*(self.prefix / "conda-meta").glob("*.json")]))
        listed = "\n".join(name for one in by_conda for name in one.files if "-info" in name)
        owned_by_conda = set(re.findall(r"[^/\n]+\.(?:dist|egg)-info", listed))
        recorded: dict[Path, list[Distribution]] = {}
        for folder, reason in self.import_path.folders.items():
            records = [*folder.glob("*.dist-info"), *folder.glob("*.egg-info"), *folder.glob("EGG-INFO")]
            records = [one for one in records if os.path.isdir(one) and (reason or one.name not in owned_by_conda)]
            recorded[folder] = list(read(records))
        recorded.setdefault(self.site_folders[0] if self.site_folders else self.prefix, [])[:0] = by_conda
        found, hidden = shadowing.winners(recorded, self.import_path.folders)
        return tuple(found), tuple(hidden), tuple(errors)


def environments_in(root: Path, variables: Mapping[str, str]) -> list[Environment]:
    """Every Python of a root file system that has a native package. `variables` are the image's own."""
    found: dict[tuple[Path, ...], Environment] = {}
    for prefix in python_prefixes(root):
        whole = _environment(prefix)
        pythons = dict.fromkeys(Interpreter.named(site.parent.name) for site in whole.site_folders)
        is_shared = not (whole.is_conda or _settings(prefix))
        for one in [_environment(prefix, python) for python in pythons if python and is_shared] or [whole]:
            # /usr comes before /usr/local, whose folders it may share.
            if one.is_conda or not any(set(one.site_folders) <= set(sites) for sites in ((), *found)):
                found[one.site_folders or (prefix,)] = one.started_with({"HOME": "/root", **variables})
    return [one for one in found.values() if any(package.libraries for package in one.distributions)]


def environment_at(folder: Path) -> Environment | None:
    """The environment that `folder` is: a virtual environment, a conda prefix, or a folder of distributions."""
    if not os.path.isdir(folder):
        return None
    folder = folder.resolve()
    if os.path.isfile(folder / "pyvenv.cfg") or os.path.isdir(folder / "conda-meta"):
        return _environment(folder)
    if folder.name in ("site-packages", "dist-packages") or len(list(folder.glob("*.dist-info"))) > 1:
        return Environment(folder, (folder,)) if any(folder.glob("*-info")) else None
    return None


def enclosing_environment(path: Path) -> Environment | None:
    """The environment in whose site-packages or conda prefix `path` lies."""
    for folder in path.parents:
        if os.path.isdir(folder / "conda-meta") and not path.is_relative_to(folder / "pkgs"):
            return _environment(folder)
    for folder in (path, *path.parents):
        if folder.name in ("site-packages", "dist-packages"):
            return Environment(folder, (folder,))
    return None


def active_environment(python: str | os.PathLike[str] | None = None) -> Environment:
    """The environment of `python`, else the activated one, else the one that asbuilt runs in."""
    if python is not None:
        return _environment_of(os.fspath(python))
    activated = [Path(value) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if (value := os.environ.get(name))]
    if activated:
        # With one activated inside the other, PATH tells which came last.
        first = Path(shutil.which("python") or "")
        return _environment_of(next((path for path in activated if path in first.parents[:2]), activated[0]))
    if any(Path(sys.prefix, receipt).exists() for receipt in _TOOL_RECEIPTS):
        return _environment_of(shutil.which("python3") or "python")
    return _environment_of(sys.executable)


def _environment_of(python: str | Path) -> Environment:
    path = Path(python if os.path.lexists(python) else shutil.which(python) or python).absolute()
    root = enclosing_root(path)
    if not os.path.exists(real_path(path, root)):
        raise InputError(python, "no such Python or environment")
    if path.is_dir():
        found = environment_at(path) or _environment(path.resolve())
    else:
        found = _interpreter_environment(path, root)
        if not found.site_folders and os.path.isfile(found.prefix / "pyvenv.cfg"):
            # The Python behind it was upgraded, and has left its packages behind.
            found = _environment(found.prefix)
        if not found.site_folders and root is None:
            found = _interpreter_environment(_behind_shim(path), None)
    if not (found.site_folders or found.is_conda):
        raise InputError(python, "it has no site-packages folder, so it is no Python or conda environment")
    return found


def _interpreter_environment(python: Path, root: Path | None) -> Environment:
    program = real_path(python, root)
    for candidate in (python, program):
        prefix = candidate.parent.parent if candidate.parent.name in ("bin", "Scripts") else candidate.parent
        if (prefix / "pyvenv.cfg").exists():
            break
    named = Interpreter.named(program.name)
    return _environment(real_path(prefix, root), named and _with_threading(named, prefix))


def _behind_shim(shim: Path) -> Path:
    """Ask a pyenv or asdf shim which Python it starts. -I and -S keep the environment's own code from running."""
    from asbuilt.core import programs

    command = [str(shim), "-I", "-S", "-c", "import sys; print(sys.executable)"]
    if not shim.name.lower().startswith(("python", "pypy")):
        raise InputError(shim, "it is not a Python interpreter")
    if not (answer := programs.ask(command, patience=30, only_stdout=True)).ok:
        raise InputError(shim, f"cannot tell which environment it belongs to: {answer.complaint}")
    return Path(answer.output.strip())


def _environment(prefix: Path, python: Interpreter | None = None) -> Environment:
    root, settings = enclosing_root(prefix), _settings(prefix)
    sites = _sites(prefix, python, root)
    if python is None and (default := _default_python(prefix, root)):
        sites = _sites(prefix, default, root) + sites
    if settings.get("include-system-site-packages", "").lower() == "true" and "home" in settings:
        home = locate(settings["home"], root)
        sites += _sites(home.parent if home.name == "bin" else home, python or _default_python(prefix, root), root)
    return Environment(prefix, tuple(dict.fromkeys(sites)))


def _sites(prefix: Path, python: Interpreter | None, root: Path | None) -> list[Path]:
    name = python.folder_name if python else "py[tp]*"
    has_local_sites = prefix.name == "usr" and not any(prefix.glob(f"local/bin/{name}"))
    patterns = (*(_LOCAL_SITE_FOLDERS if has_local_sites else ()), *_SITE_FOLDERS)
    return [real_path(site, root) for pattern in patterns for site in sorted(prefix.glob(pattern.format(name)))]


def _settings(prefix: Path) -> dict[str, str]:
    return dict(re.findall(r"^([\w-]+)\s*=\s*(.*?)\s*$", text_of(prefix / "pyvenv.cfg"), re.MULTILINE))


def _default_python(prefix: Path, root: Path | None) -> Interpreter | None:
    """What `python` starts there."""
    programs = (real_path(prefix / "bin" / name, root) for name in ("python", "python3"))
    if found := next(filter(None, (Interpreter.named(program.name) for program in programs)), None):
        return _with_threading(found, prefix)
    settings = _settings(prefix)
    numbers = [settings.get("version") or settings.get("version_info", "")]
    numbers += [record.name.removeprefix("python-") for record in prefix.glob("conda-meta/python-[0-9]*.json")]
    found = next(filter(None, (Interpreter.named(f"python{number}") for number in numbers)), None)
    return found and _with_threading(found, prefix)


def _with_threading(python: Interpreter, prefix: Path) -> Interpreter:
    """A free-threaded program may be called python3.13, but its folder always has the `t`."""
    free = replace(python, is_free_threaded=True)
    has_folder = [os.path.isdir(prefix / "lib" / one.folder_name / "site-packages") for one in (python, free)]
    is_condas = any(prefix.glob("conda-meta/python-[0-9]*_cp*t.json"))
    return free if has_folder == [False, True] or is_condas else python
