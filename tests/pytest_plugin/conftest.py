"""Real pytest runs, in processes of their own, against small packages that the C compiler builds."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import textwrap
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import pytest

REQUIRED = os.environ.get("ASBUILT_TEST_REQUIRE", "").split()


def is_installed(module):
    return importlib.util.find_spec(module) is not None


@pytest.fixture(scope="session")
def require():
    def check(module):
        if not is_installed(module):
            (pytest.fail if module in REQUIRED else pytest.skip)(f"needs the Python package {module}")

    return check


@dataclass
class Site:
    """A folder for sys.path with the distribution `demo` in it."""

    folder: Path

    def compile(self, path, *links):
        path = self.folder / path
        path.parent.mkdir(parents=True, exist_ok=True)
        flags = ["-shared", "-fPIC", f"-Wl,-soname,{path.name},-rpath,$ORIGIN:$ORIGIN/../outside,--no-as-needed"]
        command = ["cc", *flags, "-o", path, "-x", "c", "-", "-x", "none", *links]
        subprocess.run(command, input=b"int f(void) { return 1; }", check=True)
        return path

    def install(self, *libraries, outside=()):
        links = [self.compile(f"demo/{name}") for name in libraries]
        core = self.compile("demo/core.so", *links, *outside)
        (self.folder / "demo/__init__.py").write_text("raise SystemExit('the package was imported')\n")
        record = self.folder / "demo-1.0.dist-info"
        record.mkdir(exist_ok=True)
        (record / "METADATA").write_text("Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n")
        files = ["demo/__init__.py", *(path.relative_to(self.folder) for path in (core, *links))]
        (record / "RECORD").write_text("".join(f"{name},,\n" for name in files))
        return self


@pytest.fixture(scope="session")
def new_site(tmp_path_factory):
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("needs Linux and a C compiler")
    return lambda: Site(tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="session")
def builds(new_site):
    return {
        "mkl": new_site().install("libmkl_rt.so.2"),
        "acl": new_site().install("libopenblas.so.0", "libarm_compute.so"),
    }


@dataclass
class Result:
    code: int
    text: str
    xml: Path

    @property
    def cases(self):
        return list(ElementTree.parse(self.xml).iter("testcase"))

    @property
    def outcomes(self):
        """By test name, from the JUnit file. The last entry of a retried test stands."""
        found = {}
        for case in self.cases:
            kinds = {"xfailed" if child.get("type") == "pytest.xfail" else child.tag for child in case}
            kind = next((kind for kind in ("error", "failure", "xfailed", "skipped") if kind in kinds), "passed")
            found[case.get("name")] = kind
        return found

    @property
    def properties(self):
        rows = ElementTree.parse(self.xml).findall("testsuite/properties/property")
        return {row.get("name"): row.get("value") for row in rows}

    @property
    def counts(self):
        closing = re.findall(r"^=+ (.*) in [\d.]+s", self.text, re.MULTILINE)[-1]
        return Counter({word: int(number) for number, word in re.findall(r"(\d+) ([a-z ]+)", closing)})


@dataclass
class Suite:
    folder: Path
    builds: dict
    scratch: Path
    flags: tuple = ()

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def expect(self, *entries):
        """Each is (patterns, outcome) or (patterns, outcome, condition). The file lies outside the suite."""
        rows = [
            f"[[expect]]\ntests = {tests!r}\noutcome = '{outcome}'\nreason = 'known'\nwhen = '{(*when, 'true')[0]}'\n"
            for tests, outcome, *when in entries
        ]
        return f"--asbuilt-config={self.write('../expect.toml', ''.join(rows))}"

    def python(self, *arguments, build="mkl"):
        ours = ("PYTEST_", "ASBUILT_", "FORCE_COLOR", "PY_COLORS", "PYTHONDONTWRITEBYTECODE")
        environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)} | {
            "PYTHONPATH": str(self.builds[build].folder),
            "ASBUILT_CACHE_DIR": str(self.scratch / "cache"),
            "COLUMNS": "200",
        }
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        done = subprocess.run([sys.executable, *arguments], cwd=self.folder, env=environment, timeout=300, **streams)
        print(done.stdout)
        assert "INTERNALERROR" not in done.stdout
        return Result(done.returncode, done.stdout, self.scratch / "junit.xml")

    def run(self, *arguments, build="mkl", package="demo"):
        (self.scratch / "junit.xml").unlink(missing_ok=True)
        flags = [f"--junitxml={self.scratch}/junit.xml", "-p", "no:hypothesispytest", "--strict-markers", "-ra"]
        flags += [f"--asbuilt-package={package}"] if package else []
        return self.python("-m", "pytest", *flags, *self.flags, *arguments, build=build)


@pytest.fixture
def suite(tmp_path, builds):
    made = Suite(tmp_path / "suite", builds, tmp_path)
    made.write("pytest.ini", "[pytest]\n")
    return made


@pytest.fixture
def parallel(suite, require):
    require("xdist")
    suite.flags = ("-n", "2")
    return suite


@pytest.fixture(params=["suite", "parallel"])
def either(request):
    """The suite, run without xdist and with it."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def with_subtests(require):
    if pytest.version_tuple < (9,):
        require("pytest_subtests")
