"""The least that any reader of an archive must do. Prints its own seconds, without Python's start-up."""

import os
import struct
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import zstandard
from isal import isal_zlib

BLOCK = 1 << 20


def inflate_binaries(path: str) -> float:
    with zipfile.ZipFile(path) as wheel:
        binaries = [entry for entry in wheel.infolist() if wheel.open(entry).read(4) == b"\x7fELF"]

    def inflate(entry: zipfile.ZipInfo) -> None:
        inflater = isal_zlib.decompressobj(-15)
        with open(path, "rb", buffering=0) as file:
            file.seek(entry.header_offset + 26)
            file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
            while not inflater.eof:
                inflater.decompress(file.read(BLOCK // 4))

    start = time.perf_counter()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(inflate, sorted(binaries, key=lambda entry: -entry.file_size)))
    return time.perf_counter() - start


def decompress_payload(path: str) -> float:
    with zipfile.ZipFile(path) as package, open(path, "rb", buffering=0) as file:
        entry = next(entry for entry in package.infolist() if entry.filename.startswith("pkg-"))
        file.seek(entry.header_offset + 26)
        file.seek(sum(struct.unpack("<HH", file.read(4))), 1)
        start = time.perf_counter()
        reader, buffer = zstandard.ZstdDecompressor().stream_reader(file, read_size=BLOCK), bytearray(BLOCK)
        while reader.readinto(buffer) == BLOCK:
            pass
    return time.perf_counter() - start


if __name__ == "__main__":
    print((decompress_payload if sys.argv[1].endswith(".conda") else inflate_binaries)(sys.argv[1]))
