"""Lock files and environment.yml. uv and rattler write the locks that they can."""

import asyncio
import re
import sys
from pathlib import PurePath

import pytest
import samples
from samples import SUBDIR, write

import asbuilt

SITE = "lib/python3.11/site-packages"


def errors(report):
    return sorted((one.subject, one.rule) for one in report.findings if one.severity == "error")


def resolved(report):
    return {one["name"]: one["version"] for one in report.extra["resolved"][0]["packages"]}


@pytest.fixture
def project(index, built, tmp_path):
    """A locked project with a build of kernels in each of two extras."""
    from uv import find_uv_bin

    for version, code in (("1.0", "sm70"), ("2.0", "sm80")):
        index.wheel("kernels", version, {"kernels/libkernels.so": built[code]})
    index.wheel("core", "1.0", {"core/libcore.so": built["core_old"]})
    index.wheel("colours")
    write(
        tmp_path / "pyproject.toml",
        """[project]
        name = "app"
        version = "1"
        requires-python = ">=3.10"
        dependencies = ["core", "colours; sys_platform == 'win32'"]
        optional-dependencies = { old = ["kernels==1.0"], new = ["kernels==2.0"] }
        [tool.uv]
        conflicts = [[{ extra = "old" }, { extra = "new" }]]
        """,
    )
    options = ["--python", sys.executable, "--default-index", f"{index.url}/simple"]
    samples.run(find_uv_bin(), "lock", *options, cwd=tmp_path)
    samples.run(find_uv_bin(), "export", "--extra=new", "--no-emit-project", "-opylock.toml", *options, cwd=tmp_path)
    (tmp_path / "pyproject.toml").unlink()
    # As most projects have it: uv reads a later revision by itself, but this one only beside a project.
    write(tmp_path / "uv.lock", re.sub(r"revision = \d+", "revision = 3", (tmp_path / "uv.lock").read_text()))
    index.requests.clear()
    return tmp_path


def test_uv_lock_and_pylock(project, index, cli):
    plain = asbuilt.audit(project / "uv.lock")
    assert resolved(plain) == {"core": "1.0"}
    assert "--extra adds or chooses new, old" in plain.findings[-1].message
    assert asbuilt.audit(project / "uv.lock", "v100", extras=["old"]).ok
    for report in (
        asbuilt.audit(project / "uv.lock", "v100", extras=["new"]),
        asbuilt.audit(project / "pylock.toml", "v100"),
    ):
        assert errors(report) == [("kernels-2.0", "gpu-arch")]
    assert all(path.endswith(".whl") for path, _ in index.requests)
    for arguments, said in (
        (["--extra", "gpu"], "it has no extra or group 'gpu'; it has new, old"),
        (["--extra", "old", "--extra", "new"], "incompatible"),
        (["--python-version", "3.9"], "it is locked for Python >=3.10, and not 3.9"),
        (["-t", f"linux-{samples.OTHER_ARCH}"], "core-1.0 has no wheel for Python"),
    ):
        done = cli("audit", "uv.lock", *arguments)
        assert (done.code, said in done.err) == (2, True), done.err


def test_a_suggestion_for_a_lock_file_is_a_command(project):
    (found,) = asbuilt.audit(project / "uv.lock", "v100", extras=["new"], suggest=True).extra["suggestions"]
    assert (found["passes"], found["commands"]) == (True, ["uv add kernels==1.0"])


@pytest.fixture
def channel(index, built):
    index.conda("python", "3.11.0")
    index.conda("pip", depends=["python"])
    for version, code in (("1.0", "core_old"), ("2.0", "core_new")):
        record = f"{SITE}/core-{version}.dist-info/METADATA"
        files = {f"{SITE}/core/libcore.so": built[code], record: f"Name: core\nVersion: {version}\n"}
        index.conda("core", version, files, ["python"])
    index.conda("kernels", "0.1", {"lib/libkernels.so": built["sm70"]})
    index.conda("kernels", "1.0", {"lib/libkernels.so": built["sm70"]}, ["__cuda >=11"])
    index.conda("kernels", "2.0", {"lib/libkernels.so": built["sm80"]}, ["__cuda >=13"])
    index.wheel("ext", "1.0", {"ext/__init__.py": "from . import _ext", "ext/_ext.so": built["calls_old"]}, ["core"])
    return index


