"""A .bat script that does not parse, or reads a variable before cmd.exe has set it."""

import re
from collections.abc import Collection, Generator, Iterator
from functools import partial

from asbuilt.core.finding import Finding, Severity
from asbuilt.core.rule import Rule
from asbuilt.recipe.conda.pinning import OPTION_LISTS, is_build_variable
from asbuilt.recipe.model import Call, Flaw, Recipe
from asbuilt.recipe.rules.common import judge_scripts, leftover_jinja
from asbuilt.recipe.runners import name_of_test
from asbuilt.recipe.scripts.batch_parser import (
    Block,
    Command,
    For,
    If,
    Statement,
    commands_in,
    parse_batch,
    statements_in,
)
from asbuilt.recipe.scripts.batch_walker import SET
from asbuilt.recipe.source import Script

RULE = Rule(
    "batch",
    ("lint",),
    "a batch file has a mistake",
    """cmd.exe fills in each `%NAME%` of a bracketed block before it runs any of it, so a block that sets a variable
    and then reads it gets the old value. Write `!NAME!`, after `setlocal EnableDelayedExpansion`.

    `%ERRORLEVEL%` is such a variable: after a command in the same block, write `if errorlevel 1`. That is an error
    where the command is a test, and otherwise a warning.

    | also | example |
    |---|---|
    | a syntax error | a block that is never closed; `else` on a line of its own; `if errorlevel neq 0` |
    | a line that is not continued | a missing `^`, anything after it, or bash's `\\` |
    | a line that is continued by mistake | a `^` before `if errorlevel 1` or a comment |
    | a variable with one `%` | `%CC -O3` |
    | quotes that stay in the value (a warning) | `set CMAKE_ARGS="%CMAKE_ARGS% -DX=1"` |
    | a space before `=` | `set NAME = value` |
    | another language's words | `export`, `NAME=value`, `$PYTHON`, `{{ PYTHON }}`; `a $PREFIX` (a warning) |
    | `!NAME!` without delayed expansion (a warning) | |
    | a batch file run without `call` (a warning) | `%RECIPE_DIR%\\common.bat`, which never returns |

    In a file that nothing is seen to run or install, errors are warnings.""",
    order=60,
)

_READ = re.compile(r"%%|%(\w+)(?::[^%\n]*)?%")
# Whole reads are matched first, so that what is left has only one of its two signs.
_HALF_READ = re.compile(r"%%~?\w?|%[\w()]+(?::[^%\n]*)?%|%~?\w?[0-9*]|%([A-Za-z_]\w*)|(?<![\w!])([A-Z_]+)%(?!\w+[%:])")
_CANNOT_FAIL = re.compile(r"(echo|set|setlocal|endlocal|popd|type|goto|exit)\b|$", re.I)
_OPTION = re.compile(rf"--?[A-Za-z]|/D\s*\w+=|[%!]({'|'.join(OPTION_LISTS)})[%!]")
_FOR_OPTION = re.compile(r"useback\w*|(tokens|skip)=\S+|eol=.?|delims=\S*", re.I)
_DELAYED = re.compile(r"!(\w+)(?::[^!\n]*)?!")
_BASH_VARIABLE = re.compile(r"\$\{?([A-Z][A-Z_]+)\b\}?")
# What follows these is another program's to fill in, or to show.
_EXPANDS_ITSELF = re.compile(r"\b(bash|sh|sed|awk|perl|echo|powershell|pwsh)\b|\bpython\b\S*\s+-c\s|\bmake\b.*=", re.I)


def check(recipe: Recipe) -> Iterator[Flaw]:
    # Delayed expansion carries over into the scripts that one calls.
    inherits = {
        script.file
        for build in recipe.built
        for trace in build.traces
        for index, script in enumerate(trace.scripts)
        if any(_enables_delay(caller) for caller in trace.scripts[:index])
    }
    yield from judge_scripts(recipe, "batch", partial(_judge, inherits, recipe.matrix.keys))


def _enables_delay(script: Script) -> bool:
    return bool(re.search(r"^[^:\n]*setlocal.*enabledelayedexpansion", script.text, re.I | re.M))


