"""The pytest plugin. Every pytest run loads this module, so all else is imported only once the plugin is used."""

from __future__ import annotations

import os
import re
import sys
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from asbuilt.pytest_plugin.asking import Build
    from asbuilt.pytest_plugin.run import Run

MARKERS = {
    "xfail_on": "the test must fail on builds that meet the condition",
    "skip_on": "skip the test on builds that meet the condition",
}
OPTIONS: dict[str, dict[str, Any]] = {
    "package": {"metavar": "NAME", "help": "The installed package whose build the conditions ask about."},
    "target": {"metavar": "TARGET", "help": "End the run at once unless the build meets this target."},
    "config": {
        "metavar": "FILE",
        "action": "append",
        "help": "Read [[expect]] entries from this file, in place of the nearest asbuilt.toml. May be repeated.",
    },
    "min_tests": {"metavar": "N", "type": int, "help": "Fail unless N tests execute (default: 1)."},
    "retries": {"metavar": "N", "type": int, "help": "Retry a test with a flaky entry up to N times (default: 2)."},
    "write_failures": {"metavar": "FILE", "help": "Add entries for this run's failures to FILE."},
    "no_cache": {"action": "store_true", "help": "Read the build's files even if they have not changed."},
}
# The runs in this process, innermost last.
RUNNING: list[pytest.Config] = []

_OUR_TABLE = rb"""(?m)^[^#=\n]*tool["' ]*\.["' ]*asbuilt\b|^[ \t]*asbuilt\s*(\.|=\s*\{)"""


def option(config: pytest.Config, name: str) -> Any:
    """While the first conftest.py is imported, only the early parse has the values."""
    value = getattr(config.option, f"asbuilt_{name}", None)
    return getattr(config.known_args_namespace, f"asbuilt_{name}", None) if value is None else value


def nearest_configuration(config: pytest.Config) -> str | None:
    """Search as the command does, and then from the rootdir, without the cost of parsing TOML."""
    for start in dict.fromkeys((config.invocation_params.dir, config.rootpath)):
        for folder in (start, *start.parents):
            if os.path.isfile(path := os.path.join(folder, "asbuilt.toml")):
                return path
            text = _peek(path := os.path.join(folder, "pyproject.toml"))
            if b"asbuilt" in text and re.search(_OUR_TABLE, text):
                return path
            if os.path.exists(os.path.join(folder, ".git")):
                break
    return None


def _peek(path: str) -> bytes:
    """Dropping the zero bytes makes UTF-16 searchable."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return b""
    with open(path, "rb") as file:
        return file.read().replace(b"\0", b"").lower()


def _is_asked_for(config: pytest.Config) -> bool:
    if any(option(config, name) is not None for name in OPTIONS):
        return True
    path = nearest_configuration(config)
    return path is not None and re.search(rb"expect|\bpackage\b", _peek(path)) is not None


def run_of(config: pytest.Config) -> Run:
    from asbuilt.pytest_plugin.run import Run

    run = config.pluginmanager.get_plugin("asbuilt-run")
    return run if isinstance(run, Run) else Run(config)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("asbuilt", "expectations that follow the installed build")
    for name, details in OPTIONS.items():
        group.addoption(f"--asbuilt-{name.replace('_', '-')}", default=None, **details)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if early_config not in RUNNING:
        RUNNING.append(early_config)
        early_config.add_cleanup(lambda: RUNNING.remove(early_config))


def pytest_configure(config: pytest.Config) -> None:
    pytest_load_initial_conftests(config)  # not called if a conftest.py is what loads the plugin
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}(condition, *, reason): {meaning}")
    if not config.option.help and _is_asked_for(config):
        run_of(config)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_finish(session: pytest.Session) -> None:
    config = session.config
    is_used = f"{__name__}.asking" in sys.modules and not config.pluginmanager.has_plugin("asbuilt-run")
    one_per_file = {item.path: item for item in session.items}.values()
    if is_used or any(map(_uses_plugin, session.items)) or any(map(_asks_through_package, one_per_file)):
        run_of(config).is_in_use = True
    if config.pluginmanager.has_plugin("asbuilt-run"):
        run_of(config).plan(session)


def _uses_plugin(item: pytest.Item) -> bool:
    return "asbuilt" in getattr(item, "fixturenames", ()) or any(mark.name in MARKERS for mark in item.iter_markers())


def _asks_through_package(item: pytest.Item) -> bool:
    """`import asbuilt` alone shows nothing, and `asbuilt.has` is looked up only once the test runs."""
    if not isinstance(item, pytest.Function) or "asbuilt" not in getattr(item.module, "__dict__", ()):
        return False
    return re.search(rb"\basbuilt\.(has|pick)\(", _peek(str(item.path))) is not None


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    if output := getattr(node, "workeroutput", {}).get("asbuilt"):
        run_of(node.config).hear_from_worker(output)


@pytest.fixture(name="asbuilt", scope="session")
def _asbuilt() -> Build:
    """Ask about the installed build, with `has(CONDITION)` and `pick({CONDITION: value}, default=...)`."""
    from asbuilt.pytest_plugin.asking import Build

    return Build()
