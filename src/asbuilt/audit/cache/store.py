"""The cache folder: an entry for each question, sealed together with the stamps of the files behind its answer."""

import hashlib
import json
import os
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import asbuilt
from asbuilt.audit.cache.footprint import Footprint, stamp_of
from asbuilt.core import files
from asbuilt.core.errors import InputError
from asbuilt.core.path_kinds import kind_of
from asbuilt.core.streams import fastest

SECTIONS = ("audits", "builds", "packages")
_DAY = 24 * 3600
_DAYS_KEPT_UNUSED = 30
_SEAL_SIZE = hashlib.sha256().digest_size


def cache_folder() -> Path | None:
    """None for a user with no home."""
    if chosen := os.environ.get("ASBUILT_CACHE_DIR"):
        return Path(chosen).absolute()
    base = os.environ.get("XDG_CACHE_HOME") or os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/.cache")
    return Path(base, "asbuilt") if os.path.isabs(base) else None


def entries_in(section: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Going by their names, so that nothing else in a folder that the user chose is ever removed."""
    for entry in section.glob("[0-9a-f]" * 64 + "*"):
        with suppress(OSError):
            yield entry, entry.stat()


class Cache:
    """One run's view of a section. Make it before anything is read. A cache that cannot be used is no error."""

    def __init__(self, folder: Path, section: str) -> None:
        assert section in SECTIONS
        self._folder = folder / section
        self._started = time.time_ns()
        self._stamp = cache(stamp_of)
        self._kind = cache(kind_of)
        self._is_pruned = False

    def recall(self, question: object) -> bytes | None:
        entry = self._entry(question)
        # One seal covers the answer and the files, so damage to the entry looks like a change to a file.
        with suppress(OSError, ValueError, TypeError, RecursionError, zlib.error):
            with entry.open("rb") as file:
                seal, body = file.read(_SEAL_SIZE), zlib.decompress(file.read())
                age = time.time() - os.fstat(file.fileno()).st_mtime
            paths, _, answer = body.partition(b"\n")
            read, passed = json.loads(paths)
            if seal == _seal(entry, body, [*map(self._stamp, read), *map(self._kind, passed)]):
                if age > _DAY:
                    with suppress(OSError):
                        entry.touch()
                return answer
        return None

    def remember(self, question: object, answer: bytes, footprint: Footprint) -> None:
        entry, read = self._entry(question), sorted(footprint.read)
        stamps = [*map(stamp_of, read), *footprint.passed.values()]
        if not footprint.was_still_since(self._started):
            return
        body = json.dumps([read, list(footprint.passed)]).encode() + b"\n" + answer
        with suppress(OSError, InputError):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            files.write(entry, _seal(entry, body, stamps) + fastest("isal_zlib", "zlib").compress(body, 1))
            self._prune()

    def _entry(self, question: object) -> Path:
        # Who asks decides which files can be read.
        user = [os.getuid(), sorted({os.getgid(), *os.getgroups()})] if hasattr(os, "getuid") else []
        whole = [question, user, os.environ.get("ASBUILT_LIMITS", "")]
        return self._folder / hashlib.sha256(json.dumps(whole, default=str).encode()).hexdigest()

    def _prune(self) -> None:
        if self._is_pruned:
            return
        self._is_pruned = True
        marker, now = self._folder.with_suffix(".pruned"), time.time()
        if marker.exists() and now - marker.stat().st_mtime < _DAY:
            return
        marker.touch()
        for entry, status in entries_in(self._folder):
            if now - status.st_mtime > _DAYS_KEPT_UNUSED * _DAY:
                entry.unlink(missing_ok=True)


def _seal(entry: Path, body: bytes, stamps: list[str]) -> bytes:
    state = "\n".join([entry.name, asbuilt.__version__, own_code(), *stamps])
    return hashlib.sha256(state.encode(errors="surrogatepass") + b"\0" + body).digest()


@cache
def own_code(*folders: str) -> str:
    """Between releases, asbuilt changes and its version does not. By content, so that all nodes agree."""
    digest = hashlib.sha256(str(sys.version_info[:2]).encode())
    root = os.path.dirname(asbuilt.__file__)
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = folders if folders and folder == root else sorted(set(subfolders) - {"__pycache__"})
        for name in sorted(names):
            with open(os.path.join(folder, name), "rb", buffering=0) as file:
                digest.update(file.read())
    return digest.hexdigest()
