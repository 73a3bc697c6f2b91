"""The hooks file under a real eb and Lmod. eb runs in whichever Python it was installed for."""

import ast
import os
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

import pytest
import samples

ROOT = Path(__file__).parents[2]
HOOKS = ROOT / "integrations/easybuild/asbuilt_hooks.py"
SCRIPTS = sysconfig.get_path("scripts")
KERNEL = '__global__ void k(float *x) { *x = 1; }\nextern "C" void launch(float *x) { k<<<1, 1>>>(x); }\n'
NVCC = "nvcc -shared -Xcompiler -fPIC -o lib/libkernels.so kernel.cu"
FOR_THE_SITE = "$(for cc in %(cuda_int_space_sep)s; do echo -gencode arch=compute_$cc,code=sm_$cc; done)"
CPU_LIBRARY = "cc -shared -fPIC -o lib/libanswer.so answer.c"
PROGRAM = "cc -o bin/app main.c -lanswer"
# ConfigureMake and its heirs download config.guess for every build.
OFFLINE = """
from easybuild.easyblocks.generic.{module} import {name}

class Offline{name}({name}):
    def obtain_config_guess(self, *args, **kwargs):
        return None
"""

# EasyBuild asks for cuobjdump in its own sanity check.
real = pytest.mark.needs("eb", "lmod", "cc", "nvcc", "cuobjdump")
slow = pytest.mark.slow


class Site:
    """An EasyBuild prefix at a site that sets CUDA capabilities for everything."""

    def __init__(self, root):
        self.root, self.tested = root, root / "tested"
        sources = {"kernel.cu": KERNEL, "answer.c": samples.FUNCTION, "main.c": samples.calling("answer", name="main")}
        for name, text in sources.items():
            samples.write(root / "source" / name, text)
        self.pack(root / "source", "source")
        for name in ("ConfigureMake", "CMakeMake"):
            samples.write(root / f"generic/offline{name.lower()}.py", OFFLINE.format(module=name.lower(), name=name))
        release = samples.run("nvcc", "--version").partition("release ")[2].partition(",")[0]
        self.cuda, self.on_cuda = release, [("CUDA", release)]

    def pack(self, folder, name):
        (self.root / "sources").mkdir(exist_ok=True)
        with tarfile.open(self.root / f"sources/{name}.tar.gz", "w:gz") as archive:
            archive.add(folder, name)

    def easyconfig(self, name, version="1.0", **settings):
        settings = {"name": name, "version": version, "homepage": "https://example.org", "description": name} | settings
        text = "toolchain = SYSTEM\n" + "".join(f"{key} = {value!r}\n" for key, value in settings.items())
        return samples.write(self.root / f"easyconfigs/{name}/{name}-{version}.eb", text)

    def built_by(self, name, command, install="true", **settings):
        """An easyconfig whose test step leaves a mark."""
        return self.easyconfig(
            name,
            **{
                "easyblock": "OfflineConfigureMake",
                "sources": ["source.tar.gz"],
                "configure_cmd": "mkdir -p bin lib #",
                "build_cmd": f"{command} #",
                "test_cmd": f"touch {self.tested} #",
                "install_cmd": f"{install} && cp -r answer.c bin lib %(installdir)s #",
                "sanity_check_paths": {"files": ["answer.c"], "dirs": []},
            }
            | settings,
        )

    def eb(self, *arguments, capabilities="8.0,9.0", **variables):
        self.tested.unlink(missing_ok=True)
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(("EASYBUILD_", "ASBUILT_"))}
        environment = inherited | {
            "PATH": os.pathsep.join([str(Path(shutil.which("eb")).parent), SCRIPTS, os.environ["PATH"]]),
            "HOME": str(self.root),
            "MODULEPATH": "",
            "EASYBUILD_PREFIX": str(self.root),
            "EASYBUILD_TMPDIR": str(self.root / "tmp"),
            "EASYBUILD_INCLUDE_EASYBLOCKS": str(self.root / "generic/*.py"),
            "EASYBUILD_HOOKS": str(HOOKS),
            "EASYBUILD_CUDA_COMPUTE_CAPABILITIES": capabilities,
            "EASYBUILD_ALLOW_USE_AS_ROOT_AND_ACCEPT_CONSEQUENCES": "1",
            "EASYBUILD_DISABLE_TRACE": "1",
        }
        if not capabilities:
            del environment["EASYBUILD_CUDA_COMPUTE_CAPABILITIES"]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "cwd": self.root}
        return subprocess.run(["eb", "--rebuild", *map(str, arguments)], env=environment | variables, **options)

    def has_module(self, name):
        return (self.root / f"modules/all/{name}/1.0.lua").is_file()

    def toolkit(self):
        """A module for the toolkit that is already on this machine."""
        return self.easyconfig("CUDA", self.cuda, easyblock="Bundle")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    done = site.eb(site.toolkit(), site.built_by("answer", CPU_LIBRARY))
    assert done.returncode == 0, done.stdout
    site.first_output = done.stdout
    return site


