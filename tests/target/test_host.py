"""The machine is played by a libcuda built here, a script called nvidia-smi, and made-up system files."""

import platform
import shutil
import subprocess
import sys

import pytest

from asbuilt.target import Condition, ConditionError, Target, TargetError, host

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the fake driver is a Linux library")

DRIVER = """
static const int gpus[] = {GPUS};
int cuInit(unsigned flags) { return INIT; }
int cuDeviceGetCount(int *count) { *count = sizeof gpus / sizeof *gpus; return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) {
    *value = which == 75 ? gpus[device] / 10 : gpus[device] % 10;
    return which != 75 && which != 76;
}
"""
STUB, NO_DEVICE = "34", "100"


class Machine:
    def __init__(self, folder):
        self.folder = folder
        self.compiler = shutil.which("cc")
        # An empty file cannot be loaded, and keeps a real driver out of the test.
        (folder / "libcuda.so.1").touch()

    def libcuda(self, init="0", gpus="0"):
        if not self.compiler:
            pytest.skip("needs a C compiler")
        flags = ["-shared", "-fPIC", f"-DINIT={init}", f"-DGPUS={gpus}", "-o", self.folder / "libcuda.so.1"]
        subprocess.run([self.compiler, *flags, "-xc", "-"], input=DRIVER, text=True, check=True)

    def nvidia_smi(self, script):
        (self.folder / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / "nvidia-smi").chmod(0o755)

    def amd_node(self, number, simd_count):
        (self.folder / str(number)).mkdir()
        (self.folder / str(number) / "properties").write_text(f"cpu_cores_count 0\nsimd_count {simd_count}\n")


def forget():
    for question in (host.nvidia_gpus, host.has_gpu, host.has_cpu_feature):
        question.cache_clear()


@pytest.fixture
def machine(tmp_path, monkeypatch):
    fake = Machine(tmp_path)
    fake.nvidia_smi("exit 9")
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path), prepend=":")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(host, "CPUINFO", str(tmp_path / "cpuinfo"))
    monkeypatch.setattr(host, "AMD_NODES", str(tmp_path))
    forget()
    yield fake
    forget()


def holds(condition, target="cpu"):
    return Condition.parse(condition).holds(Target.parse(target))


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("host", "linux-x86_64"),
        ("host-aarch64", "linux-aarch64"),
        ("host-rocm", "linux-x86_64-rocm"),
        ("host-cuda-sm80", "linux-x86_64-cuda-sm80"),
        ("host-cuda-a100", "linux-x86_64-cuda-a100"),
        ("host-cuda-cuda_capability_61", "linux-x86_64-cuda-cc61"),
        ("cuda", "cuda"),
    ],
)
def test_the_gpu_is_not_asked_without_need(machine, text, canonical):
    machine.nvidia_smi(f"touch '{machine.folder}/asked'; echo 8.6")
    assert str(Target.parse(text)) == canonical
    assert not (machine.folder / "asked").exists()


def test_the_driver_is_asked(machine):
    machine.libcuda(gpus="120,86,86")
    assert str(Target.parse("cuda12.8-host")) == "linux-x86_64-cuda12.8-sm86-sm120"
    assert holds("host.gpu and host.sm == 120 and not cuda")
    with pytest.raises(TargetError, match=r"host \(sm120\).*came with CUDA 12.8"):
        Target.parse("host-cuda11.8")


def test_nvidia_smi_serves_behind_a_stub_and_is_asked_once(machine):
    machine.libcuda(init=STUB)
    machine.nvidia_smi(f"echo >> '{machine.folder}/asked'; echo 7.5; echo '[N/A]'")
    assert str(Target.parse("host-cuda")) == "linux-x86_64-cuda-sm75"
    assert holds("host.sm < 80")
    assert (machine.folder / "asked").read_text() == "\n"


@pytest.mark.parametrize(
    ("init", "why"),
    [
        (None, "no driver"),
        (STUB, "only a stub"),
        (NO_DEVICE, "sees no device"),
        ("803", "error 803"),
        ("(__builtin_exit(1), 0)", "no answer"),
    ],
)
def test_no_gpu_to_ask(machine, init, why):
    if init:
        machine.libcuda(init=init)
    with pytest.raises(TargetError, match=f"{why}.*name an architecture"):
        Target.parse("host-cuda")
    assert holds("cuda and not host.gpu and not host.sm >= 80 and not host.sm < 80", "cuda")


def test_a_hanging_nvidia_smi_is_given_up_on(machine, monkeypatch):
    monkeypatch.setattr(host, "TIMEOUT_SECONDS", 0.3)
    machine.nvidia_smi("echo 8.0; exec sleep 20")
    assert not holds("host.gpu")


def test_hidden_devices_do_not_count(machine, monkeypatch):
    machine.nvidia_smi("echo 8.0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert not holds("host.gpu")


def test_an_amd_gpu_counts_and_an_amd_cpu_does_not(machine):
    machine.amd_node(0, simd_count=0)
    assert not holds("host.gpu")
    machine.amd_node(1, simd_count=1216)
    forget()
    assert holds("host.gpu and not host.sm >= 80")


def test_x86_features(machine):
    (machine.folder / "cpuinfo").write_text("processor\t: 0\nflags\t\t: fpu avx2 avx512_bf16\n")
    assert holds("host.avx2 and host.bf16 and not host.avx and not host.avx512f and not host.neon")


def test_arm_features(machine, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    (machine.folder / "cpuinfo").write_text("processor\t: 0\nFeatures\t: fp asimd sve bf16\n")
    assert holds("host.neon and host.sve and host.bf16 and not host.sve2 and not host.avx2")


def test_unreadable_features_are_not_taken_as_absent(machine):
    with pytest.raises(ConditionError, match="does not tell whether its CPU has avx2"):
        holds("not host.avx2")


def test_what_the_machine_supplies_can_be_contradicted(machine):
    with pytest.raises(TargetError, match=r"host \(x86_64\).*only for aarch64"):
        Target.parse("host-acl")


def test_a_cpu_that_is_not_covered(machine, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "riscv64")
    with pytest.raises(TargetError, match="riscv64"):
        Target.parse("host")
