"""Read an Lmod (Lua) or Environment Modules (Tcl) file as text.

Asking `module show` would run it, and no library reads either language without doing so. Every branch counts as taken.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

_LOADS = ("load", "depends_on", "always_load", "prereq", "add")
_MAY_LOAD = ("try_load", "try_add")
_EDITS_PATH = ("prepend_path", "append_path", "setenv", "pushenv")
_RUNS_MORE = ("execute", "source_sh", "source", "dofile", "inherit", "load_any", "depends_on_any", "prereq_any")
_LONGEST_VALUE = 1 << 16
_DEEPEST = 20

# None stands for a value that only running the file would give.
_Call = tuple[str, Sequence[str | None]]


@dataclass
class ModuleFile:
    loads: list[str] = field(default_factory=list)
    may_load: list[str] = field(default_factory=list)
    # By variable, the folders that it puts in front, first first, and those that it puts behind.
    in_front: dict[str, list[str]] = field(default_factory=dict)
    behind: dict[str, list[str]] = field(default_factory=dict)
    # Whether all that it does to LD_LIBRARY_PATH is known.
    is_understood: bool = True

    def folders(self, variable: str) -> list[str]:
        return self.in_front.get(variable, []) + self.behind.get(variable, [])


def parse_module_file(source: str, path: PurePosixPath) -> ModuleFile | None:
    """None if it is no module file."""
    source = source.replace("\r\n", "\n")
    if path.suffix.lower() == ".lua":
        calls = _Lua(source, path).calls()
    elif source.startswith("#%Module"):
        calls = _tcl_calls(source, path)
    else:
        return None
    module = ModuleFile()
    for name, arguments in calls:
        if name in _EDITS_PATH and len(arguments) > 1:
            _edit(module, name, arguments[0], arguments[1:] if path.suffix.lower() != ".lua" else arguments[1:2])
        elif name in (*_LOADS, *_MAY_LOAD):
            names = [argument for argument in arguments if argument and not argument.startswith("-")]
            (module.loads if name in _LOADS else module.may_load).extend(names)
            module.is_understood &= None not in arguments
        elif name in _RUNS_MORE:
            module.is_understood = False
    return module


def _edit(module: ModuleFile, how: str, variable: str | None, values: Sequence[str | None]) -> None:
    if variable is None or (variable == "LD_LIBRARY_PATH" and None in values):
        module.is_understood = False
    folders = [
        PurePosixPath(part).as_posix() for value in values for part in (value or "").split(":") if part.startswith("/")
    ]
    if variable and folders:
        if how == "append_path":
            module.behind.setdefault(variable, []).extend(folders)
        else:
            module.in_front.setdefault(variable, [])[:0] = folders


def _joined(parts: Sequence[str | None], separator: str = "") -> str | None:
    known = [part for part in parts if part is not None]
    return separator.join(known) if len(known) == len(parts) and sum(map(len, known)) < _LONGEST_VALUE else None


_LUA_TOKEN = re.compile(
    r"""--\[(=*)\[.*?(?:\]\1\]|\Z) | --[^\n]*
    | (?P<token> \[(=*)\[.*?(?:\]\3\]|\Z) | "(?:[^"\\\n]|\\.)*"? | '(?:[^'\\\n]|\\.)*'? | \w+(?:[.:]\w+)*
    | \.\. | [=~<>]= | \S )""",
    re.VERBOSE | re.DOTALL,
)


class _Lua:
    def __init__(self, source: str, path: PurePosixPath) -> None:
        self._tokens: list[str] = [token for _, token, _ in _LUA_TOKEN.findall(source) if token] + [""] * 2
        self._at = 0
        self._variables: dict[str, str | None] = {}
        name, version = path.parent.name, path.stem
        self._functions = {"myModuleName": name, "myModuleVersion": version, "myModuleFullName": f"{name}/{version}"}

    def calls(self) -> Iterator[_Call]:
        while token := self._next():
            if token in (*_LOADS, *_MAY_LOAD, *_EDITS_PATH, *_RUNS_MORE) and self._peek() in ("(", "{"):
                yield token, self._arguments(0)
            elif self._peek() == "=":
                self._next()
                self._variables[token] = self._expression(0)

    def _peek(self) -> str:
        return self._tokens[self._at]

    def _next(self) -> str:
        token = self._peek()
        self._at += bool(token)
        return token

    def _arguments(self, depth: int) -> list[str | None]:
        self._next()
        arguments: list[str | None] = []
        while self._peek() not in (")", "}", ""):
            value = self._expression(depth + 1)
            while self._peek() not in (",", ")", "}", ""):
                self._expression(depth + 1)
                value = None
            arguments.append(value)
            self._at += self._peek() == ","
        self._next()
        return arguments

    def _expression(self, depth: int) -> str | None:
        parts = [self._term(depth)]
        while self._peek() == "..":
            self._next()
            parts.append(self._term(depth))
        return None if self._peek() in ("or", "and") else _joined(parts)

    def _term(self, depth: int) -> str | None:
        if self._peek() in ("(", "{") and depth < _DEEPEST:
            return _joined(self._arguments(depth))
        token = self._next()
        if token.startswith(("'", '"')):
            return token[1:-1]
        if token.startswith("[") and len(token) > 1:
            return token.strip("[=]")
        if self._peek() != "(" or depth >= _DEEPEST:
            return self._variables.get(token)
        arguments = self._arguments(depth)
        return _joined(arguments, "/") if token == "pathJoin" else self._functions.get(token)


_TCL_COMMAND = re.compile(r"(?:^|[{;])[ \t]*(?:module[ \t]+)?([a-z][a-z-]*)[ \t]+([^\n;]*)", re.MULTILINE)
_TCL_WORD = re.compile(r'"([^"]*)"|\{([^{}]*)\}|((?:\$\{\w+\}|\[[^][]*\]|[^\s{}])+)')
_TCL_PROSE = re.compile(r"^[ \t]*(?:#.*|(proc[ \t]+ModulesHelp[ \t]*\{[ \t]*\}|module-whatis)[ \t]*\{)", re.MULTILINE)
_TCL_SUBSTITUTION = re.compile(r"(\[[^][]*\]|\$\{\w+\}|\$[\w:]+(?:\([^()]*\))?)")


def _tcl_calls(source: str, path: PurePosixPath) -> Iterator[_Call]:
    variables: dict[str, str | None] = {"[module-info name]": f"{path.parent.name}/{path.name}"}
    source, at = _without_prose(source.replace("\\\n", " ")), 0
    while command := _TCL_COMMAND.search(source, at):
        name, at = command[1].replace("-", "_"), command.start(2)
        if name not in ("set", "use", *_LOADS, *_MAY_LOAD, *_EDITS_PATH, *_RUNS_MORE):
            continue
        words, at = _tcl_words(command[2], variables), command.end()
        while words and (option := words[0]) and option.startswith("-"):
            words = words[2 if option in ("-d", "--delim") else 1 :]
        if name == "set" and words and words[0]:
            variables[words[0]] = words[1] if len(words) == 2 else None
        elif name == "use":
            yield "prepend_path", ["MODULEPATH", *words]
        else:
            yield name, words


def _without_prose(source: str) -> str:
    """Help texts say `module load` too."""
    kept, at = [], 0
    while prose := _TCL_PROSE.search(source, at):
        kept.append(source[at : prose.start()])
        at, depth = prose.end(), int(bool(prose[1]))
        for brace in re.compile(r"\\.|[{}]").finditer(source, at) if depth else ():
            at, depth = brace.end(), depth + {"{": 1, "}": -1}.get(brace[0], 0)
            if not depth:
                break
    return "".join([*kept, source[at:]])


def _tcl_words(text: str, variables: dict[str, str | None]) -> list[str | None]:
    def value_of(part: str) -> str | None:
        if part.startswith("[file join "):
            return _joined(_tcl_words(part[11:-1], variables), "/")
        if part.startswith("$"):
            return variables.get(part.strip("${}"))
        return variables.get(part) if "[" in part else part

    return [
        braced or _joined([value_of(part) for part in _TCL_SUBSTITUTION.split(quoted or bare)])
        for quoted, braced, bare in _TCL_WORD.findall(text[:_LONGEST_VALUE])
    ]
