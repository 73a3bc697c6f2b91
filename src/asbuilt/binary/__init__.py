"""Readers that turn the bytes of one binary into facts."""

from asbuilt.binary.facts import Binary, DeviceCode, Fatbin, Kind, Linkage
from asbuilt.binary.reader import SNIFF_SIZE, is_recognised, read_binary
from asbuilt.binary.scan import gencode_arches
from asbuilt.binary.source import CHUNK_SIZE, Chunk, Damaged, FileSource, NotKept, Source, StreamSource
from asbuilt.binary.symbols import Import, SymbolTable

__all__ = [
    "CHUNK_SIZE",
    "SNIFF_SIZE",
    "Binary",
    "Chunk",
    "Damaged",
    "DeviceCode",
    "Fatbin",
    "FileSource",
    "Import",
    "Kind",
    "Linkage",
    "NotKept",
    "Source",
    "StreamSource",
    "SymbolTable",
    "gencode_arches",
    "is_recognised",
    "read_binary",
]
