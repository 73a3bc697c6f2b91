"""A question about a target, such as `linux and cuda >= 12.3 and not mkl`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from asbuilt.target.errors import ConditionError
from asbuilt.target.model import Target
from asbuilt.target.versions import Version

if TYPE_CHECKING:
    from asbuilt.target.expressions import Expression


@dataclass(frozen=True, repr=False)
class Condition:
    _expression: "Expression"

    @classmethod
    def parse(cls, text: str) -> "Condition":
        """Read a condition, or raise `ConditionError`. Never looks at the machine."""
        from asbuilt.target.condition_parser import parse_expression

        return cls(parse_expression(text))

    def holds(self, target: Target, *, python: Version | None = None) -> bool:
        """Raises `ConditionError` if the answer hangs on a version that is not known."""
        try:
            return self._expression.holds(target, python)
        except ConditionError as error:
            raise ConditionError(f"cannot decide '{self}': {error}") from None

    @property
    def asks_host(self) -> bool:
        return self._expression.asks_host()

    def __str__(self) -> str:
        return str(self._expression)

    def __repr__(self) -> str:
        return f"Condition.parse({str(self)!r})"
