"""Time `asbuilt lint` on the PyTorch feedstock, at a commit that builds 23 variants and at the newest.

Give it a clone of https://github.com/conda-forge/pytorch-cpu-feedstock. The recipe is only read.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from measure import ASBUILT, Table, repeated

COMMIT = "111cd9d4d368b7adf035ac9bf7e5e514986c077f"
VARIANTS = 23
SECONDS = 3


def unpack(clone: Path, commit: str, folder: Path) -> Path:
    archive = subprocess.run(["git", "-C", clone, "archive", "--format=zip", commit], capture_output=True)
    if archive.returncode:
        sys.exit(f"{clone} has no commit {commit}: {archive.stderr.decode(errors='replace').strip()}")
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(folder)
    return folder


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path, nargs="?", default=os.environ.get("ASBUILT_FEEDSTOCK"))
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    if options.clone is None:
        parser.error("name a clone of the feedstock, here or in ASBUILT_FEEDSTOCK")
    table = Table()
    with tempfile.TemporaryDirectory() as scratch:
        feedstock = unpack(options.clone, COMMIT, Path(scratch, "pinned"))
        report = json.loads(subprocess.run([ASBUILT, "lint", feedstock, "--format=json"], capture_output=True).stdout)
        unchecked = [finding["message"] for finding in report["findings"] if finding["severity"] == "unchecked"]
        if len(report["variants"]) != VARIANTS or unchecked:
            sys.exit(f"not all the work was done: {len(report['variants'])} variants, unchecked: {unchecked}")
        table.row(
            f"PyTorch, {VARIANTS} variants", repeated([ASBUILT, "lint", feedstock], options.runs), seconds=SECONDS
        )
        newest = unpack(options.clone, "HEAD", Path(scratch, "newest"))
        table.row("PyTorch, newest commit", repeated([ASBUILT, "lint", newest], options.runs), seconds=SECONDS)
    return int(table.missed > 0)


if __name__ == "__main__":
    sys.exit(main())
