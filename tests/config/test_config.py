import subprocess
import sys

import pytest
from samples import FUNCTION, cc, fatbin, gpu_library, wheel, write

import asbuilt

WAIVER = """
[targets]
turing = "cuda12.6-sm75"

[[waive]]
rule = "gpu-arch"
file = "*/liblinalg.so"
when = "sm75"
reason = "MAGMA is built for Ampere and later"
"""


@pytest.fixture
def package(tmp_path):
    gpu_library(tmp_path / "w/demo/libmain.so", fatbin("sm_75", "sm_80"))
    gpu_library(tmp_path / "w/demo/liblinalg.so", fatbin("sm_80"))
    return wheel(tmp_path / "w")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("asbuilt.toml", WAIVER),
        ("asbuilt.toml", WAIVER.replace("\n", "\r\n").encode("utf-8-sig")),
        ("asbuilt.toml", WAIVER.replace("gpu-arch", "GPU-Arch").encode("utf-16")),
        (
            "pyproject.toml",
            WAIVER.replace("[targets", "[tool.asbuilt.targets").replace("[waive", "[tool.asbuilt.waive"),
        ),
    ],
)
def test_a_waived_finding_becomes_a_note_with_its_reason(package, tmp_path, cli, name, content):
    write(tmp_path / name, content)
    outcome = cli("audit", package, "-t", "turing", "--strict", "--format", "json")
    (finding,) = outcome.json["findings"]
    assert (outcome.code, finding["severity"], finding["waived"]) == (0, "note", "MAGMA is built for Ampere and later")


def test_a_waiver_for_another_target_neither_applies_nor_is_reported(package, tmp_path):
    report = asbuilt.audit(package, "v100", config=write(tmp_path / "c.toml", WAIVER))
    assert [(finding.rule, finding.severity) for finding in report.findings] == [("gpu-arch", "error")]


def test_a_waiver_that_matches_nothing_is_reported_with_its_line(package, tmp_path):
    report = asbuilt.audit(package, "sm75", config=write(tmp_path / "c.toml", WAIVER.replace("liblinalg", "libother")))
    assert [(f.rule, f.severity, f.line) for f in report.findings] == [
        ("gpu-arch", "error", None),
        ("unused-waiver", "warning", 5),
    ]


def test_a_waiver_for_one_file_leaves_the_others_standing(tmp_path):
    for name in "ab":
        cc(tmp_path / f"w/lib{name}.so", FUNCTION, "-Wl,-z,execstack")
    config = write(tmp_path / "c.toml", '[[waive]]\nrule = "exec-stack"\nfile = "liba.so"\nreason = "trampolines"')
    report = asbuilt.audit(wheel(tmp_path / "w"), config=config)
    assert [(f.severity, f.files) for f in report.findings] == [("error", ("libb.so",)), ("note", ("liba.so",))]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("reason", "raeson", ":9: unknown key `raeson`; did you mean `reason`?"),
        ('reason = "MAGMA', '# "', ":5: this [[waive]] entry has no `reason`"),
        ('"gpu-arch"', '"gpu-arc"', ":5: there is no rule `gpu-arc`"),
        ('"sm75"', '"sm75 and mlk"', ":8: "),
        ('"sm75"', '"glibc >= 2.28"', ":5: "),
        ("turing =", "a100 =", ":3: `a100` already means something"),
        ("cuda12.6-sm75", "cpu-sm75", ":3: "),
        ("[[waive]]", "[waive]", ":5: `waive` must be a list of tables"),
        ('= "MAGMA', '= """MAGMA', ":9: not valid TOML"),
        ("[targets]", "[targets", ":2: not valid TOML"),
    ],
)
def test_a_bad_configuration_names_its_line(package, tmp_path, cli, old, new, complaint):
    write(tmp_path / "asbuilt.toml", WAIVER.replace(old, new))
    outcome = cli("audit", package, "-t", "linux-sm75")
    assert (outcome.code, outcome.out) == (2, "")
    assert f"asbuilt.toml{complaint}" in outcome.err


def test_the_nearest_configuration_within_the_repository_is_used(tmp_path, cli, monkeypatch):
    write(tmp_path / "asbuilt.toml", WAIVER)
    write(tmp_path / "sub/pyproject.toml", "[project]\nname = 'other'")
    monkeypatch.chdir(tmp_path / "sub")
    assert cli("target", "turing").out == "cuda12.6-sm75\n"
    (tmp_path / "sub/.git").mkdir()
    assert cli("target", "turing").code == 2


def test_a_waiver_for_one_gpu_does_not_cover_another_of_the_target(package, tmp_path):
    report = asbuilt.audit(package, "sm75-sm90", config=write(tmp_path / "c.toml", WAIVER))
    found = [(f.severity, f.wanted, len(f.files)) for f in report.findings]
    assert found == [("error", "sm_90", 2), ("note", "sm_75", 1)]


def test_waivers_for_audit_alone_import_no_other_commands_rules(tmp_path):
    (tmp_path / "asbuilt.toml").write_text('[[waive]]\nrule = "rpath-leak"\nreason = "known"\n')
    script = """
import sys
from asbuilt.config import Config
from asbuilt.config.waivers import Waivers
Waivers(Config.of("asbuilt.toml"), ())
print(*sys.modules)
"""
    modules = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    assert "asbuilt.audit.rules.rpath_leak" in modules
    assert not [name for name in modules if name.startswith(("asbuilt.recipe", "asbuilt.builds"))]


def test_a_number_past_pythons_limit_on_digits_is_refused(package, tmp_path, cli):
    write(tmp_path / "asbuilt.toml", f"[triage]\nmissing_share = {'9' * 5000}\n")
    outcome = cli("audit", package)
    assert outcome.code == 2
    assert "asbuilt.toml:2: " in outcome.err
