import struct
import subprocess
import sys

import pytest
from samples import ARCH, FUNCTION, calling, cc, conda, findings, for_machine, only, run, wheel, write

import asbuilt

MANYLINUX = f"manylinux_2_28_{ARCH}"
on_x86_64 = pytest.mark.skipif(ARCH != "x86_64", reason="needs a compiler for x86-64")


def on_musl(path, scratch):
    return cc(path, FUNCTION, "-nostdlib", needs=[cc(scratch / f"libc.musl-{ARCH}.so.1", "", "-nostdlib")])


def test_musl_is_refused_wherever_glibc_is_promised(tmp_path):
    for root in "wc":
        library = on_musl(tmp_path / root / "liba.so", tmp_path)
    assert only(wheel(tmp_path / "w", tag=MANYLINUX), "platform").found == "musl"
    assert only(conda(tmp_path / "c"), "platform").found == "musl"
    assert only(library, "platform", "glibc2.28").found == "musl"
    assert not findings(wheel(tmp_path / "w", tag=f"musllinux_1_2_{ARCH}"), "platform")


def test_a_noarch_package_promises_glibc_by_its_dependency(tmp_path):
    noarch = {"depends": ["__glibc >=2.34"], "subdir": "noarch"}
    cc(tmp_path / "glibc/liba.so")
    assert not [one for one in findings(conda(tmp_path / "glibc", **noarch), "platform") if one.found == "musl"]
    on_musl(tmp_path / "musl/liba.so", tmp_path)
    [finding] = [one for one in findings(conda(tmp_path / "musl", **noarch), "platform") if one.found == "musl"]
    assert "its dependency on __glibc says" in finding.message


@pytest.mark.needs("musl-gcc")
def test_what_musl_gcc_builds_is_refused_under_manylinux(tmp_path):
    run("musl-gcc", "-shared", "-fPIC", write(tmp_path / "w/a.c", calling("getpid")), "-o", tmp_path / "w/liba.so")
    assert only(wheel(tmp_path / "w", tag=MANYLINUX), "platform").found == "musl"


def test_a_package_may_have_a_library_for_each_c_library(tmp_path):
    cc(tmp_path / "w/linux-x64/liba.so", calling("puts"))
    on_musl(tmp_path / "w/linux-musl-x64/liba.so", tmp_path)
    assert not findings(wheel(tmp_path / "w", tag=MANYLINUX), "platform")


def test_libmvec_came_after_manylinux2014(tmp_path):
    cc(tmp_path / "w/liba.so", needs=[cc(tmp_path / "libmvec.so.1")])
    assert only(wheel(tmp_path / "w", tag=f"manylinux2014_{ARCH}"), "os-floor").found == "2.22"
    assert not findings(wheel(tmp_path / "w", tag=MANYLINUX), "os-floor")


def test_glibc_under_musllinux_is_one_finding(tmp_path):
    cc(tmp_path / "w/liba.so", calling("puts"))
    found = asbuilt.audit(wheel(tmp_path / "w", tag=f"musllinux_1_2_{ARCH}")).findings
    assert [one.rule for one in found if one.severity == "error"] == ["platform"]


def marked(tmp_path, marker, glibc):
    script = write(tmp_path / "versions", f"GLIBC_ABI_{marker} {{ answer; }};")
    libc = cc(tmp_path / "libc.so.6", FUNCTION, "-nostdlib", f"-Wl,--version-script={script}")
    cc(tmp_path / "w/liba.so", calling("answer"), "-nostdlib", needs=[libc])
    return findings(wheel(tmp_path / "w", tag=f"manylinux_2_{glibc}_{ARCH}"), "os-floor")


@pytest.mark.parametrize(
    ("marker", "glibc", "since", "is_patched", "flag"),
    [
        ("DT_RELR", 35, 36, False, "-z,nopack-relative-relocs"),
        ("DT_X86_64_PLT", 28, 43, False, "-z,nomark-plt"),
        ("DT_X86_64_PLT", 34, 43, True, "-z,nomark-plt"),
        ("GNU2_TLS", 34, 43, False, "--no-gnu2-tls-tag"),
        ("GNU_TLS", 42, 43, True, "--no-gnu-tls-tag"),
    ],
)
def test_a_marker_counts_as_the_first_release_that_has_it(tmp_path, marker, glibc, since, is_patched, flag):
    (finding,) = marked(tmp_path, marker, glibc)
    assert (finding.severity, finding.found, "patched" in finding.message) == ("error", f"2.{since}", is_patched)
    assert f"-Wl,{flag}" in finding.remedy
    assert not marked(tmp_path, marker, since)


def test_an_unknown_marker_is_no_pass(tmp_path):
    marked(tmp_path, "NEXT", 43)
    assert only(wheel(tmp_path / "w", tag=f"linux_{ARCH}"), "os-floor", "glibc2.43", "unchecked")


