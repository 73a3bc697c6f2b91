"""The tests that a recipe's pytest commands leave out, each with the condition and comment that it was written with."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

from asbuilt.config import Expectation
from asbuilt.config.expectations import KEYWORD_PREFIX, PLACEHOLDER, chosen_by, left_out_by
from asbuilt.config.keywords import Term, parse_keywords
from asbuilt.core.finding import Finding
from asbuilt.recipe.model import Recipe
from asbuilt.recipe.rules.pytest_selection import RULE
from asbuilt.recipe.selections import Selection, literals, pieces, pytest_arguments, selections
from asbuilt.recipe.skip_conditions import Untranslatable, condition_for
from asbuilt.recipe.source import UNKNOWN, Place
from asbuilt.target import Condition
from asbuilt.target.errors import SpanError

_STRING = r"""("[^"]*"|'[^']*')"""
_INLINE_IF = re.compile(rf"\{{\{{\s*{_STRING}\s+if\s+(.+?)(?:\s+else\s+{_STRING})?\s*\}}\}}")
_ADDS_TO = re.compile(r"\b(\w+)\.(?:append|extend)\(|\bset\s+(\w+)\s*=\s*\2\b")
_ARGUMENT = re.compile(r"""\bpytest\b.*?\s-k[ =]*(["'])(.*?)\1""")
_COMMENT = re.compile(r"""\s*(?:- +["']?)?(?:#+|\{#|@?(?i:rem)\b|::)\s*(.*?)\s*(?:#\})?""")
_CONTINUES = re.compile(r"""\s*(-? *(if|then|else):|\{%-?\s*(if|elif|else|endif)\b)|.*(\bor\b|\bnot\b|deselect)""")


@dataclass(frozen=True)
class _Written:
    tests: str
    is_keyword: bool
    places: tuple[Place, ...]

    @property
    def pattern(self) -> str:
        """--deselect leaves out every test whose id starts so."""
        prefix = self.tests.replace("\\", "/").removeprefix("./")
        return KEYWORD_PREFIX + self.tests if self.is_keyword else f"{prefix}*"


def read_skips(recipe: Recipe) -> tuple[list[Expectation], list[Finding]]:
    """The skips in source order, and what could not be made into one."""
    users: dict[_Written, set[int]] = {}
    problems: list[Finding] = recipe.unrendered
    commands: dict[_Written, set[Place]] = {}
    testers: dict[str, set[int]] = {}
    for index, build in enumerate(recipe.built):
        for selection in selections(build):
            testers.setdefault(selection.place.file, set()).add(index)
            try:
                terms = list(_left_out(selection))
            except Untranslatable as error:
                problems.append(selection.place.unchecked(RULE, str(error)))
                continue
            sources = pieces(recipe, build, selection) if terms else []
            for term in terms:
                places = [piece.place for piece in sources if piece.start < term.end and term.start < piece.end]
                written = _Written(
                    str(term), selection.option == "-k", tuple(dict.fromkeys(places or [selection.place]))
                )
                users.setdefault(written, set()).add(index)
                commands.setdefault(written, set()).add(selection.place)
    skips = []
    for written in sorted([*users, *_never_selected(recipe, users)], key=_order):
        first = written.places[0]
        if written.tests == PLACEHOLDER:
            continue
        try:
            when = _condition(recipe, written, commands.get(written, set()), users.get(written, set()))
            if (
                when is None
                and users.get(written, set()) < testers.get(first.file, set())
                and first.file != recipe.file
            ):
                raise Untranslatable("a branch of the script")
            skips.append(Expectation((written.pattern,), "skip", _reason(recipe, first), when))
        except Untranslatable as error:
            problems.append(first.unchecked(RULE, f"`{written.tests}` is left out: no condition can say `{error}`"))
    return list(dict.fromkeys(skips)), list(dict.fromkeys(problems))


