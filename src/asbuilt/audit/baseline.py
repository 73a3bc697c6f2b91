"""Hold a package to what its previous release was."""

from collections.abc import Iterator
from dataclasses import fields, replace

from asbuilt.audit.case import Case
from asbuilt.audit.gpu_coverage import Fit, coverage, demands, fatbins_to_judge
from asbuilt.audit.rules import accelerator, checks, corrupt, driver, gpu_arch, os_floor, run_rules
from asbuilt.binary import Binary
from asbuilt.core.finding import Finding, Severity
from asbuilt.target import Target, format_version


def target_of(base: Case, case: Case, asked: Target | None) -> Target:
    """What the base was, except its toolkit, which a release may change. The user's own tokens come first."""
    built, claimed = base.evidence.as_target(), base.claims.target
    old_abi = base.evidence.uses_new_string_abi is False
    inherited = replace(
        built,
        accelerator=None if built.accelerator == "cpu" else built.accelerator,
        toolkit=None,
        # Releases move their PTX up to their newest GPU, so only having none is a loss.
        ptx=() if case.evidence.as_target().ptx else built.ptx,
        forbidden=frozenset({"cxx11abi"} if old_abi else ()),
        glibc=max(filter(None, (built.glibc, claimed.glibc)), default=None),
        macos=max(filter(None, (built.macos, claimed.macos)), default=None),
    )
    if asked is None:
        return inherited
    if asked.accelerator not in (None, inherited.accelerator):
        inherited = replace(inherited, sass=(), ptx=(), hip=())
    typed = {field.name: value for field in fields(asked) if (value := getattr(asked, field.name))}
    typed["features"] = inherited.features - asked.forbidden | asked.features
    typed["forbidden"] = inherited.forbidden - asked.features | asked.forbidden
    typed.setdefault("blas", None if inherited.blas in asked.forbidden else inherited.blas)
    return replace(inherited, **typed)


def compared(findings: list[Finding], case: Case, base: Case, asked: Target | None) -> Iterator[Finding]:
    """Leave out what the base lacked too: the union of its architectures is more than each library had."""
    in_base = [f for f in _held_to(case.asked, base) if f.wanted]
    regardless = _held_to(asked or Target(), case)
    since_base = replace(case, who_asks=f"{base.package.label} had")
    blamed_on_base = dict(zip(_held_to(case.asked, case), _held_to(case.asked, since_base), strict=True))
    kept = [
        finding if any(_same(finding, other) for other in regardless) else blamed_on_base.get(finding, finding)
        for finding in findings
        if any(_same(finding, other) for other in regardless) or not any(_same(finding, old) for old in in_base)
    ]
    yield from kept
    if asked is None:
        yield from _newly_broken_claims(case, base, kept)
    further = [*_emptied_libraries(case, base), *_raised_within_tag(case, base)]
    further = [finding for finding in further if not any(f.rule == finding.rule and f.blocks() for f in kept)]
    further += _grown_gaps(
        case, base, {(f.gpu, file) for f in kept if f.severity is not Severity.NOTE for file in f.files}
    )
    if not base.package.code or base.package.contents.damaged:
        why = "is damaged" if base.package.contents.damaged else "holds no binaries"
        message = f"the base, {base.package.label}, {why}, so what was lost since cannot be told"
        further.append(corrupt.RULE.unchecked(message, asked=True))
    yield from (replace(finding, subject=case.package.label) for finding in further)


def _held_to(target: Target | None, case: Case) -> list[Finding]:
    """A driver is only ever the user's wish, so no base excuses it."""
    return run_rules(replace(case, asked=target), [one for one in checks(read_target=True) if one is not driver])


def _newly_broken_claims(case: Case, base: Case, reported: list[Finding]) -> Iterator[Finding]:
    in_base = _held_to(None, base)
    for finding in _held_to(None, case):
        is_known = any(_same(finding, other) for other in (*in_base, *reported))
        if finding.severity in (Severity.ERROR, Severity.WARNING) and not is_known:
            yield finding


