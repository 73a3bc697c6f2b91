"""The cache gives what a fresh reading would, and is never asked about files that have changed."""

import errno
import os
import pickle
import shutil
import time
import zlib

import pytest
from samples import (
    calling,
    cc,
    conda,
    defining,
    fatbin,
    gpu_library,
    install,
    run,
    symlink,
    virtual_environment,
    wheel,
    write,
)

import asbuilt
from asbuilt.audit import evaluate
from asbuilt.audit.cache import snapshot, store
from asbuilt.package import disk, inputs

pytestmark = pytest.mark.needs("cc")

TARGETS = (None, "b200", "cpu", "linux-cuda12.6-sm80-ptx90-driver525-mkl-onednn-cxx11abi-no_nccl-glibc2.5", "mi300x")


@pytest.fixture
def readings(monkeypatch):
    opened, open_install = [], inputs.open_install
    monkeypatch.setattr(inputs, "open_install", lambda name, *rest: opened.append(name) or open_install(name, *rest))
    return opened


def cached(*arguments, **options):
    time.sleep(0.03)  # files as new as the reading are not kept
    return asbuilt.audit(*arguments, cache=True, **options)


def errors(report):
    return [finding.rule for finding in report.findings if finding.severity == "error"]


def make(form, root):
    site = virtual_environment(root / "env") if form in ("environment", "name") else root / "files"
    gone = cc(root / "elsewhere/libgone.so")
    library = gpu_library(site / "demo/libk.so", fatbin("sm_80", "compute_80"), fatbin("sm_90"), needs=[gone])
    if form in ("environment", "name"):
        install(site)
        return (root / "env", {}) if form == "environment" else ("demo", {"python": root / "env"})
    return {"wheel": wheel, "conda": conda, "folder": lambda site: site, "binary": lambda _: library}[form](site), {}


@pytest.mark.parametrize("form", ["wheel", "conda", "folder", "binary", "environment", "name"])
def test_one_reading_answers_every_target_as_a_fresh_one_would(form, tmp_path, readings):
    path, options = make(form, tmp_path)
    reports = [cached(path, target, **options) for target in TARGETS]
    assert len(readings) == 1
    assert reports == [asbuilt.audit(path, target, **options) for target in TARGETS]
    assert "missing-library" in errors(reports[0])


def test_a_target_that_counts_on_an_optional_part_is_not_answered_from_another(tmp_path, readings):
    gone = cc(tmp_path / "libgone.so")
    cc(tmp_path / "p/demo/libdemo_cpu.so")
    gpu_library(tmp_path / "p/demo/libdemo_cuda126.so", fatbin("sm_80"), needs=[gone])
    path = wheel(tmp_path / "p")
    assert [errors(cached(path, target)) for target in (None, "cuda", None)] == [[], ["missing-library"], []]
    assert len(readings) == 1
    for target in ("cuda12.6", "cuda12") * 2:
        assert errors(cached(path, target)) == ["missing-library"]
    assert len(readings) == 3


@pytest.mark.parametrize("form", ["folder", "binary", "environment", "name"])
def test_a_file_changed_in_place_with_its_size_and_time_kept(form, tmp_path):
    path, options = make(form, tmp_path)
    (library,) = tmp_path.rglob("libk.so")
    before, data = library.stat(), library.read_bytes()
    assert "gpu-arch" in errors(cached(path, "t4", **options))
    with library.open("r+b") as file:
        file.write(data.replace(fatbin("sm_90"), fatbin("sm_75")))
    os.utime(library, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "gpu-arch" not in errors(cached(path, "t4", **options))


def test_an_archive_built_again_under_its_name(tmp_path):
    for code, expected in (("sm_80", ["gpu-arch"]), ("sm_75", [])):
        shutil.rmtree(tmp_path / "p", ignore_errors=True)
        gpu_library(tmp_path / "p/libk.so", fatbin(code))
        assert errors(cached(wheel(tmp_path / "p"), "t4")) == expected


def test_a_library_added_to_a_folder_that_was_empty(tmp_path):
    cc(tmp_path / "p/lib/liba.so")
    (tmp_path / "p/lib/deep/plugins").mkdir(parents=True)
    assert errors(cached(tmp_path / "p")) == []
    write(tmp_path / "p/lib/deep/plugins/libb.so", "cut off")
    assert errors(cached(tmp_path / "p")) == ["corrupt"]


def test_a_dangling_link_that_comes_to_lead_to_a_folder(tmp_path):
    cc(tmp_path / "p/liba.so")
    symlink(tmp_path / "p/notes.txt", tmp_path / "later")
    before = cached(tmp_path / "p")
    (tmp_path / "later").mkdir()
    assert before != cached(tmp_path / "p") == asbuilt.audit(tmp_path / "p")


@pytest.mark.parametrize("others", [0, 4])
def test_what_it_loads_from_elsewhere_comes_changes_and_goes(tmp_path, others, readings):
    needs = [cc(tmp_path / "v1/libdep.so", defining("f"))]
    needs += [cc(tmp_path / f"more/libmore{number}.so") for number in range(others)]
    cc(tmp_path / "v2/libdep.so", defining("g"))
    (tmp_path / "deps").mkdir()
    cc(tmp_path / "p/liba.so", calling("f"), needs=needs, runpath=f"{tmp_path}/deps:{tmp_path}/more")

    def twice():
        first, count = cached(tmp_path / "p"), len(readings)
        assert (cached(tmp_path / "p"), len(readings)) == (first, count)
        return errors(first)

    assert twice() == ["missing-library"]
    symlink(tmp_path / "deps/libdep.so", "../v1/libdep.so")
    assert twice() == []
    run("ln", "-sf", "../v2/libdep.so", tmp_path / "deps/libdep.so")
    assert twice() == ["undefined-symbol"]
    (tmp_path / "v2/libdep.so").write_bytes((tmp_path / "v1/libdep.so").read_bytes())
    assert twice() == []
    (tmp_path / "v2/libdep.so").unlink()
    assert twice() == ["missing-library"]


def test_the_library_path_and_companions_are_part_of_the_question(tmp_path, monkeypatch):
    dependency = cc(tmp_path / "dep/libdep.so", defining("f"))
    cc(tmp_path / "p/liba.so", calling("f"), needs=[dependency])
    assert errors(cached(tmp_path / "p")) == ["missing-library"]
    assert errors(cached(tmp_path / "p", with_=tmp_path / "dep")) == []
    cc(dependency, defining("g"))
    assert errors(cached(tmp_path / "p", with_=tmp_path / "dep")) == ["undefined-symbol"]
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "dep"))
    assert errors(cached(tmp_path / "p")) == ["undefined-symbol"]


