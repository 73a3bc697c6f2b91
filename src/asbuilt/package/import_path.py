"""The folders that Python and the loader are told to search, and the libraries that are loaded before any import."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from asbuilt.core.documents import text_of
from asbuilt.package.interpreter import Interpreter
from asbuilt.package.root_system import locate

# Why a folder is searched. The environment's own need no reason.
OWN, PYTHONPATH, USER_SITE, PTH_FILE = "", "PYTHONPATH", "the user site", "a .pth file"
LD_PRELOAD = "LD_PRELOAD"
VARIABLES = ("PYTHONPATH", "PYTHONNOUSERSITE", "PYTHONUSERBASE", "HOME", "APPDATA", "LD_PRELOAD")


@dataclass
class ImportPath:
    folders: dict[Path, str] = field(default_factory=dict)
    # By path or bare name, what asks for it.
    preloads: dict[str, str] = field(default_factory=dict)
    # The files and folders whose change could change it.
    sources: list[Path] = field(default_factory=list)


def import_path(sites: Sequence[tuple[Path, str]], variables: Mapping[str, str], root: Path | None) -> ImportPath:
    """`sites` are the folders whose .pth files count. Their `import` lines are not run, so what they add is missed."""
    found = ImportPath()
    for name in filter(None, re.split("[ :]", variables.get(LD_PRELOAD, ""))):
        found.preloads[os.fspath(locate(name, root)) if "/" in name and "$" not in name else name] = LD_PRELOAD
    for name in variables[PYTHONPATH].split(os.pathsep) if variables.get(PYTHONPATH) else ():
        folder = locate(name or ".", root)
        found.folders.setdefault(folder, dict(sites).get(folder, PYTHONPATH))
    for site, reason in sites:
        found.folders.setdefault(site, reason)
        for file in sorted(site.glob("[!.]*.pth")):
            found.sources.append(file)
            # Python passes over one that it cannot read.
            with suppress(OSError):
                for folder in folders_named_in(file, root):
                    found.folders.setdefault(folder, PTH_FILE)
                for name in re.findall(r"""^import\s.*CDLL\(["'](/[^"'\0]+)""", text_of(file), re.MULTILINE):
                    found.preloads.setdefault(os.fspath(locate(name, root)), file.name)
    found.sources += found.folders
    found.folders = {folder: reason for folder, reason in found.folders.items() if os.path.isdir(folder)}
    return found


def folders_named_in(file: Path, root: Path | None) -> Iterator[Path]:
    for line in map(str.rstrip, text_of(file).split("\n")):
        if line and "\0" not in line and not line.startswith(("#", "import ", "import\t")):
            inner = file.parent.relative_to(root) if root and file.is_relative_to(root) else file.parent
            yield locate(inner / line, root)


def user_site(python: Interpreter, variables: Mapping[str, str], root: Path | None) -> Path | None:
    base = variables.get("PYTHONUSERBASE")
    if variables.get("PYTHONNOUSERSITE"):
        return None
    if "APPDATA" in variables:
        versioned = f"Python{python.number.replace('.', '')}"
        return Path(base or Path(variables["APPDATA"], "Python"), versioned, "site-packages")
    if not base and "HOME" not in variables:
        return None
    return locate(Path(base or Path(variables["HOME"], ".local"), "lib", python.folder_name, "site-packages"), root)


def own_library_path() -> tuple[str, ...]:
    variable = os.environ.get("LD_LIBRARY_PATH", "")
    return tuple(Path(entry or ".").absolute().as_posix() for entry in re.split("[:;]", variable)) if variable else ()
