import io
import json
import os
import tarfile
import zipfile

import pytest
import zstandard

from asbuilt.errors import InputError
from asbuilt.extension.unpacking import unpack

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
PLACEHOLDER = "/build/" + "placehold_" * 25


def tar_of(members):
    """A member is bytes, or the kind and target of a link."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as tar:
        for name, content in members:
            member = tarfile.TarInfo(name)
            if isinstance(content, tuple):
                member.type, member.linkname = content
                content = b""
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return data.getvalue()


def link(target):
    return tarfile.SYMTYPE, target


def test_a_conda_package_is_relocated(tmp_path):
    paths = [
        {"_path": "share/a.cmake", "prefix_placeholder": PLACEHOLDER, "file_mode": "text"},
        {"_path": "lib/a.so", "prefix_placeholder": PLACEHOLDER, "file_mode": "binary"},
    ]
    binary = f"head\0{PLACEHOLDER}/lib:{PLACEHOLDER}/x\0tail".encode()
    parts = {
        "info": [("info/index.json", b"{}"), ("info/paths.json", json.dumps({"paths": paths}).encode())],
        "pkg": [
            ("share/a.cmake", f"{PLACEHOLDER}/include".encode()),
            ("lib/a.so", binary),
            ("site/lib", link("../lib")),
            ("lib/twin", (tarfile.LNKTYPE, "lib/a.so")),
        ],
    }
    with zipfile.ZipFile(tmp_path / "a.conda", "w") as conda:
        for name, members in parts.items():
            conda.writestr(f"{name}-a.tar.zst", zstandard.compress(tar_of(members)))
    prefix = tmp_path.resolve() / "prefix"
    unpack([tmp_path / "a.conda"], prefix)
    assert (prefix / "share/a.cmake").read_text() == f"{prefix}/include"
    relocated = f"head\0{prefix}/lib:{prefix}/x".encode().ljust(len(binary) - 4, b"\0") + b"tail"
    assert (prefix / "site/lib/a.so").read_bytes() == relocated
    assert (prefix / "lib/twin").read_bytes() == binary
    assert not (prefix / "info").exists()


def test_wheels_share_a_site_folder_and_the_first_wins(tmp_path):
    for name in ("a", "b"):
        with zipfile.ZipFile(tmp_path / f"{name}.whl", "w") as wheel:
            wheel.writestr("both.txt", name)
            wheel.writestr(f"{name}-1.data/data/lib/{name}.so", name)
    unpack([tmp_path / "a.whl", tmp_path / "b.whl"], tmp_path / "prefix")
    assert (tmp_path / "prefix/site-packages/both.txt").read_text() == "a"
    assert sorted(os.listdir(tmp_path / "prefix/lib")) == ["a.so", "b.so"]


@pytest.mark.parametrize(
    "members",
    [
        [("../outside", b"x")],
        [("a/../../outside", b"x")],
        [("up", link("..")), ("up/outside", b"x")],
        [("up", link("..")), ("up/outside", link("x"))],
        [("a", link("b/../outside")), ("b", link("."))],
        [("copy", (tarfile.LNKTYPE, "../a.tar"))],
        [("info/has_prefix", b"/old text ../a.tar")],
    ],
)
def test_nothing_leaves_the_prefix(tmp_path, members):
    (tmp_path / "a.tar").write_bytes(tar_of(members))
    with pytest.raises(InputError, match=r"a\.tar: its (member|link)"):
        unpack([tmp_path / "a.tar"], tmp_path / "prefix")
    assert sorted(os.listdir(tmp_path)) == ["a.tar", "prefix"]


def test_a_cut_off_archive(tmp_path):
    (tmp_path / "a.tar").write_bytes(tar_of([("a", bytes(9000))])[:2000])
    with pytest.raises(InputError, match="cut off"):
        unpack([tmp_path / "a.tar"], tmp_path / "prefix")