def test_pip_builds_on_what_conda_installs(channel, tmp_path):
    for core, found in (("1.0", []), ("2.0", [("ext-1.0", "undefined-symbol")])):
        text = f"name: a\ndependencies:\n  - python=3.11\n  - core={core}\n  - pip:\n    - ext\n"
        report = asbuilt.audit(write(tmp_path / "environment.yml", text))
        assert resolved(report) == {"python": "3.11.0", "pip": "1.0", "core": core, "ext": "1.0"}
        assert errors(report) == found


def test_a_package_that_is_only_a_link_counts(channel, built, tmp_path):
    channel.conda("fast", files={"lib/libfast.so": built["core_old"]})
    channel.conda("switch", files={"core/libcore.so": PurePath("../lib/libfast.so")})
    channel.conda("user", files={"lib/_ext.so": built["calls_old"]})
    for names, found in (("fast, user", [("user-1.0", "missing-library")]), ("fast, user, switch", [])):
        assert errors(asbuilt.audit(write(tmp_path / "environment.yml", f"dependencies: [{names}]"))) == found


def test_a_conda_package_with_its_dependencies(channel, built, tmp_path):
    channel.conda("lib_core", files={"core/libcore.so": built["core_new"]})
    write(tmp_path / "tree/lib/_ext.so", built["calls_old"])
    package = samples.conda(tmp_path / "tree", "mine", depends=["__glibc >=2.17", "lib_core >=1"])
    assert errors(asbuilt.audit(package, with_deps=True)) == [("mine-1.0", "undefined-symbol")]


def test_the_targets_driver_decides_what_conda_takes(channel, tmp_path):
    path = write(tmp_path / "environment.yml", "dependencies:\n- python\n- kernels\n")
    for target, version in ((None, "0.1"), ("a100-driver535", "1.0"), ("a100", "2.0")):
        assert resolved(asbuilt.audit(path, target))["kernels"] == version
    (found,) = asbuilt.audit(path, "v100", suggest=True).extra["suggestions"]
    assert found["edits"] == [f"In {path}:3, change `kernels` to `kernels=1.0`."]


def test_conda_lock_pixi_lock_and_explicit_list(channel, tmp_path):
    import rattler

    records = asyncio.run(rattler.solve([f"{channel.url}/channel"], ["core=2", "kernels=0.1"], platforms=[SUBDIR]))
    wheel = f"/files/ext-1.0-py3-none-{samples.TAG}.whl"
    pixi = rattler.LockFile([platform := rattler.LockPlatform(SUBDIR)])
    pixi.set_channels("default", [rattler.LockChannel(f"{channel.url}/channel")])
    for record in records:
        pixi.add_conda_package("default", platform, record)
    pixi.add_pypi_package("default", platform, "ext", "1.0", channel.url + wheel)
    pixi.to_path(tmp_path / "pixi.lock")
    rows = [(one.name.source, one.version, "conda", one.url, one.sha256.hex()) for one in records]
    entries = "".join(
        f"- name: {name}\n  version: '{version}'\n  manager: {manager}\n  platform: {SUBDIR}\n  url: {url}\n"
        f"  hash:\n    sha256: {digest}\n  category: main\n"
        for name, version, manager, url, digest in [
            *rows,
            ("ext", "1.0", "pip", channel.url + wheel, channel.sha256(wheel)),
        ]
    )
    write(tmp_path / "conda-lock.yml", f"version: 1\nmetadata:\n  platforms:\n  - {SUBDIR}\npackage:\n{entries}")
    write(tmp_path / "list.lock", f"# platform: {SUBDIR}\n@EXPLICIT\n" + "\n".join(f"{r[3]}#{r[4]}" for r in rows))
    for name in ("pixi.lock", "conda-lock.yml", "list.lock"):
        by_pip = [("ext-1.0", "undefined-symbol")] * (name != "list.lock")
        assert errors(asbuilt.audit(tmp_path / name, "h100")) == [*by_pip, ("kernels-0.1", "gpu-arch")]
        with pytest.raises(asbuilt.AsbuiltError, match=f"not locked for win-64, only for {SUBDIR}"):
            asbuilt.audit(tmp_path / name, "windows-x86_64")


