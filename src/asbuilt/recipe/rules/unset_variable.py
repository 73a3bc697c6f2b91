"""A script reads a variable that nothing sets."""

import re
from collections.abc import Iterable, Iterator

from asbuilt.core.finding import Finding, Severity
from asbuilt.core.rule import Rule
from asbuilt.recipe.conda.pinning import BUILD_VARIABLES, PINNED, is_build_variable
from asbuilt.recipe.conda.selectors import DEFAULTS
from asbuilt.recipe.model import Flaw, Recipe
from asbuilt.recipe.rules.common import judge_scripts, without_comments
from asbuilt.recipe.scripts.bash_parser import parse_bash
from asbuilt.recipe.scripts.bash_tree import Program, Word
from asbuilt.recipe.scripts.batch_parser import Block, commands_in, parse_batch
from asbuilt.recipe.source import UNKNOWN, Script
from asbuilt.recipe.spelling import misspelling_of

RULE = Rule(
    "unset-variable",
    ("lint",),
    "a script reads a variable that nothing sets",
    """No variant, script, build tool or compiler sets the variable, so it is empty, or its default is always taken.

    | the name | example | severity |
    |---|---|---|
    | nearly a variant key or one of conda's variables | `${cuda_compuiler_version:-None}`, `%LIBARY_BIN%` | error |
    | nearly one that the recipe sets | `$EXTRA_ARG` after `EXTRA_ARGS=...` | warning |
    | one that only the recipe's template has | `$version`, after `{% set version %}` or in `context` | warning |
    | any other in lower case, read by bash with no default | `$with_mpi` | warning |

    Other names are left alone, since any dependency's activation script may set them.""",
    order=62,
)

# Set by the shell, the system or a common activation script, and near enough to a build variable to pass for a slip.
_OTHERS = re.compile(
    r"(DEBUG_)?(F|FC|F77|F90|F95|FORTRAN|OBJC|OBJCXX|CUDA|NVCC|HIP|AS|AR|RC|D|R|M|GO|RUST|MAKE)FLAGS|DEBUG_\w+FLAGS"
    r"|\w+_(FOR_BUILD|FOR_TARGET|BACKUP|USED)|(C|F|CD|GO|MAN|LIB)PATH|(GIT|HG|BASH)_\w+|ARCHS|PYTHONW|CUDA_VER"
    r"|(CONDA|LUA|PERL)_(R|LUA|PERL|EXE)|(host|build|target)_(alias|cpu|os)|host_platform|(https?|no|ftp)_proxy|ac_cv_\w+"
    r"|feedstock_root|flow_run_id|remote_url|sha|PLATFORM|DATE|TIME|OS"
)
_READ = re.compile(r"\$\{?[#!]?\w+(?!\w|:?=)|%\w+(?=[%:])|!\w+(?=[!:])")
_BATCH_READ = re.compile(r"%%|([%!])([A-Za-z_]\w*)(?::[^%!\n]*)?\1|^if\s+(?:not\s+)?defined\s+(\w+)", re.I)
_OPENS = re.compile(r"(^|[;&|]|\bthen)[ \t]*(source|\.|eval)\s+(?!\"?\$\{?RECIPE_DIR)", re.M)
_ENV_SECTION = re.compile(r"^( *)(?:- )?env:.*\n(?:\1 .*\n|\n)*", re.M)
_SHORTEST = 5


def check(recipe: Recipe) -> Iterator[Flaw]:
    names = _Names(recipe)
    yield from judge_scripts(recipe, "bash", names.judge_bash)
    yield from judge_scripts(recipe, "batch", names.judge_batch)


