"""No binary may need a newer glibc or macOS than the target, or the package's own tag, promises."""

import re
from collections.abc import Iterator

from asbuilt.audit.case import Case
from asbuilt.audit.rules.cpu_floor import NAMED_FOR_A_CPU
from asbuilt.binary import Binary, Kind
from asbuilt.core.finding import Finding, Severity
from asbuilt.core.rule import Rule
from asbuilt.package import Form
from asbuilt.package.claims import installable_macos
from asbuilt.package.metadata import PIP
from asbuilt.target import Version, format_version, parse_version, version_exceeds
from asbuilt.target.manylinux import glibc_markers, promised_versions, split_symbol_version

RULE = Rule(
    "os-floor",
    ("audit",),
    "a binary needs a newer glibc or macOS than promised",
    """It is an error if a binary needs a newer glibc or macOS than the target or the package's tag promises, or if
    the tag keeps the package off the target's system. Against the package's own tag it is a warning if only bundled
    programs are affected, or if the package is already installed on Linux. libmvec counts as
    glibc 2.22, and the marker `GLIBC_ABI_DT_RELR` as 2.36. `GLIBC_ABI_GNU2_TLS`, `GLIBC_ABI_GNU_TLS` and
    `GLIBC_ABI_DT_X86_64_PLT` count as 2.43, since only patched copies of older releases have them. Any other marker
    is unchecked.

    A wheel is also held to the rest of auditwheel's policy for its tag. Needing a newer libstdc++, libgcc, libatomic
    or zlib than the tag's systems have is a warning. An ISA note that demands x86-64-v3 or v4 is an error, or a warning
    in a bundled program, and v2 is a warning, unless the file's path names the CPU that it is for.""",
    order=50,
)
READS_TARGET = True

_NAMES = {"glibc": "glibc", "macos": "macOS"}
_FIRST_ARM_MACOS = (11, 0)
_SYSTEMS_OWN = re.compile(r"lib(stdc\+\+\.so\.6|(gcc_s|atomic|z)\.so\.1|[cm]\.so\.6|pthread\.so\.0)")

_Needs = dict[Binary, Version]


def check(case: Case) -> Iterator[Finding]:
    for system in _NAMES:
        asked: Version | None = getattr(case.asked, system, None)
        claimed: Version | None = getattr(case.claims.target, system)
        findings = list(_against_target(case, system, asked, claimed)) if asked else []
        yield from findings
        if claimed and not any(finding.severity is Severity.ERROR for finding in findings):
            yield from _against_claim(case, system, claimed)
    yield from _against_manylinux(case)
    yield from _unknown_markers(case)


def _unknown_markers(case: Case) -> Iterator[Finding]:
    unknown = {b: name for b in case.evidence.native for name in b.linkage.markers if name not in glibc_markers()}
    if unknown and (floor := case.target.glibc or case.claims.target.glibc):
        why = f"it needs {min(unknown.values())}, and asbuilt does not know which release brought that"
        yield case.undecided(RULE, f"glibc{format_version(floor)}", why, list(unknown))


def _against_manylinux(case: Case) -> Iterator[Finding]:
    is_for_pip = case.package.ecosystem == PIP and case.package.form is not Form.INSTALLED
    floors = {case.target.glibc: "the target", case.claims.target.glibc: case.claims.sources.get("glibc", "")}
    if is_for_pip and (floor := min(filter(None, floors), default=None)):
        yield from _beyond_policy(case, floor, floors[floor])
    if is_for_pip and (source := case.claims.sources.get("glibc") or case.claims.sources.get("musl")):
        yield from _beyond_baseline_cpu(case, source)


def _needed(binary: Binary, system: str) -> Version | None:
    if system == "glibc":
        return (2, 17) if binary.runs_on_red_hats_glibc_2_17 else binary.glibc
    # No Arm Mac ever ran anything older than 11, so a universal wheel may be tagged for less.
    versions = [v for arch, v in binary.oldest_macos.items() if arch != "aarch64" or v > _FIRST_ARM_MACOS]
    return max(versions, default=None)


def _against_target(case: Case, system: str, floor: Version, claimed: Version | None) -> Iterator[Finding]:
    label = f"{_NAMES[system]} {format_version(floor)}"
    if too_new := _too_new(case, system, floor):
        yield _finding(case, Severity.ERROR, system, floor, case.who_asks, too_new)
    elif claimed and version_exceeds(claimed, floor):
        # A wheel's tag can name only a .0 release of macOS 11 and later.
        is_rounded = system == "macos" and case.package.ecosystem == PIP and installable_macos(floor) > (*floor, 0)[:2]
        how = f"build and tag it for macOS {floor[0]}.0" if is_rounded else f"package it for {label}"
        yield RULE.error(
            f"{case.who_asks} {label}, but {case.claims.sources[system]} keeps it from being installed there",
            wanted=format_version(floor),
            found=format_version(claimed),
            remedy=f"Its binaries would run there: {how}.",
        )
    elif not claimed and not case.evidence.native:
        yield case.undecided(RULE, f"{system}{format_version(floor)}", "it holds no program or shared library")


