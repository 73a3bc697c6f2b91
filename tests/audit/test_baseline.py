import pytest
from samples import ARCH, calling, cc, fatbin, findings, gpu_library, only, saying, wheel, write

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


def test_ptx_may_move_to_a_newer_gpu_but_not_vanish(tmp_path, old):
    assert not findings(release(tmp_path, "2.0", "sm_70", "sm_90", "compute_120"), "gpu-arch", base=old)
    assert only(release(tmp_path, "3.0", "sm_70", "sm_90"), "gpu-arch", base=old).wanted == "compute_90"


def test_a_claim_that_the_base_did_not_break_is_still_held(tmp_path):
    new = release(tmp_path, "2.0+cu128")
    assert only(new, "accelerator", base=release(tmp_path, "1.0"))


def test_one_library_that_lost_its_kernels_is_caught(tmp_path, old):
    cc(tmp_path / "1.0/demo/libnarrow.so", ONEDNN_AND_MKL)
    assert only(tmp_path / "1.0", "accelerator", base=old).files == ("demo/libnarrow.so",)


FULL, NARROW = ("sm_70", "sm_90", "compute_90"), ("sm_90", "compute_90")
AMPERE = ("sm_80", "sm_86")


@pytest.mark.parametrize(
    ("before", "after", "wanted"),
    [
        ([FULL, FULL, NARROW], [FULL, NARROW, NARROW], ["sm_70"]),
        ([FULL, FULL, NARROW], [FULL, FULL, NARROW, NARROW], ["sm_70"]),
        ([FULL, FULL, FULL], [FULL, FULL, FULL[:2]], ["PTX"]),
        ([FULL, FULL, ("sm_70", "compute_70")], [FULL, FULL, ("sm_70",)], ["sm_90", "PTX"]),
        ([AMPERE, AMPERE, AMPERE[:1]], [AMPERE, AMPERE[:1], AMPERE[:1]], ["sm_86"]),
        ([FULL, NARROW, NARROW], [FULL, FULL, NARROW], []),
        ([FULL, NARROW, NARROW], [FULL, NARROW, NARROW, NARROW], []),
    ],
)
def test_a_partial_gap_may_stay_but_not_grow(tmp_path, before, after, wanted):
    for version, units in (("1.0", before), ("2.0", after)):
        gpu_library(tmp_path / version / "demo/libk.so", *(fatbin(*images) for images in units))
    old, new = (wheel(tmp_path / version, version=version) for version in ("1.0", "2.0"))
    assert [finding.wanted for finding in findings(new, "gpu-arch", base=old)] == wanted


def test_a_base_without_binaries_is_no_pass(tmp_path, old):
    write(tmp_path / "pure/demo/__init__.py")
    assert not asbuilt.audit(old, base=wheel(tmp_path / "pure")).ok
