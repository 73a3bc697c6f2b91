import pytest
from samples import (
    calling,
    cc,
    conda,
    defining,
    fatbin,
    findings,
    gpu_library,
    hip_bundle,
    holding,
    only,
    saying,
    wheel,
    write,
)

import asbuilt


def severities(path, rule, target=None, **options):
    return [finding.severity for finding in findings(path, rule, target, **options)]


def pytorch(root, *fatbins, version="cuda = '12.6'", gencode=""):
    cc(root / "torch/lib/libtorch_cpu.so")
    if fatbins:
        gpu_library(root / "torch/lib/libtorch_cuda.so", *fatbins, extra=saying(gencode))
    write(root / "torch/version.py", f"debug = False\n{version}\nhip = None\n")
    return root


def test_accelerator_flags_a_cuda_name_on_a_cpu_extension(tmp_path):
    torch_cpu, codec = cc(tmp_path / "libtorch_cpu.so"), cc(tmp_path / "libjpeg.so.8")
    cc(tmp_path / "w/demo/_C.so", saying("cuda_is_available"), needs=[torch_cpu, codec])
    write(tmp_path / "w/demo/kernel.cu")
    package = wheel(tmp_path / "w", "demo-cu128", requires=["torch", "unheard-of"])
    assert "its name demo-cu128" in only(package, "accelerator").message
    assert not findings(package, "gpu-arch", "sm80") + findings(package, "cuda-version")
    assert only(package, "accelerator", with_=wheel(pytorch(tmp_path / "t", fatbin("sm_80")), "torch"))


def test_accelerator_flags_device_code_in_a_cpu_build_and_the_wrong_vendor(tmp_path):
    library = gpu_library(tmp_path / "libk.so", fatbin("sm_80"))
    assert only(library, "accelerator", "cpu").found == "cuda"
    assert only(library, "accelerator", "rocm").found == "cuda"


def test_accelerator_accepts_run_time_compilation_but_cannot_vouch_for_an_architecture(tmp_path):
    nvrtc = cc(tmp_path / "libnvrtc.so.12", defining("nvrtcCompileProgram"))
    cc(tmp_path / "w/libjit.so", calling("nvrtcCompileProgram"), needs=[nvrtc])
    package = wheel(tmp_path / "w", "jit-cu12")
    assert asbuilt.audit(package).ok
    assert asbuilt.audit(package, "cuda12").ok
    assert only(package, "gpu-arch", "sm80", "unchecked")
    assert not asbuilt.audit(package, "sm80").ok


@pytest.mark.parametrize("kind", ["python", "dlopen", "dependency", "sibling"])
def test_accelerator_accepts_what_may_have_its_kernels_elsewhere(tmp_path, kind):
    write(tmp_path / "w/demo/__init__.py")
    if kind != "python":
        needs = [cc(tmp_path / "libkernels.so")] if kind == "dependency" else []
        cc(tmp_path / "w/demo/liba.so", saying("libcuda.so.1" if kind == "dlopen" else ""), needs=needs)
    requires = {"dependency": ["kernels"], "sibling": ["demo-core==1.0"]}.get(kind, [])
    package = wheel(tmp_path / "w", "demo-cu12", requires=requires)
    assert only(package, "accelerator", severity="unchecked")
    assert (asbuilt.audit(package).ok, asbuilt.audit(package, "cuda").ok) == (True, False)


@pytest.mark.parametrize(
    ("images", "target", "expected"),
    [
        ([["sm_80", "sm_90"]], "sm75", ["error"]),
        ([["sm_90a"]], "b200", ["error"]),
        ([["sm_86"]], "a100", ["error"]),
        ([["compute_90"]], "a100", ["error"]),
        ([["sm_80"], ["sm_80", "sm_90"]], "sm90", ["warning"]),
        ([["sm_80", "compute_80"]], "h100", ["warning"]),
        ([["sm_80", "compute_80"]], "cc90", ["warning"]),
        ([["sm_80", "compute_80"]], "sm90", ["error"]),
        ([["compute_80"]], "sm80", ["error"]),
        ([["sm_80"], ["compute_80"]], "sm80", ["warning"]),
        ([["sm_80"]], "sm86", ["warning"]),
        ([["sm_90"]], "sm90a", ["warning"]),
        ([["sm_90"]], "sm90-ptx90", ["error"]),
        ([["sm_90"], ["sm_90", "compute_90"]], "ptx90", ["warning"]),
    ],
)
def test_gpu_arch_flags_each_kind_of_gap(tmp_path, images, target, expected):
    library = gpu_library(tmp_path / "libk.so", *(fatbin(*unit) for unit in images))
    assert severities(library, "gpu-arch", target) == expected


