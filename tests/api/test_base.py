import pytest
from samples import ARCH, calling, cc, fatbin, findings, gpu_library, only, saying, wheel

import asbuilt

ONEDNN_AND_MKL = saying("onednn_verbose", "Intel(R) Math Kernel Library")


def release(tmp_path, version, *images, extra=ONEDNN_AND_MKL, glibc=17):
    root = tmp_path / version
    if images:
        gpu_library(root / "demo/libk.so", fatbin(*images), extra=extra)
        gpu_library(root / "demo/libnarrow.so", fatbin("sm_90"))
    else:
        cc(root / "demo/libk.so", extra)
    return wheel(root, version=version, tag=f"manylinux_2_{glibc}_{ARCH}")


@pytest.fixture
def old(tmp_path):
    return release(tmp_path, "1.0", "sm_70", "sm_90", "compute_90")


def test_the_same_or_a_wider_build_passes_though_one_library_always_had_less(tmp_path, old):
    assert asbuilt.audit(old, base=old, strict=True).ok
    assert asbuilt.audit(release(tmp_path, "2.0", "sm_70", "sm_80", "sm_90", "compute_90"), base=old, strict=True).ok


def test_a_lost_architecture_is_caught(tmp_path, old):
    finding = only(release(tmp_path, "2.0", "sm_90", "compute_90"), "gpu-arch", base=old)
    assert (finding.wanted, "demo/libk.so" in finding.files) == ("sm_70", True)


def test_lost_cuda_features_and_blas_are_caught(tmp_path, old):
    new = release(tmp_path, "2.0", extra="")
    report = asbuilt.audit(new, base=old)
    assert [finding.rule for finding in report.findings] == ["accelerator", "blas", "feature"]
    assert report.findings[2].message.startswith("demo-1.0 had onednn")
    assert not findings(new, "feature", "no_onednn", base=old)


@pytest.mark.parametrize("source", ["", calling("getrandom")])
def test_a_raised_floor_is_caught_in_the_binaries_and_in_the_tag(tmp_path, source):
    old = release(tmp_path, "1.0", extra="")
    assert only(release(tmp_path, "2.0", extra=source, glibc=28), "os-floor", base=old).wanted == "2.17"


def test_a_rise_that_the_tag_always_allowed_is_a_warning(tmp_path):
    old = release(tmp_path, "1.0", extra=calling("getpid"), glibc=28)
    assert only(
        release(tmp_path, "2.0", extra=calling("getrandom"), glibc=28), "os-floor", severity="warning", base=old
    )


def test_what_the_user_asks_for_is_not_excused_by_the_base(old):
    assert only(old, "gpu-arch", "sm70", base=old).files == ("demo/libnarrow.so",)
