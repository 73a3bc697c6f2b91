"""Write files whole or not at all. Pipes, devices and our own output are written to, and never replaced."""

import os
import re
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from asbuilt.core.errors import InputError

_DESCRIPTOR = re.compile(r"/(?:dev|proc/self)/fd/([0-9]{1,9})")
_ENDING_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def write(path: Path, data: bytes) -> None:
    """A full disk or a signal leaves the earlier file, and not half of this one. A link stays a link."""
    with errors_name(path):
        if is_stream(path):
            with open_for_writing(path) as stream:
                stream.write(data)
            return
        real = Path(os.path.realpath(path))
        with _scratch_in(real.parent) as scratch:
            (scratch / "draft").write_bytes(data)
            if real.is_file():
                shutil.copymode(real, scratch / "draft")
            os.replace(scratch / "draft", real)


@contextmanager
def scratch_for(path: Path) -> Iterator[Path]:
    """A folder for the drafts of `path`, on its file system. It is removed however the work ends."""
    with errors_name(path), _scratch_in(None if is_stream(path) else path.absolute().parent) as scratch:
        yield scratch


def scratch_folder() -> AbstractContextManager[Path]:
    """A folder under TMPDIR, which is removed however the work ends."""
    return _scratch_in(None)


@contextmanager
def _scratch_in(folder: Path | None) -> Iterator[Path]:
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    with _signals_unwind(), ExitStack() as stack:
        # A signal in the middle of making or removing it would leave it behind.
        with signals_deferred():
            scratch = tempfile.TemporaryDirectory(prefix=".asbuilt-", dir=folder)
            stack.callback(signals_deferred()(scratch.cleanup))
        yield Path(scratch.name)


def put_in_place(draft: Path, path: Path) -> None:
    """A link to a file is replaced, since it may lead anywhere."""
    if is_stream(path):
        with draft.open("rb") as source, open_for_writing(path) as stream:
            shutil.copyfileobj(source, stream)
    else:
        os.replace(draft, path)


def open_for_writing(path: Path) -> BinaryIO:
    """For what is written as it arrives, such as a log."""
    with errors_name(path):
        if (descriptor := own_descriptor(path)) is not None:
            # Opening it again would start at the top of the file that the shell redirected us to.
            return os.fdopen(os.dup(descriptor), "wb")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("wb")


def is_stream(path: Path) -> bool:
    return own_descriptor(path) is not None or (path.exists() and not (path.is_file() or path.is_dir()))


def own_descriptor(path: Path) -> int | None:
    named = _DESCRIPTOR.fullmatch(path.as_posix())
    for descriptor in (int(named[1]),) if named else (1, 2):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def refuse_unwritable(path: Path, in_use: Iterable[str | Path] = ()) -> None:
    """Say before the work what would fail after it. `in_use` are words of the command, of which some name files."""
    if not is_stream(path) and any(_is_same(path, other) for other in in_use):
        raise InputError(path, "the command uses this file too, and writing would overwrite it")
    folder = next(one for one in path.absolute().parents if os.path.lexists(one))
    if path.is_dir() or not folder.is_dir():
        why = "it is a folder" if path.is_dir() else f"{folder} is not a folder"
        raise InputError(path, f"it cannot be written: {why}")
    # Replacing a file would pass over its being read-only.
    if (path.exists() and not os.access(path, os.W_OK)) or not (is_stream(path) or os.access(folder, os.W_OK)):
        raise InputError(path, "it cannot be written: permission denied")


def _is_same(path: Path, other: str | Path) -> bool:
    with suppress(OSError, ValueError):
        return os.path.realpath(path) == os.path.realpath(other) or os.path.samefile(path, other)
    return False


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Let one process at a time read a file and write it back."""
    from filelock import FileLock

    real = Path(os.path.realpath(path))
    lock = real.with_name(f".{real.name}.lock")
    with _signals_unwind(), ExitStack() as stack:
        with errors_name(path):
            stack.enter_context(FileLock(lock))
        try:
            yield
        finally:
            # A waiter notices that its file is gone, and makes another.
            with suppress(OSError):
                lock.unlink()


@contextmanager
def errors_name(path: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(path, f"it cannot be written: {(error.strerror or str(error)).lower()}") from None


@contextmanager
def signals_deferred() -> Iterator[None]:
    """For a few quick steps that must all be taken, or none."""
    with signals_caught([*_ENDING_SIGNALS, signal.SIGINT]) as arrived:
        yield
    if arrived:
        signal.raise_signal(arrived[0])


@contextmanager
def signals_caught(numbers: Iterable[int]) -> Iterator[list[int]]:
    """One that was ignored, as under nohup, stays ignored."""
    arrived: list[int] = []
    with ExitStack() as stack:
        for number in numbers if _may_handle_signals() else ():
            if signal.getsignal(number) not in (signal.SIG_IGN, None):
                stack.callback(signal.signal, number, signal.signal(number, lambda number, _: arrived.append(number)))
        yield arrived


def _may_handle_signals() -> bool:
    return threading.current_thread() is threading.main_thread()


class _Ended(BaseException):
    pass


@contextmanager
def _signals_unwind() -> Iterator[None]:
    """A signal that would end the process at once does so only after the clean-up."""

    def unwind(number: int, _: object) -> None:
        for one in taken:
            signal.signal(one, signal.SIG_IGN)
        raise _Ended(number)

    taken = [
        number for number in _ENDING_SIGNALS if _may_handle_signals() and signal.getsignal(number) is signal.SIG_DFL
    ]
    with ExitStack() as stack:
        for number in taken:
            stack.callback(signal.signal, number, signal.signal(number, unwind))
        try:
            yield
        except _Ended as ended:
            stack.close()
            if taken:
                signal.raise_signal(ended.args[0])
            raise
