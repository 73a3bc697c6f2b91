"""Make [[expect]] entries from pytest's `-k` expressions, and add them to a configuration file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from asbuilt.config import Expectation, load_config
from asbuilt.config.keywords import Term, parse_keywords
from asbuilt.core import documents, files, text
from asbuilt.core.errors import AsbuiltError, InputError
from asbuilt.target import Condition
from asbuilt.target.errors import SpanError

# No glob says what `-k` does: it ignores letter case, and it also sees markers.
KEYWORD_PREFIX = "-k "
# conda-forge starts a list with this, so that every further line can start with `or`.
PLACEHOLDER = "_not_a_real_test"


def read_keywords(expression: str) -> Term:
    """Parse a `-k` expression, or raise an error that underlines its fault."""
    expression = " ".join(expression.split())
    parsed = parse_keywords(expression) or SpanError("expected a name, found the end", 0, 1)
    if isinstance(parsed, Term):
        call = next((word for word in parsed.words() if word.has_arguments), None)
        if call is None:
            return parsed
        parsed = SpanError("only -m takes arguments", call.end, call.end + 1)
    at = parsed.start
    hint = "; let the shell expand its variables first" if expression.startswith(("$", "%", "{"), at) else ""
    # Skip lists run to thousands of characters, so show only the stretch around the fault.
    first = max(0, at - 50)
    near = SpanError(f"bad -k expression: {parsed.reason}{hint}", at - first, at - first + 1)
    raise AsbuiltError(near.underlined(expression[first : at + 30]))


def selects(term: Term, has: Callable[[str], bool]) -> bool:
    if not term.operands:
        return has(term.word)
    answers = (selects(operand, has) for operand in term.operands)
    return all(answers) if term.word == "and" else any(answers) != (term.word == "not")


def patterns_for_keyword(word: str) -> tuple[str, ...]:
    """The `tests` patterns that select what `-k WORD` selects. WORD may be an expression, such as `a and b`."""
    return (KEYWORD_PREFIX + " ".join(word.split()),)


def skips_for_expression(expression: str, reason: str, when: Condition | None = None) -> list[Expectation]:
    """Entries that skip exactly the tests that `-k EXPRESSION` leaves out, one for each thing that it names."""
    terms = {str(term): term for term in left_out_by(read_keywords(expression))}
    if kept := next(filter(None, map(chosen_by, terms.values())), None):
        raise AsbuiltError(
            f"'{kept}' chooses tests to run, and is no list of tests to leave out; write it as 'not (...)', "
            "or keep that part in -k"
        )
    return [Expectation(patterns_for_keyword(words), "skip", reason, when) for words in terms if words != PLACEHOLDER]


def left_out_by(keywords: Term, *, negated: bool = True) -> Iterator[Term]:
    """The alternatives of which any one leaves a test out."""
    if keywords.operands and keywords.word in ("not", "and" if negated else "or"):
        for operand in keywords.operands:
            yield from left_out_by(operand, negated=negated != (keywords.word == "not"))
    else:
        yield Term("not", keywords.start, keywords.end, (keywords,)) if negated else keywords


def chosen_by(left_out: Term) -> Term | None:
    """What is kept, if the term leaves out tests that it does not name."""
    if not selects(left_out, lambda word: False):
        return None
    return left_out.operands[0] if left_out.word == "not" else left_out


def render_expectations(entries: Sequence[Expectation], table: str = "expect") -> str:
    """The entries as TOML."""
    import tomlkit

    return "\n".join(f"[[{table}]]\n{tomlkit.dumps(_fields(entry))}" for entry in entries)


def _fields(entry: Expectation) -> dict[str, Any]:
    import tomlkit

    tests = tomlkit.array().multiline(len(entry.tests) > 1)
    tests.extend(map(text.printable, entry.tests))
    when = {"when": str(entry.when)} if entry.when else {}
    return {"tests": tests, **when, "outcome": entry.outcome, "reason": text.printable(entry.reason)}


def entries_in(path: Path) -> tuple[Expectation, ...]:
    """The entries of a file that is about to be added to, which need not exist yet."""
    if not path.exists():
        if not path.parent.is_dir():
            raise InputError(path, "its folder does not exist")
        return ()
    if not path.is_file():
        raise InputError(path, "it is not a regular file")
    if _is_pyproject(path) and "asbuilt" not in _document(documents.read_text(path), path).get("tool", {}):
        return ()
    return load_config(path).expectations


def add_expectations(path: Path, entries: Sequence[Expectation]) -> list[Expectation]:
    """Add to the file what it does not say yet, and return that. Its comments, layout and encoding stay."""
    entries_in(path)  # refuses a file that cannot be added to, before a lock is made beside it
    files.refuse_unwritable(path)
    with files.locked(path):
        said = {(pattern, old.outcome, old.when) for old in entries_in(path) for pattern in old.tests}
        trimmed = (
            replace(entry, tests=tuple(name for name in entry.tests if (name, entry.outcome, entry.when) not in said))
            for entry in entries
        )
        if new := [entry for entry in trimmed if entry.tests]:
            old = documents.with_byte_order_mark(path.read_bytes()) if path.exists() else b""
            files.write(path, text.encoded_like(old, _extended(text.decode(old), new, path)))
    return new


def _is_pyproject(path: Path) -> bool:
    return path.name.lower() == "pyproject.toml"


def _document(source: str, path: Path) -> Any:
    import tomlkit

    try:
        return tomlkit.parse(source)
    except tomlkit.exceptions.TOMLKitError as error:
        raise InputError(path, f"not valid TOML: {error}") from None


def _extended(source: str, entries: Sequence[Expectation], path: Path) -> str:
    import tomlkit

    document = _document(source, path)
    is_nested = _is_pyproject(path) or "tool" in document
    settings = document.get("tool", {}).get("asbuilt", {}) if is_nested else document
    is_inline = isinstance(settings, tomlkit.items.InlineTable)
    if is_inline or isinstance(settings.get("expect"), tomlkit.items.Array):
        # TOML lets no [[header]] add to what was written inline.
        for entry in entries:
            row = tomlkit.inline_table()
            row.update(_fields(entry))
            settings.setdefault("expect", tomlkit.array()).append(row)
        return tomlkit.dumps(document)
    gap = "" if not source or source.endswith("\n\n") else "\n" if source.endswith("\n") else "\n\n"
    return source + gap + render_expectations(entries, "tool.asbuilt.expect" if is_nested else "expect")
