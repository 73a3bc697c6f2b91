"""What the binaries prove about a build, as against what its files claim."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from asbuilt.binary import Binary
from asbuilt.package import pytorch
from asbuilt.package.claims import claims_of
from asbuilt.package.libraries import family_name, family_of, is_vendor_package, stem_of, vendor_of
from asbuilt.package.metadata import Dependency
from asbuilt.package.model import Package
from asbuilt.target import BLAS_NAMES, FEATURES, Target, Version, hip_majors, normal_arch, parse_version

_GPU_CALL = {
    "cuda": re.compile(
        r"_*cuda[A-Z]|cu[A-Z]|cu(blas|dnn|fft|rand|solver|sparse)|nv(rtc|jpeg)|nccl|_ZN.*(2at|3c10)4cuda"
    ),
    "rocm": re.compile(r"_*hip[A-Za-z]|roc[a-z]+_|miopen|nccl|_ZN.*(2at|3c10)(3hip|4cuda)"),
}
_NEW_STRING_ABI = (b"St7__cxx1112basic_string",)
_OLD_STRING_ABI = (b"_ZNSs", b"_ZNKSs", b"RKSs")
_COMPILES_KERNELS = re.compile(r"nvidia-cuda-(nvrtc|nvcc).*|cuda-(python|bindings|core)|cupy.*|numba-cuda|pycuda")


class Use(Enum):
    """How a package uses an accelerator, from the strongest evidence to the weakest."""

    DEVICE_CODE = 3
    CALLS = 2  # its libraries do the work, or it compiles kernels at run time
    MAY_OPEN = 1  # it names them, but whether it loads them cannot be seen


@dataclass(frozen=True, eq=False)
class Evidence:
    package: Package
    # Other packages' libraries that this one loads.
    reached: tuple[Binary, ...] = ()
    # Libraries that it needs and that were not to be had, which may hold more of the build.
    unseen: tuple[str, ...] = ()
    # Its own dependencies that were not given.
    absent: tuple[Dependency, ...] = ()

    def is_vendored(self, binary: Binary) -> bool:
        """NVIDIA's and AMD's libraries choose among their images at run time, and follow their own releases."""
        return vendor_of(binary.name) is not None or (self._is_vendors_package and binary not in self.reached)

    @cached_property
    def _is_vendors_package(self) -> bool:
        return is_vendor_package(self.package.key)

    @cached_property
    def own(self) -> tuple[Binary, ...]:
        """What was compiled for this package, without what was copied in from CUDA or ROCm."""
        return tuple(b for b in self.package.code if not self.is_vendored(b)) or self.package.code

    def device_libraries(self, accelerator: str) -> tuple[Binary, ...]:
        """The binaries whose device code speaks for the package: its own, else those that it hands the work to."""
        reached = [binary for binary in self.reached if not self.is_vendored(binary)]
        handed_to = [binary for binary in reached if family_name(binary.name) == "torch"] or reached
        if not pytorch.is_pytorch(self.package):
            # An extension loads PyTorch's kernels whether or not its own were built.
            handed_to = [binary for binary in reached if family_name(binary.name) != "torch"]
        for candidates in (self.own, handed_to, self.package.code if self._uses_what_it_bundles(accelerator) else ()):
            if found := tuple(binary for binary in candidates if binary.device.has_kernels_for(accelerator)):
                return found
        return ()

    def _uses_what_it_bundles(self, accelerator: str) -> bool:
        return self.package.has_file_named("nvcc") or any(gpu_libraries(binary, accelerator) for binary in self.own)

    def use_of(self, accelerator: str) -> tuple[Use, tuple[Binary, ...]] | None:
        """The strongest sign that it uses an accelerator, and the binaries that show it."""
        return self._uses[accelerator]

    @cached_property
    def _uses(self) -> dict[str, tuple[Use, tuple[Binary, ...]] | None]:
        return {accelerator: self._find_use(accelerator) for accelerator in ("cuda", "rocm")}

    def _find_use(self, accelerator: str) -> tuple[Use, tuple[Binary, ...]] | None:
        if libraries := self.device_libraries(accelerator):
            return Use.DEVICE_CODE, libraries
        unlinked = [binary for binary in self.package.contents.binaries if not binary.is_loadable]
        if static := tuple(binary for binary in unlinked if binary.device.has_kernels_for(accelerator)):
            return Use.DEVICE_CODE, static
        if callers := tuple(binary for binary in self.own if _calls(binary, accelerator)):
            return Use.CALLS, callers
        if pytorch.is_pytorch(self.package):
            return None
        naming = tuple(
            binary
            for binary in self.own
            if f"opens {accelerator}" in binary.markers or gpu_libraries(binary, accelerator)
        )
        return (Use.MAY_OPEN, naming) if naming else None

    @cached_property
    def kernels_may_lie_in(self) -> str | None:
        """The library or dependency, not given, to which it may leave its GPU work."""
        if pytorch.is_pytorch(self.package):
            return None
        # Every PyTorch extension links PyTorch and the odd codec, whether or not its kernels were built.
        links_torch = any(family_name(name) == "torch" for b in self.package.loadable for name in b.linkage.needed)
        if self.unseen and not links_torch:
            return self.unseen[0]
        return next((dependency.name for dependency in self.absent if self._may_carry_kernels(dependency)), None)

    def _may_carry_kernels(self, dependency: Dependency) -> bool:
        name, record = dependency.name, self.package.metadata
        if dependency.optional or name.startswith("_") or name in pytorch.PACKAGE_NAMES or record is None:
            return False
        if _COMPILES_KERNELS.fullmatch(name):
            return True
        # conda adds the CUDA runtime to the dependencies of whatever was meant to be a CUDA build.
        is_for_gpu = re.search(r"cuda|rocm|gpu|\bcu\d\d", f"{name} {dependency.spec}") and not is_vendor_package(name)
        is_sibling = re.match(rf"=*{re.escape(record.version)}(\.\*)?( |$)", dependency.spec)
        return bool(is_for_gpu or is_sibling)

    @cached_property
    def accelerators(self) -> tuple[str, ...]:
        uses = {name: self.use_of(name) for name in ("cuda", "rocm")}
        return tuple(name for name, use in uses.items() if use and use[0] is not Use.MAY_OPEN)

    @cached_property
    def tokens(self) -> dict[str, tuple[Binary, ...]]:
        """For each BLAS and feature that is there, the binaries that show it."""
        found: dict[str, list[Binary]] = {}
        for binary in (*self.package.code, *self._reached_beyond_interfaces):
            for token in set(_tokens(binary)):
                found.setdefault(token, []).append(binary)
        if self.uses_new_string_abi:
            found["cxx11abi"] = [binary for binary in self._abi_witnesses if _string_abi_vote(binary) > 0]
        return {token: tuple(binaries) for token, binaries in found.items()}

    @property
    def _reached_beyond_interfaces(self) -> list[Binary]:
        """What a BLAS or a GPU library is itself made of says nothing about this package."""
        return [b for b in self._reached_for_itself if family_name(b.name) in (None, "torch", "onednn")]

    @cached_property
    def _reached_for_itself(self) -> tuple[Binary, ...]:
        """Without what an extension loads only because PyTorch does."""
        if pytorch.is_pytorch(self.package) or not any(family_name(b.name) == "torch" for b in self.reached):
            return self.reached
        # A library is needed under the name of a link to it, so only the stems can be compared.
        by_stem = {stem_of(name): b for b in self.reached for name in (b.name, b.linkage.soname) if name}
        chain = list(self.package.code)
        for binary in chain:
            found = (by_stem.pop(stem_of(name), None) for name in binary.linkage.needed)
            chain += [library for library in found if library and family_name(library.name) != "torch"]
        return tuple(dict.fromkeys(chain[len(self.package.code) :]))

    @cached_property
    def installed_blas(self) -> tuple[str, ...]:
        """Which BLAS stands behind the generic names, where that package was given."""
        provided = {family.provides for binary in self._reached_for_itself if (family := family_of(binary.name))}
        return tuple(name for name in BLAS_NAMES if name in provided and name != "generic")

    @cached_property
    def blas(self) -> tuple[str, ...]:
        """Linking by name outranks a copy compiled in, and FlexiBLAS outranks the back ends that it loads."""
        linked = {
            family.provides
            for binary in (*self.package.code, *self._reached_beyond_interfaces)
            for name in binary.linkage.needed
            if (family := family_of(name))
        }
        found = [name for name in BLAS_NAMES if name in self.tokens]
        ranked = sorted(found, key=lambda name: (name == "accelerate", name != "flexiblas", name not in linked))
        return tuple(ranked)

    def may_open(self, feature: str) -> tuple[Binary, ...]:
        return tuple(binary for binary in self.own if f"opens {feature}" in binary.markers)

    @cached_property
    def uses_new_string_abi(self) -> bool | None:
        """None where no symbol shows either kind of std::string."""
        votes = sum(map(_string_abi_vote, self._abi_witnesses))
        return votes > 0 if votes else None

    @cached_property
    def _abi_witnesses(self) -> list[Binary]:
        # Well-known libraries that were copied in are built their own way, and libc10 speaks for all of PyTorch.
        own = [binary for binary in self.own if family_name(binary.name) in (None, "torch")]
        return [binary for binary in own if stem_of(binary.name) == "c10"] or own

    def toolkits(self, accelerator: str) -> dict[Binary, tuple[Version, ...]]:
        """By binary, the toolkits that may have built it. A version of one number comes from a library's name."""
        libraries = self.device_libraries(accelerator)
        use = self.use_of(accelerator)
        known = {binary: _toolkits(binary, accelerator) for binary in libraries or (use[1] if use else ())}
        if accelerator == "cuda" and (recorded := _recorded_cuda(self.package)):
            # The record speaks only where the binaries are silent, or vaguer and in agreement.
            known |= {b: (recorded,) for b in self.package.code if known.get(b) in ((), (recorded[:1],))}
        # Where one HIP serves two majors of ROCm, the package's word decides between them.
        said = self._claimed_rocm if accelerator == "rocm" else None
        return {binary: (said,) if said and said in found else found for binary, found in known.items() if found}

    @cached_property
    def _claimed_rocm(self) -> Version | None:
        claimed = claims_of(self.package).target
        return claimed.toolkit[:1] if claimed.accelerator == "rocm" and claimed.toolkit else None

    def toolkit(self, accelerator: str) -> Version | None:
        """The one toolkit that built it, as precisely as that is known; None if there are several."""
        choices = list(self.toolkits(accelerator).values())
        majors = {version[0] for versions in choices for version in versions}
        exact = [set(versions) for versions in choices if len(versions[0]) > 1]
        common = set.intersection(*exact) if exact else set()
        if len(majors) != 1 or (exact and not common):
            return None
        return common.pop() if len(common) == 1 else (majors.pop(),)

    @cached_property
    def platform(self) -> tuple[str | None, tuple[str, ...]]:
        """The system and CPUs that most of its bytes are for."""
        sizes: dict[tuple[str | None, tuple[str, ...]], int] = {}
        for binary in self.package.for_a_cpu:
            key = binary.os, binary.arches
            sizes[key] = sizes.get(key, 0) + binary.size
        return max(sizes, key=lambda key: sizes[key], default=(None, ()))

    @cached_property
    def native(self) -> tuple[Binary, ...]:
        """Its loadable binaries for that platform."""
        system, arches = self.platform
        return tuple(b for b in self.package.loadable if b.os == system and set(b.arches) & set(arches))

    def as_target(self) -> Target:
        """The build, in the words of a target."""
        system, arches = self.platform
        accelerator = next(iter(self.accelerators), None)
        may_use_gpu = self.kernels_may_lie_in or any(map(self.use_of, ("cuda", "rocm")))
        devices = [binary.device for binary in self.device_libraries(accelerator)] if accelerator else []
        macos = [version for binary in self.native for version in binary.oldest_macos.values()]
        return Target(
            os=system,
            arch=normal_arch(arches[0]) if len(arches) == 1 else None,
            accelerator=accelerator or ("cpu" if self.package.code and not may_use_gpu else None),
            toolkit=self.toolkit(accelerator) if accelerator else None,
            sass=tuple(sorted({arch for device in devices for arch in device.sass})),
            ptx=tuple(sorted({arch for device in devices for arch in device.ptx})),
            hip=tuple(sorted({arch for device in devices for arch in device.hip if arch.startswith("gfx")})),
            blas=next(iter(self.blas), None),
            features=frozenset(self.tokens).intersection(FEATURES),
            glibc=max((binary.glibc[:2] for binary in self.native if binary.glibc), default=None),
            macos=max(macos, default=None),
        )


