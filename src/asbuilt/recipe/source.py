"""A recipe's text, with the places where it was written."""

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from asbuilt.core.finding import Finding, Severity
from asbuilt.core.rule import Rule

# Private-use characters stand in rendered text for what only the real build knows.
UNKNOWN = "\ue000"
RECIPE_DIR = "\ue001"
HASH_DIGIT = "\ue002"
HASH = HASH_DIGIT * 7


def shown(text: str) -> str:
    return text.replace(UNKNOWN, "...").replace(RECIPE_DIR, "$RECIPE_DIR").replace(HASH, "<hash>")


@dataclass(eq=False)
class ParseError(Exception):
    reason: str
    line: int


class Place(NamedTuple):
    file: str
    line: int | None = None

    def finding(
        self, rule: Rule, message: str, remedy: str | None = None, severity: Severity = Severity.ERROR, **fields: str
    ) -> Finding:
        return rule.finding(severity, shown(message), [self.file], line=self.line, remedy=remedy, **fields)

    def unchecked(self, rule: Rule, message: str, remedy: str | None = None) -> Finding:
        return self.finding(rule, message, remedy, Severity.UNCHECKED)


class Value(NamedTuple):
    text: str
    place: Place


@dataclass(frozen=True)
class Script:
    language: str  # "bash", "batch", "python" or "other"
    text: str
    file: str
    # For a script written inside a recipe, the source line of each of its lines.
    lines: tuple[int, ...] = ()
    is_test: bool = False
    # Whatever runs it stops at the first command that fails.
    stops_on_error: bool = True

    @cached_property
    def rows(self) -> list[str]:
        return self.text.split("\n")

    def place(self, line: int) -> Place:
        return Place(self.file, self.lines[min(line, len(self.lines)) - 1] if self.lines else line)


class Cursor:
    """A parser's position in a text."""

    def __init__(self, text: str) -> None:
        self.text, self.position = text, 0
        self._line_starts = [0, *(match.end() for match in re.finditer("\n", text))]

    @property
    def line(self) -> int:
        return bisect_right(self._line_starts, self.position)

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self.text, self.position):
            self.position = match.end()
        return match
