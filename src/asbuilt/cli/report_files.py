"""The files of `--report`: refused before the work starts if they cannot be written, and written whole."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from asbuilt.errors import InputError

SUFFIXES = {".json": "json", ".md": "markdown", ".sarif": "sarif", ".html": "html", ".txt": "text"}
_OTHER_SPELLINGS = {".sarif.json": "sarif", ".markdown": "markdown", ".htm": "html"}


def formats_of(names: Iterable[str], other_arguments: Iterable[object]) -> dict[Path, str]:
    taken = {os.path.realpath(name) for name in _names(other_arguments)}
    files = {}
    for name in names:
        path, endings = Path(name), _OTHER_SPELLINGS | SUFFIXES
        found = next((endings[ending] for ending in endings if name.lower().endswith(ending)), None)
        if found is None:
            raise InputError(name, f"a report's name gives its format, so it must end with {', '.join(SUFFIXES)}")
        if os.path.realpath(path) in taken:
            raise InputError(name, "the command uses this file too, and the report would overwrite it")
        folder = next(one for one in path.absolute().parents if os.path.lexists(one))
        if path.is_dir() or not folder.is_dir():
            why = "it is a folder" if path.is_dir() else f"{folder} is not a folder"
            raise InputError(name, f"the report cannot be written: {why}")
        if not os.access(folder, os.W_OK):
            raise InputError(name, "the report cannot be written: permission denied")
        files[path] = found
    return files


def _names(values: Iterable[object]) -> Iterator[str | Path]:
    for value in values:
        if isinstance(value, tuple):
            yield from _names(value)
        elif isinstance(value, str | Path) and "\0" not in str(value):
            yield value


def write(path: Path, text: str) -> None:
    """A full disk leaves the earlier report, and not half of this one."""
    real, data = Path(os.path.realpath(path)), text.encode(errors="backslashreplace")
    draft = real.with_name(f".asbuilt-{os.getpid()}.tmp")
    try:
        real.parent.mkdir(parents=True, exist_ok=True)
        if real.exists() and not real.is_file():
            real.write_bytes(data)  # a pipe or a device must not be replaced
            return
        try:
            draft.write_bytes(data)
            draft.replace(real)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(path, f"the report cannot be written: {(error.strerror or str(error)).lower()}") from None