def _judge(inherits: set[str], keys: Collection[str], script: Script) -> Iterator[Finding]:
    block = parse_batch(script.text)
    if not isinstance(block, Block):
        yield script.place(block.line).finding(RULE, f"syntax error: {block.reason}")
        return
    for statement in block.body:
        yield from _stale_reads(statement, set(), script)
        stale = list(_stale_status(statement, None, script))
        # One warning makes the point for its block.
        yield from [finding for finding in stale if finding.severity is Severity.ERROR] or stale[:1]
    yield from leftover_jinja(script, RULE)
    yield from _slips_in_structure(block, script)
    commands = list(commands_in(block))
    assigned = {name for command in commands if (name := _assigned(command))}
    is_delayed = script.file in inherits or _enables_delay(script)
    known = assigned | {key.upper() for key in keys} | {"ERRORLEVEL"}
    for previous, command in zip([None, *commands], commands, strict=False):
        yield from _slips(command, previous, known, script)
        place, first = script.place(command.line), command.text.partition(" ")[0]
        for name in () if is_delayed else _DELAYED.findall(command.text):
            if name.upper() in assigned or name.upper() == "ERRORLEVEL" or is_build_variable(name):
                message = f"`!{name}!` stays plain text, because delayed expansion is off"
                remedy = "Start the script with `setlocal EnableDelayedExpansion`."
                yield place.finding(RULE, message, remedy, Severity.WARNING)
        if first in ("export", "fi", "then", "elif", "source", "unset"):
            yield place.finding(RULE, f"`{first}` is a word of bash, not of cmd.exe")
        elif first.startswith(")"):
            yield place.finding(RULE, "this `)` closes no block", "Look for an earlier `)`.", Severity.WARNING)
        elif assignment := re.match(r"(?!(?:path|prompt|echo|rem|title)=)([A-Z_]\w*)=", first, re.I):
            message = f"`{assignment[0]}` is bash's syntax; cmd.exe runs a command named {assignment[1]}"
            yield place.finding(RULE, message, f'Write set "{assignment[0]}..." on a line of its own.')
        elif not first.startswith("#"):
            for match in _BASH_VARIABLE.finditer(command.text):
                if is_build_variable(match[1]) and not _EXPANDS_ITSELF.search(command.text[: match.start()]):
                    message = f"`{match[0]}` is bash's syntax, which cmd.exe takes as plain text"
                    severity = Severity.WARNING if match.start() > 1 else Severity.ERROR
                    yield place.finding(RULE, message, f"Write `%{match[1]}%`.", severity)


def _slips(command: Command, previous: Command | None, known: Collection[str], script: Script) -> Iterator[Finding]:
    rows = command.text.split("\n")
    source = script.rows[command.line + len(rows) - 2]
    place, last = script.place(command.line), script.place(command.line + len(rows) - 1)
    if _OPTION.match(command.text) and not (previous and _OPTION.match(previous.text)):
        message = f"the option `{command.text.split()[0]}` is run as a command"
        yield place.finding(RULE, message, "End the line before with `^`, and put nothing after that.")
    elif re.search(r"(?<!\^)\^[ \t]+$", source) and rows[-1].endswith("^"):
        yield last.finding(RULE, "a space follows this `^`, so the line is not continued", "Remove the space.")
    elif re.search(r"\s\^\w$", rows[-1]):
        yield last.finding(RULE, f"`{rows[-1][-1]}` follows this `^`, so the line is not continued", "Remove it.")
    elif re.search(r"\s\\$", rows[-1]) and not re.match(r"echo|cd|set|pushd", command.text, re.I):
        yield last.finding(RULE, "cmd.exe does not continue a line after a backslash", "Write `^`.")
    for number, row in enumerate(rows, command.line):
        if number > command.line and re.match(r"\s*(if\s+(not\s+)?[%!]?errorlevel|@?rem\s|::)", row, re.I):
            message = "the `^` before this line makes it part of the command above"
            yield script.place(number).finding(RULE, message, "Remove the `^`, or move the line.")
        for match in _HALF_READ.finditer(row):
            name = match[1] or match[2]
            if name and (name.upper() in known or is_build_variable(name)) and len(name) > 1:
                message = f"`{match[0]}` lacks a `%`, so it does not read the variable"
                yield script.place(number).finding(RULE, message, f"Write `%{name}%`.")
    if (spaced := re.match(r'set\s+"?(\w+) +=', command.text, re.I)) and f"%{spaced[1]} %" not in script.text:
        message = f"this sets `{spaced[1]} `, with the space in its name, and not `{spaced[1]}`"
        yield place.finding(RULE, message, "Write NAME=value.")
    if (grown := re.fullmatch(r'set\s+(\w+)="%\1% [^"]*"', command.text, re.I)) and is_build_variable(grown[1]):
        message = f"the quotes become part of `{grown[1]}`, which makes one argument of it all"
        yield place.finding(RULE, message, f'Write set "{grown[1]}=...".', Severity.WARNING)
    options = re.match(r'for\s*/f\s+"([^"]*)"\s+%', command.text, re.I)
    if options and (unknown := _FOR_OPTION.sub("", options[1]).strip()) and not re.search("[%!]", unknown):
        yield place.finding(RULE, f"syntax error: `for /f` has no option `{unknown}`")


