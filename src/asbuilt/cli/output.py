"""Print results on standard output, and progress on a terminal's standard error."""

import json
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from asbuilt.finding import Report
    from asbuilt.package import Progress

_QUIET_SECONDS = 0.5


def print_json(data: Mapping[str, Any]) -> None:
    print(json.dumps(data, indent=2))


def print_report(report: "Report", output_format: str, *, verbose: bool = False) -> int:
    """Return the exit code."""
    if output_format == "json":
        print_json(report.to_json())
    else:
        from asbuilt.report import text
        from asbuilt.report.terminal import Terminal

        text.render(report, Terminal(), verbose=verbose)
    return report.exit_code


class _Bar:
    def __init__(self, title: str) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, DownloadColumn, Progress

        self.display = Progress(
            title, BarColumn(), DownloadColumn(binary_units=True), console=Console(stderr=True), transient=True
        )
        self._task = self.display.add_task(title, total=0)
        self._total = 0
        self._lock = threading.Lock()

    def expect(self, size: int) -> None:
        with self._lock:
            self._total += size
            self.display.update(self._task, total=self._total)

    def advance(self, size: int) -> None:
        self.display.advance(self._task, size)


@contextmanager
def progress_bar(title: str = "reading") -> "Iterator[Progress | None]":
    """A bar that appears only on a terminal, and only once the work has taken a moment."""
    if not sys.stderr.isatty():
        yield None
        return
    bar = _Bar(title)
    timer = threading.Timer(_QUIET_SECONDS, bar.display.start)
    timer.start()
    try:
        yield bar
    finally:
        timer.cancel()
        timer.join()
        if bar.display.live.is_started:
            bar.display.stop()
