"""The machine's side of the search: its library cache, its default folders and LD_LIBRARY_PATH."""

import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from asbuilt.binary.symbols import to_text
from asbuilt.core.errors import InputError
from asbuilt.package.disk import RecentLibraries
from asbuilt.package.import_path import own_library_path

_CACHE_MAGIC = b"glibc-ld.so.cache1.1"
_CACHE_HEADER_SIZE, _CACHE_ENTRY_SIZE = 48, 24
_BIG_ENDIAN = 3
_TRIPLETS = {"i686": "i386-linux-gnu", "ppc64le": "powerpc64le-linux-gnu", "arm": "arm-linux-gnueabihf"}


@dataclass(frozen=True, eq=False)
class System:
    sysroot: str = ""
    library_path: tuple[str, ...] = ()
    cache: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    libraries: RecentLibraries = field(default_factory=RecentLibraries)

    @classmethod
    def read(cls, sysroot: Path | None = None, library_path: tuple[str, ...] | None = None) -> "System":
        if sysroot is not None and not sysroot.is_dir():
            raise InputError(sysroot, "the sysroot is not a folder")
        root = sysroot.resolve().as_posix().rstrip("/") if sysroot else ""
        try:
            cache = parse_cache(Path(f"{root}/etc/ld.so.cache").read_bytes())
        except OSError:
            cache = {}
        return cls(root, own_library_path() if library_path is None else library_path, cache)

    def inside(self, path: str) -> str:
        """Where an absolute path of that system is on this one."""
        return path if path.startswith(self.sysroot + "/") else self.sysroot + path

    def musl_loader(self, arch: str) -> str:
        """It is also the C library."""
        return self.inside(f"/lib/ld-musl-{arch}.so.1")

    def default_folders(self, arch: str) -> list[str]:
        folders = [f"{usr}/{name}" for name in library_folder_names(arch) for usr in ("", "/usr")]
        return [self.inside(folder) for folder in folders]


def musl_folders(listing: str) -> list[str]:
    try:
        return re.findall(r"[^:\n]+", to_text(Path(listing).read_bytes()))
    except OSError:
        return ["/lib", "/usr/local/lib", "/usr/lib"]


def library_folder_names(arch: str) -> tuple[str, ...]:
    """What distributions call their library folder, which is also what $LIB stands for."""
    return f"lib/{_TRIPLETS.get(arch, f'{arch}-linux-gnu')}", "lib64", "lib"


def parse_cache(data: bytes) -> dict[str, tuple[str, ...]]:
    """Read ld.so.cache. `ldconfig -p` would need the machine's own ldconfig, which reads only its own byte order."""
    data = data[max(data.find(_CACHE_MAGIC), 0) :]
    if not data.startswith(_CACHE_MAGIC) or len(data) < _CACHE_HEADER_SIZE:
        return {}
    order = ">" if data[28] == _BIG_ENDIAN else "<"
    count = min(struct.unpack_from(order + "I", data, 20)[0], (len(data) - _CACHE_HEADER_SIZE) // _CACHE_ENTRY_SIZE)
    table = data[_CACHE_HEADER_SIZE : _CACHE_HEADER_SIZE + count * _CACHE_ENTRY_SIZE]
    cache: dict[str, tuple[str, ...]] = {}
    for name_at, path_at, needs_cpu_features in struct.iter_unpack(order + "4xII4xQ", table):
        name, path = (to_text(data[offset : data.find(0, offset)]) for offset in (name_at, path_at))
        if not needs_cpu_features:
            cache[name] = (*cache.get(name, ()), path)
    return cache
