"""The threads that read binaries. Inflating and scanning release the GIL."""

import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Protocol, TypeVar

from asbuilt.core import chores

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

# Each holds up to 100 MiB of a streamed library, and the largest library sets the time anyway.
_MOST_THREADS = 4
_CHUNKS_AHEAD = 16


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
        self.threads = min(cores or usable_cores(), _MOST_THREADS)
        self._files = ThreadPoolExecutor(self.threads)
        self._packages = ThreadPoolExecutor(self.threads)

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped = True
        self._files.shutdown(cancel_futures=True)
        self._packages.shutdown(cancel_futures=True)

    def map_files(
        self, read: Callable[[_Item], _Result], files: Iterable[_Item], small: Iterable[_Item] = ()
    ) -> list[_Result]:
        """`small` files keep the GIL busy, so the caller's own thread reads them while the others inflate."""
        under_way = self._start(self._files, read, files)
        of_small = list(map(read, small))
        return [*under_way, *of_small]

    def map_packages(self, read: Callable[[_Item], _Result], packages: Iterable[_Item]) -> list[_Result]:
        """A pool of its own, since these wait for `map_files`."""
        return list(self._start(self._packages, read, packages))

    def _start(
        self, pool: ThreadPoolExecutor, read: Callable[[_Item], _Result], items: Iterable[_Item]
    ) -> Iterator[_Result]:
        if self.threads == 1 or not (items := list(items)):
            return map(read, items)
        results = pool.map(read, items)
        chores.do()
        return results

    def expect(self, size: int) -> None:
        if self._progress:
            self._progress.expect(size)

    def advance(self, size: int) -> None:
        """Also the point at which a reader stops after Ctrl-C or another's error."""
        if self._stopped:
            raise CancelledError
        if self._progress:
            self._progress.advance(size)


@contextmanager
def read_ahead(source: Iterator[bytes]) -> Iterator[Iterator[bytes]]:
    """Have another thread produce the chunks."""
    chunks: queue.Queue[bytes | BaseException] = queue.Queue(_CHUNKS_AHEAD)
    done = threading.Event()

    def produce() -> None:
        try:
            while not done.is_set():
                chunks.put(chunk := next(source, b""))
                if not chunk:
                    return
        except BaseException as error:
            chunks.put(error)

    def consume() -> Iterator[bytes]:
        while chunk := chunks.get():
            if isinstance(chunk, BaseException):
                raise chunk
            yield chunk

    producer = threading.Thread(target=produce, daemon=True)
    producer.start()
    try:
        yield consume()
    finally:
        done.set()
        with suppress(queue.Empty):
            while True:
                chunks.get_nowait()
        producer.join()