class _Names:
    def __init__(self, recipe: Recipe) -> None:
        self._is_easyconfig = recipe.kind == "easyconfig"
        self._is_listed = recipe.matrix.is_complete
        rendered = (script for build in recipe.built for output in build.outputs for script in output.scripts)
        texts = {script.text for script in (*recipe.script_files, *rendered)}
        texts |= {entry.text for build in recipe.built for output in build.outputs for entry in output.script_env}
        # There are many ways to set a variable, so any mention that is not a read counts as one.
        self._mentioned = _mentions("\n".join([recipe.text, *texts]))
        # Any letter case counts, since cmd.exe ignores it.
        sections = (match[0] for match in _ENV_SECTION.finditer(recipe.text + "\n"))
        for_shell = _mentions("\n".join([*sections, *texts]).lower())
        self._in_template = {name for name in recipe.template_variables - for_shell if name.islower()}
        self._mentioned -= self._in_template
        self._assigned = set(re.findall(r"(?<![\w-])([A-Za-z_]\w*)\+?=", "\n".join(texts)))
        self._given = {*recipe.matrix.keys, *PINNED, *DEFAULTS, *BUILD_VARIABLES}
        # On Windows, a bash that the recipe starts gets the variant's keys in upper case.
        if any(build.variant.is_windows for build in recipe.built):
            self._mentioned |= {key.upper() for key in self._given}
        self._in_any_case = {name.lower() for name in (*self._mentioned, *self._given)}
        # `$HDF5` is as likely to come from the package as to be a slip for the key `hdf5`.
        self._likely = {name for name in self._given if "_" in name or name in BUILD_VARIABLES}

    def judge_bash(self, script: Script) -> Iterator[Finding]:
        program = parse_bash(script.text)
        if not isinstance(program, Program) or self._is_easyconfig:
            return
        is_closed = self._is_listed and not _OPENS.search(script.text)
        for name, has_default, line in _bash_reads(program.words):
            if name not in self._mentioned and name not in self._given:
                yield from self._judge(name, script, line, has_default, is_sure=is_closed and name.islower())

    def judge_batch(self, script: Script) -> Iterator[Finding]:
        block = parse_batch(script.text)
        for command in commands_in(block) if isinstance(block, Block) else ():
            for match in _BATCH_READ.finditer(command.text):
                if (name := match[2] or match[3]) and name.lower() not in self._in_any_case:
                    line = command.line + command.text.count("\n", 0, match.start())
                    yield from self._judge(name, script, line, bool(match[3]), is_sure=False)

    def _judge(self, name: str, script: Script, line: int, has_default: bool, *, is_sure: bool) -> Iterator[Finding]:
        if _OTHERS.fullmatch(name.upper() if script.language == "batch" else name):
            return
        place, message = script.place(line), f"nothing sets `{name}`"
        if name in self._in_template:
            if not has_default and not _OPENS.search(script.text):
                remedy = "Pass it in the script's environment: `script_env`, or `env` in a v1 recipe."
                yield place.finding(RULE, f"{message}: only the recipe's template has it", remedy, Severity.WARNING)
        elif len(name) >= _SHORTEST and (meant := misspelling_of(name, self._likely)):
            yield place.finding(RULE, f"{message}; did you mean `{meant}`?", "Correct the name.")
        elif has_default:
            return
        elif not is_build_variable(name) and (meant := misspelling_of(name, self._assigned)):
            yield place.finding(RULE, f"{message}; did you mean `{meant}`?", "Correct the name.", Severity.WARNING)
        elif is_sure:
            remedy = "Set it, or define the key in conda_build_config.yaml and re-render."
            yield place.finding(RULE, f"{message}, so it is empty", remedy, Severity.WARNING)


def _mentions(text: str) -> set[str]:
    return set(re.findall(r"\w+", _READ.sub(" ", without_comments(text))))


def _bash_reads(words: Iterable[Word]) -> Iterator[tuple[str, bool, int]]:
    """Each variable, whether the script allows for its being unset, and its line."""
    for word in words:
        for part in word.parts:
            name = part.text.lstrip("#").partition("[")[0]
            if part.kind == "variable" and name.isidentifier() and f"{name}{UNKNOWN}" not in word.source:
                has_default = any(re.match(r":?[-=+]", rest.source) for rest in part.rest)
                yield name, has_default, word.line + word.source.partition(name)[0].count("\n")
            yield from _bash_reads(part.rest if part.kind == "variable" else ())
