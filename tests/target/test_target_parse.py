import subprocess
import sys

import pytest

from asbuilt.core.errors import AsbuiltError
from asbuilt.target import CudaArch, Gpu, Target, TargetError, is_token, normal_arch


def refusal(text, names=None):
    with pytest.raises(TargetError) as caught:
        Target.parse(text, names)
    return str(caught.value)


def test_every_kind_of_token_fills_its_field():
    text = "linux-x86_64-cuda12.6-sm80-sm90a-ptx90-t4-driver550-mkl-onednn-cudnn-no_magma-glibc2.28"
    target = Target.parse(text)
    assert target == Target(
        os="linux",
        arch="x86_64",
        accelerator="cuda",
        toolkit=(12, 6),
        sass=(CudaArch(80), CudaArch(90, "a")),
        ptx=(CudaArch(90),),
        gpus=(Gpu("t4", sm=75),),
        driver=(550,),
        blas="mkl",
        features=frozenset({"onednn", "cudnn"}),
        forbidden=frozenset({"magma"}),
        glibc=(2, 28),
    )
    assert str(target) == text
    assert target.notes == ()


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("SM120-MKL-sm80-Linux", "linux-cuda-sm80-sm120-mkl"),
        ("sm80-sm80-cuda12-cuda12.6-cuda", "cuda12.6-sm80"),
        ("sm75", "cuda-sm75"),
        ("a100", "cuda-a100"),
        ("driver550", "cuda-driver550"),
        ("mi300x", "rocm-mi300x"),
        ("glibc2.28", "linux-glibc2.28"),
        ("macos11", "macos-macos11"),
        ("acl", "acl"),
        ("mkl", "mkl"),
        ("cudnn", "cudnn"),
        ("linux-64", "linux-x86_64"),
        ("osx-64", "macos-x86_64"),
        ("osx-arm64", "macos-aarch64"),
        ("win-64-cpu", "windows-x86_64-cpu"),
        ("linux-ppc64le", "linux-ppc64le"),
        ("cu126", "cuda12.6"),
        ("cu118", "cuda11.8"),
        ("cuda126", "cuda12.6"),
        ("cu12", "cuda12"),
        ("cuda12x", "cuda12"),
        ("cu92", "cuda9.2"),
        ("sm_80-compute_90", "cuda-sm80-ptx90"),
        ("mkldnn", "onednn"),
        ("no_mkldnn-no-mkl", "no_mkl-no_onednn"),
        ("manylinux_2_28_x86_64", "linux-x86_64-glibc2.28"),
        ("manylinux2014_aarch64", "linux-aarch64-glibc2.17"),
        ("macosx_11_0_arm64", "macos-aarch64-macos11.0"),
        ("win_amd64", "windows-x86_64"),
        ("8.0;9.0+PTX", "cuda-sm80-sm90-ptx90"),
        ("8.0 9.0a 10.0f;", "cuda-sm80-sm90a-sm100f"),
        ("linux-cuda12.8-8.0;12.0+PTX-mkl", "linux-cuda12.8-sm80-sm120-ptx120-mkl"),
        ("cuda-12.0;12.1", "cuda-sm120-sm121"),
        ("80-real;90", "cuda-sm80-sm90-ptx90"),
        ("75-virtual", "cuda-ptx75"),
        ("gfx1030;gfx942;gfx90a", "rocm-gfx90a-gfx942-gfx1030"),
        ("gfx10-3-generic-linux-gfx11-generic", "linux-rocm-gfx10-3-generic-gfx11-generic"),
        ("gfx90a:sramecc+:xnack-;gfx942:xnack+", "rocm-gfx90a-gfx942"),
        ("gfx90a:xnack-mkl", "rocm-gfx90a-mkl"),
        ("RTX 4070 Ti Super", "cuda-rtx4070tisuper"),
        ("rtx-4090-a100", "cuda-a100-rtx4090"),
        ("x86-64-linux", "linux-x86_64"),
        ("arm-64-osx", "macos-aarch64"),
        ("linux-64-arm", "linux-aarch64"),
        ("powerpc-64-linux-vsx", "linux-ppc64le"),
    ],
)
def test_spellings(text, canonical):
    assert str(Target.parse(text)) == canonical
    assert Target.parse(canonical) == Target.parse(text)


