"""Decompressors: ISA-L where it is installed, at about three times zlib's speed, else the standard library."""

import bz2
import lzma
import zlib
from typing import IO, Any

import zstandard

from asbuilt.binary import CHUNK_SIZE

deflate: Any
gzip: Any
try:
    from isal import igzip as gzip
    from isal import isal_zlib as deflate
except ImportError:
    import gzip as standard_gzip

    deflate, gzip = zlib, standard_gzip

DECOMPRESSION_ERRORS = (EOFError, OSError, lzma.LZMAError, zlib.error, deflate.error, zstandard.ZstdError)

_MAGICS = {b"\x1f\x8b": "gzip", b"BZh": "bzip2", b"\xfd7zXZ\0": "xz", b"\x28\xb5\x2f\xfd": "zstd"}


def compression_of(head: bytes) -> str | None:
    return next((name for magic, name in _MAGICS.items() if head.startswith(magic)), None)


def decompressed(file: Any, compression: str | None) -> IO[bytes]:
    stream: Any = file
    if compression == "gzip":
        stream = gzip.open(file)
    elif compression == "bzip2":
        stream = bz2.BZ2File(file)
    elif compression == "xz":
        stream = lzma.LZMAFile(file)  # noqa: SIM115
    elif compression == "zstd":
        decompressor = zstandard.ZstdDecompressor(max_window_size=1 << 31)
        stream = decompressor.stream_reader(file, read_size=2 * CHUNK_SIZE, read_across_frames=True)
    return stream  # type: ignore[no-any-return]
