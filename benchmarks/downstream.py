"""Time `asbuilt downstream` on a CPU wheel of PyTorch: the one given, or else the corpus's."""

import subprocess
import sys
from pathlib import Path

from measure import ASBUILT, Table, repeated

WHEEL = Path.home() / ".cache/asbuilt-corpus/torch-2.13.0+cpu-cp311-cp311-manylinux_2_28_x86_64.whl"


def main() -> int:
    wheel = Path(sys.argv[1]) if sys.argv[1:] else WHEEL
    if not wheel.is_file():
        sys.exit(f"{wheel} is missing; name a CPU wheel of PyTorch for this machine")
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
