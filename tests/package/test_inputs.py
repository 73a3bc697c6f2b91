import gzip
import io
import os
import random
import subprocess
import sys
import tarfile
import zipfile

import pytest
import samples
from samples import cc, conda, fatbin, gpu_library, only, symlink, tarred, wheel, write, zipped

import asbuilt
from asbuilt.binary import elf
from asbuilt.package import compression, contents, zips
from asbuilt.package.tar_stream import TarStream

PACKERS = {
    "wheel": wheel,
    "conda": conda,
    "tar.bz2": lambda root: conda(root, suffix=".tar.bz2"),
    "tar.gz": lambda root: tarred(root, root.parent / "a.tar.gz", "w:gz"),
    "tar.xz": lambda root: tarred(root, root.parent / "a.tar.xz", "w:xz"),
    "zip": lambda root: zipped(root, root.parent / "a.zip"),
    "stored zip": lambda root: zipped(root, root.parent / "a.zip", zipfile.ZIP_STORED),
    "bzip2 zip": lambda root: zipped(root, root.parent / "a.zip", zipfile.ZIP_BZIP2),
}


@pytest.fixture
def tree(tmp_path):
    gpu_library(tmp_path / "tree/lib/libk.so.1", fatbin("sm_80", "compute_80"))
    write(tmp_path / "tree/include/k.h", "void k(void);")
    return tmp_path / "tree"


def paths(package):
    return [binary.path for binary in asbuilt.inspect(package).binaries]


@pytest.mark.parametrize("form", PACKERS)
def test_every_form_gives_the_facts_of_the_folder(tree, form):
    expected = asbuilt.inspect(tree).to_json()["binaries"]
    assert expected[0]["sass"] == {"sm_80": 1}
    assert asbuilt.inspect(PACKERS[form](tree)).to_json()["binaries"] == expected


def test_the_contents_decide_and_not_the_name(tree):
    assert asbuilt.inspect(wheel(tree).rename(tree.parent / "DOWNLOAD (1).ZIP")).name == "demo-1.0"


@pytest.mark.parametrize("form", ["folder", "conda", "tar.gz"])
def test_links_are_not_counted_twice_and_loops_end(tree, form):
    os.link(tree / "lib/libk.so.1", tree / "lib/libk.so.2")
    symlink(tree / "lib/libk.so", "libk.so.1")
    symlink(tree / "lib/a.so", "b.so")
    symlink(tree / "lib/b.so", "a.so")
    cc(tree / "lib/libuser.so", needs=[cc(tree.parent / "a.so")], rpath="$ORIGIN")
    package = tree if form == "folder" else PACKERS[form](tree)
    symlink(tree / "lib/up", "..")
    assert paths(package) == ["lib/libk.so.1", "lib/libuser.so"]
    assert only(package, "missing-library").wanted == "a.so"


def test_a_link_to_a_file_outside_the_folder_is_read_once(tree, tmp_path):
    symlink(tmp_path / "view/liba.so", tree / "lib/libk.so.1")
    symlink(tmp_path / "view/libb.so", tree / "lib/libk.so.1")
    symlink(tmp_path / "view/more", tree / "lib")
    assert paths(tmp_path / "view") == ["liba.so"]
    assert only(tmp_path / "view", "corrupt", severity="unchecked").files == ("more",)


@pytest.mark.parametrize("form", ["wheel", "conda"])
def test_tables_outside_the_kept_ranges_take_a_second_pass(tmp_path, monkeypatch, form):
    gpu_library(tmp_path / "t/liba.so", fatbin("sm_80"), extra="const char filler[9000000] = {1};", rpath="/x")
    monkeypatch.setattr(elf, "plan", lambda source: [])
    spooled, read_spooled = [], contents.read_spooled
    monkeypatch.setattr(contents, "read_spooled", lambda *a: spooled.append(a[0]) or read_spooled(*a))
    binary = asbuilt.inspect(PACKERS[form](tmp_path / "t")).to_json()["binaries"][0]
    assert (spooled, binary["rpath"], binary["sass"]) == (["liba.so"], ["/x"], {"sm_80": 1})


