"""What `fix` changed, or would, and the audit of the result."""

from itertools import groupby

from asbuilt.finding import Report
from asbuilt.report import text
from asbuilt.report.terminal import Terminal, plain
from asbuilt.text import plural


def render(report: Report, terminal: Terminal, *, verbose: bool = False) -> None:
    outcome, changed = report.extra, 0
    # Files of one build tend to need the same change, which is then shown once.
    for _, group in groupby(outcome["changes"], key=lambda change: {**change, "file": None}):
        alike = list(group)
        change = alike[0]
        changed += len(alike) * bool(change["removed"] or change["cleared_exec_stack"])
        for one in alike:
            terminal.line(plain(one["file"], "bold"))
        for entry in change["removed"]:
            terminal.field("remove", plain(f"{entry or '(an empty entry)'} from {change['kind']}", "red"))
        for kept in change["kept"]:
            terminal.field("keep", plain(f"{kept['entry']}, which {kept['needed_for']} depends on", "yellow"))
        if change["removed"]:
            terminal.field("leave", ":".join(change["remaining"]) or f"no {change['kind']}")
        if change["cleared_exec_stack"]:
            terminal.field("clear", "the executable stack flag")
    if outcome["dry_run"]:
        terminal.line(f"{plural(changed, 'file')} would change; nothing was written")
        return
    terminal.line(f"{plural(changed, 'file')} changed; the result is {outcome['output']}")
    terminal.line()
    text.render(report, terminal, verbose=verbose)
