"""`asbuilt.audit`: is this package what was asked for, and will it load?"""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from asbuilt.api import baseline, sharing
from asbuilt.api.conda_build import conda_package
from asbuilt.api.inputs import Companion, Group, PathLike, as_list, open_companions, open_group, open_groups
from asbuilt.api.waivers import Waivers
from asbuilt.checks import RULES, Case, run_rules
from asbuilt.config import Config
from asbuilt.errors import InputError
from asbuilt.finding import Finding, Report, Severity, Subject
from asbuilt.package import Progress, Workers
from asbuilt.package.environment import environment_at
from asbuilt.target import Target


def audit(
    paths: PathLike | Sequence[PathLike] | None = None,
    target: str | Target | None = None,
    *,
    with_: PathLike | Sequence[PathLike] = (),
    base: PathLike | None = None,
    conda: bool = False,
    python: PathLike | None = None,
    sysroot: PathLike | None = None,
    config: Config | PathLike | None = None,
    strict: bool = False,
    progress: Progress | None = None,
) -> Report:
    """Audit packages, given by path or by installed name; with none, the active environment.

    The keywords are the command's flags, except that `conda` picks only the package and not the target.
    No configuration is read unless `config` names one.
    Raises AsbuiltError where the command would exit with 2.
    """
    settings = Config.of(config)
    asked = None if target is None else settings.target(target)
    waivers = Waivers(settings, RULES)
    audited: list[tuple[Subject, Target, list[Finding]]] = []
    with Workers(progress) as workers:
        companions = open_companions(as_list(with_), python, workers)
        old = None if base is None else open_group(base, python, workers)
        old_case = Case.at(old.site(companions, sysroot), old.packages[0]) if old else None
        for group in _groups(as_list(paths), conda, python, workers):
            audited += _audit_group(group, asked, old_case, companions, sysroot)
    subjects: list[Subject] = []
    findings: list[Finding] = []
    labels = Counter(subject.name for subject, _, _ in audited)
    for subject, held_to, found in audited:
        # Builds of one release for several platforms share a name, and findings refer to their subject by it.
        unique = subject.name if labels[subject.name] == 1 else f"{subject.name} ({subject.path})"
        subjects.append(replace(subject, name=unique))
        excused = sorted(waivers.apply(found, subject.name, held_to), key=lambda finding: finding.severity.rank)
        findings += [replace(finding, subject=unique) for finding in excused]
    notes = [Finding("target", Severity.NOTE, note, str(asked)) for note in (asked.notes if asked else ())]
    return Report(tuple(subjects), (*findings, *waivers.unused(), *notes), strict)


def _groups(names: list[PathLike], conda: bool, python: PathLike | None, workers: Workers) -> Iterator[Group]:
    for name in names:
        yield from open_groups(name, python, workers)
    if not names and conda:
        package = conda_package(os.environ, workers)
        yield Group((package,), environment_at(Path(os.environ["PREFIX"])))
    elif not names:
        yield from open_groups(None, python, workers)


def _audit_group(
    group: Group, asked: Target | None, base: Case | None, companions: list[Companion], sysroot: PathLike | None
) -> Iterator[tuple[Subject, Target, list[Finding]]]:
    site = group.site(companions, sysroot)
    cases, compared = [], []
    for package in group.packages:
        case = Case.at(site, package, asked)
        if base and (not group.is_whole_environment or package.key == base.package.key):
            case = replace(case, asked=baseline.target_of(base, case, asked))
            compared.append(case)
        elif asked and group.is_whole_environment:
            case = replace(case, asked=sharing.share_of(case, asked))
        cases.append(case)
    if base and not compared:
        raise InputError(base.package.source, "the environment has no package of its name to compare it with")
    for case in cases:
        findings, source = run_rules(case), None if case.is_asked else "its own claims"
        if base and case in compared:
            findings, source = list(baseline.compared(findings, case, base, asked)), f"as {base.package.label} was"
        if not group.is_whole_environment:
            findings += _machine_note([case], case.package.label)
        built = str(case.evidence.as_target())
        yield (
            Subject(case.package.label, str(case.target), source, built, str(case.package.source)),
            case.target,
            findings,
        )
    if group.is_whole_environment and group.home:
        name, whole = str(group.home.prefix), asked or Target()
        findings = [*sharing.unclaimed(cases, whole, name), *_machine_note(cases, name)]
        findings += [Finding("corrupt", Severity.UNCHECKED, e.cause, name, (e.path,)) for e in group.home.unreadable]
        yield Subject(name, str(whole), path=name), whole, findings


def _machine_note(cases: list[Case], subject: str) -> list[Finding]:
    system = cases[0].site.system
    roots = [(case, trial.root) for case in cases for trial in case.loading.trials if trial.root.binary.linkage.needed]
    roots = [(case, root) for case, root in roots if root.binary.os == "linux"]
    if system is None or not roots:
        return []
    if not any(case.loading.suppliers.sees_system(root) for case, root in roots):
        where = f"the sysroot {system.sysroot}" if system.sysroot else "this machine"
        message = f"{where} has no glibc for {roots[0][1].binary.arches[0]}, so the usual system libraries were assumed"
        remedy = "Pass the root of such a system with --sysroot."
        return [Finding("missing-library", Severity.UNCHECKED, message, subject, remedy=remedy)]
    whose = f"the library cache of {system.sysroot}" if system.sysroot else "this machine's library cache"
    library_path = ":".join(system.library_path) or "not set"
    message = f"this result depends on {whose} and on LD_LIBRARY_PATH ({library_path})"
    return [Finding("missing-library", Severity.NOTE, message, subject)]