def _slips_in_structure(block: Block, script: Script) -> Iterator[Finding]:
    for statement in statements_in(block):
        if isinstance(statement, If) and statement.operator == "errorlevel" and statement.operands[0].isalpha():
            message = f"syntax error: `if errorlevel` needs a number, not `{statement.operands[0]}`"
            yield script.place(statement.head.line).finding(RULE, message, "Write `if %ERRORLEVEL% neq 0`.")
        elif (
            isinstance(statement, If)
            and isinstance(statement.then, Command)
            and re.fullmatch(r'"[^"]*', statement.then.text)
        ):
            yield script.place(statement.head.line).finding(RULE, "a quote in this `if` has no partner")
    commands = [one for one in commands_in(block) if not re.search(r"errorlevel|^exit\b", one.text, re.I)]
    for command in commands[:-1]:
        if re.match(r"""("[^"]*|[^\s"]*)\.(bat|cmd)"?(\s|$)""", command.text, re.I) and command in block.body:
            message = "a batch file that is run without `call` never returns, so the lines after this do not run"
            yield script.place(command.line).finding(RULE, message, "Put `call` in front.", Severity.WARNING)


def _stale_status(
    statement: Statement | None, last: Command | None, script: Script
) -> Generator[Finding, None, Command | None]:
    """`last` is the latest command of the block that may have failed. Returns the one after the statement."""
    head = statement.head if isinstance(statement, If) else statement
    if isinstance(head, Command) and "%errorlevel%" in head.text.lower():
        if last and not re.match("echo", head.text, re.I):
            words = tuple(re.sub("(?i)%PYTHON%", "python", last.text).replace('"', "").split())
            is_test = name_of_test(Call(words, script.place(last.line)), in_tests=False)
            message = f"`%ERRORLEVEL%` is filled in before `{words[0]}` runs, so a failure of that goes unseen"
            remedy = "Write `if errorlevel 1 exit 1`, or `|| exit 1`."
            severity = Severity.ERROR if is_test else Severity.WARNING
            yield script.place(head.line).finding(RULE, message, remedy, severity)
        # Its branches handle a failure from before the block, and may well pass that on.
        return None
    if isinstance(statement, If):
        if "errorlevel" in statement.head.text.lower() and not last:
            return None
        one = yield from _stale_status(statement.then, last, script)
        return (yield from _stale_status(statement.otherwise, last, script)) or one
    if isinstance(statement, Command):
        return last if _CANNOT_FAIL.match(statement.text) else statement
    if isinstance(statement, For):
        return (yield from _stale_status(statement.body, last, script))
    for child in (
        statement.body if isinstance(statement, Block) else [link for _, link in statement.links] if statement else ()
    ):
        last = yield from _stale_status(child, last, script)
    return last


def _assigned(command: Command) -> str | None:
    match = SET.fullmatch(command.text)
    return match[3].upper() if match else None


def _stale_reads(statement: Statement | None, changed: set[str], script: Script) -> Iterator[Finding]:
    """cmd.exe fills in every %NAME% of a block before it runs any of it. `changed` is what the block has set so far."""
    if isinstance(statement, Command):
        # An old value that is only printed misleads, but harms no build.
        is_printed = re.fullmatch(r"\s*@?echo\b[^>|]*", script.rows[statement.line - 1], re.I)
        severity = Severity.WARNING if is_printed else Severity.ERROR
        for name in dict.fromkeys(filter(None, _READ.findall(statement.text))):
            if name.upper() in changed:
                message = f"`%{name}%` is read in the block that sets it, so it has its value from before the block"
                remedy = f"Write `!{name}!`, with `setlocal EnableDelayedExpansion`."
                yield script.place(statement.line).finding(RULE, message, remedy, severity)
        changed.update(filter(None, [_assigned(statement)]))
    elif isinstance(statement, If):
        yield from _stale_reads(statement.head, changed, script)
        otherwise = set(changed)
        yield from _stale_reads(statement.then, changed, script)
        yield from _stale_reads(statement.otherwise, otherwise, script)
        changed |= otherwise
    elif isinstance(statement, For):
        yield from _stale_reads(statement.head, changed, script)
        changed.update(filter(None, map(_assigned, commands_in(statement.body))))
        yield from _stale_reads(statement.body, changed, script)
    elif statement is not None:
        for child in statement.body if isinstance(statement, Block) else [link for _, link in statement.links]:
            yield from _stale_reads(child, changed, script)
