"""What a package says that it is: by its name, version, tags, build string and PyTorch's records."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from asbuilt.core.documents import read_text
from asbuilt.package import pytorch
from asbuilt.package.libraries import is_vendor_package
from asbuilt.package.metadata import CONDA, Metadata, load_record
from asbuilt.package.model import Form, Package
from asbuilt.target import BLAS_NAMES, CudaArch, Target, Version, normal_arch, parse_version
from asbuilt.target.versions import LEGACY_MANYLINUX, parse_cuda_version

_CONDA_SYSTEMS = {"linux": "linux", "osx": "macos", "win": "windows"}
_OTHER_ARCH_SPELLINGS = {"64": "x86_64", "32": "i686", "i386": "i686", "armv7l": "arm", "armv6l": "arm"}
_MACOS_GROUPS = {"universal2": ("x86_64", "aarch64"), "intel": ("x86_64",), "universal": ("x86_64",)}
_CUDA = re.compile(r"(?<![a-z])(?:cu(?=\d{2})|cuda[-_]?)(\d{1,2}[._]\d(?!\d)|\d{2,3}(?!\d))")
_ROCM = re.compile(r"(?<![a-z])rocm[-_]?(\d{1,4})(?:[-._](\d{1,2})(?!\d))?")

# A field of the target, its value, and the words for where that is said.
_Claim = tuple[str, Any, str]


@dataclass(frozen=True)
class Claims:
    target: Target = field(default_factory=Target)
    # By field of the target or by feature, where the package says so: "its name".
    sources: Mapping[str, str] = field(default_factory=dict)
    # Every CPU that its tags promise; a universal macOS wheel has two.
    arches: tuple[str, ...] = ()
    musl: bool = False


def claims_of(package: Package) -> Claims:
    record = package.metadata or package.inner_metadata
    said = [*_platform(record), *_naming(record)] if record else []
    named_gpu = next((value for name, value, _ in said if name == "accelerator"), None)
    said += _pytorch(package, named_gpu)
    fields: dict[str, Any] = {}
    sources: dict[str, str] = {}
    for name, value, source in said:
        if name in ("features", "forbidden"):
            fields[name] = fields.get(name, frozenset()) | {value}
            sources[value] = source
        elif name not in fields:
            fields[name], sources[name] = value, source
    arches = fields.pop("arches", ())
    musl = fields.pop("musl", False)
    target = replace(Target(**fields), arch=arches[0] if len(arches) == 1 else None)
    return Claims(target, sources, arches, musl)


def accelerator_of_install(package: Package) -> str | None:
    """What an install with binaries says it is for, as by EasyBuild's folder `1.0-foss-2023a-CUDA-12.1.1`."""
    if package.form is not Form.FOLDER or not package.code:
        return None
    path = package.source.absolute()
    # Spack's folders name no variant, and end in a hash that may spell anything.
    if ".spack" in package.top_folders:
        return _accelerator_of_spec(path / ".spack" / "spec.json")
    # A prefix is named for its version alone, or for the project and its version.
    parts = re.fullmatch(r"(.+)/(v?\d.*)", f"{path.parent.name}/{path.name}".lower())
    parts = parts or re.fullmatch(r"(.+?)-(v?\d+(?:[-._].*)?)", path.name.lower())
    if not parts:
        return None
    named = _accelerator(parts[2], is_name=False)
    if not named and not is_vendor_package(parts[1]):
        named = _accelerator(parts[1], is_name=True)
    return named[0] if named else None


def _accelerator_of_spec(path: Path) -> str | None:
    """The variant `+cuda` or `+rocm` of the first node, which is the install itself."""
    match load_record(read_text(path), path.parent, path.name) if path.is_file() else None:
        case {"spec": {"nodes": [{"parameters": dict(variants)}, *_]}}:
            return next((name for name in ("cuda", "rocm") if variants.get(name) is True), None)
    return None


def installable_macos(oldest: Version) -> Version:
    """The oldest version, of `oldest` or later, that installers accept in a wheel's tag."""
    major, minor = (*oldest, 0)[:2]
    if major < 11 or not minor:
        return major, minor
    return 26 if major == 15 else major + 1, 0  # Apple went from 15 to 26


def _platform(record: Metadata) -> Iterator[_Claim]:
    if record.ecosystem == CONDA:
        yield from _conda_platform(record)
        return
    source = f"its platform tag {'.'.join(record.platforms)}"
    systems, arches, floors = set(), list[str](), list[tuple[str, Version]]()
    for tag in record.platforms:
        if parts := re.fullmatch(r"(many|musl|)linux(?:_(\d+)_(\d+)|(1|2010|2014))?_(\w+)", tag):
            systems.add("linux")
            arches.append(_arch(parts[5]))
            if parts[1] == "musl":
                yield "musl", True, source
            elif parts[2] or parts[4]:
                floors.append(("glibc", LEGACY_MANYLINUX[parts[4]] if parts[4] else (int(parts[2]), int(parts[3]))))
        elif parts := re.fullmatch(r"macosx_(\d+)_(\d+)_(\w+)", tag):
            systems.add("macos")
            arches += _MACOS_GROUPS.get(parts[3], [_arch(parts[3])])
            floors.append(("macos", (int(parts[1]), int(parts[2]))))
        elif parts := re.fullmatch(r"win_?(\w+)", tag):
            systems.add("windows")
            arches.append(_arch(parts[1]))
    if len(systems) == 1:
        yield "os", systems.pop(), source
        yield "arches", tuple(dict.fromkeys(arches)), source
        if floors:
            yield *min(floors), source


