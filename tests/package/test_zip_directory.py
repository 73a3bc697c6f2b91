import io
import random
import zipfile

import pytest

from asbuilt.package.zip_directory import PlainEntry, read_directory


def archive(names=("a/", "a/b c.so", "d.txt"), comment=b"", extra=b""):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as written:
        written.comment = comment
        for name in names:
            entry = zipfile.ZipInfo(name)
            entry.extra = extra
            written.writestr(entry, name * 50, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def with_wide_end():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 2)
        return archive()


def by_zipfile(path):
    with zipfile.ZipFile(path) as opened:
        return opened.infolist()


def outcome(read, path):
    try:
        return [[getattr(entry, name) for name in PlainEntry._fields] for entry in read(path)]
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
        return type(error)


ARCHIVES = {
    "plain": archive(),
    "plain, with the end of a ZIP64": with_wide_end(),
    "comment": archive(comment=b"a comment"),
    "extra field": archive(extra=b"UT\x01\0\0"),
    "another alphabet": archive(["库.so"]),
    "behind a script": b"#!/bin/sh\n" + archive(),
}


@pytest.mark.parametrize("kind", ARCHIVES)
def test_only_a_plain_table_is_read_without_zipfile(tmp_path, kind):
    (path := tmp_path / "a.zip").write_bytes(ARCHIVES[kind])
    assert outcome(read_directory, path) == outcome(by_zipfile, path)
    assert isinstance(read_directory(path)[0], PlainEntry) == kind.startswith("plain")


@pytest.mark.parametrize("whole", [archive(), with_wide_end()], ids=["plain", "ZIP64"])
def test_a_damaged_table_reads_as_zipfile_reads_it(tmp_path, whole):
    rng, path = random.Random(0), tmp_path / "a.zip"
    for _ in range(2000):
        data = bytearray(whole)
        for _ in range(rng.randint(1, 3)):
            data[rng.randrange(whole.index(b"PK\x01\x02"), len(data))] = rng.choice((0, 1, 255, rng.randrange(256)))
        path.write_bytes(data)
        assert outcome(read_directory, path) == outcome(by_zipfile, path)
