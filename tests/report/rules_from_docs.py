"""Gather what the docs say about each rule. Run this file to write the copy that `asbuilt rules` reads."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
SHIPPED = ROOT / "src/asbuilt/report/data/rules.json"

# The paragraphs of triage.md that go with a row of its table, by their first words.
_PARAGRAPHS = {"broken-on-base": "**The same way**", "flaky": "**A past flake**", "missing-tests": "**Missing tests**"}


def _page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def _section(page, anchor):
    for heading, body in re.findall(r"^##+ ([^\n]+)\n(.*?)(?=^##+ |\Z)", page, re.M | re.S):
        if heading.strip("`").lower().replace(" ", "-") == anchor:
            return body.strip()
    raise LookupError(f"there is no section #{anchor}")


def _rows(page, first_column):
    """The rows of the page's table that starts with this column."""
    table = re.search(rf"^\| {first_column} \|.*\n(?:\|.*\n)+", page, re.M)
    lines = table[0].splitlines() if table else []
    cells = [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]
    return [dict(zip(cells[0], row, strict=True)) for row in cells[2:]]


def _text(rule, page, anchor):
    section, parts, above = _section(page, anchor), [], None
    for row in _rows(page, "rule"):
        name = row.pop("rule")
        if name == f"`{rule}`":
            parts = [f"**{column.capitalize()}:** {cell}." for column, cell in row.items()]
            parts = [part.replace(" the same, ", f" as for {above}, ") for part in parts]
        above = name
    if f"| `{rule}` |" not in section:
        parts.append(section)
    elif rule in _PARAGRAPHS:
        parts.append(next(part for part in section.split("\n\n") if part.startswith(_PARAGRAPHS[rule])))
    return "\n\n".join(parts)


def _entry(rule, commands, summary, text, page):
    text = re.sub(r"\[([^][]+)\]\([\w./#-]+\)", r"\1", text)
    return {"id": rule, "commands": commands, "summary": summary, "text": text, "page": f"docs/{page}"}


def entries():
    for row in _rows(_page("rules.md"), "rule"):
        rule, name, anchor = re.fullmatch(r"\[`(.+)`\]\((.*)#(.+)\)", row["rule"]).groups()
        name = name or "rules.md"
        yield _entry(rule, row["command"].split(", "), row["finds that"], _text(rule, _page(name), anchor), name)
    for row in _rows(_page("log-causes.md"), "kind"):
        text = f"**The remedy names** {named}." if (named := row["the remedy names"]) else ""
        commands = ["explain", "watch", "build", "downstream"]
        yield _entry(row["kind"].strip("`"), commands, row["what happened"], text, "log-causes.md")


if __name__ == "__main__":
    SHIPPED.write_text(json.dumps(list(entries()), indent=1) + "\n", encoding="utf-8")
