import io
import random
import struct
from dataclasses import replace
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile
from elftools.elf.hash import GNUHashTable
from samples import cc, run

from asbuilt.binary import FileSource, Import, read_binary
from asbuilt.binary.gnu_hash import hash_of

# "ab" and "bA" have the same hash.
NAMES = ["ab", "xab", "xbA", *(f"v{number}" for number in range(2500))]


def symbols_of(data):
    return read_binary(FileSource(io.BytesIO(data), len(data)), "lib.so").linkage.symbols


def library(folder, style):
    source = "".join(f"int {name} = 1;" for name in NAMES)
    return cc(folder / "liba.so", source, f"-Wl,--hash-style={style}").read_bytes()


def test_the_hash_agrees_with_pyelftools():
    rng = random.Random(0)
    for length in (0, 1, 255, 256, 257, 5000, *range(2, 100)):
        name = bytes(rng.randrange(1, 256) for _ in range(length))
        assert hash_of(name.decode("latin-1")) == GNUHashTable.gnu_hash(name)


def test_glibc_answers_by_hash_as_it_does_by_name():
    hashed = symbols_of(Path(run("cc", "-print-file-name=libc.so.6").strip()).read_bytes())
    assert hashed.hash_table
    versions = [None, "NO_SUCH", *list(hashed.versions.values())[:20]]
    names = [*hashed.names_starting(""), *(symbol.name for symbol in hashed.imports), "", "mallo", "mallocs"]
    asked = [Import(name, version) for name in names for version in versions]
    left = hashed.without_defined(asked)
    assert left == replace(hashed, hash_table=None).without_defined(asked)
    assert 0 < len(left) < len(asked)


@pytest.mark.parametrize("style", ["gnu", "sysv"])
def test_a_name_with_the_hash_of_another_is_not_taken_for_it(tmp_path, style):
    symbols = symbols_of(library(tmp_path, style))
    assert (symbols.hash_table is not None, hash_of("ab")) == (style == "gnu", hash_of("bA"))
    assert symbols.without_defined(map(Import, [*NAMES, "bA"])) == [Import("bA")]


@pytest.mark.parametrize("damage", ["no buckets", "huge buckets", "bucket past the end", "endless chain"])
def test_a_table_that_does_not_fit_is_passed_over(tmp_path, damage):
    data = bytearray(library(tmp_path, "gnu"))
    table = ELFFile(io.BytesIO(data)).get_section_by_name(".gnu.hash")
    start, end = table["sh_offset"], table["sh_offset"] + table["sh_size"]
    if damage == "endless chain":
        data[end - 4000 : end - 4] = bytes(3996)
    else:
        bucket = start + 16 + 8 * table.params["bloom_size"]
        struct.pack_into("=I", data, bucket if "past" in damage else start, 0 if damage == "no buckets" else 1 << 30)
    symbols = symbols_of(bytes(data))
    assert symbols.hash_table is None
    assert symbols.without_defined(map(Import, [*NAMES, "w"])) == [Import("w")]
