"""The rule catalogue in a terminal."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import Console
from rich.markdown import Markdown
from rich.segment import Segment
from rich.text import Text
from rich.theme import Theme

from asbuilt.report.catalogue import Entry
from asbuilt.report.terminal import Terminal, plain

_WIDEST = 100


def render_list(entries: Sequence[Entry], terminal: Terminal) -> None:
    width = max(len(entry.id) for entry in entries)
    for command, group in groupby(entries, key=lambda entry: entry.commands[0]):
        terminal.line(plain(command, "bold"))
        for entry in group:
            terminal.hanging(plain(f"  {entry.id:<{width}}  ", "cyan"), entry.plain_summary)
        terminal.line()
    terminal.line("`asbuilt rules ID` explains one.")


def render_entries(entries: Sequence[Entry], terminal: Terminal) -> None:
    for number, entry in enumerate(entries):
        if number:
            terminal.line()
        terminal.line(plain(entry.id, "bold"), ": ", entry.summary)
        terminal.line()
        for line in _lines(entry.text, terminal.console):
            terminal.line(line)
        terminal.line()
        terminal.line(plain(f"Reported by {', '.join(entry.commands)}. From {entry.page}.", "dim"))


def _lines(source: str, console: Console) -> Iterator[Text]:
    # Code keeps its backticks, since a pipe has no colour to tell `else` from else.
    source = re.sub(r"(?<!`)`[^`]+`(?!`)", r"`` \g<0> ``", source)
    options = console.options.update_width(min(console.width, _WIDEST))
    with console.use_theme(Theme({"markdown.code": "cyan"})):
        rows = list(Segment.split_lines(console.render(Markdown(source, code_theme="ansi_light"), options)))
    is_after_text = False
    for row in rows:
        line = Text.assemble(*((segment.text, segment.style or "") for segment in row))
        line.rstrip()
        if line or (is_after_text and row is not rows[-1]):
            yield line
        is_after_text = bool(line)
