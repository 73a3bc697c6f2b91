"""One report from the outcomes of all the jobs."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from asbuilt.audit import gpu_table, target_sharing
from asbuilt.audit.jobs import Job, Judged, Outcome, Request
from asbuilt.audit.reading import depends_on_machine
from asbuilt.audit.result import AuditResult, LibraryMap, StackSummary
from asbuilt.audit.rules.target import notes_on
from asbuilt.audit.stack.summary import summarise
from asbuilt.config.waivers import Waivers
from asbuilt.core.finding import Finding, Report, Subject
from asbuilt.core.registry import rules_of
from asbuilt.package.libraries import is_vendor_package

_MOST_MAPS_OF_A_STACK = 20


def report_of(
    outcomes: Mapping[Job, Outcome],
    request: Request,
    waivers: Waivers,
    extra: AuditResult,
    *,
    is_stack: bool,
    strict: bool,
) -> Report[AuditResult]:
    names, asked = _subject_names(outcomes), request.asked
    subjects, findings = _waived(outcomes, names, waivers)
    findings += [*_about_the_stack(outcomes, request), *waivers.unused(), *(notes_on(asked) if asked else ())]
    if is_stack:
        extra["stack"] = summarise(findings, outcomes, names, str(asked or ""), strict)
    elif len(outcomes) == 1 and (prefix := next(iter(outcomes.values())).environment):
        extra["environment"] = prefix
    if rows := gpu_table.rows({name: one.gpus for name, one in _by_name(outcomes, names)}, findings):
        extra["gpus"] = rows
    return Report(tuple(subjects), tuple(findings), strict, extra)


def maps_of(mapped: Mapping[Job, Outcome], outcomes: Mapping[Job, Outcome]) -> dict[str, LibraryMap]:
    """By the names that the subjects have among all the outcomes."""
    return {name: one.library_map for name, one in _by_name(mapped, _subject_names(outcomes)) if one.library_map}


def _by_name(outcomes: Mapping[Job, Outcome], names: Mapping[Job, list[str]]) -> Iterator[tuple[str, Judged]]:
    return (pair for job, outcome in outcomes.items() for pair in zip(names[job], outcome.judged, strict=False))


def _subject_names(outcomes: Mapping[Job, Outcome]) -> dict[Job, list[str]]:
    """Builds of one release for several platforms share a name, and findings refer to their subject by it."""
    counts = Counter(one.subject.name for outcome in outcomes.values() for one in outcome.judged)
    return {
        job: [
            s.name if counts[s.name] == 1 else f"{s.name} ({s.path})" for s in (one.subject for one in outcome.judged)
        ]
        for job, outcome in outcomes.items()
    }


def _waived(
    outcomes: Mapping[Job, Outcome], names: Mapping[Job, list[str]], waivers: Waivers
) -> tuple[list[Subject], list[Finding]]:
    subjects, findings = [], []
    order = {rule.id: rule.order for rule in rules_of("audit")}

    def by_cause(finding: Finding) -> tuple[int, int, bool]:
        """NVIDIA's wheels follow the package that pins them."""
        return finding.severity.rank, order[finding.rule], bool(finding.gpu) and is_vendor_package(finding.subject)

    for job, outcome in outcomes.items():
        of_job = []
        for name, one in zip(names[job], outcome.judged, strict=True):
            subjects.append(replace(one.subject, name=name))
            excused = waivers.apply(one.findings, one.subject.name, one.target)
            if job.is_in_tree and job.name != one.subject.name:
                excused = waivers.apply(excused, job.name, one.target)
            of_job += [replace(finding, subject=name) for finding in excused]
        # In an environment, one package's fault is often the cause of another's. Rules for causes have the lower order.
        findings += sorted(of_job, key=by_cause if outcome.environment else lambda f: (f.severity.rank, 0, False))
    return subjects, findings


def _about_the_stack(outcomes: Mapping[Job, Outcome], request: Request) -> list[Finding]:
    findings: list[Finding] = []
    if request.asked and any(job.shares_target for job in outcomes):
        # An environment's own subject, and an install that was not read, bear the whole target.
        shares = [one.target for outcome in outcomes.values() for one in outcome.judged if one.subject.found]
        findings += target_sharing.unclaimed(shares, request.asked, "the stack", "stack")
    if any(job.is_in_tree for job in outcomes):
        by_modules = "as each module sets it" if any(job.library_path for job in outcomes) else ""
        path = ", then ".join(filter(None, (by_modules, ":".join(request.library_path))))
        note = depends_on_machine(os.fspath(request.sysroot or ""), path or "not set")
        findings.append(replace(note, subject="the stack"))
    return findings


def read_for_maps(
    outcomes: Mapping[Job, Outcome], stack: StackSummary, run: Callable[..., list[Outcome]]
) -> dict[Job, Outcome]:
    """Maps are large and are not cached, so a stack gets them for its first failures only."""
    failed = {row["name"] for row in stack["installs"][: min(stack["counts"]["failed"], _MOST_MAPS_OF_A_STACK)]}
    jobs = [job for job, outcome in outcomes.items() if job.name in failed and not outcome.error]
    return dict(zip(jobs, run(jobs=jobs), strict=True)) if jobs else {}
