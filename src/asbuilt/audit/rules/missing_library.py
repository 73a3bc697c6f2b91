"""Every library that is needed must be found."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby, islice

from asbuilt.audit import mending
from asbuilt.audit.case import Case
from asbuilt.audit.loader import Loaded, Loading, Miss, Role, Trial
from asbuilt.audit.loader.process import SYSTEM_FOLDER
from asbuilt.audit.loader.supply import NO_WAY_TO_USR_LIB, Supplier, Supply, is_renamed_copy
from asbuilt.audit.roles import SEVERITIES, role_of
from asbuilt.audit.rules.accelerator import NAMES
from asbuilt.core.finding import Finding, Severity
from asbuilt.core.rule import Rule
from asbuilt.core.text import listed
from asbuilt.package import pytorch
from asbuilt.package.installer import Commands, is_system_library
from asbuilt.package.libraries import family_name, is_vendor_package, vendor_of

RULE = Rule(
    "missing-library",
    ("audit",),
    "a needed library is not found",
    """A needed library is not found. The finding lists every place searched, in order, and says so if the library
    lies elsewhere in the package. Libraries missing for one reason share a finding.

    | what needs the library | result |
    |---|---|
    | what the package's import loads, or what the target counts on | error |
    | a submodule that is imported later, or a bundled program | warning |
    | a plug-in, or one of several variants | note |

    It is a warning too if the library is found only by luck, and unchecked if it should come from a package that
    was not given. In an environment, a pure Python package may open a well-known system library by hand. If that is
    absent, it is an error where the import opens it or the package is named for it, as pyzbar is, and otherwise a
    warning.""",
    order=60,
)
READS_TARGET = False

_LONGEST_CHAIN = 12
_COMMANDS = ("bin/", "../")
_EFFECTS = {
    Role.PROGRAM: ", so a bundled program cannot start",
    Role.LATER: ", so a part that its import does not need cannot load",
}


@dataclass
class _Gap:
    miss: Miss
    requester: Loaded
    supplier: Supplier
    role: Role
    files: dict[str, None] = field(default_factory=dict)
    # Whether a user would meet it by importing a module or running a command.
    is_in_view: bool = False


def check(case: Case) -> Iterator[Finding]:
    gaps: dict[Severity, dict[str, _Gap]] = {severity: {} for severity in Severity}
    for trial in case.loading.trials:
        root = trial.root.binary
        for requester, miss, supplier in case.loading.misses(trial):
            if supplier.supply is not Supply.SYSTEM and not _is_reported_as_lost(case, trial, miss):
                role, severity = _weigh(case, trial, requester, miss, supplier)
                gap = gaps[severity].setdefault(miss.name, _Gap(miss, requester, supplier, role))
                gap.files[case.path_of(requester)] = None
                gap.is_in_view |= root.is_python_module or role is Role.ESSENTIAL or root.path.startswith(_COMMANDS)
    reported: set[str] = set()
    for severity in (Severity.ERROR, Severity.WARNING):
        by_cause: dict[object, list[_Gap]] = {}
        for name, gap in gaps[severity].items():
            if name not in reported and (severity is Severity.ERROR or not _is_reported_as_required(case, name)):
                by_cause.setdefault(_cause(case, gap), []).append(gap)
        yield from (_missing(case, severity, alike) for alike in by_cause.values())
        reported.update(gaps[severity])
    if unchecked := gaps[Severity.UNCHECKED]:
        yield _not_given(unchecked)
    if optional := {n: gap for n, gap in gaps[Severity.NOTE].items() if n not in reported and n not in unchecked}:
        files = [file for gap in optional.values() for file in gap.files]
        names = listed(map(posixpath.basename, optional), 4)
        yield RULE.note(f"optional parts load only where their libraries are installed: {names}", files)


def _is_reported_as_lost(case: Case, trial: Trial, miss: Miss) -> bool:
    """By `corrupt`, for the package that should have it."""
    owner = case.site.lister_of_lost(miss.name) if case.installer else None
    return bool(owner and owner.package and not owner.is_companion and trial.role is Role.ESSENTIAL)


def _is_reported_as_required(case: Case, library: str) -> bool:
    """By `dependency`, for the package that has it."""
    lacking = case.loading.suppliers.absent_dependencies_for([library]) if case.installer else ()
    return any(one in case.package.dependencies and not one.marker for one in lacking)


def _weigh(case: Case, trial: Trial, requester: Loaded, miss: Miss, supplier: Supplier) -> tuple[Role, Severity]:
    root = trial.root.binary
    if supplier.supply is Supply.ELSEWHERE:
        # Nothing is known to be wrong, which is not worth following the Python code for.
        is_optional = case.loading.roles.is_plainly_optional(root)
        # But an environment's user has nothing more to pass, and needs to hear only of what the import loads.
        is_optional = is_optional or (case.installer is not None and root not in case.loading.essential)
        return (Role.OPTIONAL, Severity.NOTE) if is_optional else (Role.LATER, Severity.UNCHECKED)

    def recurs(_loading: Loading, _trial: Trial, there: Loaded) -> bool:
        return isinstance(there.needs.get(miss.name), Miss)

    role = role_of(case, trial, requester, recurs, is_about_torch=family_name(miss.name) == "torch")
    # No other package could ever supply a library that this one bundled.
    if role is Role.LATER and root.is_python_module and (miss.is_fatal or is_renamed_copy(miss.name)):
        role = Role.ESSENTIAL
    is_lucky = role is not Role.OPTIONAL and supplier.supply is Supply.BY_LUCK
    return role, Severity.WARNING if is_lucky else SEVERITIES[role]


def _cause(case: Case, gap: _Gap) -> object:
    """Libraries that would all come from one place are missing for one reason."""
    name = gap.miss.name
    if gap.miss.is_fatal:
        return name
    if gap.supplier.supply is Supply.BY_LUCK:
        return gap.supplier
    if vendor_of(name) == "cuda" and mending.for_the_cuda_here(case):
        return "cuda"
    if elsewhere := _out_of_reach(case, gap):
        return posixpath.dirname(elsewhere)
    if case.installer and (lacking := case.loading.suppliers.absent_dependencies_for([name])):
        return "torch" if lacking[0].name in pytorch.PACKAGE_NAMES else "dependencies"
    if family_name(name) == "torch" or vendor_of(name):
        return vendor_of(name) or "torch"
    if case.installer and (source := case.site.lister_of_lost(name) or is_system_library(name)):
        return source, gap.role
    return name if gap.role is Role.ESSENTIAL and not case.installer else gap.role


def _out_of_reach(case: Case, gap: _Gap) -> str | None:
    searched = {case.site.resolve(place.path) for place in gap.miss.searched}
    copies = case.site.libraries_named(posixpath.basename(gap.miss.name))
    if case.installer:
        # What an unrelated package bundles is for its own use.
        kin = {case.package.key, *(dependency.name for dependency in case.package.dependencies)}
        copies = [(path, one) for path, one in copies if one.key in kin or is_vendor_package(one.key)]
    return next((path for path, _ in copies if case.site.resolve(path) not in searched), None)


def _missing(case: Case, severity: Severity, alike: list[_Gap]) -> Finding:
    gap, supplier, show = alike[0], alike[0].supplier, case.site.show
    miss, names = gap.miss, tuple(other.miss.name for other in alike)
    if supplier.supply is Supply.BY_LUCK:
        message = f"{listed(names)}: {supplier.name}"
    elif miss.is_fatal:
        message = f"{miss.name} cannot be loaded: {show(miss.searched[-1].path)} is {miss.searched[-1].rejected}"
    else:
        message = f"{listed(names)} cannot be found"
    if severity is Severity.WARNING and supplier.supply is Supply.NOBODY:
        message += _EFFECTS[gap.role]
    searched = [f"{number}. {line}" for number, line in enumerate(_places(case, miss), 1)]
    if not case.loading.suppliers.sees_system(gap.requester):
        searched.append(f"{len(searched) + 1}. the libraries that every {gap.requester.binary.os} system has")
    nearest = [loaded.file.name for loaded in islice(gap.requester.chain, _LONGEST_CHAIN + 1)]
    if len(nearest) > _LONGEST_CHAIN:
        nearest[_LONGEST_CHAIN - 1 :] = ["...", gap.requester.first.file.name]
    chain = " -> ".join(reversed(nearest))
    details = (f"{chain} needs {miss.name}; searched, in order:", *searched)
    files = [file for other in alike for file in other.files]
    remedy, commands = _remedy(case, gap), Commands()
    if case.installer:
        advice, commands = mending.missing_libraries(case, list(names), _out_of_reach(case, gap))
        remedy = advice if commands or mending.is_from_index(case) else remedy
        if miss.is_fatal and (file := case.site.open(miss.searched[-1].path)) and file.owner:
            remedy, commands = f"Install {file.owner.label} again.", mending.reinstalling(case, file.owner)
    return RULE.finding(
        severity,
        message,
        files,
        wanted=" ".join(names),
        remedy=remedy,
        details=details,
        libraries=names,
        commands=commands,
        is_for_packager=case.installer is not None and not any(other.is_in_view for other in alike),
    )


def _places(case: Case, miss: Miss) -> Iterator[str]:
    """The system's folders are the same in every finding, so they share a line."""
    for (reason, rejected), places in groupby(miss.searched, key=lambda place: (place.reason, place.rejected)):
        paths = [case.site.show(place.path) for place in places]
        if reason == SYSTEM_FOLDER and not rejected and len(paths) > 1:
            yield f"{', '.join(map(posixpath.dirname, paths))} (system folders)"
        else:
            yield from (f"{path} ({reason}{f': {rejected}' if rejected else ''})" for path in paths)


