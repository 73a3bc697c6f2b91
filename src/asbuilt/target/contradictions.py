"""Why two tokens cannot both hold."""

from collections.abc import Iterator, Sequence
from itertools import permutations

from asbuilt.target.architectures import CudaArch, current_number
from asbuilt.target.cpus import common_floor
from asbuilt.target.cuda_releases import Toolkit, driver_floor, toolkits
from asbuilt.target.errors import TargetError
from asbuilt.target.model import Target
from asbuilt.target.scanner import Token
from asbuilt.target.tables import table
from asbuilt.target.versions import Version, format_version, version_exceeds, version_matches

_ONE_OF = {"os": "operating system", "arch": "CPU architecture", "accelerator": "accelerator", "blas": "BLAS"}
_ONE_VERSION = {
    "toolkit": "toolkit version",
    "driver": "oldest driver",
    "glibc": "oldest glibc",
    "macos": "oldest macOS",
}
_EXISTS_ONLY_FOR: dict[str, dict[str, tuple[str, ...]]] = {
    "ppc64le": {"os": ("linux",)},
    "cuda": {"os": ("linux", "windows")},
    "rocm": {"os": ("linux", "windows")},
    "mkl": {"arch": ("x86_64",)},
    "accelerate": {"os": ("macos",)},
    "nvpl": {"os": ("linux",), "arch": ("aarch64",)},
    "acl": {"arch": ("aarch64",)},
    "cudnn": {"accelerator": ("cuda",), "os": ("linux", "windows")},
    "nccl": {"accelerator": ("cuda", "rocm")},
    "magma": {"accelerator": ("cuda", "rocm")},
}


def refuse_contradictions(tokens: Sequence[Token]) -> None:
    distinct = list({token.meaning: token for token in tokens}.values())
    for rule in (_rivals, _wrong_platform, _beyond_toolkit, _beyond_driver):
        for one, other in permutations(distinct, 2):
            for reason in rule(one.meaning, other.meaning):
                first, second = sorted((one, other), key=distinct.index)
                raise TargetError(f"'{first.text}' contradicts '{second.text}': {reason}")


def _rivals(one: Target, other: Target) -> Iterator[str]:
    if {one.accelerator, other.accelerator} in ({"cpu", "cuda"}, {"cpu", "rocm"}):
        yield "cpu means no device code at all"
    for field, noun in _ONE_OF.items():
        mine, theirs = getattr(one, field), getattr(other, field)
        if mine and theirs and mine != theirs:
            yield f"a target has one {noun}, not both {mine} and {theirs}"
    if one.cpu and other.cpu and one.cpu != other.cpu:
        yield f"a target has one oldest CPU; to run on both, name {common_floor(one.cpu, other.cpu)}"
    for field, noun in _ONE_VERSION.items():
        mine, theirs = getattr(one, field), getattr(other, field)
        if mine and theirs and not version_matches(mine, theirs):
            yield f"a target has one {noun}"
    for name in other.forbidden & {one.blas, *one.features}:
        yield f"{name} is both required and forbidden"


def _limits(meaning: Target) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    for name in (meaning.arch, meaning.accelerator, meaning.blas, *meaning.features):
        if name in _EXISTS_ONLY_FOR:
            yield from ((name, field, allowed) for field, allowed in _EXISTS_ONLY_FOR[name].items())


def _wrong_platform(one: Target, other: Target) -> Iterator[str]:
    for name, field, allowed in _limits(one):
        reason = f"{name} exists only for {' and '.join(allowed)}"
        if getattr(other, field) not in (None, *allowed):
            yield reason
        for other_name, other_field, other_allowed in _limits(other):
            if other_field == field and set(allowed).isdisjoint(other_allowed):
                yield f"{reason}, and {other_name} only for {' and '.join(other_allowed)}"


def _beyond_toolkit(one: Target, other: Target) -> Iterator[str]:
    if one.accelerator != "cuda" or not one.toolkit:
        return
    name = f"CUDA {format_version(one.toolkit)}"
    releases, open_ended = _candidates(one.toolkit)
    floor = _oldest_driver(releases[0]) if releases else None
    if floor and other.driver and version_exceeds(floor, other.driver):
        yield f"{name} needs driver {format_version(floor)} or later"
    supported = {code for release in releases for code in release.architectures}
    for code in (*other.sass, *other.ptx):
        if releases and code not in supported and (_releases_with(code) or not open_ended):
            yield f"{name} cannot compile for sm{code}{_when_supported(code, releases[-1].version)}"
    # A GPU newer than the toolkit is no contradiction, since PTX may serve it.
    for gpu in other.gpus:
        if releases and gpu.sm and gpu.sm < min(supported).number:
            yield f"{gpu.name} is sm{gpu.sm}, and {name} compiles for nothing older than sm{min(supported)}"


def _beyond_driver(one: Target, other: Target) -> Iterator[str]:
    """Only a GPU is held to it. A build may well have `sm120` among its code and run on older drivers elsewhere."""
    if not one.driver:
        return
    branch = one.driver[0]
    for gpu in other.gpus:
        oldest, newest = (table("nvidia")[limit].get(str(gpu.sm)) for limit in ("oldest_driver", "newest_driver"))
        if oldest and branch < oldest:
            yield f"{gpu.name} needs driver {oldest} or later"
        # On Windows a branch's numbers count on: 573.48 is of the 570 branch.
        if newest and branch // 10 > newest // 10:
            yield f"the last driver for {gpu.name} is {newest}"


def _candidates(version: Version) -> tuple[list[Toolkit], bool]:
    """The releases that a version stands for, and whether it may also be one that the tables lack."""
    newest = toolkits()[-1]
    releases = [release for release in toolkits() if version_matches(version, release.version)]
    if not releases and version > newest.version:
        return [newest], True
    return releases, version == newest.version[:1]


def _oldest_driver(release: Toolkit) -> Version | None:
    # 11.0 came with a driver older than the floor that was later set for all of 11.
    return min(filter(None, (driver_floor(release.version[0]), release.driver)), default=None)


def _releases_with(code: CudaArch) -> list[Version]:
    return [release.version for release in toolkits() if code in release.architectures]


def _when_supported(code: CudaArch, version: Version) -> str:
    releases = _releases_with(code)
    if not releases:
        return ""
    if releases[0] > version:
        return f", which came with CUDA {format_version(releases[0])}"
    if current_number(code.number) != code.number:
        return f", which is now called sm{current_number(code.number)}{code.suffix}"
    return f", which was dropped after CUDA {format_version(releases[-1])}"
