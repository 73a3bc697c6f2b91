"""The one writer, through the commands that use it."""

import json
import os
import resource
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from samples import cc, wheel, write

import asbuilt
from asbuilt.config import load_config
from asbuilt.core import files

ASBUILT = [sys.executable, "-m", "asbuilt"]
LOG = "a.c:1:10: fatal error: zlib.h: No such file or directory\nmake: *** [a.o] Error 1\n"


def is_leaky(path):
    return bool(asbuilt.inspect(path).to_json()["binaries"][0]["rpath"])


def leaky_wheel(folder):
    cc(folder / "w/demo/liba.so", rpath="/home/ci/build")
    return wheel(folder / "w")


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "job.out"])
@pytest.mark.parametrize("mode", ["w", "a"])
def test_a_report_to_redirected_output_is_added_to_it(tmp_path, name, mode):
    write(tmp_path / "build.log", LOG)
    with open(tmp_path / "job.out", mode, buffering=1) as job:
        job.write("before\n")
        subprocess.run([*ASBUILT, "explain", "build.log", f"--report=markdown={name}"], cwd=tmp_path, stdout=job)
        job.write("after\n")
    lines = (tmp_path / "job.out").read_text(encoding="utf-8").splitlines()
    assert (lines[0], lines[-1]) == ("before", "after")
    assert lines[1].startswith("missing-header")
    assert sum(line.startswith("### ❌") for line in lines) == 1


def test_fix_writes_into_a_pipe_and_leaves_it_a_pipe(cli, tmp_path):
    os.mkfifo("out.whl")
    with ThreadPoolExecutor() as pool:
        received = pool.submit(Path("out.whl").read_bytes)
        outcome = cli("fix", leaky_wheel(tmp_path), "-o", "out.whl", "--format", "json")
    assert (outcome.code, outcome.json["output"], Path("out.whl").is_fifo()) == (0, "out.whl", True)
    Path("received.whl").write_bytes(received.result())
    assert not is_leaky("received.whl")


def test_fix_leaves_a_device_a_device(cli, tmp_path):
    try:
        os.mknod("null", stat.S_IFCHR | 0o666, os.stat(os.devnull).st_rdev)
        Path("null").write_bytes(b"")
    except PermissionError:
        pytest.skip("needs the right to make a device")
    assert cli("fix", leaky_wheel(tmp_path), "-o", "null").code == 0
    assert Path("null").is_char_device()


def test_fix_does_not_mix_the_package_with_its_report(tmp_path):
    done = subprocess.run([*ASBUILT, "fix", leaky_wheel(tmp_path), "-o", "/dev/stdout"], capture_output=True)
    assert (done.returncode, done.stdout) == (2, b"")


def test_parallel_writers_keep_every_entry(tmp_path):
    runs = [subprocess.Popen([*ASBUILT, "expect", f"not test_{n}", "-o", "e.toml"], cwd=tmp_path) for n in range(6)]
    assert [run.wait() for run in runs] == [0] * 6
    assert len(load_config(tmp_path / "e.toml").expectations) == 6
    assert os.listdir(tmp_path) == ["e.toml"]


@pytest.mark.parametrize(("step", "is_changed"), [("writing._records_of", False), ("os.replace", True)])
def test_sigterm_leaves_a_prefix_clean_and_all_old_or_all_new(tmp_path, step, is_changed):
    libraries = [cc(tmp_path / f"prefix/lib/lib{name}.so", rpath="/home/ci/build") for name in "ab"]
    script = f"""
import os, signal, asbuilt
from asbuilt.fix import writing
original = {step}
{step} = lambda *arguments: (original(*arguments), os.kill(os.getpid(), signal.SIGTERM))[0]
asbuilt.fix("prefix", in_place=True)
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGTERM
    assert sorted((tmp_path / "prefix/lib").iterdir()) == libraries
    assert [not is_leaky(library) for library in libraries] == [is_changed] * 2


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
@pytest.mark.parametrize(
    ("step", "order"), [("mkdir", "original(path, *rest), stop()"), ("rmdir", "stop(), original(path)")]
)
def test_a_signal_as_the_scratch_folder_comes_or_goes_leaves_none(tmp_path, name, step, order):
    script = f"""
import os, pathlib, signal
from asbuilt.core import files
signal.signal(signal.SIGINT, signal.default_int_handler)
original, stop = os.{step}, lambda: signal.raise_signal(signal.{name})
os.{step} = lambda path, *rest, **_: ({order}) if ".asbuilt-" in str(path) else None
files.write(pathlib.Path("result"), b"new")
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert (done.returncode, os.listdir(tmp_path)) == (-getattr(signal, name), ["result"] * (step == "rmdir"))


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("command", [["target", "sm80"], ["schema", "report"]])
def test_a_full_standard_output_is_named(command):
    with open("/dev/full", "w") as full:
        done = subprocess.run([*ASBUILT, *command], stdout=full, stderr=subprocess.PIPE, text=True)
    said = "asbuilt: standard output or a temporary file cannot be written: no space left on device\n"
    assert (done.returncode, done.stderr) == (2, said)


@pytest.mark.parametrize("command", ["fix", "expect", "explain"])
def test_a_write_error_names_the_file_and_keeps_the_old_one(tmp_path, command):
    name, words = {
        "fix": ("out.whl", [leaky_wheel(tmp_path), "-o"]),
        "expect": ("out.toml", ["not test_a", "-o"]),
        "explain": ("out.json", [write(tmp_path / "build.log", LOG), "--report"]),
    }[command]
    write(tmp_path / name, "# old\n")
    done = subprocess.run(
        [*ASBUILT, command, *words, name],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40)),
    )
    assert (done.returncode, done.stderr) == (2, f"asbuilt: {name}: it cannot be written: file too large\n")
    assert (tmp_path / name).read_text() == "# old\n"
    assert list(tmp_path.glob(".*")) == []


def test_a_link_and_the_files_mode_are_kept(tmp_path):
    write(tmp_path / "real.json", "old").chmod(0o600)
    (tmp_path / "link.json").symlink_to("real.json")
    files.write(tmp_path / "link.json", b"{}")
    assert (tmp_path / "link.json").is_symlink()
    assert json.loads((tmp_path / "real.json").read_text()) == {}
    assert stat.S_IMODE((tmp_path / "real.json").stat().st_mode) == 0o600