def _conda_platform(record: Metadata) -> Iterator[_Claim]:
    system, _, arch = "".join(record.platforms).partition("-")
    if system in _CONDA_SYSTEMS:
        source = f"its subdir {record.platforms[0]}"
        yield "os", _CONDA_SYSTEMS[system], source
        yield "arches", (_arch(arch),), source
    for name, field_name in (("__glibc", "glibc"), ("__osx", "macos")):
        specs = " ".join(dependency.spec for dependency in record.dependencies if dependency.name == name)
        if floors := [parse_version(number) for number in re.findall(r">=\s*(\d+(?:\.\d+)?)", specs)]:
            yield field_name, max(floors), f"its dependency on {name}"


def _arch(name: str) -> str:
    return normal_arch(name) or _OTHER_ARCH_SPELLINGS.get(name, name)


def _naming(record: Metadata) -> Iterator[_Claim]:
    local = record.version.partition("+")[2].lower()
    build = record.build.lower()
    named = {
        f"its local version +{local}": _accelerator(local, is_name=False),
        f"its build string {record.build}": _accelerator(build, is_name=False),
    }
    # `nvidia-nvtx-cu12` goes with CUDA 12, but promises no CUDA code.
    if not is_vendor_package(record.key):
        named[f"its name {record.name}"] = _accelerator(record.key, is_name=True)
    gpus = [(gpu, source) for source, gpu in named.items() if gpu]
    for (accelerator, toolkit), source in gpus:
        yield "accelerator", accelerator, source
        if toolkit and accelerator == gpus[0][0][0]:
            yield "toolkit", toolkit, source
    if abi := re.search(r"cxx11[._-]?abi(true|false)?", local):
        yield "forbidden" if abi[1] == "false" else "features", "cxx11abi", f"its local version +{local}"
    for word in re.split(r"[_.]", build):
        if word in BLAS_NAMES and (word != "generic" or "torch" in record.key):
            yield "blas", word, f"its build string {record.build}"


def _accelerator(text: str, *, is_name: bool) -> tuple[str, Version | None] | None:
    if cuda := _CUDA.search(text):
        return "cuda", parse_cuda_version(cuda[1].replace("_", "."))
    if rocm := _ROCM.search(text):
        version = _rocm_version(*rocm.groups())
        # As a project's name, `rocm60` outlives that release and serves all of ROCm 6.
        return "rocm", version[:1] if is_name and rocm[2] is None and version[1:] == (0,) else version
    words = re.split(r"[-_.]", text)
    # In a name only the last word counts: `faiss-cpu`, but not `cpu-features`.
    for word in words[1:][-1:] if is_name else words:
        # conda runs the hash into the word: `cpuh1a2b3c4`.
        if named := re.fullmatch(r"(cuda|rocm|cpu)(py\d+)?(h[0-9a-f]{7})?", word):
            return named[1], None
    return None


def _rocm_version(digits: str, minor: str | None) -> Version:
    """`7.13` and `10` are what they say. Without a dot, `64` and `641` are 6.4, and `101` is 10.1."""
    split = 2 if digits[0] in "12" else 1
    major, rest = int(digits[:split]), digits[split:]
    if not rest:
        return (major, int(minor)) if minor else (major,)
    is_ambiguous = major >= 7 and len(rest) > 1 and rest[0] == "1"  # 713 is 7.13 or 7.1.3
    return (major,) if is_ambiguous else (major, int(rest[0]))


def _pytorch(package: Package, named_gpu: str | None) -> Iterator[_Claim]:
    if not pytorch.is_pytorch(package):
        return
    gpus = {pytorch.gpu_of_library(name) for b in package.loadable for name in (b.name, *b.linkage.needed)}
    with_cuda = "cuda" in gpus and named_gpu in (None, "cuda")
    arches = pytorch.recorded_arches(package) if with_cuda else ()
    if arches:
        source = "PyTorch's recorded architecture list"
        yield "accelerator", "cuda", source
        for name, prefix in (("sass", "sm_"), ("ptx", "compute_")):
            yield name, tuple(sorted(CudaArch.parse(arch) for arch in arches if arch.startswith(prefix))), source
    for token, macro in pytorch.feature_macros(package, with_cuda=with_cuda).items():
        source = f"its header {macro.path.rpartition('/')[2]}"
        if macro.value == "1":
            yield "blas" if token == "mkl" else "features", token, source
        elif token in ("onednn", "acl"):
            yield "forbidden", token, source
