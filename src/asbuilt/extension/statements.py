"""Preprocess a header with pcpp, and cut it into declarations that pycparser can take one at a time.

No `#include` is followed and no compiler is asked, so the result is the same on every machine.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pcpp import Action, OutputDirective, Preprocessor

from asbuilt.errors import InputError
from asbuilt.target import Target

_PLATFORM_MACROS = {
    "linux": ("__linux__", "__unix__"),
    "macos": ("__APPLE__",),
    "windows": ("_WIN32", "_WIN64"),
    "x86_64": ("__x86_64__",),
    "aarch64": ("__aarch64__",),
    "ppc64le": ("__powerpc64__",),
}
# Words that say nothing about how a function is called.
_NOISE = ("__restrict", "__restrict__", "__extension__", "__cdecl", "__host__", "noexcept", "_Nonnull", "_Nullable")
_WITH_ARGUMENTS = ("__attribute__", "__declspec", "_Pragma", "__pragma")
_BUILT_IN = (
    "__STDC__ 1",
    "__STDC_VERSION__ 199901L",
    "__has_include(...) 0",
    "__inline inline",
    "__inline__ inline",
    # Halide pastes its whole runtime header after the pipeline.
    "HALIDE_HALIDERUNTIME_H",
    *_NOISE,
    *(f"{name}(...)" for name in _WITH_ARGUMENTS),
)
_MOST_EXPANSIONS = 200_000
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True)
class Statement:
    words: tuple[str, ...]
    line: int
    scope: tuple[str, ...]


class _Preprocessor(Preprocessor):  # type: ignore[misc]
    def __init__(self, source: str) -> None:
        super().__init__()
        self._source = source
        self._expansions = 0
        self.auto_pragma_once_enabled = False

    def on_error(self, file: str, line: int, message: str) -> None:
        raise InputError(f"{self._source}:{line}", " ".join(message.split()))

    def on_directive_handle(self, directive: Any, tokens: Any, passes: bool, preceding: Any) -> Any:
        if directive.value in ("include", "include_next", "import", "pragma", "warning", "line"):
            if "complex.h" in "".join(token.value for token in tokens):
                self.define("complex _Complex")
            raise OutputDirective(Action.IgnoreAndRemove)
        return super().on_directive_handle(directive, tokens, passes, preceding)

    def on_directive_unknown(self, directive: Any, tokens: Any, passes: bool, preceding: Any) -> None:
        said = f"#{directive.value} {''.join(token.value for token in tokens).strip()}"
        self.on_error("", directive.lineno, f"the preprocessor stops at `{said.strip()}`")

    def on_unknown_macro_function_in_expr(self, name: str) -> Any:
        return lambda _: 0

    def expand_macros(self, tokens: Any, *arguments: Any, **options: Any) -> Any:
        self._expansions += len(tokens)
        if self._expansions > _MOST_EXPANSIONS:
            raise InputError(self._source, "it is too long once its macros are expanded")
        return super().expand_macros(tokens, *arguments, **options)


def statements(text: str, source: str, target: Target, defines: Sequence[str]) -> Iterator[Statement]:
    """Declarations without their `;`. Function definitions are left out."""
    words = _preprocess(text, source, target, defines)
    scopes: list[tuple[str, ...]] = []
    pending: list[str] = []
    line = position = 0
    while position < len(words):
        word, at = words[position]
        line = line if pending else at
        end = _group_end(words, position, source) if word in _CLOSERS else position + 1
        group = [word for word, _ in words[position:end]]
        if word == "{" and (pending[:1] == ["namespace"] or pending == ["extern", '"C"']):
            scopes.append(tuple(filter(str.isidentifier, pending[1:])))
            pending, end = [], position + 1
        elif word == "{" and pending[-1:] == [")"]:
            pending = []
        elif word == "}" and scopes and not pending:
            scopes.pop()
        elif word == ";":
            if pending:
                said = tuple(word for word in pending if word != '"C"')
                yield Statement(said, line, tuple(name for scope in scopes for name in scope))
            pending = []
        elif group[:2] != ["[", "["]:
            pending += group
        position = end
    if pending:
        raise InputError(f"{source}:{line}", f"this is no C declaration, or lacks its `;`: {' '.join(pending)[:60]}")


def _group_end(words: list[tuple[str, int]], start: int, source: str) -> int:
    opener, line = words[start]
    depth = 0
    for position in range(start, len(words)):
        depth += (words[position][0] == opener) - (words[position][0] == _CLOSERS[opener])
        if not depth:
            return position + 1
    raise InputError(f"{source}:{line}", f"this `{opener}` is never closed")


def _preprocess(text: str, source: str, target: Target, defines: Sequence[str]) -> list[tuple[str, int]]:
    preprocessor = _Preprocessor(source)
    platform = [f"{name} 1" for key in (target.os, target.arch) for name in _PLATFORM_MACROS.get(key or "", ())]
    given = [define.replace("=", " ", 1) if "=" in define else f"{define} 1" for define in defines]
    try:
        for macro in (*_BUILT_IN, *platform, *given):
            preprocessor.define(macro)
        # Text pasted from a terminal or a web page brings colour codes, and spaces that are not ASCII's.
        plain = re.sub(r"\x1b\[[0-9;]*[mK]", "", text)
        preprocessor.parse(re.sub(r"[^\S\n]|[\u200b\ufeff\x1a]", " ", plain) + "\n")
        tokens = list(iter(preprocessor.token, None))
    except InputError:
        raise
    except Exception as error:  # pcpp meets a malformed directive with whatever Python raises
        raise InputError(source, f"it cannot be preprocessed: a directive or macro is malformed ({error})") from None
    skipped = (*preprocessor.t_WS, *preprocessor.t_COMMENT)
    return [(token.value, token.lineno) for token in tokens if token.type not in skipped and token.value.strip()]