@pytest.mark.parametrize("fault", [None, "checksum", "tables not kept"])
def test_the_largest_member_reads_the_same_on_two_threads(tmp_path, monkeypatch, fault):
    gpu_library(tmp_path / "t/liba.so", fatbin("sm_80"), extra="const char filler[40000000] = {1};")
    with zipfile.ZipFile(path := tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.write(tmp_path / "t/liba.so", "liba.so")
        archive.filelist[0].CRC += fault == "checksum"
    if fault == "tables not kept":
        monkeypatch.setattr(elf, "plan", lambda source: [])
    ahead, read_ahead = [], zips.read_ahead
    monkeypatch.setattr(zips, "read_ahead", lambda chunks: ahead.append(chunks) or read_ahead(chunks))
    alone, together = (asbuilt.audit(path, "sm80", jobs=jobs) for jobs in (1, 2))
    assert (together.to_json(), len(ahead)) == (alone.to_json(), 1)
    assert ("corrupt" in [finding.rule for finding in together.findings]) == (fault == "checksum") != together.ok


def test_a_large_library_is_streamed_in_little_memory_and_no_disk(tmp_path):
    gpu_library(tmp_path / "t/liba.so", fatbin("sm_80"), extra="const char filler[300000000] = {1};")
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.write(tmp_path / "t/liba.so", "liba.so")
    (tmp_path / "t/liba.so").unlink()
    script = (
        "import asbuilt, resource, sys; resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20));"
        "print(asbuilt.inspect(sys.argv[1]).target.sass[0]);"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    arch, kibibytes = samples.run(sys.executable, "-c", script, tmp_path / "a.zip").split()
    assert (arch, int(kibibytes) < 150_000) == ("80", True)


@pytest.mark.parametrize("with_isal", [True, False])
def test_inflating_gives_every_byte_in_bounded_chunks(monkeypatch, with_isal):
    if not with_isal:
        monkeypatch.setattr(compression, "deflate", compression.zlib)
    rng = random.Random(5)
    for size in (0, 1, (1 << 20) - 1, 1 << 20, (1 << 20) + 1, 3 << 20):
        plain = (rng.randbytes(rng.randrange(5000)) + bytes(size))[:size]
        packed, step = gzip.compress(plain, 1)[10:-8], rng.choice([50, 999, 1 << 20])
        chunks = list(compression.inflate(packed[start : start + step] for start in range(0, len(packed), step)))
        assert b"".join(chunks) == plain
        assert all(len(chunk) <= 1 << 20 for chunk in chunks)


@pytest.mark.parametrize("dialect", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT, tarfile.USTAR_FORMAT])
def test_the_tar_walker_agrees_with_tarfile(dialect):
    rng, buffer, expected = random.Random(dialect), io.BytesIO(), []
    with tarfile.open(fileobj=buffer, mode="w", format=dialect) as archive:
        for number in range(60):
            depth = rng.randrange(12 if dialect == tarfile.USTAR_FORMAT else 40)
            entry, data = tarfile.TarInfo("földer = /" * depth + str(number)), rng.randbytes(rng.randrange(2000))
            if number % 5 == 0:
                entry.type, entry.linkname, data = (
                    tarfile.SYMTYPE,
                    "x" * rng.randrange(1, 90 + depth * 9 * bool(dialect)),
                    b"",
                )
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
            expected.append((entry.name, entry.linkname, data[:100]))
    raw = buffer.getvalue()
    tar = TarStream(raw[start : start + 777] for start in range(0, len(raw), 777))
    assert [(e.name, e.link, b"".join(tar.body(min(e.size, 100)))) for e in tar.entries()] == expected


@pytest.mark.parametrize("form", PACKERS)
def test_a_cut_off_archive_is_refused_by_name(tree, cli, form):
    package = PACKERS[form](tree)
    data = package.read_bytes()
    for share in (0.02, 0.5, 0.98):
        outcome = cli("audit", write(package, data[: int(len(data) * share)]))
        assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
        assert package.name in outcome.err


@pytest.mark.parametrize("form", PACKERS)
def test_changed_bytes_in_an_archive_never_change_the_facts_silently(tree, form):
    package, rng = PACKERS[form](tree), random.Random(6)
    data, expected, noticed = package.read_bytes(), asbuilt.inspect(package).to_json()["sass"], 0
    for _ in range(60):
        changed = bytearray(data)
        changed[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        try:
            found = asbuilt.inspect(write(package, bytes(changed)))
        except asbuilt.AsbuiltError:
            found = None
        noticed += not (found and found.ok)
        assert not (found and found.ok) or found.to_json()["sass"] == expected
    assert noticed


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<!DOCTYPE html><title>404</title>", "web page"),
        ("<html>".encode("utf-16"), "web page"),
        ("version https://git-lfs.github.com/spec/v1", "Git LFS"),
        ("", "is empty"),
        (gzip.compress(b"just a log\n" * 99, mtime=0), "cut off or damaged"),
    ],
)
def test_what_is_no_package_is_refused_with_the_cause(tmp_path, cli, content, cause):
    outcome = cli("audit", write(tmp_path / "a-1-py3-none-any.whl", content))
    assert (outcome.code, cause in outcome.err, "a-1-py3-none-any.whl" in outcome.err) == (2, True, True)


