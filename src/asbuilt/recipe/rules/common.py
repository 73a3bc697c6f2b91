"""What several rules need."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from asbuilt.core.finding import Finding, Severity
from asbuilt.core.rule import Rule
from asbuilt.recipe.conda.pinning import is_build_variable
from asbuilt.recipe.model import Flaw, Recipe
from asbuilt.recipe.source import Script

_COMMENT = re.compile(r"(^|(?<=\s))#.*|^[ \t]*(@?rem\b|::).*", re.I | re.M)


def rendering_problems(recipe: Recipe, rule: Rule) -> Iterator[Flaw]:
    yield from ((finding, None) for finding in (*recipe.matrix.problems, *recipe.problems) if finding.rule == rule.id)
    for build in recipe.built:
        yield from ((finding, build.variant) for finding in build.problems if finding.rule == rule.id)


def without_comments(text: str) -> str:
    return _COMMENT.sub("", text)


def judge_scripts(recipe: Recipe, language: str, judge: Callable[[Script], Iterable[Finding]]) -> Iterator[Flaw]:
    """Judge each distinct script once. In one that nothing is seen to run or install, errors are warnings."""
    for script, variants in recipe.script_users.items():
        for finding in judge(script) if script.language == language else ():
            if not variants and finding.severity is Severity.ERROR:
                finding = replace(finding, severity=Severity.WARNING)
            yield from ((finding, variant) for variant in variants or (None,))


def leftover_jinja(script: Script, rule: Rule) -> Iterator[Finding]:
    """Neither build tool renders a script that is a file of its own."""
    for number, line in enumerate(without_comments(script.text).split("\n"), 1) if not script.lines else ():
        match = re.match(r"""(?!.*\b(?:sed|echo|printf|grep)\b)[^']*?(\$?\{\{ *(\w+) *\}\})""", line)
        if match and (match[1].startswith("$") or is_build_variable(match[2])):
            message = f"`{match[1]}` is left as it is, since only the recipe is rendered, and not a script file"
            yield script.place(number).finding(rule, message, "Read an environment variable.")