@pytest.mark.parametrize(
    ("images", "target"),
    [
        ([["sm_80", "sm_90", "compute_90"]], "sm80-sm90-ptx90"),
        ([["sm_86"]], "rtx4090"),
        ([["sm_90a"]], "sm90-h100"),
        ([["sm_90"], ["sm_90", "sm_90a"]], "sm90a"),
        ([["sm_100f"]], "b300"),
    ],
)
def test_gpu_arch_accepts_code_that_serves(tmp_path, images, target):
    assert not findings(gpu_library(tmp_path / "libk.so", *(fatbin(*unit) for unit in images)), "gpu-arch", target)


def test_gpu_arch_flags_one_library_that_lacks_what_pytorch_advertises(tmp_path):
    flags = "-gencode;arch=compute_75,code=sm_75;-gencode;arch=compute_80,code=sm_80"
    root = pytorch(tmp_path / "w", fatbin("sm_75", "sm_80"), gencode=flags)
    gpu_library(root / "torch/lib/libtorch_cuda_linalg.so", fatbin("sm_80"))
    finding = only(package := wheel(root, "torch"), "gpu-arch")
    assert (finding.files, finding.wanted, finding.found) == (("torch/lib/libtorch_cuda_linalg.so",), "sm_75", "sm_80")
    assert not findings(package, "gpu-arch", "sm80")


def test_gpu_arch_accepts_a_vendored_library_but_does_not_let_it_cover(tmp_path):
    gpu_library(tmp_path / "w/demo/libk.so", fatbin("sm_70"))
    gpu_library(
        tmp_path / "w/demo.libs/libcusparseLt-1a2b3c4d.so.0", fatbin("sm_80", cuda=125), fatbin("sm_90a", cuda=125)
    )
    package = wheel(tmp_path / "w")
    assert asbuilt.audit(package, "cuda12.6-sm70", strict=True).ok
    assert only(package, "gpu-arch", "sm80").files == ("demo/libk.so",)


def test_gpu_arch_accepts_one_library_for_each_toolkit(tmp_path):
    gpu_library(tmp_path / "w/demo/libdemo_cuda118.so", fatbin("sm_60", "sm_90", cuda=118))
    gpu_library(tmp_path / "w/demo/libdemo_cuda128.so", fatbin("sm_90", "sm_120", cuda=128))
    package = wheel(tmp_path / "w")
    assert all(
        asbuilt.audit(package, t, strict=True).ok for t in ("sm120", "cuda12.8-sm120", "cuda11-sm60", "driver520")
    )
    assert only(package, "gpu-arch", "cuda12.8-sm60").files == ("demo/libdemo_cuda128.so",)
    assert only(package, "cuda-version", "cuda12.4").found == "11.8, 12.8"


def test_gpu_arch_flags_and_accepts_amd_targets(tmp_path):
    library = cc(tmp_path / "libk.so", holding(hip_bundle("gfx90a", "gfx9-4-generic"), ".hip_fatbin"))
    assert asbuilt.audit(library, "rocm-gfx90a-mi300x", strict=True).ok
    assert only(library, "gpu-arch", "gfx1100").found == "gfx9-4-generic gfx90a"


@pytest.mark.parametrize(
    ("targets", "expected"),
    [(["gfx90a:xnack+"], ["warning"]), (["gfx90a:xnack+", "gfx90a:xnack-"], []), (["gfx90a:sramecc+:xnack-"], [])],
)
def test_gpu_arch_warns_of_code_that_needs_xnack(tmp_path, targets, expected):
    library = cc(tmp_path / "libk.so", holding(hip_bundle(*targets), ".hip_fatbin"))
    assert severities(library, "gpu-arch", "mi250x") == expected


def test_a_generic_target_serves_its_own_family_alone(tmp_path):
    library = cc(tmp_path / "libk.so", holding(hip_bundle("gfx12-5-generic"), ".hip_fatbin"))
    assert not findings(library, "gpu-arch", "gfx12-5-generic-gfx1250-gfx1251")
    assert only(library, "gpu-arch", "gfx1201")


