"""No search path may include a folder of CUDA's link-time stubs."""

from collections.abc import Iterator

from asbuilt.binary import Binary
from asbuilt.checks import paths
from asbuilt.checks.case import Case, Rule
from asbuilt.checks.loader import Loaded
from asbuilt.checks.loader.search import expand
from asbuilt.finding import Finding, Severity

RULE = Rule("rpath-stub")

_REMEDY = (
    "Remove the entry with `asbuilt fix`. In the build, add the stubs folder to LIBRARY_PATH so that CMake leaves it "
    "out; CMAKE_SKIP_RPATH would drop the needed entries too."
)
# The driver's libraries are mostly opened with dlopen, which searches RPATH as well.
_DRIVER_LIBRARIES = ("libcuda.so.1", "libnvidia-ml.so.1")


def stub_entries(binary: Binary) -> list[str]:
    return list(filter(paths.is_stubs_folder, binary.linkage.search_path))


def check(case: Case) -> Iterator[Finding]:
    groups: dict[Severity, dict[Binary, list[str]]] = {}
    for binary in case.package.loadable:
        if entries := stub_entries(binary):
            severity = Severity.ERROR if _leads_to_stub(case, binary, entries) else Severity.WARNING
            groups.setdefault(severity, {})[binary] = entries
    for severity, members in groups.items():
        found = ", ".join(dict.fromkeys(entry for entries in members.values() for entry in entries))
        effect = "leads to a stub, which is loaded in place of the real library"
        if severity is Severity.WARNING:
            effect = "has a stubs folder; once that holds a libcuda.so.1, it is loaded in place of the driver"
        yield RULE.finding(severity, f"its search path {effect}", members, found=found, remedy=_REMEDY)


def _leads_to_stub(case: Case, binary: Binary, entries: list[str]) -> bool:
    file = case.site.file_of(case.package, binary)
    folders = [folder for entry in entries for folder in expand(entry, Loaded(file, binary, file.path), case.site)]
    names = (*binary.linkage.needed, *(_DRIVER_LIBRARIES if "opens cuda" in binary.markers else ()))
    return any(case.site.open(f"{folder}/{name}") for folder in folders for name in names)
