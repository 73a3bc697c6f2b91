"""Decide, before any test runs, what is expected of each."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from asbuilt.api.build_facts import BuildFacts
from asbuilt.errors import AsbuiltError
from asbuilt.pytest_plugin import MARKERS
from asbuilt.pytest_plugin.asking import parse_condition
from asbuilt.pytest_plugin.outcomes import EXPECTED
from asbuilt.pytest_plugin.patterns import Address, File, Glob, Patterns, file_at
from asbuilt.pytest_plugin.settings import Entry, shown, usage_errors
from asbuilt.pytest_plugin.sources import literal_questions, place_of_marker


def expect(item: pytest.Item, outcome: str, reason: str) -> None:
    """The first reason for an outcome stands."""
    expected = item.stash.setdefault(EXPECTED, {})
    if outcome == "skip" and outcome not in expected:
        item.add_marker(pytest.mark.skip(reason=reason))
    expected.setdefault(outcome, reason)


def apply_markers(item: pytest.Item, facts: BuildFacts) -> None:
    for mark in item.iter_markers():
        if mark.name not in MARKERS:
            continue
        try:
            words, reason = _arguments(mark)
            if facts.holds(parse_condition(words)):
                expect(item, mark.name.removesuffix("_on"), f"{reason} [{words}]")
        except AsbuiltError:
            path, line = place_of_marker(item, mark)
            with usage_errors(f"{shown(path, item.config.invocation_params.dir)}:{line}"):
                raise


def _arguments(mark: pytest.Mark) -> tuple[object, str]:
    rest = dict(mark.kwargs)
    conditions = [*mark.args, *([rest.pop("condition")] if "condition" in rest else [])]
    reason = rest.pop("reason", None)
    if len(conditions) != 1 or rest or not isinstance(reason, str) or not reason.strip():
        raise AsbuiltError(f'write it as {mark.name}("CONDITION", reason="...")')
    return conditions[0], reason


def check_questions(items: Sequence[pytest.Item], start: Path) -> None:
    for module in dict.fromkeys(item.getparent(pytest.Module) for item in items):
        # A doctest module is not always imported, and asking for its object would import it.
        if module and type(module).__name__ not in ("DoctestModule", "DoctestTextfile"):
            for words, line in literal_questions(module.obj, module.path):
                with usage_errors(f"{shown(module.path, start)}:{line}"):
                    parse_condition(words)


class Entries:
    """The entries whose conditions hold, and which tests they have met."""

    def __init__(self, entries: Sequence[Entry], facts: BuildFacts) -> None:
        self.in_force = [entry for entry in entries if _holds(entry, facts)]
        self._by_pattern: dict[str, list[int]] = {}
        for number, entry in enumerate(self.in_force):
            for pattern in entry.expectation.tests:
                self._by_pattern.setdefault(pattern, []).append(number)
        self._patterns = Patterns(self._by_pattern)
        self._collected: list[pytest.Item] = []
        self._met: set[str] = set()
        self._files: set[File] = set()
        self._partly_seen: set[File] = set()

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.append(item)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Iterator[None]:
        report = (yield).get_result()  # type: ignore[attr-defined]
        if not report.passed:
            name = collector.nodeid.partition("::")[0]
            self._partly_seen.add(file_at(collector.path, collector.config.rootpath, name))

    def apply(self, items: Sequence[pytest.Item]) -> None:
        for item in dict.fromkeys((*self._collected, *items)) if self.in_force else ():
            address = Address(item)
            patterns = list(self._patterns.selecting(address))
            self._files.add(address.file)
            self._met.update(patterns)
            for number in sorted({number for pattern in patterns for number in self._by_pattern[pattern]}):
                entry = self.in_force[number]
                expect(item, entry.expectation.outcome, f"{entry.expectation.reason} [{entry.place}]")

    def unmatched(self, config: pytest.Config) -> Iterator[str]:
        """A pattern is not to blame if its tests may be in a file that was left out, or not collected whole."""
        if config.getoption("lf", False):
            return
        narrowed = [Glob(Path(argument.partition("::")[0]).name) for argument in config.args if "::" in argument]
        cut_short = {file for file in self._files if any(glob.names_one_of([file]) for glob in narrowed)}
        doubtful, is_whole = self._partly_seen | cut_short, _is_whole_suite(config)
        for entry in self.in_force:
            for text in entry.expectation.tests:
                if text in self._met:
                    continue
                pattern = self._patterns.parsed[text]
                if isinstance(pattern, Glob) and pattern.file:
                    is_stale = not pattern.names_one_of(doubtful) and (is_whole or pattern.names_one_of(self._files))
                else:
                    is_stale = not narrowed
                if is_stale:
                    yield f"{entry.place}: '{text}' matches no collected test"


def _holds(entry: Entry, facts: BuildFacts) -> bool:
    with usage_errors(entry.place):
        return entry.expectation.when is None or facts.holds(entry.expectation.when)


def _is_whole_suite(config: pytest.Config) -> bool:
    if config.getoption("ignore") or config.getoption("ignore_glob"):
        return False
    given = {(config.invocation_params.dir / argument).resolve() for argument in config.args}
    root = config.rootpath.resolve()
    return root in given or given >= {root / path for path in config.getini("testpaths") or ["."]}