def test_a_halide_capability_means_must_run_on():
    target = Target.parse("x86-64-linux-tune_znver3-avx2-cuda-cuda_capability_80-user_context-no_runtime")
    assert str(target) == "linux-x86_64-cuda-cc80"
    assert (target.gpus, target.sass) == ((Gpu("cc80", sm=80),), ())
    assert target.notes == ("passed over what only concerns Halide: tune_znver3, avx2, user_context, no_runtime",)


@pytest.mark.parametrize(
    ("name", "sm"), [("rtxa6000", 86), ("rtx6000ada", 89), ("quadrortx6000", 75), ("rtxpro6000", 120), ("b300", 103)]
)
def test_gpus_with_similar_names_stay_apart(name, sm):
    assert Target.parse(name).gpus == (Gpu(name, sm=sm),)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("cpu-sm80", "no device code"),
        ("gfx90a-cpu", "no device code"),
        ("rocm-sm80", "one accelerator"),
        ("cuda-mi300x", "one accelerator"),
        ("linux-windows", "one operating system"),
        ("windows-glibc2.28", "one operating system"),
        ("linux-64-aarch64", "one CPU architecture"),
        ("mkl-openblas", "one BLAS"),
        ("cuda12.6-cuda12.8", "one toolkit"),
        ("glibc2.17-glibc2.28", "one oldest glibc"),
        ("mkl-no_mkl", "both required and forbidden"),
        ("no_onednn-mkldnn", "both required and forbidden"),
        ("x86_64-acl", "only for aarch64"),
        ("mkl-acl", "mkl exists only for x86_64"),
        ("linux-accelerate", "only for macos"),
        ("macos-cuda", "only for linux and windows"),
        ("cpu-cudnn", "only for cuda"),
        ("cuda11.8-sm120", "came with CUDA 12.8"),
        ("cuda11-ptx100", "came with CUDA 12.8"),
        ("cuda12.8-sm100f", "came with CUDA 12.9"),
        ("cuda13-sm70", "dropped after CUDA 12.9"),
        ("cuda19-sm70", "dropped after CUDA 12.9"),
        ("cuda13-sm101", "now called sm110"),
        ("cuda12.6-sm190", "cannot compile for sm190"),
        ("cuda13-v100", "nothing older than sm75"),
        ("cuda11.8-driver450.51", "needs driver 450.80"),
        ("cuda13-driver550", "needs driver 580"),
    ],
)
def test_a_contradiction_is_refused_in_one_line_with_its_reason(text, reason):
    message = refusal(text)
    assert "contradicts" in message
    assert reason in message
    assert "\n" not in message


@pytest.mark.parametrize(
    "text",
    [
        "cuda11.8-b200",
        "cuda12-sm120",
        "cuda12.6-driver525",
        "cuda11.0-driver450.51",
        "rocm7.0-gfx942-nccl",
        "mkl-no_onednn",
    ],
)
def test_what_can_hold_is_not_refused(text):
    assert str(Target.parse(text)) == text


@pytest.mark.parametrize("text", ["cuda-sm190", "cuda19.0-sm190a", "cuda13.9", "rocm-gfx1900", "rocm-gfx19-generic"])
def test_what_is_newer_than_the_tables_is_accepted_with_a_note(text):
    target = Target.parse(text)
    assert str(target) == text
    assert "newer than" in target.notes[0]


def test_a_typo_is_underlined():
    assert refusal("linux-cdua12.6-sm80").splitlines() == [
        "unknown token 'cdua12.6'; did you mean 'cuda12.6'?",
        "  linux-cdua12.6-sm80",
        "        ^^^^^^^^",
    ]


