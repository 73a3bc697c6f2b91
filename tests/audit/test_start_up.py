import json
import sys

from samples import cc, run, wheel

WATCHING = """
import sys
from asbuilt import cli
from asbuilt.package import zips

list_zip, seen = zips.list_zip, []
zips.list_zip = lambda path: seen.extend(sys.modules) or list_zip(path)
code = cli.run(["audit", sys.argv[1]])
print(code, *seen)
"""
IN_THREADS = """
import json, sys
from concurrent.futures import ThreadPoolExecutor
from asbuilt import audit

with ThreadPoolExecutor(3) as pool:
    others = pool.map(audit, [sys.argv[1]] * 3)
    print(json.dumps([report.to_json() for report in (audit(sys.argv[1]), *others)]))
"""


def demo(folder):
    cc(folder / "t/demo/liba.so", "const char filler[400000] = {1};")
    return wheel(folder / "t")


def test_a_wheel_is_opened_before_the_rules_and_the_report_are_imported(tmp_path):
    code, *imported = run(sys.executable, "-c", WATCHING, demo(tmp_path)).splitlines()[-1].split()
    assert (code, "asbuilt.binary" in imported) == ("0", True)
    assert [name for name in imported if name.startswith(("asbuilt.audit.rules", "asbuilt.audit.loader", "rich"))] == []


def test_the_first_audits_of_a_program_may_run_in_several_threads(tmp_path):
    first, *others = json.loads(run(sys.executable, "-c", IN_THREADS, demo(tmp_path)))
    assert (first["ok"], others) == (True, [first] * 3)
