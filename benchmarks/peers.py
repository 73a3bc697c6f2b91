"""Run asbuilt and other tools on the same wheels, and keep what each one says.

auditwheel, patchelf and pydistcheck must be on PATH.
"""

import argparse
import subprocess
import time
from pathlib import Path

from measure import ASBUILT

TOOLS = {
    "asbuilt": [ASBUILT, "audit", "--no-cache"],
    "auditwheel": ["auditwheel", "show"],
    "pydistcheck": ["pydistcheck"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheels", nargs="+", type=Path)
    parser.add_argument("--output", type=Path, required=True, help="a folder for what the tools print")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    for wheel in options.wheels:
        print(wheel.name)
        with wheel.open("rb") as file:
            while file.read(1 << 24):
                pass  # so that the first tool does not pay for the disk
        for name, command in TOOLS.items():
            with (options.output / f"{wheel.stem}.{name}.txt").open("w") as output:
                start = time.perf_counter()
                code = subprocess.run([*command, wheel], stdout=output, stderr=subprocess.STDOUT).returncode
            print(f"  {name:<12}{time.perf_counter() - start:7.1f} s  exit code {code}", flush=True)


if __name__ == "__main__":
    main()