def passes(done, *phrases):
    assert done.returncode == 0, done.stdout
    return says(done, *phrases)


def fails(done, *phrases):
    assert done.returncode != 0, done.stdout
    assert "Traceback" not in done.stdout
    return says(done, *phrases)


def says(done, *phrases):
    for phrase in phrases:
        assert phrase in done.stdout, done.stdout
    return done.stdout


def test_the_hooks_are_python_3_6():
    tree = ast.parse(HOOKS.read_text(), feature_version=(3, 6))
    assert not [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom) and "asbuilt" in node.module]


@real
def test_cpu_software_and_software_without_binaries_pass(site):
    assert "download" not in site.first_output
    assert "asbuilt: the installation has no binaries" in site.first_output
    assert "asbuilt: the installation has no errors" in site.first_output
    assert site.has_module("answer")


@real
def test_a_healthy_cuda_build_is_audited_twice(site):
    # What came with the sources is not the build's doing.
    samples.gpu_library(site.root / "with-fixture/data/libold.so", samples.fatbin("sm_50"))
    shutil.copytree(site.root / "source", site.root / "with-fixture", dirs_exist_ok=True)
    site.pack(site.root / "with-fixture", "with-fixture")
    settings = {"dependencies": site.on_cuda, "sources": ["with-fixture.tar.gz"]}
    done = site.eb(site.built_by("kernels", f"{NVCC} {FOR_THE_SITE}", **settings))
    held = f"held to cuda{site.cuda}-sm80-sm90, has no errors"
    output = passes(done, f"the build, {held}", f"the installation, {held}")
    assert "WARNING: asbuilt" not in output
    assert site.tested.exists()
    assert site.has_module("kernels")


@real
def test_a_missing_architecture_stops_the_build_before_its_tests(site):
    command = f"{NVCC} -gencode arch=compute_80,code=sm_80"
    done = site.eb(site.built_by("short", command, dependencies=site.on_cuda))
    fails(done, "error gpu-arch", "wanted: sm_90", "lib/libkernels.so")
    assert not site.tested.exists()
    assert not site.has_module("short")


@real
def test_the_modules_paths_reach_the_audit_but_not_the_command(site):
    """Each of these would break asbuilt, if it were started with the modules loaded."""
    names = ["libz.so.1", "libstdc++.so.6", f"libpython3.{sys.version_info.minor}.so.1.0"]
    rivals = [f"cp lib/libanswer.so lib/{name}" for name in names]
    rivals += ["echo 'raise SystemExit(9)' > lib/click.py", "cp /bin/false bin/asbuilt"]
    settings = {"modextrapaths": {"PYTHONPATH": "lib"}, "install": " && ".join(rivals)}
    rival = site.built_by("rival", CPU_LIBRARY, **settings)
    done = site.eb("--disable-rpath", rival, site.built_by("app", PROGRAM, dependencies=[("rival", "1.0")]))
    assert passes(done).count("asbuilt: the installation has no errors") == 2


@real
def test_a_library_from_a_build_dependency_fails_the_installation(site):
    command = "cc -shared -fPIC -o lib/libplugin.so main.c -lanswer"
    done = site.eb("--disable-rpath", site.built_by("forgetful", command, builddependencies=[("answer", "1.0")]))
    fails(done, "error missing-library: libanswer.so cannot be found")
    assert site.tested.exists()
    assert not site.has_module("forgetful")


@real
@slow
@pytest.mark.needs("cmake")
@pytest.mark.parametrize("hides_cuda", [False, True])
def test_the_cmake_example(site, hides_cuda):
    site.pack(ROOT / "examples/saxpy", "saxpy")
    options = f"-DCMAKE_CUDA_ARCHITECTURES='%(cuda_cc_cmake)s' -DPython_EXECUTABLE={sys.executable}"
    easyconfig = site.easyconfig(
        "saxpy",
        easyblock="OfflineCMakeMake",
        sources=["saxpy.tar.gz"],
        dependencies=site.on_cuda,
        configopts=options + " -DCMAKE_TOOLCHAIN_FILE=toolchains/hides-cuda.cmake" * hides_cuda,
        test_cmd=f"touch {site.tested} #",
        runtest=True,
        sanity_check_paths={"files": [f"saxpy{sysconfig.get_config_var('EXT_SUFFIX')}"], "dirs": []},
    )
    if hides_cuda:
        fails(site.eb(easyconfig), "the build, held to", "error accelerator")
    else:
        passes(site.eb(easyconfig), f"the installation, held to cuda{site.cuda}-sm80-sm90, has no errors")
    assert site.tested.exists() != hides_cuda


@real
@slow
def test_capabilities_from_the_easyconfig_and_then_for_new_nodes(site):
    settings = {"dependencies": site.on_cuda, "cuda_compute_capabilities": ["8.0"]}
    easyconfig = site.built_by("own", f"{NVCC} {FOR_THE_SITE}", **settings)
    passes(site.eb(easyconfig, capabilities=None), f"the installation, held to cuda{site.cuda}-sm80, has no errors")
    fails(site.eb("--sanity-check-only", easyconfig, capabilities="9.0"), "wanted: sm_90")
    assert site.has_module("own")
    assert "asbuilt:" not in passes(site.eb("--extended-dry-run", easyconfig))


