"""The threads that read binaries. Inflating and scanning release the GIL."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Protocol, TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Each holds up to 100 MiB of a streamed library, and the largest library sets the time anyway.
_MOST_THREADS = 4


class Progress(Protocol):
    """Told about work, in bytes, from any thread."""

    def expect(self, size: int) -> None: ...

    def advance(self, size: int) -> None: ...


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Workers:
    def __init__(self, progress: Progress | None = None, cores: int | None = None) -> None:
        self._progress = progress
        self._stopped = False
        self._threads = min(cores or usable_cores(), _MOST_THREADS)
        self._files = ThreadPoolExecutor(self._threads)
        self._packages = ThreadPoolExecutor(self._threads)

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped = True
        self._files.shutdown(cancel_futures=True)
        self._packages.shutdown(cancel_futures=True)

    def map_files(self, read: Callable[[_Item], _Result], files: Iterable[_Item]) -> list[_Result]:
        return list((self._files.map if self._threads > 1 else map)(read, files))

    def map_packages(self, read: Callable[[_Item], _Result], packages: Iterable[_Item]) -> list[_Result]:
        """A pool of its own, since these wait for `map_files`."""
        return list((self._packages.map if self._threads > 1 else map)(read, packages))

    def expect(self, size: int) -> None:
        if self._progress:
            self._progress.expect(size)

    def advance(self, size: int) -> None:
        """Also the point at which a reader stops after Ctrl-C or another's error."""
        if self._stopped:
            raise CancelledError
        if self._progress:
            self._progress.advance(size)
