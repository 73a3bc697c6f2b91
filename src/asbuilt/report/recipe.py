"""What `lint` found, and in how many variants it looked."""

from asbuilt.finding import Report
from asbuilt.report.terminal import Terminal, plain
from asbuilt.report.text import render_finding, verdict
from asbuilt.text import plural


def render(report: Report, terminal: Terminal, *, verbose: bool = False) -> None:
    variants = plural(len(report.extra["variants"]), "variant")
    terminal.line(plain(report.subjects[0].name, "bold"), plain(f"  ({variants})", "dim"))
    terminal.line()
    for finding in report.findings:
        render_finding(finding, terminal, verbose=verbose)
    terminal.line(verdict(report))