def test_a_package_installed_into_the_environment(tmp_path):
    site = virtual_environment(tmp_path / "env")
    cc(site / "a/liba.so")
    install(site, "a")
    assert len(cached(tmp_path / "env").subjects) == 2
    cc(site / "b/libb.so")
    install(site, "b", files=["b/libb.so"])
    assert len(cached(tmp_path / "env").subjects) == 3


def test_a_source_folder_that_gains_a_binary_is_no_longer_passed_over(tmp_path, monkeypatch):
    _, options = make("name", tmp_path)
    monkeypatch.chdir(tmp_path)
    write("demo/src/__init__.py")
    assert cached("demo", **options).subjects[0].name == "demo-1.0"
    cc(tmp_path / "demo/src/liba.so")
    assert cached("demo", **options).subjects[0].name == "demo"


def test_a_file_that_changes_while_it_is_read_is_not_kept(tmp_path, monkeypatch):
    library = gpu_library(tmp_path / "p/libk.so", fatbin("sm_80"))
    judge = evaluate.judge

    def judge_and_rebuild(*arguments):
        gpu_library(library, fatbin("sm_75"))
        return judge(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(evaluate, "judge", judge_and_rebuild)
        assert errors(cached(tmp_path / "p", "t4")) == ["gpu-arch"]
    assert errors(cached(tmp_path / "p", "t4")) == []


def test_an_input_error_is_not_kept(tmp_path, monkeypatch):
    cc(tmp_path / "p/liba.so")
    cc(tmp_path / "p/libb.so")
    read_file = disk.read_file

    def failing(location, name):
        if name == "libb.so":
            raise OSError(errno.EIO, "Input/output error")
        return read_file(location, name)

    with monkeypatch.context() as patch:
        patch.setattr(disk, "read_file", failing)
        assert "corrupt" in [finding.rule for finding in cached(tmp_path / "p").findings]
    assert "corrupt" not in [finding.rule for finding in cached(tmp_path / "p").findings]


@pytest.mark.parametrize(("owner", "name", "value"), [(asbuilt, "__version__", "99"), (store, "own_code", lambda: "x")])
def test_a_new_asbuilt_reads_again(tmp_path, readings, monkeypatch, owner, name, value):
    path, _ = make("wheel", tmp_path)
    cached(path)
    monkeypatch.setattr(owner, name, value)
    cached(path)
    assert len(readings) == 2


DAMAGE = {
    "empty": lambda data: b"",
    "cut off": lambda data: data[: len(data) // 2],
    "zeros": lambda data: bytes(len(data)),
    "other facts": lambda data: data[:32] + zlib.compress(zlib.decompress(data[32:]).replace(b"libgone", b"libhere")),
    "other shape": lambda data: data[:32] + zlib.compress(b"[[1], {}]\n"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_entry_is_rebuilt(tmp_path, readings, own_cache, damage):
    path, _ = make("wheel", tmp_path)
    first = cached(path)
    (entry,) = (own_cache / "audits").iterdir()
    entry.write_bytes(DAMAGE[damage](entry.read_bytes()))
    assert (cached(path), cached(path), len(readings)) == (first, first, 2)


def test_an_entry_cannot_name_a_function(tmp_path):
    class Touch:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    assert snapshot.load(pickle.dumps(Touch())) is None
    assert not (tmp_path / "made").exists()


def test_a_cache_that_cannot_be_written_is_no_error(tmp_path, monkeypatch):
    path, _ = make("wheel", tmp_path)
    monkeypatch.setenv("ASBUILT_CACHE_DIR", str(write(tmp_path / "a file")))
    assert cached(path) == asbuilt.audit(path)


def test_entries_that_nobody_uses_are_removed(tmp_path, own_cache):
    old, foreign = write(own_cache / "audits" / ("0" * 64)), write(own_cache / "audits/notes.txt")
    for file in (old, foreign):
        os.utime(file, (0, 0))
    cached(make("wheel", tmp_path)[0])
    assert (old.exists(), foreign.exists()) == (False, True)


def test_the_command_keeps_facts_unless_told_not_to(cli, tmp_path, readings):
    path, _ = make("wheel", tmp_path)
    time.sleep(0.03)
    cli("audit", path, "--no-cache")
    assert ": 0 entries" in cli("cache").out
    assert cli("audit", path) == cli("audit", path) == cli("audit", path, "--no-cache")
    assert len(readings) == 3
    assert "removed 1 entry" in cli("cache", "--clear").out
    assert ": 0 entries" in cli("cache").out
