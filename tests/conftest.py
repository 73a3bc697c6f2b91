import json
import os
import shutil
from dataclasses import dataclass

import pytest

from asbuilt.cli import run

# CI names here the tools whose tests may not skip.
REQUIRED = os.environ.get("ASBUILT_TEST_REQUIRE", "").split()


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*programs): skip, and say so, unless these programs are on PATH")
    config.addinivalue_line("markers", "big_download: fetches hundreds of MB; runs with ASBUILT_TEST_DOWNLOADS=1")


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        for program in marker.args:
            if not shutil.which(program):
                (pytest.fail if program in REQUIRED else pytest.skip)(f"needs {program} on PATH")
    if item.get_closest_marker("big_download") and not os.environ.get("ASBUILT_TEST_DOWNLOADS"):
        pytest.skip("needs a big download; set ASBUILT_TEST_DOWNLOADS=1")


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run the command line in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        capsys.readouterr()
        code = run([str(argument) for argument in arguments])
        return Outcome(code, *capsys.readouterr())

    return call


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    """No test reads or fills the user's cache, or sees the user's modules."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("ASBUILT_CACHE_DIR", str(folder))
    monkeypatch.delenv("MODULEPATH", raising=False)
    return folder
