"""A PyTorch extension."""

import re

from asbuilt.builds.profiles import Profile, build_files_in
from asbuilt.builds.variables import Variables, note_unswitched, set_options, set_torch_architectures
from asbuilt.core import text
from asbuilt.toolchain.gpu_code import GpuCode
from asbuilt.toolchain.model import Toolchain

_USES_TORCH = re.compile(r"cpp_extension|find_package\s*\(\s*Torch\b|^[ \t]*(import|from) torch\b", re.I | re.M)


def _set_variables(variables: Variables, toolchain: Toolchain, code: GpuCode) -> None:
    target = toolchain.target
    if target.accelerator:
        # Left to themselves, most extensions build their kernels only if the build machine has a GPU.
        variables.set(FORCE_CUDA=target.accelerator != "cpu", FORCE_ONLY_CPU=target.accelerator == "cpu")
        variables.set(USE_CUDA=target.accelerator == "cuda", USE_ROCM=target.accelerator == "rocm")
    set_torch_architectures(variables, toolchain, code)
    if code.cuda:
        variables.set(CUDAARCHS=code.cmake_list())
    switched = set_options(variables, toolchain)
    note_unswitched(variables, target, "an extension takes these from PyTorch or its own options", switched)


PROFILE = Profile(
    "extension",
    lambda folder: any(_USES_TORCH.search(text.decode(file.read_bytes())) for file in build_files_in(folder)),
    _set_variables,
    order=20,
    own_variables=("FORCE_*", "NVCC_FLAGS", "TORCH_CUDA_ARCH_LIST", "PYTORCH_ROCM_ARCH"),
    gib_per_job=(1.0, 2.0),
    jobs_variable="MAX_JOBS",
    builds_against_torch=True,
    host_variable="CC",
)
