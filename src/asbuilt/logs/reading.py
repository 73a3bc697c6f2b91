"""Explain a log file."""

from pathlib import Path

from asbuilt.logs.cause import Cause
from asbuilt.logs.watcher import Watcher
from asbuilt.target import Target


def explain_file(path: Path, target: Target | None = None, *, failed: bool | None = None) -> Cause | None:
    data = path.read_bytes()
    if cause := Watcher(target).feed(data + b"\n"):
        return cause
    for number, line in enumerate(data.decode(errors="replace").split("\n"), 1):
        if failed is not False and ": error: " in line:
            return Cause("compile-error", number, line, "Correct the source.", "the compiler rejected the source")
    return None