def _condition(recipe: Recipe, written: _Written, commands: set[Place], users: set[int]) -> Condition | None:
    """The guards of its own lines, and that of its command if other variants run pytest without it."""
    guards = tuple(guard for place in written.places for guard in _guards(recipe, place, written.tests))
    others = [build for index, build in enumerate(recipe.built) if index not in users]
    if len(commands) == 1 and any(
        pytest_arguments(call) is not None
        for build in others
        if not any(place.line in build.dropped for place in written.places)
        for trace in build.traces
        for call in trace.calls
    ):
        with suppress(Untranslatable):
            return condition_for((*guards, *_guards(recipe, next(iter(commands)), written.tests)))
    return condition_for(guards)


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
    if isinstance(parsed, SpanError):
        raise Untranslatable(f"pytest rejects the {option} expression: {parsed.reason}")
    if parsed and option == "-m":
        raise Untranslatable(f"keep `-m '{expression}'` on the command line: it selects by marker")
    for term in left_out_by(parsed) if parsed else ():
        if kept := chosen_by(term):
            raise Untranslatable(f"keep `-k '{kept}'` on the command line: it chooses tests to run")
        yield term


def _never_selected(recipe: Recipe, selected: Collection[_Written]) -> Iterator[_Written]:
    """Lines of the list that are for a platform which is not in the matrix now."""
    lines = recipe.text.split("\n")
    dropped = frozenset.intersection(*(build.dropped for build in recipe.built)) if recipe.built else frozenset()
    used = {place.line or 1 for written in selected for place in written.places if place.file == recipe.file}
    lists = {_list_name(lines, number) for number in used} - {None}
    lists |= {word for line in lines if _ARGUMENT.search(line) for word in re.findall(r"\b(\w+)\s*\|\s*join", line)}
    expressions = [(number, match[2]) for number in sorted(dropped) if (match := _ARGUMENT.search(lines[number - 1]))]
    for number, text in literals(recipe.text):
        if number in dropped and not _ARGUMENT.search(lines[number - 1]):
            item = re.sub(r"^(or|and not) | (or|and not)$", "", text)
            if (selected and item != text) or _list_name(lines, number) in lists:
                expressions.append((number, f"not ({item})"))
    for number, expression in expressions:
        parsed = parse_keywords(expression)
        for term in left_out_by(parsed) if isinstance(parsed, Term) else ():
            if not chosen_by(term):
                yield _Written(str(term), True, (Place(recipe.file, number),))


def _list_name(lines: list[str], number: int) -> str | None:
    """The Jinja variable that a line adds to, or the key of `context` that it is an item of."""
    if match := _ADDS_TO.search(lines[number - 1]):
        return match[1] or match[2]
    keys = [match for line in lines[:number] if (match := re.match(r"( *)(?!then|else)(\w+):", line))]
    section = next((key[2] for key in reversed(keys) if not key[1]), None)
    return keys[-1][2] if section == "context" else None


def _guards(recipe: Recipe, place: Place, tests: str) -> tuple[str, ...]:
    if place.file != recipe.file or place.line is None:
        return ()
    choices = _INLINE_IF.findall(recipe.text.split("\n")[place.line - 1])
    word = re.compile(rf"(?<!\w){re.escape(tests.strip('(').split()[0])}(?!\w)") if tests.strip("( ") else None
    inline = [
        test if word.search(yes) else f"not ({test})"
        for yes, test, no in choices
        if word and bool(word.search(yes)) != bool(word.search(no))
    ]
    return (*recipe.guards.get(place.line, ()), *inline)


def _is_new_command(line: str, above: str) -> bool:
    return bool(re.search(r"\bpytest\s", line)) and not re.match(
        r"\s*(-? *(if|then|else):|\{%-?\s*(if|elif|else)\b)", above
    )


def _reason(recipe: Recipe, place: Place) -> str:
    """The comment at the end of the line, or else the nearest one above it in the same list."""
    lines = recipe.folder.text_of(place.file).split("\n")[: place.line or 1]
    if trailing := re.search(r"\s#\s*(?:\[[^\]]*\]\s*#?\s*)?([^\[\s].*?)\s*(?:#?\s*\[[^\]]*\])?$", lines[-1]):
        return trailing[1]
    comments: list[str] = []
    for line in reversed(lines[:-1]):
        if comment := _COMMENT.fullmatch(line):
            comments.insert(0, comment[1])
        elif comments or _is_new_command(lines[-1], line) or not (_CONTINUES.match(line) or _ADDS_TO.search(line)):
            break
    return " ".join(filter(None, comments)) or f"skipped in {place.file}"
