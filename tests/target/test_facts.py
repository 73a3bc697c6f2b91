import re
import subprocess
from pathlib import Path

import pytest

from asbuilt.target import (
    CudaArch,
    Target,
    driver_floor,
    format_version,
    hip_runs_on,
    parse_version,
    ptx_runs_on,
    sass_runs_on,
    tables,
    toolkit,
    toolkits,
    toolkits_for_ptx_isa,
    version_exceeds,
    version_matches,
)
from asbuilt.target.gpus import known_gpus
from asbuilt.target.tables import table

CAPABILITIES = sorted(map(int, table("nvidia")["gpus"]))


def test_versions():
    assert format_version(parse_version("12.10.1")) == "12.10.1"
    assert version_matches((12,), (12, 6))
    assert version_matches((12, 6), (12,))
    assert not version_matches((12, 6), (12, 8))
    assert version_exceeds((11, 3), (11, 0))
    assert not version_exceeds((11, 3), (11,))
    assert not version_exceeds((11,), (11, 0))


@pytest.mark.parametrize("text", ["", "12.", "v12", "12.x", "-1", " 12", "1_2", "\u00b2"])
def test_not_a_version(text):
    with pytest.raises(ValueError, match="not a version"):
        parse_version(text)


@pytest.mark.parametrize("text", ["sm_120a", "compute_120a", "120a", "12.0a"])
def test_architecture_spellings(text):
    code = CudaArch.parse(text)
    assert (code.sass_name, code.ptx_name, code.major, code.minor) == ("sm_120a", "compute_120a", 12, 0)


@pytest.mark.parametrize("text", ["", "9", "sm_90b", "9.0+PTX", "gfx90a", "9.00"])
def test_not_an_architecture(text):
    with pytest.raises(ValueError, match="not a CUDA architecture"):
        CudaArch.parse(text)


@pytest.mark.parametrize(
    ("code", "gpus"),
    [
        ("50", [50, 52]),
        ("70", [70, 75]),
        ("72", [72]),
        ("80", [80, 86, 88, 89]),
        ("87", [87]),
        ("90a", [90]),
        ("100", [100, 103, 107]),
        ("100a", [100]),
        ("103f", [103, 107]),
        ("101", [101, 110]),
        ("110a", [101, 110]),
        ("120f", [120, 121]),
    ],
)
def test_where_machine_code_runs(code, gpus):
    assert [gpu for gpu in CAPABILITIES if sass_runs_on(CudaArch.parse(code), gpu)] == gpus


def test_orin_takes_desktop_code_from_cuda_13_2():
    assert not sass_runs_on(CudaArch(80), 87, (13, 1))
    assert sass_runs_on(CudaArch(80), 87, (13, 2))
    assert not sass_runs_on(CudaArch(87), 89, (13, 2))


@pytest.mark.parametrize(
    ("code", "gpus"),
    [("103", [101, 103, 107, 110, 120, 121]), ("90a", [90]), ("100f", [100, 103, 107]), ("101", [101, 110, 120, 121])],
)
def test_where_ptx_runs(code, gpus):
    assert [gpu for gpu in CAPABILITIES if ptx_runs_on(CudaArch.parse(code), gpu)] == gpus


@pytest.mark.parametrize(
    ("code", "gpu", "runs"),
    [
        ("gfx90a:xnack+", "gfx90a", True),
        ("gfx1030", "gfx1031", False),
        ("gfx10-3-generic", "gfx1036", True),
        ("gfx9-4-generic:xnack-", "gfx950", True),
        ("gfx9-generic", "gfx90a", False),
        ("gfx11-generic", "gfx11-generic", True),
        ("gfx1100", "gfx11-generic", False),
    ],
)
def test_where_hip_code_runs(code, gpu, runs):
    assert hip_runs_on(code, gpu) is runs


def test_toolkit_rows():
    release = toolkit((12, 6, 3))
    assert (release.version, release.max_gcc, release.max_clang) == ((12, 6), 13, 18)
    assert (release.driver, release.ptx_isa) == ((560, 28, 3), (8, 5))
    assert (release.min_msvc, release.max_msvc) == (1910, 1949)
    assert toolkit((12, 7)) is None
    assert toolkit((12,)) is None
    assert [release.version for release in toolkits() if CudaArch(101) in release.architectures] == [(12, 8), (12, 9)]
    assert (driver_floor(12), driver_floor(99)) == ((525,), None)


def test_toolkits_for_a_ptx_isa():
    assert toolkits_for_ptx_isa((8, 5)) == ((12, 5), (12, 6))
    assert toolkits_for_ptx_isa((9, 5)) == ((13, 5),)
    assert toolkits_for_ptx_isa((6, 5)) == ((10, 2),)
    assert toolkits_for_ptx_isa((99, 0)) == ()


@pytest.mark.parametrize("column", ["version", "max_gcc", "max_clang", "driver", "ptx_isa", "max_msvc"])
def test_toolkit_columns_never_go_back(column):
    values = [getattr(release, column) for release in toolkits() if getattr(release, column)]
    assert values == sorted(values)


def test_the_tables_agree_with_each_other():
    for release in toolkits():
        assert {code.number for code in release.architectures} <= set(CAPABILITIES)
        assert release.driver is None or release.driver[0] >= driver_floor(release.version[0])[0]
    assert all(set(members) <= set(table("amd")["gpus"]) for members in table("amd")["generic"].values())
    names = [name for maker in ("nvidia", "amd") for row in table(maker)["gpus"].values() for name in row.split()]
    assert len(names) == len(set(names))


def test_every_gpu_name_is_read_as_that_gpu():
    assert [Target.parse(name).gpus for name in known_gpus()] == [(gpu,) for gpu in known_gpus().values()]


def test_every_table_names_its_sources():
    files = list(Path(tables.__file__).with_name("data").glob("*.json"))
    assert files
    assert all(table(file.stem)["sources"] for file in files)


@pytest.mark.needs("ptxas")
def test_the_table_matches_the_installed_toolkit():
    version = re.search(r"release ([0-9.]+)", subprocess.check_output(["ptxas", "--version"], text=True))[1]
    release = toolkit(parse_version(version))
    if release is None:
        pytest.skip(f"CUDA {version} is not in the table")
    offered = re.findall(r"'(sm_\w+)'", subprocess.check_output(["ptxas", "--help"], text=True))
    assert set(map(CudaArch.parse, offered)) == release.architectures
