"""dyld refuses a file that repeats a search path or a library."""

from collections.abc import Iterator

from asbuilt.audit.case import Case
from asbuilt.binary import Binary, Kind
from asbuilt.core.finding import Finding, Severity
from asbuilt.core.rule import Rule
from asbuilt.core.text import listed
from asbuilt.target import Version

RULE = Rule(
    "load-command",
    ("audit",),
    "a macOS binary repeats an `LC_RPATH` or a linked library",
    """From macOS 15.4, dyld refuses a file that has the same `LC_RPATH`, or links the same library, twice. It goes
    by the SDK that the file was linked with: 15.4 or later for a path, and 15.0 or later for a library. A file whose
    SDK is recorded as 0, as some of conda's linkers leave it, counts as new. These are errors (warnings for a
    program), and a file from an older SDK gets a note. macOS 26 refuses only files from its own SDK on.""",
    order=53,
)
READS_TARGET = False


def _is_refused(command: str, sdk: Version) -> bool:
    """As Policy.cpp of dyld 1284 has it. Its Platform.cpp turns the version 0 into a year far ahead."""
    return sdk == (0, 0) or sdk >= ((15, 4) if command.startswith("LC_RPATH") else (15, 0))


def check(case: Case) -> Iterator[Finding]:
    groups: dict[Severity, list[Binary]] = {}
    for binary in case.evidence.native:
        if binary.repeated_commands:
            severity = Severity.ERROR if binary.kind is Kind.LIBRARY else Severity.WARNING
            is_strict = any(_is_refused(command, sdk) for command, sdk in binary.repeated_commands.items())
            groups.setdefault(severity if is_strict else Severity.NOTE, []).append(binary)
    for severity, binaries in groups.items():
        repeated = list(dict.fromkeys(command for binary in binaries for command in binary.repeated_commands))
        when = " in files from a newer SDK than this one's" if severity is Severity.NOTE else ""
        yield RULE.finding(
            severity,
            f"it repeats {listed(repeated, 3)}, which macOS has refused since 15.4{when}",
            binaries,
            remedy="Give the linker each -rpath and library once, and do not add one again with install_name_tool.",
        )
