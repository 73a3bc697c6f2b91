"""Real PyTorch comes from another interpreter, since it is no dependency of asbuilt."""

import json
import os
import subprocess
from pathlib import Path

import pytest


def named_by(variable, what):
    if not os.environ.get(variable):
        required = "torch" in os.environ.get("ASBUILT_TEST_REQUIRE", "").split()
        (pytest.fail if required else pytest.skip)(f"needs {what}; name it in {variable}")
    return Path(os.environ[variable]).absolute()


@pytest.fixture(scope="session")
def torch_python():
    return named_by("ASBUILT_TEST_TORCH_PYTHON", "a Python with CPU torch 2.9 or later and halide")


@pytest.fixture(scope="session")
def aarch64_wheel():
    return named_by("ASBUILT_TEST_AARCH64_WHEEL", "a CPU wheel of torch for linux-aarch64")


@pytest.fixture(scope="session")
def torch_folder(torch_python):
    code = "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
    return Path(subprocess.check_output([torch_python, "-c", code], text=True).strip())


@pytest.fixture(scope="session")
def in_torch(torch_python):
    """Run snippets in one process, and give each one's `result` or the exception that it raised."""

    def run(libraries, snippets, **environ):
        script = Path(__file__).with_name("data") / "run_snippets.py"
        command = [torch_python, script, *libraries]
        env = {**os.environ, **environ}
        done = subprocess.run(command, input=json.dumps(snippets), capture_output=True, text=True, env=env)
        assert done.returncode == 0, done.stderr
        return dict(zip(snippets, json.loads(done.stdout), strict=True))

    return run
