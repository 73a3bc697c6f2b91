"""A downstream build for people: which steps ran, then what they found."""

from rich.text import Text

from asbuilt.finding import Report
from asbuilt.report.build import duration
from asbuilt.report.terminal import Terminal, plain
from asbuilt.report.text import render_finding, verdict

_STYLES = {"ok": "green", "failed": "bold red", "warning": "bold yellow", "unchecked": "bold magenta"}


def render(report: Report, terminal: Terminal, *, verbose: bool = False) -> None:
    terminal.line(plain(report.subjects[0].name, "bold"))
    terminal.field("target", report.subjects[0].target)
    terminal.field("kept", report.extra["kept"])
    terminal.line()
    for step in report.extra["steps"]:
        outcome = plain(f"  {step['outcome']:<10}", _STYLES.get(step["outcome"], "dim"))
        took = "" if step["seconds"] is None else duration(step["seconds"])
        terminal.hanging(Text.assemble(outcome, f"{step['name']:<14}{took:>10}  "), step["summary"])
    terminal.line()
    for finding in report.findings:
        render_finding(finding, terminal, verbose=verbose)
    terminal.line(verdict(report))
