"""NVIDIA's link-time stubs must be neither loaded nor shipped."""

import posixpath
from collections.abc import Iterator

from asbuilt.audit import recorded_paths
from asbuilt.audit.case import Case
from asbuilt.audit.loader import Loaded, Role
from asbuilt.binary import Binary
from asbuilt.core.finding import Finding
from asbuilt.core.rule import Rule
from asbuilt.package.libraries import is_vendor_package, vendor_of

RULE = Rule(
    "stub-library",
    ("audit",),
    "a link-time stub is loaded or shipped",
    """It is an error if one of NVIDIA's link-time stubs would be loaded, or is shipped outside a `stubs` folder. A
    stub is known by its folder, by a `cuInit` that only returns error 34, or by the message that the other stubs
    print. Stubs shipped in a `stubs` folder are a warning, or a note in a CUDA toolkit.""",
    order=70,
)
READS_TARGET = False


def is_stub(binary: Binary, path: str) -> bool:
    return binary.is_stub or (recorded_paths.is_stubs_folder(posixpath.dirname(path)) and vendor_of(path) == "cuda")


def check(case: Case) -> Iterator[Finding]:
    loaded_stubs: dict[str, tuple[Loaded, dict[str, Role]]] = {}
    for trial in case.loading.trials:
        for requester in filter(case.loading.answers_for, trial.process):
            for need in requester.needs.values():
                if isinstance(need, Loaded) and is_stub(need.binary, need.file.path):
                    loaded_stubs.setdefault(need.file.path, (need, {}))[1][case.path_of(requester)] = trial.role
    for stub, users in loaded_stubs.values():
        report = RULE.warning if set(users.values()) == {Role.PROGRAM} else RULE.error
        yield report(
            f"it would load a stub for {posixpath.basename(stub.path)}, in which every call fails (CUDA error 34)",
            [*users, *([stub.binary] if case.loading.is_own(stub) else [])],
            found=f"{case.site.show(stub.path)} ({stub.reason})",
            remedy="Take the stub off the search path. It is for linking only; the driver installs the real library.",
        )
    shown = {stub.binary for stub, _ in loaded_stubs.values()}
    yield from _bundled(case, [b for b in case.package.loadable if is_stub(b, b.path) and b not in shown])


def _bundled(case: Case, stubs: list[Binary]) -> Iterator[Finding]:
    root = case.package.root.as_posix() if case.package.root else ""
    set_aside = [
        binary for binary in stubs if recorded_paths.is_stubs_folder(posixpath.dirname(f"{root}/{binary.path}"))
    ]
    remedy = "Leave it out of the package: with auditwheel, pass --exclude libcuda.so.1."
    if exposed := [binary for binary in stubs if binary not in set_aside]:
        yield RULE.error("it ships a link-time stub as if it were the real library", exposed, remedy=remedy)
    if set_aside and (is_vendor_package(case.package.key) or case.package.has_file_named("nvcc")):
        yield RULE.note("it holds link-time stubs, as a CUDA toolkit does; keep them off every search path", set_aside)
    elif set_aside:
        yield RULE.warning("it ships link-time stubs, which work for nothing but linking", set_aside, remedy=remedy)