@pytest.mark.parametrize(
    ("text", "suggestion"),
    [
        ("mlk", "mkl"),
        ("opnblas", "openblas"),
        ("no_cudn", "no_cudnn"),
        ("rtx409", "rtx4090"),
        ("user_contxt", "user_context"),
        ("sm81", "sm80"),
        ("sm80a", "sm80"),
        ("80", "sm80"),
        ("gfx90b", "gfx900"),
        ("cuda12.7", "cuda12.8"),
        ("12.6", "cuda12.6"),
        ("cuda-12.0", "cuda12.0"),
        ("rocm-7.0", "rocm7.0"),
        ("x86-linux", "x86_64"),
        ("gpu", "cuda"),
    ],
)
def test_the_nearest_token_is_suggested(text, suggestion):
    assert f"did you mean '{suggestion}'" in refusal(text)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "asks for nothing"),
        ("avx2", "asks for nothing"),
        ("cuda-", "a token is missing"),
        ("-cuda", "a token is missing"),
        ("linux--mkl", "a token is missing"),
        ("64", "unknown token"),
        ("arm-64-android", "not covered"),
        ("no_cuda", "'cpu'"),
        ("glibc228", "two parts"),
        ("driver12", "driver branch"),
        ("rocm64", "with its dot"),
        ("cuda" + "9" * 5000, "unknown token"),
    ],
    ids=lambda value: value[:20],
)
def test_malformed_targets(text, reason):
    assert reason in refusal(text)


def test_control_characters_are_spelled_out_and_the_underline_follows():
    _, shown, underline = refusal("linux\tb\x1bd").splitlines()
    assert shown == r"  linux\tb\x1bd"
    assert underline == "         ^^^^^^"


def test_a_name_stands_for_its_string():
    names = {"my-big-new-gpu-server": "base-sm80", "base": "linux-64"}
    assert str(Target.parse("my-big-new-gpu-server", names)) == "linux-x86_64-cuda-sm80"
    assert str(Target.parse("mkl-BASE", names)) == "linux-x86_64-mkl"


def test_faults_in_names():
    assert "did you mean 'server'" in refusal("sever", {"server": "cpu"})
    assert "defined by itself" in refusal("a", {"a": "b", "b": "mkl-a"})
    assert refusal("a", {"a": "cpu-mlk"}).splitlines() == [
        "in the target 'a': unknown token 'mlk'; did you mean 'mkl'?",
        "  cpu-mlk",
        "      ^^^",
    ]


def test_is_token():
    assert all(map(is_token, ["cuda", "A100", "sm80", "host", "linux-64", "cu126", "avx2"]))
    assert not any(map(is_token, ["server", "graviton", "linux-gpu", "gpu", ""]))


def test_normal_arch():
    machines = ["AMD64", "x64", "arm64", "aarch64", "ppc64le", "i686", "ppc64"]
    assert list(map(normal_arch, machines)) == ["x86_64", "x86_64", "aarch64", "aarch64", "ppc64le", None, None]


def test_a_target_made_directly_is_not_checked_and_prints_in_order():
    target = Target(accelerator="cpu", sass=(CudaArch(120), CudaArch(80)), notes=("a note",))
    assert str(target) == "cpu-sm80-sm120"
    assert target
    assert not Target(notes=("a note",))


def test_the_error_is_one_of_ours():
    with pytest.raises(AsbuiltError):
        Target.parse("nonsense")


def test_only_host_loads_the_code_that_looks_at_the_machine():
    program = """
import sys
from asbuilt.target import Condition, Target, is_token
Condition.parse("cuda or host.gpu").holds(Target.parse("cuda-a100"))
is_token("host")
print([name for name in ("asbuilt.target.host", "subprocess", "ctypes", "rich") if name in sys.modules])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_a_word_may_be_repeated_very_often():
    # In quadratic time, this runs into the suite's timeout.
    assert Target.parse("linux" + "-64" * 60_000) == Target(os="linux", arch="x86_64")
