"""The GPU architecture lists that a variant's build scripts set, and the target that a variant stands for."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from asbuilt.recipe.model import UNKNOWN, Build, Output, Place, Value
from asbuilt.recipe.scripts.bash_values import ITEMS
from asbuilt.recipe.scripts.trace import Trace
from asbuilt.target import BLAS_NAMES, CudaArch, Target, TargetError, format_version

LIST_NAME = re.compile(
    r"\w*(?:(?:CUDA|NVCC|GPU|SM)_?(?:\w+_)?ARCH(?:S|ES|ITECTURES?|_LIST|_BIN|_PTX)?|ARCH_LIST"
    r"|COMPUTE_CAPABILIT(?:Y|IES)|GPU_TARGETS?|GENCODE|GENERATE_CODE)",
    re.I,
)
_ITEM = re.compile(r"(sm_?|compute_?)?([1-9][0-9]?\.?[0-9][af]?)(\+PTX|-real|-virtual)?", re.I)
_NVCC_FLAG = re.compile(r"(?:arch|code|architecture)=\[?((?:sm|compute)_[0-9]+[af]?)")
_OPTION = re.compile(rf"(?:-D|--)?({LIST_NAME.pattern})(?::\w+)?=(.*)", re.I | re.S)


class GpuList(NamedTuple):
    name: str
    sass: tuple[CudaArch, ...]
    ptx: tuple[CudaArch, ...]
    place: Place
    # False if a condition that only the real build can decide leads to it.
    is_certain: bool
    trace: Trace | None


def gpu_lists(output: Output) -> Iterator[GpuList]:
    """The lists in force when its build script ends, and those that it passes to a command."""
    traces = [trace for trace in output.traces if not trace.is_test]
    for entry in output.script_env:
        name, _, text = entry.text.partition("=")
        if not any(key.upper() == name.upper() for trace in traces for key, _ in trace.assignments):
            yield from _listed(name, Value(text, entry.place), True, None)
    for trace in traces:
        for name in dict.fromkeys(name for name, _ in trace.assignments):
            values = trace.variables.get(name) or [value for key, value in trace.assignments if key == name][-1:]
            for value in values:
                yield from _listed(name, value, len(values) == 1 and trace.is_whole, trace)
        for call in trace.calls:
            words = re.sub("\0(-arch|--gpu-architecture)\0", "\0\\1=", "\0".join(call.words)).split("\0")
            for word in words[1:] if call.words and call.words[0].lower() not in ("echo", "sed", "grep") else ():
                if "=" in word and (
                    option := _OPTION.fullmatch(word.replace("-", "_", 9) if word[:2] == "--" else word)
                ):
                    yield from _listed(option[1], Value(option[2], call.place), call.is_certain, trace)
                elif "arch" in word and _NVCC_FLAG.search(word):
                    yield from _listed("gencode", Value(word, call.place), call.is_certain, trace)


def _listed(name: str, value: Value, is_certain: bool, trace: Trace | None) -> Iterator[GpuList]:
    flags = _NVCC_FLAG.findall(value.text)
    if not (flags or LIST_NAME.fullmatch(name)) or not value.text.strip("\"' "):
        return
    sass, ptx = [], []
    items = flags or re.split(rf"""[\s;,"'\\{ITEMS}]+""", value.text)
    for match in filter(None, map(_ITEM.fullmatch, items)):
        arch, kind = CudaArch.parse(match[2]), (match[3] or "").lower()
        is_virtual = kind == "-virtual" or (match[1] or "").lower().startswith("compute")
        if not is_virtual:
            sass.append(arch)
        # CMake makes both from a bare number. In nvcc's flags, `arch=compute_` alone embeds nothing.
        is_cmake = not (match[1] or kind) and re.search("CUDAARCHS|CMAKE", name.upper())
        if kind == "+ptx" or is_cmake or (is_virtual and (not flags or f"code={match[0]}" in value.text)):
            ptx.append(arch)
    if sass or ptx or re.search(rf"{UNKNOWN}|all|native|^[A-Z][a-z]+\b", value.text):
        yield GpuList(name, tuple(sass), tuple(ptx), value.place, is_certain and UNKNOWN not in value.text, trace)


def target_of(build: Build) -> Target:
    """What the variant's packages should be, as far as the recipe says."""
    variant, values = build.variant, build.variant.values
    tokens = ["linux"] * variant.platform.startswith("linux") + [variant.platform]
    if variant.cuda:
        tokens.append(f"cuda{format_version(variant.cuda[:2])}")
    elif values.get("cuda_compiler_version") == "None" and values.get("hip_compiler_version", "None") == "None":
        tokens.append("cpu")
    if values.get("blas_impl") in BLAS_NAMES:
        tokens.append(values["blas_impl"])
    floor = variant.version_of("c_stdlib_version") or variant.version_of("MACOSX_DEPLOYMENT_TARGET")
    if floor and not variant.is_windows:
        tokens.append(("macos" if variant.platform.startswith("osx") else "glibc") + format_version(floor))
    lists = {(one.sass, one.ptx, one.is_certain) for output in build.outputs for one in gpu_lists(output)}
    if variant.cuda and lists and len({frozenset(one[0]) for one in lists}) == 1 and all(one[2] for one in lists):
        ptx = set.intersection(*(set(one[1]) for one in lists))
        tokens.append("-".join([*(f"sm{arch}" for arch in lists.pop()[0]), *(f"ptx{arch}" for arch in ptx)]))
    target = Target()
    for token in tokens:
        try:
            target = Target.parse(f"{target}-{token}".strip("-"))
        except TargetError:
            continue  # a platform that targets cannot name, or a contradiction that cuda-coverage reports
    return target