@real
@slow
def test_what_is_compiled_during_installation_is_audited_then(site):
    easyconfig = site.built_by("late", "true", install=CPU_LIBRARY, dependencies=site.on_cuda)
    fails(site.eb(easyconfig), "nothing is compiled yet", "the installation, held to", "error accelerator")
    passes(site.eb(easyconfig, ASBUILT_HOOKS_ON_ERROR="warn"), "WARNING: asbuilt: the installation, held to")
    samples.write(easyconfig.parent / "asbuilt.toml", '[[waive]]\nrule = "accelerator"\nreason = "a CPU helper"\n')
    passes(site.eb(easyconfig), "sm90, has no errors")


@real
@slow
def test_cuda_software_without_kernels_passes(site):
    scripts = site.built_by("scripts", "true", dependencies=site.on_cuda)
    source = "echo 'int cuInit(int); int f(void) { return cuInit(0); }' | cc -x c - -shared -fPIC -o lib/libcaller.so"
    driver = samples.cc(site.root / "driver/libcuda.so.1", samples.defining("cuInit"))
    caller = site.built_by("caller", f"{source} -x none {driver}", dependencies=site.on_cuda)
    passes(site.eb("--disable-rpath", scripts, caller), "has no binaries", "unchecked gpu-arch: ")


@real
@slow
def test_software_on_top_of_a_framework_may_have_no_gpu_code(site):
    framework = site.easyconfig("jax", easyblock="Bundle")
    helper = site.built_by("helper", CPU_LIBRARY, dependencies=[*site.on_cuda, ("jax", "1.0")])
    passes(site.eb(framework, helper), "warning accelerator: ")


@real
@slow
def test_the_gpu_code_may_come_from_a_later_component(site):
    def component(name, command):
        steps = {"configure_cmd": "mkdir -p lib #", "build_cmd": f"{command} #", "start_dir": "source"}
        return name, "1.0", steps | {"install_cmd": "cp -r lib %(installdir)s #", "sources": ["source.tar.gz"]}

    easyconfig = site.easyconfig(
        "bundle",
        easyblock="Bundle",
        default_easyblock="OfflineConfigureMake",
        dependencies=site.on_cuda,
        components=[component("first", CPU_LIBRARY), component("second", f"{NVCC} {FOR_THE_SITE}")],
        sanity_check_paths={"files": ["lib/libanswer.so", "lib/libkernels.so"], "dirs": []},
    )
    passes(site.eb(easyconfig), f"the installation, held to cuda{site.cuda}-sm80-sm90, has no errors")


@real
@slow
def test_prebuilt_software_only_has_to_run(site):
    major = int(site.cuda.partition(".")[0])
    library = samples.write(site.root / "vendor/lib/libv.so")
    flags = ["-shared", "-Xcompiler=-fPIC", "-gencode=arch=compute_80,code=sm_80"]
    samples.run("nvcc", *flags, "-o", library, samples.write(site.root / "vendor/kernel.cu", KERNEL))
    site.pack(site.root / "vendor", "vendor")
    settings = {"sources": ["vendor.tar.gz"], "sanity_check_paths": {"files": ["lib/libv.so"], "dirs": []}}
    easyconfig = site.easyconfig("vendor", easyblock="Tarball", dependencies=site.on_cuda, **settings)
    assert "WARNING: asbuilt" not in passes(site.eb(easyconfig, capabilities="8.6"), f"cuda{major}-cc86, has no errors")
    fails(site.eb(easyconfig, capabilities="9.0"), "error gpu-arch")


@real
@slow
@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("ASBUILT_HOOKS_COMMAND", "no/asbuilt", "cannot find the command no/asbuilt"),
        ("ASBUILT_HOOKS_ON_ERROR", "maybe", "must be fail or warn"),
        ("ASBUILT_HOOKS_CONFIG", "absent.toml", "absent.toml"),
    ],
)
def test_a_wrong_setting_is_named(site, variable, value, words):
    fails(site.eb(site.built_by("unlucky", CPU_LIBRARY), **{variable: value}), words)
    assert not site.has_module("unlucky")


@real
@slow
def test_the_command_may_be_a_shell_wrapper(site):
    wrapper = samples.write(site.root / "wrapper", f'#!/bin/sh\nexec "{SCRIPTS}/asbuilt" "$@"\n')
    wrapper.chmod(0o755)
    easyconfig = site.built_by("wrapped", PROGRAM, dependencies=[("answer", "1.0")])
    output = passes(site.eb("--disable-rpath", easyconfig, ASBUILT_HOOKS_COMMAND="./wrapper"), "has no errors")
    assert "WARNING: asbuilt" not in output
