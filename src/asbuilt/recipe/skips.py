"""The tests that a recipe's pytest commands leave out, each with the condition and comment that it was written with."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from asbuilt.finding import Finding
from asbuilt.recipe.keywords import Rejected, Term, parse_keywords
from asbuilt.recipe.model import UNKNOWN, Place, Recipe
from asbuilt.recipe.selections import Selection, literals, pieces, selections, source_text
from asbuilt.recipe.skip_conditions import Untranslatable, condition_for
from asbuilt.target import Condition

_RULE = "pytest-selection"
_INLINE_IF = re.compile(r"""\{\{\s*(?:"[^"]*"|'[^']*')\s+if\s+(.+?)(?:\s+else\s+(?:""|''))?\s*\}\}""")
_COMMENT = re.compile(r"""\s*(?:- +["']?)?(?:#+|\{#|@?(?i:rem)\b|::)\s*(.*?)\s*(?:#\})?""")
_CONTINUES = re.compile(r"""\s*(-? *(if|then|else):|\{%-?\s*(if|elif|else|endif)\b)|.*(\bor\b|\bnot\b|deselect)""")


@dataclass(frozen=True)
class Skip:
    # A -k expression, or else a test id from --deselect.
    tests: str
    is_keyword: bool
    when: Condition | None
    reason: str


@dataclass(frozen=True)
class _Written:
    tests: str
    is_keyword: bool
    places: tuple[Place, ...]


def read_skips(recipe: Recipe) -> tuple[list[Skip], list[Finding]]:
    """The skips in source order, and what could not be made into one."""
    users: dict[_Written, set[int]] = {}
    problems: list[Finding] = [p for build in recipe.built if not build.outputs for p in build.problems]
    testers: dict[str, set[int]] = {}
    for index, build in enumerate(recipe.built):
        for selection in selections(build):
            testers.setdefault(selection.place.file, set()).add(index)
            try:
                terms = list(_left_out(selection))
            except Untranslatable as error:
                problems.append(selection.place.unchecked(_RULE, str(error)))
                continue
            sources = pieces(recipe, build, selection) if terms else []
            for term in terms:
                places = [piece.place for piece in sources if piece.start < term.end and term.start < piece.end]
                written = _Written(
                    str(term), selection.option == "-k", tuple(dict.fromkeys(places or [selection.place]))
                )
                users.setdefault(written, set()).add(index)
    skips = []
    for written in sorted([*users, *(_never_selected(recipe) if users else ())], key=_order):
        first = written.places[0]
        try:
            when = condition_for(tuple(guard for place in written.places for guard in _guards(recipe, place)))
            if (
                when is None
                and users.get(written, set()) < testers.get(first.file, set())
                and first.file != recipe.file
            ):
                raise Untranslatable("a branch of the script")
            skips.append(Skip(written.tests, written.is_keyword, when, _reason(recipe, first)))
        except Untranslatable as error:
            problems.append(first.unchecked(_RULE, f"`{written.tests}` is left out: no condition can say `{error}`"))
    return list(dict.fromkeys(skips)), list(dict.fromkeys(problems))


def _order(written: _Written) -> tuple[str, int]:
    return written.places[0].file, written.places[0].line or 0


def _left_out(selection: Selection) -> Iterator[Term]:
    option, expression = selection.option, selection.expression
    if UNKNOWN in expression:
        raise Untranslatable(f"part of the {option} argument is known only when the test runs")
    if option == "--deselect":
        yield Term(expression, 0, len(expression))
        return
    parsed = parse_keywords(expression)
    if isinstance(parsed, Rejected):
        raise Untranslatable(f"pytest rejects the {option} expression: {parsed.reason}")
    if parsed and option == "-m":
        raise Untranslatable(f"keep `-m '{expression}'` on the command line: it selects by marker")
    for term in _split(parsed, "and") if parsed else ():
        if term.word != "not" or not term.operands:
            raise Untranslatable(f"keep `-k '{term}'` on the command line: it chooses tests to run")
        yield from _split(term.operands[0], "or")


def _split(term: Term, operator: str) -> Iterator[Term]:
    if term.word != operator:
        yield term
    for operand in term.operands if term.word == operator else ():
        yield from _split(operand, operator)


def _never_selected(recipe: Recipe) -> Iterator[_Written]:
    """Lines of the list that are for a platform which is not in the matrix now."""
    dropped = frozenset.intersection(*(build.dropped for build in recipe.built))
    for number, text in literals(recipe.text):
        parsed = parse_keywords(text[3:]) if number in dropped and text.startswith("or ") else None
        for term in _split(parsed, "or") if isinstance(parsed, Term) else ():
            yield _Written(str(term), True, (Place(recipe.file, number),))


def _guards(recipe: Recipe, place: Place) -> tuple[str, ...]:
    if place.file != recipe.file or place.line is None:
        return ()
    return (*recipe.guards.get(place.line, ()), *_INLINE_IF.findall(recipe.text.split("\n")[place.line - 1]))


def _reason(recipe: Recipe, place: Place) -> str:
    """The comment at the end of the line, or else the nearest one above it in the same list."""
    lines = source_text(recipe, place.file).split("\n")[: place.line or 1]
    if trailing := re.search(r"\s#\s*(?:\[[^\]]*\]\s*#?\s*)?([^\[\s].*?)\s*(?:#?\s*\[[^\]]*\])?$", lines[-1]):
        return trailing[1]
    comments: list[str] = []
    for line in reversed(lines[:-1]):
        if comment := _COMMENT.fullmatch(line):
            comments.insert(0, comment[1])
        elif comments or not _CONTINUES.match(line):
            break
    return " ".join(filter(None, comments)) or f"skipped in {place.file}"
