"""The binaries must be for the system and CPU of the target, and of the package's own tags."""

import re
from collections.abc import Iterator

from asbuilt.audit.case import Case
from asbuilt.binary import Binary, Kind
from asbuilt.core.finding import Finding, Severity
from asbuilt.core.rule import Rule
from asbuilt.core.text import plural
from asbuilt.package import Form
from asbuilt.package.claims import installable_macos
from asbuilt.package.metadata import CONDA

RULE = Rule(
    "platform",
    ("audit",),
    "a binary or the package's tag is for another system or CPU",
    """The binaries and the package's tag must both fit the target, and each other. A library or Python module for
    another CPU is an error, and so is glibc under a `musllinux` tag, musl under a `manylinux` tag or in a conda
    package, and a tag such as `macosx_13_3` that no installer accepts. A program for another CPU, such as the build
    machine's `protoc`, or a library for another system, is a warning. Foreign files whose path names their
    architecture, as launchers' and cross toolchains' do, are a note, as are examples in `share/doc`. Python modules in
    an `any` wheel or a `noarch` package are a warning. A package without binaries is unchecked.""",
    order=10,
)
READS_TARGET = True

_ARCH_WORDS = {
    "x86_64": "x86[-_]64|amd64|x64|64",
    "aarch64": "aarch64|arm64|a64|sbsa|armv8",
    "i686": "i[3-6]86|x86(?![-_]64)|win32|32",
    "ppc64le": "ppc64le|powerpc64le|ppc64el",
}

_LOADERS = {"musl": ("ld-musl-",), "glibc": ("ld-linux", "ld-2.")}
_C_LIBRARY_WORDS = {"musl": r"musl|alpine", "glibc": r"glibc|manylinux|linux[-_]gnu(?!\.so$)"}


def check(case: Case) -> Iterator[Finding]:
    claimed, asked = case.claims, case.asked
    findings = []
    if asked and (asked.os or asked.arch):
        findings = list(_against_target(case, asked.os, asked.arch))
        yield from findings
    if claimed.target.os and not any(finding.severity is Severity.ERROR for finding in findings):
        source = f"{claimed.sources['os']} says"
        reported = {finding.files for finding in findings}
        yield from (f for f in _judge(case, claimed.target.os, claimed.arches, source) if f.files not in reported)
    if not findings:
        yield from _without_platform(case)
    if claimed.musl:
        yield from _c_library(case, "musl", f"{claimed.sources['musl']} says")
    if asked and asked.glibc:
        yield from _c_library(case, "glibc", case.who_asks)
    elif claimed.target.glibc or (claimed.target.os == "linux" and case.package.ecosystem == CONDA):
        yield from _c_library(case, "glibc", f"{claimed.sources.get('os') or claimed.sources['glibc']} says")
    yield from _macos_tag(case)


def _c_library(case: Case, wanted: str, who: str) -> Iterator[Finding]:
    found, image = ("musl", "manylinux") if wanted == "glibc" else ("glibc", "musllinux")
    native = case.evidence.native
    # A cross toolchain or a sysroot brings the other C library along.
    if any(binary.name.startswith(_LOADERS[found]) for binary in native):
        return
    groups: dict[Severity, list[Binary]] = {}
    has_wanted = any(binary.c_library == wanted for binary in native)
    for binary in (binary for binary in native if binary.c_library == found):
        severity = Severity.ERROR if binary.kind is Kind.LIBRARY or not has_wanted else Severity.WARNING
        is_alternative = has_wanted and re.search(_C_LIBRARY_WORDS[found], binary.path.lower())
        groups.setdefault(Severity.NOTE if is_alternative else severity, []).append(binary)
    for severity, binaries in groups.items():
        remedy = None if severity is Severity.NOTE else f"Build it in a {image} image."
        message = f"{who} {wanted}, but it is linked against {found}"
        yield RULE.finding(severity, message, binaries, wanted=wanted, found=found, remedy=remedy)


