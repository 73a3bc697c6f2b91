"""Real packages from the package index."""

import sys

import pytest
from samples import findings, only, run

import asbuilt

pytestmark = pytest.mark.big_download


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    def download(requirement, platform):
        folder = tmp_path_factory.mktemp("published")
        options = ["--no-deps", "--only-binary=:all:", "--python-version=3.11", f"--platform={platform}"]
        run(sys.executable, "-m", "pip", "download", "--quiet", *options, "--dest", folder, requirement)
        return next(folder.iterdir())

    return download


def test_numpy_is_healthy_and_quiet(published):
    numpy = published("numpy==2.3.4", "manylinux_2_28_x86_64")
    assert asbuilt.audit(numpy, "linux-x86_64-cpu-openblas-glibc2.28").findings == ()


def test_a_cu128_wheel_without_cuda(published):
    assert only(published("torch-harmonics-cu128==0.9.1", "manylinux_2_28_x86_64"), "accelerator").found == "cpu"


def test_torch_advertises_sm75_and_serves_torchvision(published):
    torch = published("torch==2.14.1", "manylinux_2_28_x86_64")
    assert only(torch, "gpu-arch").files == ("torch/lib/libtorch_cuda_linalg.so",)
    assert asbuilt.audit(torch, "linux-x86_64-cuda13.0-sm80-sm90-mkl-onednn-cudnn-nccl-magma").ok
    assert asbuilt.audit(published("torchvision==0.29.1", "manylinux_2_28_x86_64"), with_=torch).ok
    audio = published("torchaudio==2.5.1", "manylinux1_x86_64")
    assert "torch-2.14.1" in findings(audio, "undefined-symbol", with_=torch)[0].message


def test_torch_for_macos_bundles_a_library_for_a_later_system(published):
    assert only(published("torch==2.9.1", "macosx_11_0_arm64"), "os-floor").files == ("torch/lib/libomp.dylib",)


def test_one_windows_library_for_each_toolkit(published):
    package = published("bitsandbytes==0.48.2", "win_amd64")
    assert not findings(package, "gpu-arch", "windows-cuda12.8-sm120")
    assert only(package, "gpu-arch", "cuda12.6-b200").files == ("bitsandbytes/libbitsandbytes_cuda126.dll",)
