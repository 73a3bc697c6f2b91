"""What installing asbuilt adds to a pytest run that does not use it, and what using it costs."""

import compileall
import os
import shutil
import statistics
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from measure import Cost, Table, repeated, run_once

import asbuilt

PAIRS = 60
LIMIT_SECONDS = 0.020
PYTEST_MODULES = (
    "pytest _pytest py pluggy iniconfig packaging pygments attr exceptiongroup tomli typing_extensions colorama"
)


def link_pytest(site: Path) -> None:
    for spec in filter(None, map(find_spec, PYTEST_MODULES.split())):
        origin = Path(spec.origin or "")
        source = origin.parent if spec.submodule_search_locations else origin
        (site / source.name).symlink_to(source)


def install_asbuilt(site: Path) -> None:
    """As a wheel would be: pytest goes through a plugin's RECORD, even under `-p no:asbuilt`."""
    shutil.copytree(Path(asbuilt.__file__).parent, site / "asbuilt", ignore=shutil.ignore_patterns("__pycache__"))
    compileall.compile_dir(site / "asbuilt", quiet=1)
    files = [path.relative_to(site) for path in (site / "asbuilt").rglob("*.*")]
    record = site / f"asbuilt-{asbuilt.__version__}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: asbuilt\nVersion: {asbuilt.__version__}\n")
    (record / "entry_points.txt").write_text("[pytest11]\nasbuilt = asbuilt.pytest_plugin\n")
    (record / "RECORD").write_text("".join(f"{name},,\n" for name in files))


def pytest_in(site: Path, *arguments: str) -> list[str]:
    code = f"import sys; sys.path.append({str(site)!r}); import pytest; sys.exit(pytest.main() and 2)"
    return [sys.executable, "-S", "-c", code, "-q", *arguments]


def unrelated_run(table: Table, folder: Path) -> None:
    sites = folder / "with", folder / "without"
    for site in sites:
        site.mkdir()
        link_pytest(site)
    install_asbuilt(sites[0])
    run_once(pytest_in(sites[0], "--asbuilt-package=pluggy", "--help"))  # fails unless the plugin is loaded
    ours, bare = map(pytest_in, sites)
    pairs = [(run_once(ours), run_once(bare)) for _ in range(PAIRS + 1)][1:]
    added = statistics.median(one.seconds - other.seconds for one, other in pairs)
    memory = statistics.median(one.mebibytes - other.mebibytes for one, other in pairs)
    table.row(f"added to an unrelated run: {added * 1000:.1f} ms", Cost(added, memory), seconds=LIMIT_SECONDS)


def runs_that_use_it(table: Table, cache: Path) -> None:
    pytest = [sys.executable, "-m", "pytest", "-q"]
    plain = repeated(pytest, 5)
    for name in filter(find_spec, ("numpy", "torch")):
        for case, flags in (("cached", []), ("first run", ["--asbuilt-no-cache"])):
            cost = repeated([*pytest, f"--asbuilt-package={name}", *flags], 5, cache)
            table.row(f"{name}, {case}", cost, "a run without it", plain)


def main() -> int:
    table, start = Table(), Path.cwd()
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as scratch:
        suite = Path(scratch, "suite")
        suite.mkdir()
        (suite / "pyproject.toml").write_text("[tool.pytest.ini_options]\n")
        (suite / "test_other.py").write_text("".join(f"def test_{number}(): pass\n" for number in range(100)))
        os.chdir(suite)
        unrelated_run(table, Path(scratch))
        runs_that_use_it(table, Path(scratch, "cache"))
        os.chdir(start)
    return 1 if table.missed else 0


if __name__ == "__main__":
    sys.exit(main())
