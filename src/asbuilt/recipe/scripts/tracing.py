"""Follow each script of each variant, once for each set of values that it can tell apart."""

import ast
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from asbuilt.recipe.expressions import parse_python
from asbuilt.recipe.folder import Folder
from asbuilt.recipe.model import Call, Output, Recipe, Trace, Variant, leading_version
from asbuilt.recipe.scripts.bash_values import UNAME
from asbuilt.recipe.scripts.bash_walker import BashWalker
from asbuilt.recipe.scripts.batch_walker import BatchWalker
from asbuilt.recipe.source import RECIPE_DIR, UNKNOWN, Place, Script, Value
from asbuilt.recipe.statements import Module

_SYSTEMS = {"linux": ("linux-gnu", "Linux"), "osx": ("darwin", "Darwin")}
_RUNNERS = ("subprocess.run", "subprocess.call", "subprocess.check_call", "os.system", "pytest.main")


def add_traces(recipe: Recipe) -> None:
    in_files = _words("\n".join(script.text for script in recipe.script_files))
    words = cache(lambda text: in_files | _words(text))
    traces: dict[tuple[Script, tuple[tuple[str, Value], ...]], Trace] = {}
    for build in recipe.built:
        for output in build.outputs:
            if build.variant.is_windows != build.variant.platform.startswith("win"):
                # The system that builds such a package cannot run it, so its tests may be written for either shell.
                output.scripts = [script for script in output.scripts if not script.is_test]
            for script in output.scripts:
                environment = _environment(build.variant, output, script, words(script.text))
                key = script, tuple(environment.items())
                if key not in traces:
                    traces[key] = trace_of(script, environment, recipe.folder)
                output.traces.append(traces[key])


def traced_with(recipe: Recipe, output: Output, variant: Variant) -> Output:
    """The output as it would be if its build scripts saw another variant."""
    scripts = [script for script in output.scripts if not script.is_test]
    words = frozenset().union(*(_words(script.text) for script in (*recipe.script_files, *scripts)))
    traces = [trace_of(script, _environment(variant, output, script, words), recipe.folder) for script in scripts]
    return replace(output, traces=traces)


@lru_cache(maxsize=256)
def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text.lower()))


def _environment(variant: Variant, output: Output, script: Script, words: frozenset[str]) -> dict[str, Value]:
    given = {
        **variant.values,
        "RECIPE_DIR": RECIPE_DIR,
        "PYTHON": "python",
        "PKG_NAME": output.name,
        "PKG_VERSION": output.version,
    }
    if python := leading_version(variant.values.get("python", "")):
        given["PY_VER"] = ".".join(map(str, python[:2]))
    if system := _SYSTEMS.get(given.get("build_platform", "").partition("-")[0]):
        given["OSTYPE"], given[UNAME] = system
    if variant.platform.startswith("linux-"):
        given.setdefault("MACOSX_DEPLOYMENT_TARGET", "")
    if "build_platform" in given:
        given["CONDA_BUILD_CROSS_COMPILATION"] = "1" if given["build_platform"] != variant.platform else UNKNOWN
    environment = {name: Value(text, Place("")) for name, text in given.items() if name.lower().strip("`") in words}
    for entry in () if script.is_test else output.script_env:
        name, sign, text = entry.text.partition("=")
        environment[name] = Value(text if sign else UNKNOWN, entry.place)
    return environment


def trace_of(script: Script, environment: Mapping[str, Value], folder: Folder) -> Trace:
    try:
        if script.language == "python":
            return _walk_python(script)
        if script.language in ("bash", "batch"):
            walker = (BashWalker if script.language == "bash" else BatchWalker)(script, environment, folder)
            walker.walk(script)
            trace = walker.trace
            trace.variables = walker.variables
            trace.calls += [inner for call in trace.calls for inner in _inline_python(call)]
            return trace
    except (RecursionError, SyntaxError):
        pass
    return Trace([script], is_whole=False)


def _inline_python(call: Call) -> list[Call]:
    """The test runs in `python -c CODE`."""
    if len(call.words) < 3 or call.words[1] != "-c" or "python" not in call.words[0] or "test" not in call.words[2]:
        return []
    try:
        return _walk_python(Script("python", call.words[2], call.place.file, (call.place.line or 1,))).calls
    except SyntaxError:
        return []


def _walk_python(script: Script) -> Trace:
    trace = Trace([script])

    def observe(statement: ast.stmt, module: Module) -> None:
        for node in ast.walk(statement):
            # numpy.test() and its like hand this to pytest.
            if isinstance(node, ast.keyword) and node.arg == "extra_argv":
                words = ["pytest", *_arguments(module.value(node.value))]
                trace.calls.append(Call(tuple(words), script.place(node.lineno), False))
            if isinstance(node, ast.Call) and node.args and (name := ast.unparse(node.func)) in _RUNNERS:
                words = ["pytest"] * (name == "pytest.main") + _arguments(module.value(node.args[0]))
                is_checked = name.endswith("check_call") or any(word.arg == "check" for word in node.keywords)
                is_dropped = isinstance(statement, ast.Expr) and statement.value is node and not is_checked
                masked_by = f"the result of `{name}` is not used" if is_dropped else None
                trace.calls.append(Call(tuple(words), script.place(node.lineno), False, masked_by))

    Module({}, observe).follow(parse_python(script.text).body)
    return trace


def _arguments(value: Any) -> list[str]:
    if isinstance(value, list | tuple):
        return [item if isinstance(item, str) else UNKNOWN for item in value]
    try:
        return shlex.split(value) if isinstance(value, str) else []
    except ValueError:
        return []