def _macos_tag(case: Case) -> Iterator[Finding]:
    record = case.package.metadata if case.package.form is Form.WHEEL else None
    tags = record.platforms if record else ()
    if tags and all(re.match(r"macosx_(1[1-9]|[2-9]\d)_[1-9]", tag) for tag in tags):
        usable = "macosx_{}_{}".format(*installable_macos(case.claims.target.macos or ()))
        yield RULE.error(
            f"no installer accepts its tag {tags[0]}: from macOS 11 on, they look only for tags that end in 0",
            wanted=usable,
            found=tags[0],
            remedy=f"Tag it {usable}, or build for the .0 release before it with MACOSX_DEPLOYMENT_TARGET.",
        )


def _without_platform(case: Case) -> Iterator[Finding]:
    package, contents = case.package, case.package.contents
    if not (contents.binaries or contents.damaged or contents.absent):
        yield RULE.unchecked("it holds no binaries, so there was nothing to check")
    is_for_any = package.metadata is not None and package.metadata.platforms in (("any",), ("noarch",))
    platforms = {(binary.os, binary.arches) for binary in package.loadable}
    if is_for_any and len(platforms) == 1 and (modules := [b for b in package.loadable if b.is_python_module]):
        found = _name(*platforms.pop())
        message = f"it is packaged for any platform, but its Python modules are for {found}"
        yield RULE.warning(message, modules, wanted="any", found=found, remedy="Give it a platform tag or subdir.")


def _against_target(case: Case, system: str | None, arch: str | None) -> Iterator[Finding]:
    claimed, wanted = case.claims, _name(system, (arch,) if arch else ())
    findings = list(_judge(case, system, (arch,) if arch else (), case.who_asks))
    yield from findings
    if any(finding.severity is Severity.ERROR for finding in findings):
        return
    if claimed.target.os and (system not in (None, claimed.target.os) or arch not in (None, *claimed.arches)):
        found = _name(claimed.target.os, claimed.arches)
        message = f"{case.who_asks} {wanted}, but {claimed.sources['os']} keeps it from being installed there"
        yield RULE.error(message, wanted=wanted, found=found, remedy="Package it under the target's platform tag.")
    elif not claimed.target.os and not case.package.for_a_cpu:
        yield case.undecided(RULE, wanted, "no binary in it names a CPU")


def _judge(case: Case, system: str | None, arches: tuple[str, ...], who: str) -> Iterator[Finding]:
    binaries = case.package.for_a_cpu
    foreign = [b for b in binaries if system not in (None, b.os) or not set(arches) <= set(b.arches)]
    groups: dict[tuple[Severity, str], list[Binary]] = {}
    for binary in foreign:
        severity = Severity.ERROR if len(foreign) == len(binaries) else _severity_among_others(binary, system)
        if binary.path.startswith("share/doc/"):
            severity = Severity.NOTE
        groups.setdefault((severity, _name(binary.os, binary.arches)), []).append(binary)
    wanted = _name(system, arches)
    for (severity, found), members in groups.items():
        count = (
            "its binary is"
            if len(binaries) == 1
            else f"{len(members):,} of its {plural(len(binaries), 'binary', 'binaries')}"
        )
        verb = "" if len(binaries) == 1 else " is" if len(members) == 1 else " are"
        message = f"{who} {wanted}, but {count}{verb} for {found}"
        remedy = None if severity is Severity.NOTE else f"Build with a compiler for {wanted}, and ship no build tools."
        yield RULE.finding(severity, message, members, wanted=wanted, found=found, remedy=remedy)


def _severity_among_others(binary: Binary, system: str | None) -> Severity:
    """Launchers, debugger helpers and cross toolchains ship other platforms' files on purpose, and name them so."""
    if binary.is_python_module and system in (None, binary.os):
        return Severity.ERROR
    words = "|".join(_ARCH_WORDS.get(arch, re.escape(arch)) for arch in binary.arches)
    is_labelled = re.search(rf"(?<![a-z0-9])({words})(?![a-z0-9])|\b[tw]({words})\.exe", binary.path.lower())
    if is_labelled or binary.kind is Kind.OBJECT or re.search(r"(^|/)(tests?|testdata|data)/", binary.path):
        return Severity.NOTE
    if system not in (None, binary.os):
        return Severity.WARNING if binary.kind is Kind.LIBRARY else Severity.NOTE
    return Severity.ERROR if binary.kind is Kind.LIBRARY else Severity.WARNING


def _name(system: str | None, arches: tuple[str, ...]) -> str:
    return "-".join(filter(None, (system, "+".join(arches))))
