"""The recipe does not render, uses an undefined variable, or mixes the two formats."""

import re
from collections.abc import Iterator

from asbuilt.core.finding import Finding, Severity
from asbuilt.recipe.conda.pinning import is_build_variable
from asbuilt.recipe.conda.v1_template import EXPRESSION
from asbuilt.recipe.model import Flaw, Output, Recipe, Variant
from asbuilt.recipe.reader_rules import TEMPLATE
from asbuilt.recipe.rules.common import rendering_problems
from asbuilt.recipe.source import Place

RULE = TEMPLATE

_V0_BRACES = re.compile(r"""(?<![${])\{\{\s*(["']?\w+)(\(?)[^{}]*\}\}""")
# YAML joins a line that lacks its dash to the one before.
_TWO_SPECS = re.compile(r"^(?!.*\s-\s)[^\[]*\S\s+\S+\s+[a-z][\w.-]*\s+[<>=!]*[0-9]")
_FUNCTIONS = ("compiler", "stdlib", "pin_subpackage", "pin_compatible", "cdt", "hash", "env")


def check(recipe: Recipe) -> Iterator[Flaw]:
    for finding in _v0_syntax(recipe) if recipe.kind == "v1" else ():
        users: list[Variant | None] = [build.variant for build in recipe.built if finding.line not in build.dropped]
        yield from ((finding, variant) for variant in users or [None])
    yield from rendering_problems(recipe, RULE)
    for build in recipe.built:
        yield from ((finding, build.variant) for output in build.outputs for finding in _specs(output, recipe))
    failed = [build for build in recipe.built if not build.outputs]
    message = "the recipe does not render, so its outputs, tests and CUDA settings are not checked"
    yield from ((Place(recipe.file).unchecked(RULE, message), build.variant) for build in failed)
    if not recipe.built:
        yield Place(recipe.file).unchecked(RULE, "every variant is skipped, so no build is checked"), None
    elif recipe.matrix.is_complete:
        built = {build.variant.name for build in recipe.built}
        message = "the recipe skips variants that .ci_support lists, and they are not checked"
        for build in recipe.builds:
            if build.skipped and build.variant.is_rendered and build.variant.name not in built:
                yield build.skipped.finding(RULE, message, None, Severity.NOTE), build.variant


def _specs(output: Output, recipe: Recipe) -> Iterator[Finding]:
    for spec in (spec for specs in output.requirements.values() for spec in specs if recipe.kind == "v0"):
        if "{{" in spec.text:
            message = f"the requirement `{spec.text}` has braces that Jinja leaves, since they stand in a string"
            yield spec.place.finding(RULE, message, "Join the string and the variable with `~`.")
        elif _TWO_SPECS.search(spec.text):
            message = f"`{spec.text}` is read as one requirement"
            yield spec.place.finding(RULE, message, "Give each its own `-`, at the same indentation.")


def _v0_syntax(recipe: Recipe) -> Iterator[Finding]:
    known = {*re.findall(r"^[ \t]+(\w+):", recipe.text, re.M), *recipe.matrix.keys, *_FUNCTIONS}
    text = EXPRESSION.sub(lambda match: "\n" * match[0].count("\n"), recipe.text)
    section = ""
    for number, line in enumerate(text.split("\n"), 1):
        line, place = re.sub(r"(^|\s)#.*", "", line), Place(recipe.file, number)
        section = line.partition(":")[0] if line[:1].isalpha() else section
        # Prose may quote braces, and a script may hold another language's.
        severity = Severity.WARNING if section == "about" else Severity.ERROR
        for match in _V0_BRACES.finditer(line):
            is_spec = re.match(r"\s*(- +)?(\w+: +)?([\w.-]+ *[<>=!]*)?$", line[: match.start()])
            is_data = section in ("package", "recipe", "source") or re.match(r"\s*(string|name|version):", line)
            if (
                is_spec
                or is_data
                or (not re.search(r"\bf[\"']", line) and (match[1] in known or is_build_variable(match[1])))
            ):
                message = f"`{match[0]}` is v0 syntax, which a v1 recipe leaves as it is"
                yield place.finding(RULE, message, f"Write `${match[0]}`.", severity)
