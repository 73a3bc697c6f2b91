"""A Jinja environment that reaches nothing outside the recipe, and cannot be kept busy for long."""

import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from jinja2 import ChainableUndefined, Template, Undefined, nodes
from jinja2.exceptions import SecurityError
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from asbuilt.recipe.model import UNKNOWN

LARGEST = 2_000_000
_MOST_STEPS = 100_000
_PADDING = ("center", "ljust", "rjust", "zfill", "expandtabs")


class TooMuchWork(Exception):
    def __str__(self) -> str:
        return "it loops too long, or makes too much text"


class Unknown(ChainableUndefined):
    """A value that only the real build knows. Whatever is made from it is unknown too."""

    __slots__ = ()

    def _itself(self, *_: Any, **__: Any) -> Any:
        self._used()
        return Unknown()

    def _no(self, *_: Any) -> bool:
        self._used()
        return False

    def _used(self) -> None:
        """Called whenever the template depends on the value."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in ("unsafe_callable", "alters_data", "jinja_pass_arg"):
            raise AttributeError(name)
        return self._itself()

    def __str__(self) -> str:
        self._used()
        return UNKNOWN

    def __iter__(self) -> Iterator[Any]:
        self._used()
        return iter(())

    def __int__(self) -> int:  # type: ignore[override]
        return int(self._no())

    def __float__(self) -> float:  # type: ignore[override]
        return float(self._no())

    def __ne__(self, other: object) -> bool:
        return not self._no()

    __hash__ = Undefined.__hash__
    __call__ = __getitem__ = __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _itself
    __mod__ = __rmod__ = __truediv__ = __floordiv__ = _itself
    __bool__ = __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = _no  # type: ignore[assignment]


def template_line(frames: Iterable[tuple[Any, int]]) -> tuple[str | None, int] | None:
    """The template and line of the first frame that belongs to one."""
    for frame, line in frames:
        if template := frame.f_globals.get("__jinja_template__"):
            return template.name, template.get_corresponding_lineno(line)
    return None


class Sandbox(SandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def __init__(self, on_undefined: Callable[[str, tuple[str | None, int] | None], None], **options: Any) -> None:
        """`on_undefined` hears of each use of an undefined name, and rendering goes on."""

        class Reported(Unknown):
            __slots__ = ()

            def _used(self) -> None:
                if self._undefined_exception is SecurityError:
                    self._fail_with_undefined_error()
                # Without a name, it is the missing `else` of an inline `if`.
                if self._undefined_name is not None:
                    name = self._undefined_message if self._undefined_obj is not _MISSING else self._undefined_name
                    on_undefined(name, template_line(traceback.walk_stack(None)))

        super().__init__(undefined=Reported, optimized=False, **options)
        self.steps = 0
        self.filters.update(_metered=self._metered, _bounded=_bounded)
        self.globals.pop("lipsum")

    def compile_metered(self, tree: nodes.Template, name: str | None = None) -> Template:
        for loop in tree.find_all(nodes.For):
            loop.iter = _filtered(loop.iter, "_metered")
        for assignment in tree.find_all(nodes.Assign):
            assignment.node = _filtered(assignment.node, "_bounded")
        tree.set_environment(self)
        return self.template_class.from_code(self, self.compile(tree, name), self.make_globals(None))

    def text_of(self, template: Template, names: dict[str, Any]) -> str:
        self.steps = 0
        parts, size = [], 0
        for part in template.generate(names):
            parts.append(part)
            size += len(part)
            if size > LARGEST:
                raise TooMuchWork
        return "".join(parts)

    def _step(self) -> None:
        self.steps += 1
        if self.steps > _MOST_STEPS:
            raise TooMuchWork

    def _metered(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self._step()
            yield item

    def call(__self, __context: Context, __obj: Any, *args: Any, **kwargs: Any) -> Any:
        __self._step()
        if getattr(__obj, "__name__", "") in _PADDING and any(isinstance(a, int) and a > LARGEST for a in args):
            raise TooMuchWork
        return _bounded(super().call(__context, __obj, *args, **kwargs))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        sizes = [len(side) if isinstance(side, str | list | tuple) else side for side in (left, right)]
        if all(isinstance(size, int) for size in sizes):
            is_arithmetic = isinstance(left, int) and isinstance(right, int)
            if operator == "**":
                too_large = sizes[0].bit_length() * sizes[1] > 4096
            else:
                too_large = abs(sizes[0] * sizes[1]) > (1 << 4096 if is_arithmetic else LARGEST)
            if too_large:
                raise TooMuchWork
        return super().call_binop(context, operator, left, right)


_MISSING = Undefined()._undefined_obj


def _bounded(value: Any) -> Any:
    if isinstance(value, str | list | tuple) and len(value) > LARGEST:
        raise TooMuchWork
    return value


def _filtered(node: nodes.Node, name: str) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)