def test_a_bundled_libstdcxx_may_be_as_new_as_it_likes(tmp_path):
    script = write(tmp_path / "versions", "CXXABI_1.3.13 { answer; };")
    runtime = cc(tmp_path / "w/libstdc++.so.6", FUNCTION, f"-Wl,--version-script={script}")
    cc(tmp_path / "w/liba.so", calling("answer"), needs=[runtime], rpath="$ORIGIN")
    assert not findings(wheel(tmp_path / "w", tag=MANYLINUX), "os-floor")
    runtime.unlink()
    finding = only(wheel(tmp_path / "w", tag=MANYLINUX), "os-floor", severity="warning")
    assert (finding.wanted, finding.found) == ("CXXABI_1.3.11", "CXXABI_1.3.13")


@on_x86_64
@pytest.mark.parametrize(
    ("path", "level", "expected"),
    [("liba.so", 4, ["error"]), ("liba.so", 2, ["warning"]), ("glibc-hwcaps/x86-64-v4/liba.so", 4, [])],
)
def test_a_tag_admits_every_x86_64_cpu(tmp_path, path, level, expected):
    cc(tmp_path / "w" / path, FUNCTION, f"-Wl,-z,x86-64-v{level}")
    assert [finding.severity for finding in findings(wheel(tmp_path / "w", tag=MANYLINUX), "os-floor")] == expected


@on_x86_64
def test_a_wheel_of_one_program_answers_for_its_cpu(tmp_path):
    run("cc", write(tmp_path / "w/a.c", "int main() {}"), "-Wl,-z,x86-64-v3", "-o", tmp_path / "w/tool")
    assert only(wheel(tmp_path / "w", tag=f"manylinux_2_39_{ARCH}"), "os-floor").found == "x86-64-v3"


def with_pages(folder, machine, page):
    return for_machine(cc(folder / "liba.so", FUNCTION, f"-Wl,-z,max-page-size={page}"), machine)


@pytest.mark.parametrize(("page", "target", "severity"), [(4096, None, "warning"), (16384, "gh200", "error")])
def test_page_size_flags_small_pages_on_arm(tmp_path, page, target, severity):
    assert only(with_pages(tmp_path, 183, page), "page-size", target, severity).found == f"{page >> 10} KiB"


@pytest.mark.parametrize(("machine", "page"), [(183, 65536), (62, 4096)])
def test_page_size_accepts_the_largest_pages_of_each_cpu(tmp_path, machine, page):
    assert not findings(with_pages(tmp_path, machine, page), "page-size", "gh200")


def test_a_segment_that_is_off_its_page_is_refused_as_glibc_does(tmp_path):
    data = bytearray(cc(tmp_path / "liba.so").read_bytes())
    second_segments_offset = struct.unpack_from("<Q", data, 32)[0] + 56 + 8
    data[second_segments_offset] += 16
    library = write(tmp_path / "liba.so", bytes(data))
    loading = subprocess.run(
        [sys.executable, "-c", f"import ctypes; ctypes.CDLL({str(library)!r})"], capture_output=True
    )
    assert b"aligned" in loading.stderr
    assert only(library, "page-size")


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ("cuda12.8-b200-driver535", "b200 needs driver 570 or later"),
        ("rtx5090-driver550.54", "rtx5090 needs driver 570 or later"),
        ("cc89-driver470", "cc89 needs driver 520 or later"),
        ("v100-driver590", "the last driver for v100 is 580"),
    ],
)
def test_a_gpu_has_its_range_of_drivers(target, reason):
    with pytest.raises(asbuilt.AsbuiltError, match=reason):
        asbuilt.Target.parse(target)


@pytest.mark.parametrize(
    "target",
    ["b200-driver570", "v100-driver580.95", "v100-driver582.16", "sm80-sm120-driver535", "l20-gtx1660"],
)
def test_drivers_within_the_range_and_code_for_other_gpus_are_accepted(target):
    assert asbuilt.Target.parse(target).accelerator == "cuda"


LC_RPATH, LC_LOAD_DYLIB, LC_LOAD_WEAK_DYLIB = 0x8000001C, 0xC, 0x80000018


def mach_o(path, sdk, *kinds):
    """By hand, since linkers drop a repeated command. Each command names the same path."""
    body = struct.pack("<6I", 0x32, 24, 1, 11 << 16, sdk << 16, 0)
    body += b"".join(struct.pack("<6I40s", kind, 64, 24, 0, 0, 0, b"/usr/lib/libz.1.dylib") for kind in kinds)
    return write(path, struct.pack("<8I", 0xFEEDFACF, 0x100000C, 0, 8, 1 + len(kinds), len(body), 0, 0) + body)


@pytest.mark.parametrize(
    ("sdk", "kinds"), [(26, (LC_RPATH, LC_RPATH)), (0, (LC_RPATH, LC_RPATH)), (15, (LC_LOAD_DYLIB, LC_LOAD_WEAK_DYLIB))]
)
def test_load_command_flags_a_repeated_path_or_library(tmp_path, sdk, kinds):
    assert only(mach_o(tmp_path / "a.so", sdk, *kinds), "load-command")


@pytest.mark.parametrize(("sdk", "kinds"), [(14, (LC_RPATH, LC_RPATH)), (26, (LC_RPATH, LC_LOAD_DYLIB))])
def test_load_command_accepts_an_older_sdk_and_different_commands(tmp_path, sdk, kinds):
    assert not findings(mach_o(tmp_path / "a.so", sdk, *kinds), "load-command")