@pytest.mark.parametrize(
    ("name", "version", "toolkit"),
    [
        ("demo", "1+rocm10.0", "rocm10.0"),
        ("demo", "1+rocm10.0.0rc2", "rocm10.0"),
        ("demo", "1+rocm7.13.0", "rocm7.13"),
        ("demo", "1+rocm6.2.4", "rocm6.2"),
        ("demo", "1+rocm641", "rocm6.4"),
        ("demo", "1+rocm713", "rocm7"),
        ("jax-rocm10-plugin", "1", "rocm10"),
        ("jax-rocm60-plugin", "1", "rocm6"),
        ("demo-rocm62", "1", "rocm6.2"),
        ("demo", "1+rocm60", "rocm6.0"),
        ("cupy-rocm-7-0", "1", "rocm7.0"),
    ],
)
def test_the_rocm_that_a_package_names(tmp_path, name, version, toolkit):
    write(tmp_path / "w/demo/__init__.py")
    assert asbuilt.audit(wheel(tmp_path / "w", name, version, "any")).subjects[0].target == toolkit


def test_hip_7_is_rocm_7_or_10(tmp_path):
    needs = [cc(tmp_path / "libamdhip64.so.7")]
    library = cc(tmp_path / "w/torch/lib/libtorch_hip.so", holding(hip_bundle("gfx90a"), ".hip_fatbin"), needs=needs)
    assert [severities(library, "cuda-version", t) for t in ("rocm10", "rocm6")] == [["unchecked"], ["error"]]
    write(pytorch(tmp_path / "w") / "torch/version.py", "cuda = None\nhip = '7.15.26333'\n")
    package = wheel(tmp_path / "w", "torch", "2.13+rocm10.0.0")
    assert not findings(package, "cuda-version", "rocm10") + findings(package, "declared-version")
    assert only(package, "cuda-version", "rocm7")


def test_an_extension_does_not_get_pytorchs_features(tmp_path):
    helper = cc(tmp_path / "t/torch/lib/libdnnl.so.3")
    core = cc(
        tmp_path / "t/torch/lib/libtorch_cpu.so",
        saying("Intel(R) Math Kernel Library", "OMP: Error"),
        needs=[helper],
        rpath="$ORIGIN",
    )
    cc(tmp_path / "w/demo/_C.so", saying("NCCL WARN"), needs=[core], rpath="$ORIGIN/../torch/lib")
    torch, extension = wheel(tmp_path / "t", "torch"), wheel(tmp_path / "w", requires=["torch"])
    built = asbuilt.inspect(extension, with_=torch).target
    assert (built.blas, built.features) == (None, {"nccl"})
    assert asbuilt.audit(extension, "no_mkl-no_onednn", with_=torch).ok
    assert asbuilt.audit(torch, "mkl-onednn-openmp").ok


@pytest.mark.parametrize(
    ("zstd", "target", "severity"),
    [
        (["sm_80", "sm_90"], "a100-driver535", "error"),
        (["sm_80", "sm_90"], "driver545", "error"),
        (["sm_80", "sm_90"], "a100-driver550", "warning"),
        (["sm_90"], "a100-driver535", "warning"),
        (["sm_90"], "h100-driver535", "error"),
        (["compute_90"], "h100-driver535", "warning"),
    ],
)
def test_driver_must_unpack_the_image_that_the_gpu_takes(tmp_path, zstd, target, severity):
    library = gpu_library(tmp_path / "libk.so", fatbin("sm_80", "sm_90", "compute_90", cuda=128, zstd=zstd))
    assert only(library, "driver", target, severity)


def test_conda_halves_are_judged_together(tmp_path):
    core = gpu_library(
        tmp_path / "c/lib/libtorch_cuda.so", fatbin("sm_80"), extra=saying("onednn_verbose"), rpath="/leak"
    )
    cc(tmp_path / "p/lib/libtorch_python.so", needs=[core], rpath="$ORIGIN")
    half = conda(tmp_path / "p", "pytorch", build="cuda126_h0_0", depends=["libtorch 1.0.*"])
    libtorch = conda(tmp_path / "c", "libtorch")
    assert {f.severity for f in asbuilt.audit(half, "cuda12.6-sm80-onednn").findings} == {"unchecked", "note"}
    assert asbuilt.audit(half, "cuda12.6-sm80-onednn", with_=libtorch, strict=True).ok
    assert only(half, "gpu-arch", "sm90", with_=libtorch)


def test_cuda_version_flags_another_toolkit(tmp_path):
    gpu_library(tmp_path / "w/libk.so", fatbin("sm_80", cuda=124))
    assert only(wheel(tmp_path / "w", version="1.0+cu126"), "cuda-version").found == "12.4"
    assert only(tmp_path / "w/libk.so", "cuda-version", "cuda13")