def test_the_channels_corrections_count_and_not_what_a_package_says_of_itself(index, built, tmp_path):
    import rattler

    index.conda("core", "2.0", {"lib/libcore.so": built["core_new"]})
    index.conda("user", "1.0", {"lib/libkernels.so": built["sm80"]}, ["core >=1.2.13,<1.3.0a0"])
    index.records["user-1.0-h0_0.conda"]["depends"] = ["core >=1.2.13,<3"]
    records = asyncio.run(rattler.solve([f"{index.url}/channel"], ["user"], platforms=[SUBDIR]))
    pixi = rattler.LockFile([platform := rattler.LockPlatform(SUBDIR)])
    pixi.set_channels("default", [rattler.LockChannel(f"{index.url}/channel")])
    for record in records:
        pixi.add_conda_package("default", platform, record)
    pixi.to_path(tmp_path / "pixi.lock")
    write(tmp_path / "environment.yml", "dependencies: [user]")
    write(tmp_path / "list.lock", "\n".join(["@EXPLICIT", *(one.url for one in records)]))
    for name in ("pixi.lock", "environment.yml", "list.lock"):
        assert errors(asbuilt.audit(tmp_path / name)) == []
    write(tmp_path / "pixi.lock", (tmp_path / "pixi.lock").read_text().replace("<3", "<1.3.0a0"))
    assert errors(asbuilt.audit(tmp_path / "pixi.lock")) == [("user-1.0", "dependency")]


@pytest.mark.parametrize(
    ("name", "text", "said"),
    [
        ("environment.yml", "dependencies:\n- core=3", "cannot be resolved for"),
        ("environment.yml", "dependencies:\n- core=>=<1", "environment.yml:2: 'core=>=<1' is no conda requirement"),
        ("environment.yml", "dependencies:\n- a\n b: [", "environment.yml:3: not valid YAML"),
        ("environment.yml", "dependencies:\n- [a]", "an entry has the wrong form"),
        ("environment.yml", "name: a", "it has no list of dependencies"),
        ("pylock.toml", 'lock-version = "2.0"', "only 1 is known"),
        ("pylock.toml", 'lock-version = "1.0"\n[[packages]]\nversion = "1"', "an entry has no 'name'"),
        ("pylock.toml", 'lock-version = "1.0"\n[[packages', "pylock.toml:2: not valid TOML"),
        ("poetry.lock", '[[package]]\nname = "a"', "export it as a requirements file"),
        ("uv.lock", 'version = 99\nrequires-python = ">=3.10"', "uv cannot read it"),
        (
            "conda-lock.yml",
            f"version: 1\nmetadata: {{platforms: [{SUBDIR}]}}\npackage:\n"
            f"- {{name: a, version: '1', manager: Conda, platform: {SUBDIR}, url: a-1-0.conda}}",
            "the manager of a is 'Conda', and must be conda or pip",
        ),
        ("pixi.lock", "version: 99\nenvironments: {}", "cannot be read as a pixi.lock"),
    ],
)
def test_a_bad_file_gets_one_line(channel, cli, tmp_path, name, text, said):
    write(tmp_path / name, text)
    done = cli("audit", name)
    assert (done.code, done.out, done.err.count("\n")) == (2, "", 1)
    assert said in done.err
