"""Turn the paths that the user named into jobs, one for each install."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from asbuilt.audit.images import Images
from asbuilt.audit.jobs import Job
from asbuilt.core.errors import InputError
from asbuilt.package.environment import Environment, environments_in
from asbuilt.package.images.apptainer import sandbox_variables
from asbuilt.package.inputs import PathLike, packages_in
from asbuilt.package.root_system import is_root
from asbuilt.target import Target

# Up to so many packages are few enough to show one by one.
FEW = 5


@dataclass(frozen=True)
class Plan:
    jobs: Sequence[Job]
    is_stack: bool


def plan(
    names: Sequence[PathLike], asked: Target | None, *, is_stack: bool, modules: Sequence[PathLike], images: Images
) -> Plan:
    for folder in modules:
        if not os.path.isdir(folder):
            raise InputError(folder, "--modules takes a folder of module files, and this is no folder")
    jobs: list[Job] = []
    for name in names:
        roots = images.roots_of(name, asked.arch if asked else None)
        if roots := roots or ([(Path(name), {})] if not is_stack and is_root(Path(name)) else []):
            jobs += [
                job for root, variables in roots for job in jobs_in_root(root, variables or sandbox_variables(root))
            ]
            continue
        found = []
        if os.path.isdir(name):
            from asbuilt.audit.stack.folders import jobs_in

            found = jobs_in(name, is_stack, modules)
        if is_stack or _asks_where_they_run(asked, found):
            found = [replace(job, shares_target=True) for job in found]
        jobs += found or [Job(one, os.fspath(one), shares_target=is_stack) for one in packages_in(name)]
    jobs = _with_distinct_names(jobs)
    return Plan(jobs or [Job(None, "the environment")], len(jobs) > FEW or any(job.shares_target for job in jobs))


def jobs_in_root(root: Path, variables: Mapping[str, str]) -> list[Job]:
    """Each Python of a root file system, or else all of its files. `variables` are an image's `ENV`."""
    real, path = root.resolve(), tuple(filter(None, re.split("[:;]", variables.get("LD_LIBRARY_PATH", ""))))
    found = environments_in(real, variables)
    return [
        Job(one.prefix, _name_in_root(one, real), shares_target=len(found) > 1, library_path=path, environment=one)
        for one in found
    ] or [Job(root, os.fspath(root), library_path=path)]


def _name_in_root(environment: Environment, root: Path) -> str:
    place = f"/{environment.prefix.relative_to(root).as_posix()}"
    return f"{place} ({environment.python})" if environment.python else place


def _with_distinct_names(jobs: list[Job]) -> list[Job]:
    """Two trees, as for two kinds of node, hold the same names."""
    sites = (job.environment.site_folders if job.environment else () for job in jobs)
    jobs = list({(os.fspath(job.source or ""), own): job for job, own in zip(jobs, sites, strict=True)}.values())
    if len({job.name for job in jobs}) == len(jobs):
        return jobs
    return [replace(job, name=os.fspath(job.source or job.name)) for job in jobs]


def _asks_where_they_run(asked: Target | None, jobs: Sequence[Job]) -> bool:
    """A machine is named, and a folder holds many projects. One project's dist/ must not get away with no GPU code."""
    if asked is None or not asked.gpus or asked.toolkit or asked.sass or asked.ptx or asked.hip:
        return False
    archives = (os.path.basename(job.name) for job in jobs if os.path.isfile(job.source or ""))
    return len({re.split(r"-\d", name)[0].lower() for name in archives}) > 1
