"""The jobs in a folder: the installs of a tree, each with its module file, or the installs that module files name."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from asbuilt.audit.jobs import Job
from asbuilt.package import disk
from asbuilt.package.environment import environment_at
from asbuilt.package.inputs import PathLike
from asbuilt.package.module_listing import Module
from asbuilt.package.module_tree import ModuleTree, usual_folders
from asbuilt.package.stack import Install, Sign, find_installs


def jobs_in(name: PathLike, is_stack: bool, modules: Sequence[PathLike]) -> list[Job]:
    root = Path(name)
    installs = find_installs(root, is_stack=is_stack)
    if not any(install.is_certain for install in installs) and _holds_module_files(root):
        tree = ModuleTree([root, *map(Path, modules), *usual_folders(root)])
        return list(_named_by_modules(root, tree))
    if not installs and modules and not is_stack:
        tree = ModuleTree(map(Path, modules))
        return [_with_module(Job(name, os.fspath(name)), tree, module) for module in tree.modules_of([root]).values()]
    # A folder of archives is no tree for having a subfolder that cannot be opened.
    prefixes = [install.path for install in installs if not install.is_archive and install.sign is not Sign.CLOSED]
    tree = ModuleTree(map(Path, modules) if modules else usual_folders(root) if prefixes else ())
    module_of = tree.modules_of(prefixes)
    return [_with_module(_job(one, root, bool(prefixes)), tree, module_of.get(one.path)) for one in installs]


def _job(install: Install, root: Path, is_in_tree: bool) -> Job:
    name = install.path.relative_to(root).as_posix().removeprefix("software/")
    is_a_guess = install.sign in (Sign.LEFTOVER, Sign.ARCHIVE) or install.path.suffix == ".bz2"
    job = Job(install.path, name, shares_target=is_in_tree, is_in_tree=is_in_tree, is_a_guess=is_a_guess)
    return replace(job, environment=environment_at(install.path)) if install.sign is Sign.ENVIRONMENT else job


def _with_module(job: Job, tree: ModuleTree, module: Module | None) -> Job:
    if module is None:
        return job
    loaded = tree.load(module)
    return replace(job, library_path=loaded.library_path, has_module=loaded.is_understood)


def _holds_module_files(root: Path) -> bool:
    """Going by the name first, since a package may hold Lua files or a module file of its own."""
    is_on_path = os.path.realpath(root) in map(os.path.realpath, filter(None, os.getenv("MODULEPATH", "").split(":")))
    is_named_so = any(re.search("module|lmod", part, re.IGNORECASE) for part in root.resolve().parts[-4:])
    return (is_on_path or is_named_so) and not disk.holds_binaries(root, if_unreadable=False)


def _named_by_modules(root: Path, tree: ModuleTree) -> Iterator[Job]:
    inside = f"{os.path.realpath(root)}/"
    for module, prefixes in tree.prefixes(inside).items():
        name = module.path.removeprefix(inside).removeprefix("all/")
        if not prefixes:
            yield Job(module.path, name, shares_target=True, is_in_tree=True, is_hidden_by_module=True)
        for prefix in prefixes:
            part = f" ({os.path.relpath(prefix, os.path.commonpath(prefixes))})" if len(prefixes) > 1 else ""
            yield _with_module(Job(prefix, name + part, shares_target=True, is_in_tree=True), tree, module)