def _remedy(case: Case, gap: _Gap) -> str:
    name, system = posixpath.basename(gap.miss.name), gap.requester.binary.os
    if elsewhere := _out_of_reach(case, gap):
        folder = posixpath.dirname(elsewhere)
        relative = posixpath.relpath(folder, posixpath.dirname(gap.requester.path))
        how = {
            "windows": "pass that folder to os.add_dll_directory()",
            "macos": f"add the rpath @loader_path/{relative}",
        }
        return f"It is in {case.site.show(folder)}: {how.get(system or '', f'add $ORIGIN/{relative} to the RPATH')}."
    if gap.supplier == NO_WAY_TO_USR_LIB:
        return f"Add the rpath /usr/lib{'/swift' * name.startswith('libswift')} with `install_name_tool -add_rpath`."
    if (gpu := pytorch.gpu_of_library(name)) and _has_other_torch(case):
        return (
            f"It is part of PyTorch's {NAMES[gpu]} build, and the PyTorch here is another. "
            f"Install the {NAMES[gpu]} build of PyTorch, or a build of this package for the PyTorch that you have."
        )
    if case.site.system:
        toolkit = ", of the same CUDA or ROCm release," if vendor_of(name) else ""
        by_module = "If a module puts it on LD_LIBRARY_PATH, load that first, or pass --modules."
        return f"Install the package{toolkit} that provides it. {by_module}"
    return "Bundle it, or declare the package that provides it as a dependency and pass that with --with."


def _has_other_torch(case: Case) -> bool:
    return not pytorch.is_pytorch(case.package) and any(True for _ in case.site.libraries_named("libtorch_cpu.so"))


def _not_given(gaps: dict[str, _Gap]) -> Finding:
    sources = dict.fromkeys(sorted((gaps[name].supplier.name for name in gaps), key=lambda name: " " in name))
    names = listed(map(posixpath.basename, gaps), 2)
    return RULE.unchecked(
        f"{names} should come from what was not given: {listed(sources, 4)}",
        [file for gap in gaps.values() for file in gap.files],
        wanted=" ".join(gaps),
        remedy="Pass those packages, or an environment that has them, with --with.",
        details=tuple(f"{name}: {gaps[name].supplier.name}" for name in gaps) if len(gaps) > 2 else (),
    )
