"""pytest picks its rootdir before it knows our options, so it takes a path after a space for a path to tests."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import pytest

_ROOT = pytest.StashKey[Path]()
# The files that pytest takes its settings from, and what shows that one has any.
_INI_FILES = {
    "pytest.toml": b"",
    "pytest.ini": b"",
    "pyproject.toml": b"[tool.pytest",
    "tox.ini": b"[pytest]",
    "setup.cfg": b"[tool:pytest]",
}


def _misread_option(config: pytest.Config) -> str | None:
    """An option that led pytest out of the working folder, as it should have been written."""
    start = config.invocation_params.dir.resolve()
    for flag, value in pairwise(map(str, config.invocation_params.args)):
        is_path = flag in ("--asbuilt-config", "--asbuilt-write-failures", "--asbuilt-package")
        if is_path and os.path.exists(start / value) and not (start / value).resolve().is_relative_to(start):
            return f"{flag}={value}"
    return None


def suite_root(config: pytest.Config) -> Path:
    """The rootdir, unless it was misled. Tests are named from here."""
    if _ROOT not in config.stash:
        is_misled = config.inipath is None and not config.getoption("rootdir") and _misread_option(config)
        config.stash[_ROOT] = config.invocation_params.dir if is_misled else config.rootpath
    return config.stash[_ROOT]


def lost_settings(config: pytest.Config) -> Iterator[str]:
    """Nothing else would tell that the suite's own `addopts` and `filterwarnings` were passed over."""
    start, mended = config.invocation_params.dir, _misread_option(config)
    if not mended or config.getoption("inifilename") or (config.inipath and config.inipath.is_relative_to(start)):
        return
    for name, sign in _INI_FILES.items():
        with suppress(OSError):
            if sign in (start / name).read_bytes():
                yield f"pytest did not read {name}, since it took an option's value for a test path; write {mended}"
                return