def _emptied_libraries(case: Case, base: Case) -> Iterator[Finding]:
    kind = case.target.accelerator or ""
    had_kernels = {_module(binary.path) for binary in base.evidence.own if binary.device.has_kernels_for(kind)}
    emptied = [b for b in case.evidence.own if _module(b.path) in had_kernels and not b.device.has_kernels_for(kind)]
    if emptied and kind != "cpu":
        message = f"this has no {accelerator.NAMES[kind]} kernels, but had them in {base.package.label}"
        yield accelerator.RULE.error(message, emptied, wanted=kind, found="cpu")


def _grown_gaps(case: Case, base: Case, reported: set[tuple[str | None, str]]) -> Iterator[Finding]:
    """That a library lacked an architecture for a few of its files does not excuse lacking it for more."""
    kind = case.target.accelerator
    if kind not in ("cuda", "rocm"):
        return
    earlier = {_module(binary.path): binary for binary in base.evidence.device_libraries(kind)}
    for binary in case.evidence.device_libraries(kind):
        old = earlier.get(_module(binary.path))
        was = {(gpu, gap): counts for gpu, gap, counts in _gaps(replace(base, asked=case.target), old)} if old else {}
        for gpu, gap, (lacking, total) in _gaps(case, binary) if was else ():
            before, old_total = was[gpu, gap]
            # Where only a few files were ever built for a GPU, a new file without it is no loss.
            is_loss = total - lacking < old_total - before or 2 * before <= old_total
            if lacking > before and is_loss and (gpu, binary.path) not in reported:
                reported.add((gpu, binary.path))
                message = f"{lacking:,} of its {total:,} kernel images {gap}; in {base.package.label}, {before:,} did"
                remedy = "Build its new or changed files, and any static library, for the same GPUs as the rest."
                yield gpu_arch.RULE.warning(message, [binary], wanted=gpu or "PTX", gpu=gpu, remedy=remedy)


def _gaps(case: Case, binary: Binary) -> Iterator[tuple[str | None, str, tuple[int, int]]]:
    """A GPU, what is lacking for it, and in how many of how many fatbins; the worse gap first."""
    for demand in demands(case.target):
        found = coverage(case, binary, demand)
        for what, least in (("code", Fit.UNKNOWN), ("machine code", Fit.COMPATIBLE), ("code built", Fit.EXACT)):
            lacking = sum(count for fit, count in found.fits.items() if fit < least)
            yield demand.name, f"lack {what} for {demand.label}", (lacking, found.total)
    if case.target.accelerator == "cuda" and not case.target.ptx:
        fatbins = fatbins_to_judge(case, binary, "cuda")
        yield None, "lack PTX", (sum(count for one, count in fatbins.items() if not one.ptx), sum(fatbins.values()))


def _module(path: str) -> str:
    """A library's folder and name, without the Python and library versions that change between releases."""
    *folders, name = path.split("/")
    return "/".join([*folders[-1:], name.partition(".")[0]])


def _same(new: Finding, old: Finding) -> bool:
    def names(finding: Finding) -> set[str]:
        return {file.rpartition("/")[2].partition(".")[0] for file in finding.files}

    return (new.rule, new.wanted, new.severity) == (old.rule, old.wanted, old.severity) and names(new) <= names(old)


def _raised_within_tag(case: Case, base: Case) -> Iterator[Finding]:
    old, new = base.evidence.as_target().glibc, case.evidence.as_target().glibc
    if old and new and new > old:
        before, after = format_version(old), format_version(new)
        yield os_floor.RULE.warning(
            f"it needs glibc {after} where {base.package.label} needed {before}; its tag allows that",
            [binary for binary in case.evidence.native if binary.glibc and binary.glibc[:2] > old],
            wanted=before,
            found=after,
            remedy="If the files are also used outside pip or conda, build against the older glibc.",
        )