def _against_claim(case: Case, system: str, floor: Version) -> Iterator[Finding]:
    # Once a package is installed its tag has done its work, and the loader's rules judge it against the real system.
    is_moot = case.package.form is Form.INSTALLED and system == "glibc"
    too_new = _too_new(case, system, floor)
    if too_new:
        only_bundled_programs = all(_is_bundled_program(case, binary) for binary in too_new)
        severity = Severity.WARNING if is_moot or only_bundled_programs else Severity.ERROR
        yield _finding(case, severity, system, floor, f"{case.claims.sources[system]} says", too_new)


def _is_bundled_program(case: Case, binary: Binary) -> bool:
    return binary.kind is Kind.PROGRAM and any(other.kind is Kind.LIBRARY for other in case.evidence.native)


def _too_new(case: Case, system: str, floor: Version) -> _Needs:
    """The binaries that need more than `floor`, the neediest first."""
    if case.package.has_file_named("libc.so.6"):  # a sysroot or a container image brings its own
        return {}
    needs = {binary: _needed(binary, system) or () for binary in case.evidence.native}
    return {
        b: needs[b] for b in sorted(needs, key=lambda b: needs[b], reverse=True) if version_exceeds(needs[b], floor)
    }


def _finding(case: Case, severity: Severity, system: str, floor: Version, who: str, too_new: _Needs) -> Finding:
    name, needed = _NAMES[system], max(too_new.values())
    wanted, found = format_version(floor), format_version(needed)
    how = "in a container or sysroot that has it" if system == "glibc" else "with MACOSX_DEPLOYMENT_TARGET"
    promise = installable_macos(needed) if system == "macos" and case.package.ecosystem == PIP else needed
    neediest = next(iter(too_new))
    known = glibc_markers() if neediest.linkage.markers else {}
    markers = {m: known[m] for m in neediest.linkage.markers if m in known and parse_version(known[m]["since"]) > floor}
    is_patched = all(parse_version(one.get("patched_from", one["since"])) <= floor for one in markers.values())
    why = f" ({', '.join(markers)}{f', which only a patched {wanted} has' * is_patched})" if markers else ""
    # A container with a patched glibc writes the marker again.
    how += f" and with -Wl,{','.join(one['avoid'] for one in markers.values())}" * bool(markers)
    return RULE.finding(
        severity,
        f"{who} {name} {wanted}, but {neediest.name} needs {found}{why}",
        too_new,
        wanted=wanted,
        found=found,
        remedy=f"Build for {name} {wanted} {how}, bundled libraries too, "
        f"or promise no less than {format_version(promise)}.",
    )


def _beyond_policy(case: Case, floor: Version, who: str) -> Iterator[Finding]:
    """libstdc++, libgcc, libatomic and zlib are the system's too, unless the package brings its own."""
    needs: dict[Binary, list[str]] = {}
    limits: dict[str, Version] = {}
    for binary in case.evidence.native:
        promised = promised_versions(binary.arches[0], floor)
        for library, names in binary.linkage.version_needs.items() if promised else ():
            if not _SYSTEMS_OWN.fullmatch(library) or case.package.has_file_named(library):
                continue
            for name in names:
                family, version = split_symbol_version(name)
                newest = promised.get(family) if promised else None
                is_judged_as_glibc = family == "GLIBC" or family.startswith("GLIBC_ABI_")
                if not is_judged_as_glibc and (newest is None or version > newest):
                    needs.setdefault(binary, []).append(name)
                    limits |= {family: newest} if newest else {}
    if needs:
        every = sorted((name for names in needs.values() for name in names), key=split_symbol_version)
        found = " ".join({split_symbol_version(name)[0]: name for name in every}.values())
        wanted = " ".join(f"{family}_{format_version(limits[family])}" for family in sorted(limits))
        yield RULE.warning(
            f"it needs {found}, and some systems that {who} admits have {f'only {wanted}' if wanted else 'none of it'}",
            needs,
            wanted=wanted or None,
            found=found,
            remedy="Build it in the manylinux image of its tag, or give it a later tag.",
        )


def _beyond_baseline_cpu(case: Case, who: str) -> Iterator[Finding]:
    groups: dict[tuple[Severity, int], list[Binary]] = {}
    for binary in case.evidence.native:
        if (level := binary.x86_64_level) and not NAMED_FOR_A_CPU.search(binary.path.lower()):
            severity = Severity.ERROR if level > 2 and not _is_bundled_program(case, binary) else Severity.WARNING
            groups.setdefault((severity, level), []).append(binary)
    for (severity, level), binaries in groups.items():
        yield RULE.finding(
            severity,
            f"{who} admits any x86-64 CPU, but it demands x86-64-v{level}",
            binaries,
            wanted="x86-64",
            found=f"x86-64-v{level}",
            remedy="Build with -march=x86-64, bundled libraries too, and choose faster code at run time.",
        )
