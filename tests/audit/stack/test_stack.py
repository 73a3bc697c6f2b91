"""Many installs in one audit."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
from samples import (
    calling,
    cc,
    conda,
    defining,
    fatbin,
    gpu_library,
    install,
    symlink,
    virtual_environment,
    wheel,
    write,
)

import asbuilt
from asbuilt.audit.stack import pool
from asbuilt.package import inputs

pytestmark = pytest.mark.needs("cc")


def easybuild(root, name, *loads):
    prefix = root / "software" / name
    write(prefix / "easybuild" / f"{name.replace('/', '-')}.eb")
    lines = [f'local root = "{prefix}"', *(f'depends_on("{other}")' for other in loads)]
    lines += ['prepend_path("LD_LIBRARY_PATH", pathJoin(root, "lib"))', 'setenv("EBROOTX", root)']
    write(root / "modules/all" / f"{name}.lua", "\n".join(lines))
    return prefix


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("built")
    for version, code in (("1.0", ["sm_80"]), ("1.5", ["sm_80", "compute_80"]), ("2.0", ["sm_100"])):
        library = gpu_library(root / f"kernels/{version}/lib/libk.so", fatbin(*code), extra=defining("k"))
        cc(root / f"app/{version}/bin/app", calling("k", name="main"), needs=[library], program=True)
    cc(root / "zlib/1.3/lib/libz9.so")
    write(root / "Eigen/3.4/include/Eigen.h")
    return root


@pytest.fixture
def tree(built, tmp_path):
    for prefix in built.glob("*/*"):
        name = prefix.relative_to(built).as_posix()
        loads = [f"kernels/{prefix.name}"] * name.startswith("app")
        shutil.copytree(prefix, easybuild(tmp_path / "site", name, *loads), dirs_exist_ok=True)
    return tmp_path / "site"


def statuses(report):
    return {row["name"]: row["status"] for row in report.extra["stack"]["installs"]}


def having(report, status):
    return sorted(name for name, found in statuses(report).items() if found == status)


@pytest.mark.parametrize("part", ["", "software", "modules", "modules/all"])
def test_which_installs_will_not_run_on_a_gpu(tree, part):
    write(tree / "build/half-built/libx.so", "cut off")
    symlink(tree / "software/app/default", "1.0")
    report = asbuilt.audit(tree / part, "b200")
    assert having(report, "failed") == ["app/1.0", "kernels/1.0"]
    assert report.extra["stack"]["counts"] == {"failed": 2, "unchecked": 0, "passed": 6}
    (borrowed,) = [finding for finding in report.findings if finding.subject == "app/1.0"]
    assert borrowed.files == (str(tree / "software/kernels/1.0/lib/libk.so"),)


def test_an_install_fails_with_the_library_that_the_driver_cannot_run(tree):
    failed = having(asbuilt.audit(tree, "driver470"), "failed")
    assert failed == [f"{name}/{version}" for name in ("app", "kernels") for version in ("1.0", "1.5", "2.0")]
    assert asbuilt.audit(tree, "driver535").ok


def test_a_program_is_warned_of_with_the_library_that_has_only_ptx(tree):
    warned = [finding.subject for finding in asbuilt.audit(tree, "b200").findings if finding.severity == "warning"]
    assert sorted(warned) == ["app/1.5", "kernels/1.5"]


def test_an_install_that_is_named_for_cuda_must_use_it(tree):
    for version in ("3.0-foss-2023a-CUDA-12.1.1", "3.0-foss-2023a"):
        cc(easybuild(tree, f"solver/{version}") / "lib/libsolver.so")
    write(easybuild(tree, "scripts/1.0-CUDA-12.1.1") / "bin/run.py")
    assert having(asbuilt.audit(tree, "a100"), "failed") == [
        "app/2.0",
        "kernels/2.0",
        "solver/3.0-foss-2023a-CUDA-12.1.1",
    ]


def test_other_ways_to_name_an_install_for_cuda(tmp_path):
    gpu_library(tmp_path / "kernels-1.0/lib/libk.so", fatbin("sm_80"))
    for name in ("a-2.1-cu126", "b-cuda/2.1", "c-2.1-nocuda", "cuda-gdb-12.6", "rocm-core/6.2", "d-2.1-5cu23xa"):
        cc(tmp_path / name / "lib/liba.so")
    write(tmp_path / "d-2.1-5cu23xa/.spack/spec.json", "{}")
    assert having(asbuilt.audit(tmp_path, "a100"), "failed") == ["a-2.1-cu126", "b-cuda/2.1"]


def test_an_install_is_named_for_cuda_whatever_the_form_of_its_version(tmp_path):
    gpu_library(tmp_path / "kernels-1.0/lib/libk.so", fatbin("sm_80"))
    named = ["a/2024-cuda12.1", "b/v1.2-cuda", "c-2024-cu126", "d-3d-cuda/7", "lammps/2Aug2023-foss-2023a-CUDA-12.1.1"]
    for name in (*named, "cuda-gdb-12", "cuda/12", "e/2024-foss-2023a"):
        cc(tmp_path / name / "lib/liba.so")
    assert having(asbuilt.audit(tmp_path, "a100"), "failed") == named


def spack(prefix, **variants):
    nodes = [{"name": "app", "parameters": variants}, {"name": "kokkos", "parameters": {"cuda": True}}]
    write(prefix / ".spack/spec.json", json.dumps({"spec": {"_meta": {"version": 4}, "nodes": nodes}}))
    return prefix


def test_an_install_with_spacks_cuda_variant_must_use_it(tmp_path):
    gpu_library(spack(tmp_path / "kernels-1.0-aaaaaaa", cuda=True) / "lib/libk.so", fatbin("sm_80"))
    cc(spack(tmp_path / "fell-back-1.0-bbbbbbb", cuda=True, rocm=False) / "lib/liba.so")
    cc(spack(tmp_path / "without-1.0-ccccccc", cuda=False) / "lib/liba.so")
    cc(spack(tmp_path / "no-variant-1.0-ddddddd") / "lib/liba.so")
    write(spack(tmp_path / "headers-1.0-eeeeeee", cuda=True) / "include/a.h")
    assert having(asbuilt.audit(tmp_path, "a100"), "failed") == ["fell-back-1.0-bbbbbbb"]


def test_an_install_for_cuda_may_leave_the_kernels_to_a_library_that_it_loads(tmp_path):
    kernels = spack(tmp_path / "kernels-1.0-aaaaaaa", cuda=True) / "lib"
    library = gpu_library(kernels / "libk.so", fatbin("sm_80"), extra=defining("k"))
    for prefix in (spack(tmp_path / "app-1.0-bbbbbbb", cuda=True), tmp_path / "app-1.0-cuda12.6"):
        cc(prefix / "lib/libapp.so", calling("k"), needs=[library], rpath=str(kernels))
    report = asbuilt.audit(tmp_path, "a100")
    assert len(having(report, "passed")) == 3


def test_a_damaged_spec_stops_only_its_own_install(tmp_path, cli):
    gpu_library(spack(tmp_path / "kernels-1.0-aaaaaaa", cuda=True) / "lib/libk.so", fatbin("sm_80"))
    cc(tmp_path / "app-1.0-bbbbbbb/lib/liba.so")
    write(tmp_path / "app-1.0-bbbbbbb/.spack/spec.json", '{"spec": {"nod')
    outcome = cli("audit", tmp_path, "-t", "a100")
    assert outcome.code == 1
    assert "spec.json is not valid JSON" in outcome.out
    assert "1 passed" in outcome.out


def test_the_summary_names_each_failure_once(tree, cli):
    outcome = cli("audit", tree, "-t", "b200")
    assert outcome.code == 1
    assert "app/1.0      it loads libk.so, which cannot run on b200 (sm_100); has sm_80\n" in outcome.out
    assert outcome.out.endswith("failed: of 8 installs, 2 failed, 6 passed (4 with no GPU code)\n")
    assert "zlib" not in outcome.out
    assert "remedy" in cli("audit", tree, "-t", "b200", "--verbose").out


def test_the_page_draws_the_failures(tree):
    assert sorted(asbuilt.audit(tree, "b200", maps=True).extra["maps"]) == ["app/1.0", "kernels/1.0"]


def test_cores_and_cache_do_not_change_the_report(tree, own_cache):
    time.sleep(0.03)
    first = asbuilt.audit(tree, "b200", cache=True)
    entries = {entry: entry.stat().st_ino for entry in (own_cache / "audits").iterdir()}
    assert len(entries) == 8
    assert asbuilt.audit(tree, "b200", cache=True) == first == asbuilt.audit(tree, "b200", jobs=1)
    assert asbuilt.audit(tree, "a100", cache=True) == asbuilt.audit(tree, "a100", jobs=3)
    assert entries == {entry: entry.stat().st_ino for entry in (own_cache / "audits").iterdir()}


def test_a_changed_module_file_or_dependency_changes_the_answer(tree):
    time.sleep(0.03)
    asbuilt.audit(tree, "b200", cache=True)
    easybuild(tree, "app/1.0", "kernels/2.0")
    shutil.copy(tree / "software/kernels/1.0/lib/libk.so", tree / "software/kernels/1.5/lib")
    write(tree / "software/Eigen/3.4/lib/libeigen.so", "cut off")
    failed = having(asbuilt.audit(tree, "b200", cache=True), "failed")
    assert failed == ["Eigen/3.4", "app/1.5", "kernels/1.0", "kernels/1.5"]


def test_a_module_that_forgets_a_dependency_is_an_error(tree):
    easybuild(tree, "app/2.0")
    assert having(asbuilt.audit(tree), "failed") == ["app/2.0"]


def test_without_module_files_a_library_of_another_install_is_unchecked(tree, tmp_path):
    shutil.move(tree / "modules", tmp_path / "elsewhere")
    cc(tree / "software/zlib/1.3/lib/libuser.so", needs=[cc(tmp_path / "libnowhere.so")])
    report = asbuilt.audit(tree / "software", "b200")
    assert having(report, "unchecked") == ["app/1.0", "app/1.5", "app/2.0"]
    assert having(report, "failed") == ["kernels/1.0", "zlib/1.3"]
    assert having(asbuilt.audit(tree / "software", modules=tmp_path / "elsewhere"), "unchecked") == []


def test_one_install_with_its_module(tree):
    alone = asbuilt.audit(tree / "software/app/1.0")
    assert (alone.ok, alone.subjects[0].name) == (False, "app/1.0")
    assert asbuilt.audit(tree / "software/app/1.0", modules=tree / "modules").ok


def test_a_module_whose_install_is_gone(tree):
    shutil.rmtree(tree / "software/zlib")
    assert having(asbuilt.audit(tree / "modules"), "failed") == ["zlib/1.3"]


def test_a_module_that_hides_its_install_is_not_left_out(tree):
    write(tree / "modules/all/tool/1.lua", 'prepend_path("PATH", pathJoin(os.getenv("BASE"), "bin"))')
    write(tree / "modules/all/toolchain/1.lua", 'load("zlib/1.3")')
    report = asbuilt.audit(tree / "modules", "b200")
    assert (having(report, "unchecked"), len(statuses(report))) == (["tool/1"], 9)


def test_a_view_of_the_modules_by_class(tree):
    symlink(tree / "modules/gpu/kernels/1.0.lua", tree / "modules/all/kernels/1.0.lua")
    assert statuses(asbuilt.audit(tree / "modules/gpu", "b200")) == {"kernels/1.0": "failed"}
    assert having(asbuilt.audit(tree / "modules", "b200"), "failed") == ["app/1.0", "kernels/1.0"]


def test_installs_behind_links_are_not_left_out(tree, tmp_path):
    software = tree / "software"
    (software / "kernels/1.0").rename(software / "kernels/.1.0-again")
    symlink(software / "kernels/1.0", ".1.0-again")
    symlink(software / "gone/1.0", tmp_path / "unmounted")
    symlink(software / "loop/1.0", "../../../loop")
    symlink(tree / "loop", "software/loop/1.0")
    shutil.copytree(software / "kernels", tmp_path / "far", symlinks=True)
    symlink(software / "far-a", tmp_path / "far/2.0")
    symlink(software / "far-b", tmp_path / "far")
    failed = having(asbuilt.audit(software, "b200"), "failed")
    assert failed == ["app/1.0", "far-b/1.0", "gone/1.0", "kernels/1.0", "loop/1.0"]


def test_an_environment_answers_for_kernels_that_it_loads_from_another_install(tree):
    site = virtual_environment(tree / "software/env")
    library = tree / "software/kernels/1.0/lib/libk.so"
    cc(site / "demo/libdemo.so", calling("k"), needs=[library], runpath=str(library.parent))
    install(site)
    assert statuses(asbuilt.audit(tree, "b200"))["env"] == "failed"
    config = write(tree / "asbuilt.toml", '[[waive]]\nrule = "gpu-arch"\nsubject = "env"\nreason = "retired"\n')
    assert statuses(asbuilt.audit(tree, "b200", config=config))["env"] == "passed"


def as_a_plain_user(*arguments):
    """The statuses, by a process to which file modes apply."""
    if (is_root := os.getuid() == 0) and not shutil.which("setpriv"):
        pytest.skip("needs setpriv, or a user other than root")
    command = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * is_root
    command += [sys.executable, "-m", "asbuilt", "audit", *arguments, "-t", "b200", "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.stderr.startswith("setpriv"):
        pytest.skip("root may not give up its privileges here")
    assert (done.returncode, done.stderr) == (1, "")
    return {row["name"]: row["status"] for row in json.loads(done.stdout)["stack"]["installs"]}


def test_what_cannot_be_opened_is_unchecked_until_it_can(tree):
    closed = [tree / "software/kernels/2.0", tree / "software/Eigen"]
    (tree / "lost+found").mkdir(0)
    for mode, expected in ((0, ["Eigen", "kernels/2.0"]), (0o755, [])):
        for folder in closed:
            folder.chmod(mode)
        time.sleep(0.03)
        found = as_a_plain_user(tree)
        assert sorted(name for name in found if found[name] == "unchecked") == expected
    (tree / "software/zlib").chmod(0)
    assert as_a_plain_user(tree / "modules")["zlib/1.3"] == "unchecked"
    (tree / "software/zlib").chmod(0o755)


def test_prefixes_environments_and_strays_with_no_package_manager(built, tmp_path):
    shutil.copytree(built / "kernels", tmp_path / "apps/kernels")
    gpu_library(tmp_path / "apps/tools/odd/libodd.so", fatbin("sm_70"))
    write(tmp_path / "apps/data/table.csv")
    for name, code in (("old", "sm_80"), ("plain", None)):
        site = virtual_environment(tmp_path / "apps/envs" / name)
        gpu_library(site / "demo/libk.so", fatbin(code)) if code else cc(site / "demo/libk.so")
        install(site)
    assert statuses(asbuilt.audit(tmp_path / "apps", "b200")) == {
        **dict.fromkeys(["envs/old", "kernels/1.0", "tools"], "failed"),
        **dict.fromkeys(["envs/plain", "kernels/1.5", "kernels/2.0"], "passed"),
    }


def test_spack_prefixes(tmp_path):
    for name in ("magma-2.8.0-abcdefg", "zlib-ng-2.2-hijklmn"):
        write(tmp_path / "opt/linux-zen4" / name / ".spack/spec.json", "{}")
        gpu_library(
            tmp_path / "opt/linux-zen4" / name / "lib/libk.so", fatbin("sm_80" if "magma" in name else "sm_100")
        )
    assert having(asbuilt.audit(tmp_path / "opt", "b200"), "failed") == ["linux-zen4/magma-2.8.0-abcdefg"]


def test_one_package_with_several_lib_folders_is_no_stack(tmp_path):
    for folder in ("torch/lib", "nvidia/cu13/lib", "nvidia/cudnn/lib", "x86_64/lib"):
        cc(tmp_path / "p" / folder / "liba.so")
    assert [subject.name for subject in asbuilt.audit(tmp_path / "p").subjects] == ["p"]
    assert len(statuses(asbuilt.audit(tmp_path / "p", stack=True))) == 4


@pytest.mark.parametrize("marker", ["pyproject.toml", "CMakeCache.txt"])
def test_a_checkout_or_a_build_tree_is_no_stack(built, tmp_path, marker):
    shutil.copytree(built / "kernels", tmp_path / "p/third_party")
    write(tmp_path / "p" / marker)
    assert [subject.name for subject in asbuilt.audit(tmp_path / "p").subjects] == ["p"]


def test_folders_named_one_by_one_are_each_held_to_the_whole_target(built):
    report = asbuilt.audit([built / "kernels/2.0", built / "zlib"], "b200")
    assert [finding.rule for finding in report.findings if finding.severity == "error"] == ["accelerator"]


@pytest.fixture
def channel(tmp_path):
    for name, code in (("old", "sm_80"), ("new", "sm_100"), ("plain", None), ("other", None)):
        library = tmp_path / "work" / name / "lib/libk.so"
        gpu_library(library, fatbin(code)) if code else cc(library)
        built = (wheel if name == "other" else conda)(tmp_path / "work" / name, name)
        write(tmp_path / "channel/linux-64" / built.name, built.read_bytes())
    return tmp_path / "channel"


def test_a_damaged_package_does_not_stop_the_rest(channel):
    whole = (channel / "linux-64/new-1.0-h0_0.conda").read_bytes()
    write(channel / "linux-64/cut-1.0-h0_0.conda", whole[:300])
    write(channel / "noarch/page-1.0-py3-none-any.whl", "<html>404</html>")
    report = asbuilt.audit(channel, "b200")
    assert [name.partition("/")[2][:3] for name in having(report, "failed")] == ["cut", "old", "pag"]
    assert len(having(report, "passed")) == 3


def test_a_package_that_cannot_be_opened_does_not_stop_the_rest(channel):
    (channel / "linux-64/new-1.0-h0_0.conda").chmod(0)
    (channel / "private").mkdir(0)
    assert list(as_a_plain_user(channel).values()) == ["failed", "unchecked", "unchecked", "passed", "passed"]


def test_a_build_target_holds_every_package_unless_it_is_a_stack(channel):
    def failing(**options):
        report = asbuilt.audit(channel, "sm100", **options)
        return sorted(finding.subject for finding in report.findings if finding.severity == "error")

    assert failing() == ["old-1.0", "other-1.0", "plain-1.0"]
    assert failing(stack=True) == ["old-1.0"]


def test_a_stack_with_no_gpu_code_at_all_does_not_pass_for_one(channel):
    for name in ("old", "new"):
        (channel / f"linux-64/{name}-1.0-h0_0.conda").unlink()
    (finding,) = asbuilt.audit(channel, "b200").findings
    assert (finding.rule, finding.severity) == ("accelerator", "error")


def test_what_is_not_about_one_package_ends_the_run(channel, cli):
    for more in (["typo.whl"], ["--with", "typo.whl"], ["--sysroot", "typo"], ["--modules", "typo"]):
        outcome = cli("audit", channel, *more)
        assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
        assert "typo" in outcome.err


def test_a_fault_of_ours_is_never_a_pass(channel, monkeypatch):
    open_install = inputs.open_install
    monkeypatch.setattr(
        inputs, "open_install", lambda name, *rest: open_install(name, *rest) if "new" in name.name else {}[1]
    )
    report = asbuilt.audit([channel / f"linux-64/{name}-1.0-h0_0.conda" for name in ("new", "old")])
    (finding,) = report.findings
    assert (report.ok, finding.severity) == (False, "unchecked")
    assert "KeyError" in finding.message


@pytest.mark.parametrize(("deaths", "unchecked"), [(1, []), (2, ["kernels/2.0"])])
def test_a_process_that_dies_costs_at_most_its_install(tree, monkeypatch, deaths, unchecked):
    run, left = pool._Process.run, [deaths]

    def killing(process, job):
        if job.name == "kernels/2.0" and left[0]:
            left[0] -= 1
            os.kill(process._child.pid, signal.SIGKILL)
        return run(process, job)

    monkeypatch.setattr(pool._Process, "run", killing)
    report = asbuilt.audit(tree, "b200")
    assert (having(report, "unchecked"), having(report, "failed")) == (unchecked, ["app/1.0", "kernels/1.0"])


LONG_JOB = """
import pathlib, sys
from asbuilt.audit.jobs import Request
from asbuilt.audit.stack.pool import run_in_processes

class Waiting:
    def __reduce__(self):
        return pathlib.Path.read_text, (pathlib.Path(sys.argv[1]),)

run_in_processes(Request(), [Waiting()], 1, print)
"""


def test_a_worker_ends_when_its_parent_is_killed(tmp_path):
    os.mkfifo(tmp_path / "wait")
    parent = subprocess.Popen([sys.executable, "-c", LONG_JOB, tmp_path / "wait"], stderr=subprocess.PIPE)
    with (tmp_path / "wait").open("w"):
        parent.kill()
        # The worker shares its standard error, which therefore ends only when the worker does.
        assert parent.communicate(timeout=120)[1] == b""


def test_workers_import_nothing_from_the_working_directory(tree, monkeypatch):
    monkeypatch.chdir(tree)
    for name in ("pickle", "zstandard", "asbuilt"):
        write(f"{name}.py", "open('imported', 'w')")
    assert len(statuses(asbuilt.audit("."))) == 8
    assert not (tree / "imported").exists()