def test_nothing_to_audit_is_never_a_pass(tmp_path, cli):
    (tmp_path / "empty").mkdir()
    os.mkfifo(tmp_path / "pipe")
    write(tmp_path / "docs/readme.txt")
    for name in ("empty", "pipe", "docs", "absent.whl", "no-such-distribution", ""):
        assert cli("audit", name).code == 2


def test_a_folder_of_packages_stands_for_them(tmp_path):
    for name in ("a", "b"):
        cc(tmp_path / name / "lib.so")
        write(tmp_path / "dist" / (package := wheel(tmp_path / name, name)).name, package.read_bytes())
    assert [subject.name for subject in asbuilt.audit(tmp_path / "dist").subjects] == ["a-1.0", "b-1.0"]


def test_metadata_saved_on_windows_reads_the_same(tree):
    samples.install(tree, "demo-cu126", requires=["torch"])
    clean = asbuilt.audit(tree).to_json()
    for path in tree.glob("*.dist-info/*"):
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    assert asbuilt.audit(tree).to_json() == clean
    assert "cuda12.6" in clean["subjects"][0]["target"]


def test_audited_code_is_never_run(tmp_path):
    site, trace = samples.virtual_environment(tmp_path / "env"), tmp_path / "ran"
    cc(site / "torch/lib/libtorch_cpu.so", f'__attribute__((constructor)) void f() {{ creat("{trace}", 0600); }}')
    for name in ("torch/__init__.py", "torch/version.py", "sitecustomize.py"):
        write(site / name, f"open('{trace}', 'w')\ncuda = None\n")
    samples.install(site, "torch")
    command = [sys.executable, "-m", "asbuilt", "audit", "--python", tmp_path / "env/bin/python"]
    assert subprocess.run(command, capture_output=True).returncode == 0
    assert not trace.exists()


def test_a_wheel_in_a_folder_does_not_hide_the_folders_own_binaries(tmp_path):
    cc(tmp_path / "dist/x/liba.so", samples.FUNCTION, "-Wl,-z,execstack")
    cc(tmp_path / "w/libb.so")
    wheel(tmp_path / "w").rename(tmp_path / "dist/demo-1.0-py3-none-any.whl")
    write(tmp_path / "dist/data.tar.bz2", "junk")
    assert only(tmp_path / "dist", "exec-stack").subject == "dist"
