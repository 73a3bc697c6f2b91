"""A variable that never reaches the script, or an output whose script runs nothing."""

import re
from collections.abc import Iterator

from asbuilt.core.finding import Finding, Severity
from asbuilt.core.rule import Rule
from asbuilt.recipe.model import Flaw, Output, Recipe, Variant
from asbuilt.recipe.source import UNKNOWN, Script

RULE = Rule(
    "script-wiring",
    ("lint",),
    "an output's script is absent, or does not get its variables",
    """- A `script_env` entry is neither `NAME` nor `NAME=value`.
    - An output of a multi-output v1 recipe has `script:` with `env` but no `file` or `content`, or compiles and has no
      script. rattler-build falls back on `build.sh` only where there is one output.
    - A package that needs a compiler has no script for one platform. For Windows without `.ci_support`, that is a
      warning.
    - A script's `content` is empty. A script file with no commands is a warning.
    - A `.bat` file is named as the script on Linux or macOS.""",
    order=70,
)

_ENTRY = re.compile(rf"[A-Za-z_{UNKNOWN}][\w{UNKNOWN}]*(=.*)?", re.S)
_NOTHING = re.compile(r"\s*((#.*|@?rem\b.*|::.*|@?echo (on|off)|set [-+]\w+( \w+)?)\s*)?", re.I)


def check(recipe: Recipe) -> Iterator[Flaw]:
    for build in recipe.built:
        for output in build.outputs:
            findings = _judge(output, build.variant, is_listed=recipe.matrix.is_complete)
            yield from ((finding, build.variant) for finding in findings)


def _judge(output: Output, variant: Variant, *, is_listed: bool) -> Iterator[Finding]:
    for entry in output.script_env:
        if not _ENTRY.fullmatch(entry.text):
            message = f"`{entry.text}` is neither NAME nor NAME=value, so the script does not get the variable"
            yield entry.place.finding(RULE, message, "Write NAME=value, with no space before the `=`.")
    if output.idle:
        message = f"`{output.name}` runs no build script: {output.idle.text}"
        # Without .ci_support, that anyone builds for Windows is a guess.
        is_guess = not is_listed and variant.is_windows and output.idle.place == output.place
        severity = Severity.WARNING if is_guess else Severity.ERROR
        yield output.idle.place.finding(RULE, message, "Name the script to run, or skip the variant.", severity)
    for script in output.scripts:
        if script.lines or script.is_test:
            continue
        if script.language == "batch" and not variant.is_windows:
            message = f"`{output.name}` is given {script.file} on a system without cmd.exe"
            yield output.place.finding(RULE, message, "Choose the script by platform.")
        elif _is_empty(script):
            message = f"the script of `{output.name}` has no commands"
            yield script.place(1).finding(RULE, message, "Skip the variant, if that is meant.", Severity.WARNING)


def _is_empty(script: Script) -> bool:
    return script.language in ("bash", "batch") and all(_NOTHING.fullmatch(line) for line in script.rows)
