"""What the docs say about each rule. The data is gathered from them by tests/report/rules_from_docs.py."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files


@dataclass(frozen=True)
class Entry:
    """An id that means one thing in a package and another in a log has two."""

    id: str
    commands: list[str]
    # Both are Markdown.
    summary: str
    text: str
    page: str

    @property
    def plain_summary(self) -> str:
        return self.summary.replace("`", "")


@cache
def entries() -> tuple[Entry, ...]:
    return tuple(Entry(**row) for row in json.loads((files("asbuilt.report") / "data" / "rules.json").read_bytes()))


@cache
def entry_for(rule: str, command: str) -> Entry | None:
    """None for a kind of the user's own."""
    candidates = [entry for entry in entries() if entry.id == rule]
    return max(candidates, key=lambda entry: command in entry.commands, default=None)
