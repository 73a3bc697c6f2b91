"""Triage of a million test cases, against a bare streaming parse of the same XML."""

import sys
import tempfile
from pathlib import Path

from measure import ASBUILT, Table, side_by_side

CASES = 1_000_000
RUNS = 3
BARE_PARSE = """
import sys
from xml.etree.ElementTree import iterparse
for file in sys.argv[1:]:
    for _, element in iterparse(file):
        element.clear()
"""
TRACEBACK = "    self.assertEqual(actual, expected)\n" * 20


def case(number: int) -> str:
    """As in PyTorch's suite: long names, a tenth skipped, and a few failures."""
    suite = f"test.test_ops_{number // 5000}.TestCommon{number // 500 % 10}CUDA"
    start = f'<testcase classname="{suite}" name="test_variant_consistency_{number}_cuda_float32" time="0.012"'
    if number % 1000 == 7:
        return f'{start}><failure message="AssertionError: off by {number % 17}">{TRACEBACK}</failure></testcase>'
    if number % 10 == 3:
        return f'{start}><skipped type="pytest.skip" message="no GPU">test_ops.py:12: no GPU</skipped></testcase>'
    return f"{start} />"


def write(path: Path, numbers: range) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        file.write(
            f'<?xml version="1.0" encoding="utf-8"?><testsuites><testsuite name="pytest" tests="{len(numbers)}">'
        )
        file.writelines(map(case, numbers))
        file.write("</testsuite></testsuites>")
    return path


def main() -> int:
    table = Table()
    with tempfile.TemporaryDirectory() as scratch:
        whole, folder = write(Path(scratch, "all.xml"), range(CASES)), Path(scratch, "results")
        size = CASES // 200
        parts = [
            write(folder / f"job{n % 4}-shard{n // 4 % 5}/{n}.xml", range(n * size, (n + 1) * size)) for n in range(200)
        ]
        for name, arguments, files in (
            ("a million cases, one file", [whole], [whole]),
            ("the same, 200 files in 4 jobs", [folder], parts),
            ("a million, and a million as base", [whole, "--base", whole], [whole, whole]),
        ):
            ours, bare = side_by_side([ASBUILT, "triage", *arguments], [sys.executable, "-c", BARE_PARSE, *files], RUNS)
            table.row(name, ours, "ElementTree.iterparse", bare, ratio=3, mebibytes=500)
    return int(table.missed > 0)


if __name__ == "__main__":
    sys.exit(main())