def gpu_libraries(binary: Binary, accelerator: str) -> list[str]:
    """The libraries of an accelerator, PyTorch's included, that a binary links."""
    names = (*binary.linkage.needed, *binary.linkage.optional)
    return [name for name in names if accelerator in (vendor_of(name), pytorch.gpu_of_library(name))]


def _calls(binary: Binary, accelerator: str) -> bool:
    if accelerator in binary.device.accelerators or (accelerator == "cuda" and "cudart" in binary.markers):
        return True
    if not gpu_libraries(binary, accelerator):
        return False
    # CMake's TORCH_LIBRARIES brings in the GPU libraries even when no kernel was compiled.
    links_torch = any(family_name(name) == "torch" for name in binary.linkage.needed)
    if binary.format == "elf" and links_torch and family_name(binary.name) != "torch":
        return any(_GPU_CALL[accelerator].match(symbol.name) for symbol in binary.linkage.symbols.imports)
    return True


def _string_abi_vote(binary: Binary) -> int:
    """Imports count first, since the parts of libstdc++ that get linked in statically export both kinds."""
    symbols = binary.linkage.symbols
    imported = " ".join(symbol.name for symbol in symbols.imports).encode("latin-1")
    for names in (imported, symbols.strings):
        if vote := sum(map(names.count, _NEW_STRING_ABI)) - sum(map(names.count, _OLD_STRING_ABI)):
            return vote
    return 0


