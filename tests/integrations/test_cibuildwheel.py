"""The documented lines, read and filled in by cibuildwheel, and run as it runs them but with no container."""

import json
import os
import platform
import shutil
import subprocess
from pathlib import Path

import pytest
import samples

KERNEL = '__global__ void k(float *x) { *x = 1; }\nextern "C" void launch(float *x) { k<<<1, 1>>>(x); }\n'
ASK = """
import json, sys
from cibuildwheel.options import CommandLineArguments, compute_options
from cibuildwheel.util.helpers import prepare_command

options = compute_options("linux", CommandLineArguments.defaults(), {}).build_options("cp312-manylinux_x86_64")
before = prepare_command(options.before_all, project=".", package=".")
print(json.dumps([before, prepare_command(options.repair_command, wheel=sys.argv[1], dest_dir=sys.argv[2])]))
"""


@pytest.mark.slow
@pytest.mark.needs("cibuildwheel", "auditwheel", "nvcc", "git")
def test_the_repair_step(documented, repository, tmp_path):
    lines = documented("cibuildwheel").replace("https://github.com/OWNER/asbuilt@COMMIT", repository.as_uri())
    samples.write(tmp_path / "pyproject.toml", lines.replace("/tmp/asbuilt", str(tmp_path / "asbuilt")))
    # The Python that cibuildwheel is installed for, which is also the line's python3.12.
    folder = Path(shutil.which("cibuildwheel")).resolve().parent
    environment = os.environ | {"PATH": os.pathsep.join([str(folder), os.environ["PATH"]])}

    def shell(line):
        return subprocess.run(["sh", "-c", line], cwd=tmp_path, env=environment, capture_output=True, text=True)

    def commands_for(name, *architectures):
        library = samples.write(tmp_path / name / "root/demo/libkernels.so")
        flags = [f"-gencode=arch=compute_{number},code=sm_{number}" for number in architectures]
        source = samples.write(tmp_path / "kernel.cu", KERNEL)
        samples.run("nvcc", "-shared", "-Xcompiler=-fPIC", *flags, "-o", library, source)
        wheel = samples.wheel(tmp_path / name / "root", tag=f"linux_{platform.machine()}")
        return json.loads(samples.run(folder / "python", "-c", ASK, wheel, tmp_path / name / "repaired", cwd=tmp_path))

    before_all, repair = commands_for("healthy", 80, 90)
    for done in (shell(before_all), shell(repair)):
        assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.endswith("\nok\n")
    assert len(list(tmp_path.glob("healthy/repaired/*manylinux*.whl"))) == 1
    done = shell(commands_for("short", 80)[1])
    assert (done.returncode, "gpu-arch" in done.stdout) == (1, True), done.stdout + done.stderr
