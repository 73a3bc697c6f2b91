"""A report for a pull request: the verdict, what blocks, and the rest folded, within the size of one comment."""

import re
from collections.abc import Sequence

from asbuilt.finding import Finding, Report, Severity
from asbuilt.text import plural, printable

# GitHub refuses a comment of more than 65,536 characters. The rest is for a heading or marker of the caller's.
MOST_BYTES = 60_000
_MOST_DETAILS = 20
_LONGEST_LINE = 600
_SPECIAL = re.compile(
    r"[\\`*\[\]<>&|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<![\w:]):(?=\w+:)|(?<=www)\.|^[-+=#]|(?<=^\d)[.)]"
)
# GitHub finds mentions and references after it has read the escapes, so only an invisible character stops them.
_MENTION = re.compile(r"@(?=\w)|#(?=\d)")


def escape(text: str) -> str:
    escaped = _SPECIAL.sub(r"\\\g<0>", _clipped(text))
    return _MENTION.sub(r"\g<0>&#8203;", escaped)


def code(text: str) -> str:
    text = _clipped(text)
    ticks = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _clipped(text: str) -> str:
    text = printable(text[: _LONGEST_LINE + 1]).strip()
    return text if len(text) <= _LONGEST_LINE else text[:_LONGEST_LINE] + "…"


def render(report: Report, *, headline: str | None = None, facts: Sequence[str] = ()) -> str:
    """`headline` is the verdict in a command's own words, and `facts` are lines of text to follow it."""
    parts = [f"### {'✅' if report.ok else '❌'} {escape(headline or _verdict(report))}", *map(escape, facts[:10])]
    blocking = [finding for finding in report.findings if finding.blocks(strict=report.strict)]
    others = [finding for finding in report.findings if not finding.blocks(strict=report.strict)]
    with_subjects = len(report.subjects) > 1
    room = MOST_BYTES - sum(len(part.encode()) + 2 for part in parts) - 500
    if blocking:
        parts.append(_list(blocking, room - (room // 5 if others else 0), with_subjects))
        room -= len(parts[-1].encode())
    if others:
        count = plural(len(others), "finding that does not block", "findings that do not block")
        parts.append(f"<details><summary>{count}</summary>\n\n{_list(others, room, with_subjects)}\n\n</details>")
    return "\n\n".join(parts) + "\n"


def _verdict(report: Report) -> str:
    counts = {severity: sum(finding.severity is severity for finding in report.findings) for severity in Severity}
    parts = [plural(counts[one], one.value) for one in (Severity.ERROR, Severity.WARNING) if counts[one]]
    parts += [f"{counts[Severity.UNCHECKED]:,} unchecked"] if counts[Severity.UNCHECKED] else []
    word = "Failed" if not report.ok else "No errors" if counts[Severity.UNCHECKED] else "Passed"
    return f"{word}: {', '.join(parts)}" if parts else word


def _list(findings: Sequence[Finding], room: int, with_subjects: bool) -> str:
    """As many findings as fit get their line. What room is left goes to the details of the first ones."""
    items: list[str] = []
    for finding in findings:
        line = _line(finding, with_subjects)
        if len(line.encode()) + 1 > room:
            break
        items.append(line)
        room -= len(line.encode()) + 1
    for index, finding in enumerate(findings[: len(items)]):
        details = _details(finding)
        if len(details.encode()) <= room:
            items[index] += details
            room -= len(details.encode())
    if len(items) < len(findings):
        items.append(f"- … and {len(findings) - len(items):,} more, which `--format json` lists")
    return "\n".join(items)


def _line(finding: Finding, with_subjects: bool) -> str:
    where = f" in {code(finding.subject)}" if with_subjects and finding.subject else ""
    unchecked = " (unchecked)" if finding.severity is Severity.UNCHECKED else ""
    remedy = f"<br>{escape(finding.remedy)}" if finding.remedy else ""
    return f"- **{escape(finding.rule)}**{unchecked}{where}: {escape(finding.message)}{remedy}"


def _details(finding: Finding) -> str:
    lines = [f"{label}: {value}" for label, value in (("wanted", finding.wanted), ("found", finding.found)) if value]
    lines += finding.details
    lines += [f"in {file}:{finding.line}" if finding.line else f"in {file}" for file in finding.files]
    if not lines:
        return ""
    shown = list(map(_clipped, lines[:_MOST_DETAILS]))
    shown += [f"… and {len(lines) - len(shown):,} more"] if len(lines) > len(shown) else []
    fence = "`" * max(max(map(len, re.findall("`+", "\n".join(shown))), default=0) + 1, 3)
    block = ["<details><summary>Evidence</summary>", "", f"{fence}text", *shown, fence, "", "</details>"]
    return "".join(f"\n  {line}" if line else "\n" for line in block) + "\n"