def test_cuda_version_accepts_a_match_as_far_as_it_is_given(tmp_path):
    library = gpu_library(tmp_path / "libk.so", *[fatbin("sm_80", cuda=124)] * 2, fatbin("sm_80", cuda=121))
    assert not findings(library, "cuda-version", "cuda12") + findings(library, "cuda-version", "cuda12.4")


def test_cuda_version_is_unchecked_where_only_the_major_shows(tmp_path):
    library = cc(tmp_path / "liba.so", needs=[cc(tmp_path / "x/libcudart.so.12")])
    assert [severities(library, "cuda-version", t) for t in ("cuda12", "cuda12.6", "cuda11.8")] == [
        [],
        ["unchecked"],
        ["error"],
    ]


def test_cuda_version_flags_another_rocm(tmp_path):
    source = holding(hip_bundle("gfx90a"), ".hip_fatbin") + saying("AMD clang (llvm-project roc-6.4.1 25184)")
    assert only(cc(tmp_path / "libk.so", source), "cuda-version", "rocm7.0").found == "6.4"


@pytest.mark.parametrize(
    ("images", "target", "severity"),
    [
        (["sm_80"], "driver470", "error"),
        (["sm_80"], "driver535", "warning"),
        (["compute_80"], "driver535", "error"),
        (["sm_80", "compute_80"], "h100-driver535", "error"),
        (["sm_80", "compute_80"], "a100-driver535", "warning"),
    ],
)
def test_driver_flags_one_that_is_too_old(tmp_path, images, target, severity):
    assert only(gpu_library(tmp_path / "libk.so", fatbin(*images, cuda=124, isa=(8, 4))), "driver", target, severity)


@pytest.mark.parametrize("target", ["driver550", "driver550.54.14", "h100-driver580"])
def test_driver_accepts_the_toolkits_own_or_later(tmp_path, target):
    assert not findings(gpu_library(tmp_path / "libk.so", fatbin("sm_80", "compute_80", cuda=124)), "driver", target)


@pytest.mark.parametrize("line", ["cuda = None", "cuda: Optional[str] = '12.1'", 'cuda = ""'])
def test_declared_version_flags_none_or_another_version(tmp_path, line):
    finding = only(pytorch(tmp_path / "t", fatbin("sm_80"), version=line), "declared-version", "cuda")
    assert (finding.files, finding.line, finding.wanted) == (("torch/version.py",), 2, "12.6")


def test_declared_version_flags_a_version_in_a_cpu_build(tmp_path):
    assert only(pytorch(tmp_path / "t") / "torch", "declared-version").found == "12.6"


def test_declared_version_accepts_the_truth(tmp_path):
    assert not findings(pytorch(tmp_path / "a", fatbin("sm_80"), version="cuda: str = '12.6'  # x"), "declared-version")
    assert not findings(pytorch(tmp_path / "b", version="cuda = None"), "declared-version")


@pytest.mark.parametrize("name", ["cuda-kernels-cu128", "hipster-cu128"])
def test_accelerator_flags_a_project_that_is_only_named_like_a_vendors(tmp_path, name):
    cc(tmp_path / "w/demo/cuda.cpython-311-x86_64-linux-gnu.so")
    gpu_library(tmp_path / "w/demo.libs/libcublas-1a2b3c4d.so.12", fatbin("sm_80"))
    assert only(wheel(tmp_path / "w", name), "accelerator")


def test_fatbins_without_kernels_vouch_for_no_architecture(tmp_path):
    library = gpu_library(tmp_path / "libk.so", fatbin("sm_80", kernels=False))
    assert only(library, "gpu-arch", "sm80", "unchecked")
    assert only(library, "accelerator", "cpu")


def test_the_variant_that_the_target_counts_on_must_load(tmp_path):
    cc(tmp_path / "w/demo/_C_cpu.so")
    gpu_library(tmp_path / "w/demo/_C_cuda12.so", fatbin("sm_80"), needs=[cc(tmp_path / "libgone.so")])
    package = wheel(tmp_path / "w")
    assert asbuilt.audit(package).ok
    assert only(package, "missing-library", "cuda12-sm80")


def test_declared_version_is_unchecked_where_the_file_computes_it(tmp_path):
    root = pytorch(tmp_path / "t", fatbin("sm_80"), version="cuda = find_it()")
    write(root / "torch/__init__.py")
    assert only(root, "declared-version", severity="unchecked")