def _tokens(binary: Binary) -> Iterator[str]:
    for name in (binary.name, *binary.linkage.needed, *binary.linkage.optional):
        if (family := family_of(name)) and family.provides:
            yield family.provides
    if family_name(binary.name) in (None, "torch", "onednn"):
        yield from binary.markers.intersection(BLAS_NAMES + FEATURES)


def _recorded_cuda(package: Package) -> Version | None:
    """The toolkit that conda's variant names, or the major that NVIDIA puts in a wheel's name."""
    if package.metadata and package.metadata.cuda_compiler:
        return parse_version(package.metadata.cuda_compiler)
    named = re.search(r"-cu(\d\d)$", package.key) if is_vendor_package(package.key) else None
    pins = (d.spec for d in package.dependencies if d.name == "cuda-version" and is_vendor_package(package.key))
    named = named or re.match(r"\W*(\d\d)\b", next(pins, ""))
    return (int(named[1]),) if named else None


def _toolkits(binary: Binary, accelerator: str) -> tuple[Version, ...]:
    if accelerator == "cuda" and binary.device.cuda:
        return binary.device.cuda
    if accelerator == "rocm" and binary.device.rocm:
        return (binary.device.rocm,)
    for name in (*binary.linkage.needed, *binary.linkage.optional):
        if family_name(name) in (("cudart", "nvrtc", "cublas") if accelerator == "cuda" else ("hip",)):
            number = re.search(r"\.so\.(\d+)|64_(1\d|\d)", name)
            if number:
                major = int(number[1] or number[2])
                later = [(rocm,) for rocm, hip in hip_majors().items() if accelerator == "rocm" and hip == major]
                return ((major,), *later)
    return ()
