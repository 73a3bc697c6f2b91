"""Find conditions in the text of test modules, to check them early and to name their lines."""

import ast
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import pytest

from asbuilt.pytest_plugin.asking import has, pick


def _parsed(path: Path, clue: bytes = b"") -> ast.AST:
    try:
        source = path.read_bytes()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # importing it has already warned
            return ast.parse(source if clue in source else b"")
    except (OSError, SyntaxError, ValueError):
        return ast.parse("")


def _unguarded(tree: ast.AST) -> Iterator[ast.AST]:
    """Its nodes, less the blocks that are ready for an error."""
    ahead = [tree]
    while ahead:
        yield (node := ahead.pop())
        guarded = node.body if isinstance(node, ast.Try | ast.With) and _is_guard(node) else []
        ahead += reversed([child for child in ast.iter_child_nodes(node) if child not in guarded])


def _is_guard(node: ast.Try | ast.With) -> bool:
    if isinstance(node, ast.Try):
        caught = [ast.unparse(handler.type) if handler.type else "Exception" for handler in node.handlers]
    else:
        caught = [ast.unparse(item.context_expr) for item in node.items]
    return any(re.search(r"\b(Exception|BaseException|(Asbuilt|Condition|Usage)Error)\b", text) for text in caught)


def _name(node: ast.expr) -> str | None:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else None


def literal_questions(module: ModuleType, path: Path) -> Iterator[tuple[str, int]]:
    """The conditions that are spelled out in calls of `has` and `pick`, each with its line."""
    imported = {name for name, value in vars(module).items() if value is has or value is pick}
    for call in _unguarded(_parsed(path, b"" if imported else b"asbuilt")):
        if not isinstance(call, ast.Call) or not call.args:
            continue
        function, first = call.func, call.args[0]
        if isinstance(function, ast.Attribute):
            is_ours = function.attr in ("has", "pick") and _name(function.value) == "asbuilt"
        else:
            is_ours = _name(function) in imported
        for node in (first.keys if isinstance(first, ast.Dict) else [first]) if is_ours else ():
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                yield node.value, node.lineno


def place_of_marker(item: pytest.Item, mark: pytest.Mark) -> tuple[Path, int]:
    """A mark does not know where it was written, which may be on a class, a parameter or the module."""
    file, index, _ = item.reportinfo()
    start, words = (index or 0) + 1, [*mark.args, *mark.kwargs.values()]
    for path in dict.fromkeys([Path(file), item.path]):
        scores = {}
        for call in ast.walk(_parsed(path)):
            if isinstance(call, ast.Call) and _name(call.func) == mark.name:
                arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
                literals = [node.value for node in arguments if isinstance(node, ast.Constant)]
                if all(literal in words for literal in literals):
                    scores[call.lineno] = (len(arguments) != len(words), -len(literals), abs(call.lineno - start))
        if scores:
            return path, min(scores, key=scores.__getitem__)
    return Path(file), start
