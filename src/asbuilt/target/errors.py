"""The errors of the two parsers, and how they point at a typo."""

from collections.abc import Iterable

from asbuilt.errors import AsbuiltError
from asbuilt.text import printable


class TargetError(AsbuiltError):
    """A target cannot be read, or contradicts itself."""


class ConditionError(AsbuiltError):
    """A condition cannot be read, or cannot be decided."""


class SpanError(Exception):
    """A fault in one stretch of a text. Each parser turns it into its own error."""

    def __init__(self, reason: str, start: int, end: int) -> None:
        super().__init__(reason, start, end)
        self.reason = reason
        self.start = start
        self.end = end

    def underlined(self, text: str) -> str:
        indent = len(printable(text[: self.start]))
        width = max(1, len(printable(text[self.start : self.end])))
        return f"{printable(self.reason)}\n  {printable(text)}\n  {' ' * indent}{'^' * width}"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The end of a message that names the nearest known word, or nothing if none is near."""
    from difflib import SequenceMatcher

    def nearness(candidate: str) -> float:
        # difflib scores swapped letters poorly in words as short as `mkl`.
        return 1.0 if sorted(candidate) == sorted(word) else SequenceMatcher(None, word, candidate).ratio()

    nearest = max((candidate for candidate in known if candidate != word), key=nearness, default="")
    return f"; did you mean '{nearest}'?" if nearest and nearness(nearest) >= 0.6 else ""
