"""Time commands side by side, and print each ratio against its limit."""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import asbuilt

ASBUILT = str(Path(sys.executable).with_name("asbuilt"))
Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    seconds: float
    mebibytes: float


def run_once(command: Command, *, self_timed: bool = False, cache: Path | None = None) -> Cost:
    """With `self_timed`, the command prints its own seconds, which leaves its start-up out.

    Unless `cache` is given, each run starts with an empty one, and the time to fill it counts.
    """
    if cache is None:
        with tempfile.TemporaryDirectory() as empty:
            return run_once(command, self_timed=self_timed, cache=Path(empty))
    variables = os.environ | {"ASBUILT_CACHE_DIR": str(cache)}
    start = time.perf_counter()
    output = subprocess.PIPE if self_timed else subprocess.DEVNULL
    with subprocess.Popen(command, stdout=output, stderr=subprocess.DEVNULL, env=variables) as process:
        printed = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    seconds = time.perf_counter() - start
    # 1 is a finding; anything else means that the work was not done.
    if process.returncode not in (0, 1):
        sys.exit(f"exit code {process.returncode} from: {' '.join(map(str, command))}")
    return Cost(
        float(printed) if self_timed else seconds, usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))
    )


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.mebibytes for cost in costs))


def repeated(command: Command, runs: int, cache: Path | None = None) -> Cost:
    run_once(command, cache=cache)
    return median([run_once(command, cache=cache) for _ in range(runs)])


def side_by_side(ours: Command, theirs: Command, runs: int, *, self_timed: bool = False) -> tuple[Cost, Cost]:
    """Medians of alternating runs, after one run that warms the page cache."""
    run_once(ours)
    pairs = [(run_once(ours), run_once(theirs, self_timed=self_timed)) for _ in range(runs)]
    return median([pair[0] for pair in pairs]), median([pair[1] for pair in pairs])


class Table:
    def __init__(self) -> None:
        self.missed = 0
        # As pip does on installing; an editable install may have no bytecode.
        compileall.compile_dir(Path(asbuilt.__file__).parent, quiet=1)
        print(f"{'case':<34}{'asbuilt':>9}{'memory':>10}  {'against':<24}{'':>9}{'ratio':>8}  limit")

    def row(
        self,
        case: str,
        ours: Cost,
        against: str = "",
        theirs: Cost | None = None,
        *,
        ratio: float | None = None,
        seconds: float | None = None,
        mebibytes: float | None = None,
    ) -> None:
        measured = ours.seconds / theirs.seconds if theirs else 0
        limits = [(measured, ratio, "x"), (ours.seconds, seconds, " s"), (ours.mebibytes, mebibytes, " MiB")]
        stated = ", ".join(f"{limit:g}{unit}" for _, limit, unit in limits if limit)
        met = all(value <= limit for value, limit, _ in limits if limit)
        self.missed += not met
        other = f"{theirs.seconds:7.2f} s{measured:7.2f}x" if theirs else " " * 17
        verdict = f"{stated}: {'met' if met else 'MISSED'}" if stated else ""
        print(f"{case:<34}{ours.seconds:7.2f} s{ours.mebibytes:6.0f} MiB  {against:<24}{other}  {verdict}", flush=True)
