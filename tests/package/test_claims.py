from pathlib import Path

import pytest

from asbuilt.binary import Binary
from asbuilt.package import Contents, Dependency, Form, Metadata, Package
from asbuilt.package.claims import claims_of
from asbuilt.package.libraries import stem_of
from asbuilt.package.variants import variant_groups


def claimed(name="demo", version="1.0", platforms=(), build="", dependencies=()):
    record = Metadata("conda" if build else "pip", name, version, platforms, build, dependencies)
    return str(claims_of(Package(Path(), Form.WHEEL, Contents(), record)).target)


@pytest.mark.parametrize(
    ("record", "target"),
    [
        ({"name": "torch_harmonics_cu128"}, "cuda12.8"),
        ({"name": "cupy-cuda12x"}, "cuda12"),
        ({"name": "cupy-cuda102"}, "cuda10.2"),
        ({"name": "mxnet-cu92"}, "cuda9.2"),
        ({"name": "cupy-rocm-7-0"}, "rocm7.0"),
        ({"name": "jax-rocm7-plugin"}, "rocm7"),
        ({"name": "faiss-cpu"}, "cpu"),
        ({"name": "cpu-features"}, ""),
        ({"name": "barracuda"}, ""),
        ({"name": "cuda-bindings"}, ""),
        ({"name": "nvidia-nvtx-cu12"}, ""),
        ({"version": "2.5.1+CPU"}, "cpu"),
        ({"version": "2.5.1+rocm6.2.4"}, "rocm6.2"),
        ({"version": "0.6+pt24cu121"}, "cuda12.1"),
        ({"version": "2.7+cu12torch2.4cxx11abiFALSE"}, "cuda12-no_cxx11abi"),
        ({"platforms": ("manylinux_2_24_x86_64", "manylinux_2_28_x86_64")}, "linux-x86_64-glibc2.24"),
        ({"platforms": ("manylinux2014_aarch64",)}, "linux-aarch64-glibc2.17"),
        ({"platforms": ("macosx_11_0_arm64",)}, "macos-aarch64-macos11.0"),
        ({"platforms": ("win_amd64",)}, "windows-x86_64"),
        ({"platforms": ("any",)}, ""),
        (
            {"name": "libtorch", "build": "cuda126_generic_h744fda7_213", "platforms": ("linux-64",)},
            "linux-x86_64-cuda12.6-generic",
        ),
        ({"build": "cuda120py311h1234567_0"}, "cuda12.0"),
        ({"build": "py311h1234567_0_cuda"}, "cuda"),
        ({"build": "cpu_mkl_py310h02c325b_1"}, "cpu-mkl"),
        ({"build": "h0_0", "dependencies": (Dependency("__glibc", ">=2.28,<3.0.a0"),)}, "glibc2.28"),
    ],
)
def test_claims(record, target):
    assert claimed(**record) == target


@pytest.mark.parametrize(
    "name", ["libcudart-1a2b3c4d.so.12", "libcudart.faf08d9a.so.13", "CUDART64_110.dll", "@rpath/libcudart.dylib"]
)
def test_a_library_is_recognised_through_renaming(name):
    assert stem_of(name) == "cudart"


@pytest.mark.parametrize(
    ("paths", "groups"),
    [
        (["libb_cuda118.so", "libb_cuda126.so", "libb_cpu.so"], 1),
        (["cuda_v11/libg.so", "cuda_v12/libg.so"], 1),
        (["sm90/ops.so", "sm100/ops.so"], 1),
        (["libtorch_cpu.so", "libtorch_cuda.so", "libtorch.so"], 3),
        (["cu12/libtorch_cpu.so", "cu12/libtorch_cuda.so"], 2),
    ],
)
def test_variants(paths, groups):
    assert len(variant_groups(Binary(path, 0, "elf") for path in paths)) == groups
