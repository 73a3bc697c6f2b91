"""Time `asbuilt downstream` on a CPU wheel of PyTorch: the one given, or else one that pip downloads."""

import subprocess
import sys
from pathlib import Path

from measure import ASBUILT, Table, repeated

CACHE = Path.home() / ".cache" / "asbuilt-benchmarks"
WHEEL = "torch-2.13.0+cpu-*.whl"


def cpu_wheel() -> Path:
    if not any(CACHE.glob(WHEEL)):
        subprocess.run([sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", CACHE, "torch==2.13.0+cpu"])
    return next(CACHE.glob(WHEEL), None) or sys.exit("name a CPU wheel of PyTorch, or point pip at an index with one")


def main() -> int:
    wheel = Path(sys.argv[1]) if sys.argv[1:] else cpu_wheel()
    command = [ASBUILT, "downstream", wheel, "-t", "host-cpu", "--strict"]
    # A run that skipped or failed a step would be quick, and prove nothing.
    trial = subprocess.run(command, capture_output=True, text=True)
    if trial.returncode:
        sys.exit(trial.stdout + trial.stderr)
    table = Table()
    table.row("downstream, CPU wheel", repeated(command, 3), seconds=45)
    return int(table.missed > 0)


if __name__ == "__main__":
    sys.exit(main())
