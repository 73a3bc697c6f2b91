import pytest
from samples import (
    ARCH,
    FUNCTION,
    calling,
    cc,
    conda,
    defining,
    findings,
    for_other_arch,
    install,
    only,
    symlink,
    virtual_environment,
    wheel,
    write,
)

import asbuilt

OLD_C10, NEW_C10 = "_ZN3c103oldEv", "_ZN3c106newestEv"
STUB = "int cuInit(unsigned flags) { return 34; }"


@pytest.fixture(autouse=True)
def no_library_path(monkeypatch):
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)


def versioned(path, **versions):
    script = write(path.parent / "versions.map", "".join(f"{v} {{ global: {s}; }};" for v, s in versions.items()))
    library = cc(path, defining(*versions.values()), f"-Wl,--version-script={script}")
    script.unlink()
    return library


def torch_wheel(root, *symbols, source=""):
    """A torch whose libc10 also needs a library of a dependency that is not given."""
    c10 = cc(
        root / "torch/lib/libc10.so",
        defining(*symbols) + source,
        needs=[cc(root.parent / "x/libunheard.so")],
        language="c++" if source else "c",
    )
    cc(root / "torch/lib/libtorch_python.so", needs=[c10], rpath="$ORIGIN")
    return wheel(root, "torch", "2.5.1", requires=["unheard"])


def extension(root, source, *needs, requires=("torch==2.6.0",), **options):
    cc(root / "demo/_C.abi3.so", source, needs=needs, **options)
    return wheel(root, requires=requires)


def test_missing_library_flags_it_with_every_place_in_order(tmp_path, monkeypatch):
    gone = cc(tmp_path / "x/libgone.so.1")
    middle = cc(tmp_path / "p/libs/libmid.so", needs=[gone], rpath="$ORIGIN/own")
    cc(tmp_path / "p/libtop.so", needs=[middle], rpath="$ORIGIN/libs")
    for_other_arch(cc(tmp_path / "env/libgone.so.1"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "env"))
    finding = only(tmp_path / "p", "missing-library")
    reasons = [line.partition(" (")[2] for line in finding.details[1:6]]
    assert finding.files == ("libs/libmid.so",)
    assert [reason.split(":")[0].rstrip(")") for reason in reasons] == [
        "RPATH of libmid.so",
        "RPATH of libtop.so",
        "LD_LIBRARY_PATH",
        "library cache",
        "system folders",
    ]
    assert "built for" in reasons[2]


def test_missing_library_flags_a_bundled_one_out_of_reach_and_says_where_it_is(tmp_path):
    helpers = [cc(tmp_path / f"w/demo.libs/lib{name}.so") for name in "ab"]
    finding = only(extension(tmp_path / "w", FUNCTION, *helpers, requires=["other"]), "missing-library")
    assert (finding.wanted, "$ORIGIN/../demo.libs" in finding.remedy) == ("liba.so libb.so", True)


def test_missing_library_accepts_one_that_the_python_code_opens_first(tmp_path):
    write(tmp_path / "w/demo/__init__.py", "ctypes.CDLL(here / 'libs/libhelper.so')")
    helper = cc(tmp_path / "w/demo/libs/libhelper.so")
    assert not findings(extension(tmp_path / "w", FUNCTION, helper, requires=[]), "missing-library")


def test_an_archive_does_not_depend_on_the_machine_but_a_folder_does(tmp_path, monkeypatch):
    cc(tmp_path / "w/liba.so", needs=[cc(tmp_path / "x/libhere.so")])
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path / "x"))
    report = asbuilt.audit(tmp_path / "w")
    assert report.ok
    assert [f.severity for f in report.findings if str(tmp_path / "x") in f.message] == ["note"]
    assert only(wheel(tmp_path / "w", requires=["numpy"]), "missing-library").wanted == "libhere.so"


def test_a_sysroot_serves_a_foreign_folder(tmp_path):
    root = tmp_path / "root"
    for_other_arch(cc(root / "lib64/libc.so.6", FUNCTION, "-nostdlib"))
    helper = cc(root / "opt/libhelper.so.1.2", FUNCTION, "-nostdlib", soname="libhelper.so.1")
    flags = ("-nostdlib", "-Wl,-z,max-page-size=65536")
    for_other_arch(cc(tmp_path / "p/liba.so", calling("answer"), *flags, needs=[helper]))
    for_other_arch(helper)
    symlink(root / "usr/lib/libhelper.so.1", "/opt/libhelper.so.1.2")
    assert asbuilt.audit(tmp_path / "p", sysroot=root, strict=True).ok
    assert not asbuilt.audit(tmp_path / "p").ok


def test_missing_library_accepts_the_system_the_driver_and_the_interpreter(tmp_path):
    driver = cc(tmp_path / "x/libcuda.so.1", defining("cuInit"))
    source = calling("cuInit", "PyLong_FromLong", "getpid", "cos", "deflate")
    package = extension(tmp_path / "w", source, driver, cc(tmp_path / "x/libz.so.1"), requires=[])
    assert not findings(package, "missing-library") + findings(package, "undefined-symbol")


def test_what_a_dependency_should_supply_is_unchecked_until_it_is_given(tmp_path):
    cudart = cc(tmp_path / "n/nvidia/cuda_runtime/lib/libcudart.so.12", defining("cudaMalloc"))
    requires = ["nvidia-cuda-runtime-cu12"]
    package = extension(tmp_path / "w", calling("cudaMalloc"), cudart, requires=requires)
    assert requires[0] in only(package, "missing-library", severity="unchecked").message
    assert (asbuilt.audit(package).ok, asbuilt.audit(package, strict=True).ok) == (True, False)
    assert asbuilt.audit(package, with_=wheel(tmp_path / "n", requires[0]), strict=True).ok
    write(tmp_path / "empty/readme.txt")
    assert only(package, "missing-library", with_=wheel(tmp_path / "empty", requires[0], "2.0"))


@pytest.mark.parametrize("form", ["wheel", "folder", "environment", "plain folder"])
def test_with_lays_a_companion_out_beside_the_package(tmp_path, form):
    root = virtual_environment(tmp_path / "env") if form == "environment" else tmp_path / "d"
    helper = cc(root / "dep/lib/libhelper.so", FUNCTION, "-Wl,-z,execstack", needs=[cc(tmp_path / "x/libits_own.so")])
    package = extension(tmp_path / "w", calling("answer"), helper, requires=[], rpath="$ORIGIN/../dep/lib")
    companion = root if form == "plain folder" else wheel(root, "dep") if form == "wheel" else install(root, "dep")
    assert not asbuilt.audit(package).ok
    assert asbuilt.audit(package, with_=tmp_path / "env" if form == "environment" else companion, strict=True).ok


def test_a_new_version_hides_the_installed_one(tmp_path):
    site = virtual_environment(tmp_path / "env")
    stale = cc(site / "demo/libstale.so")
    install(site, "demo", "0.9")
    package = extension(tmp_path / "w", FUNCTION, stale, requires=[], rpath="$ORIGIN")
    assert only(package, "missing-library", with_=tmp_path / "env")
    assert not findings(package, "file-conflict", with_=tmp_path / "env")


def test_a_bundled_program_warns_and_a_plug_in_is_a_note(tmp_path):
    gone = cc(tmp_path / "x/libgone.so")
    cc(tmp_path / "w/demo/liba.so")
    cc(tmp_path / "w/demo/plugins/libp.so", calling("from_the_host"), needs=[cc(tmp_path / "x/libmpi.so.40")])
    tool = cc(tmp_path / "w/demo/bin/tool", "int main(){}", needs=[gone], program=True)
    assert only(package := wheel(tmp_path / "w"), "missing-library", severity="warning").files == ("demo/bin/tool",)
    assert asbuilt.audit(package).ok
    assert only(tool, "missing-library")


def test_undefined_symbol_flags_another_torch_even_with_libraries_not_given(tmp_path):
    built_against = cc(tmp_path / "x/libc10.so", defining(OLD_C10, NEW_C10))
    package = extension(tmp_path / "w", calling(OLD_C10, NEW_C10, "maybe_in_unheard"), built_against)
    finding = only(package, "undefined-symbol", with_=torch_wheel(tmp_path / "t", OLD_C10))
    assert finding.details == ("c10::newest()",)
    assert "torch-2.5.1" in finding.message
    assert "another torch" in finding.message
    assert "torch ==2.6.0" in finding.remedy


def test_undefined_symbol_accepts_the_matching_torch_and_does_not_guess_without_one(tmp_path):
    package = extension(tmp_path / "w", calling(OLD_C10), cc(tmp_path / "x/libc10.so", defining(OLD_C10)))
    assert not findings(package, "undefined-symbol")
    assert asbuilt.audit(package, with_=torch_wheel(tmp_path / "t", OLD_C10), strict=True).ok


@pytest.mark.needs("c++")
@pytest.mark.parametrize("theirs", [0, 1])
def test_undefined_symbol_flags_a_string_abi_mismatch(tmp_path, theirs):
    def source(abi, body):
        head = f"#define _GLIBCXX_USE_CXX11_ABI {abi}\n#include <string>\n"
        return head + f"namespace c10 {{ void log(std::string) {body} }}\n"

    torch = torch_wheel(tmp_path / "t", source=source(theirs, "{}"))
    caller = source(1 - theirs, ";") + 'void f() { c10::log("x"); }'
    package = extension(tmp_path / "w", caller, tmp_path / "t/torch/lib/libc10.so", language="c++")
    finding = only(package, "undefined-symbol", with_=torch)
    assert "C++11 ABI" in finding.message
    assert f"ABI={theirs}" in finding.remedy


@pytest.mark.parametrize(
    ("library", "old", "new", "cause"),
    [
        ("libstdc++.so.6", "GLIBCXX_3.4.19", "GLIBCXX_3.4.30", "libstdc++ is too old"),
        ("libnvJitLink.so.12", "V12_1", "V12_4", "different releases"),
    ],
)
def test_undefined_symbol_flags_a_library_that_is_too_old(tmp_path, library, old, new, cause):
    newer = versioned(tmp_path / "x" / library, **{old: "before", new: "after"})
    versioned(tmp_path / "d/lib" / library, **{old: "before"})
    cc(tmp_path / "p/lib/liba.so", calling("before", "after"), needs=[newer], rpath="$ORIGIN")
    finding = only(conda(tmp_path / "p", depends=["dep"]), "undefined-symbol", with_=conda(tmp_path / "d", "dep"))
    assert (cause in finding.message, finding.details) == (True, (f"after (version {new})",))


def test_undefined_symbol_flags_one_defined_nowhere_but_not_a_weak_one(tmp_path):
    source = calling("never_written") + "__attribute__((weak)) int maybe(void); int f() { return maybe(); }"
    assert only(extension(tmp_path / "w", source, requires=["numpy"]), "undefined-symbol").details == ("never_written",)


def test_one_missing_library_is_one_finding(tmp_path):
    package = extension(tmp_path / "w", calling("answer"), cc(tmp_path / "x/libgone.so"), requires=[])
    assert [finding.rule for finding in asbuilt.audit(package).findings] == ["missing-library"]


@pytest.mark.parametrize("name", ["libcuda.so.1", "libcuda-1a2b3c4d.so.1"])
def test_stub_library_flags_one_that_is_loaded_by_its_content(tmp_path, name):
    stub = cc(tmp_path / "w/demo.libs" / name, STUB, "-O2", "-nostdlib")
    package = extension(tmp_path / "w", calling("cuInit"), stub, requires=[], rpath="$ORIGIN/../demo.libs")
    assert only(package, "stub-library").files == ("demo/_C.abi3.so", f"demo.libs/{name}")


def test_stub_library_flags_one_on_the_library_path_and_one_merely_bundled(tmp_path, monkeypatch):
    stub = cc(tmp_path / "cuda/stubs/libcublas.so.12")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(stub.parent))
    assert "LD_LIBRARY_PATH" in only(cc(tmp_path / "p/liba.so", needs=[stub]), "stub-library").found
    cc(tmp_path / "w/libcuda.so.1", STUB)
    assert only(wheel(tmp_path / "w"), "stub-library").files == ("libcuda.so.1",)


def test_stub_library_accepts_a_real_driver_and_a_toolkits_stubs(tmp_path):
    driver = cc(tmp_path / "p/libcuda.so.1", "int cuInit(unsigned flags) { return 0; }", "-O2")
    cc(tmp_path / "p/liba.so", calling("cuInit"), needs=[driver], rpath="$ORIGIN")
    cc(tmp_path / "c/lib/stubs/libcuda.so", STUB)
    assert not findings([tmp_path / "p", conda(tmp_path / "c", "cuda-driver-dev")], "stub-library")


@pytest.mark.parametrize("names", [("libgomp-1a2b3c4d.so.1", "libiomp5.so"), ("libcudart.so.11.0", "libcudart.so.12")])
def test_duplicate_runtime_flags_two_modules_with_one_each(tmp_path, names):
    for number, name in enumerate(names):
        cc(tmp_path / f"w/demo/_m{number}.abi3.so", needs=[cc(tmp_path / "w/demo" / name)], rpath="$ORIGIN")
    finding = only(wheel(tmp_path / "w"), "duplicate-runtime", severity="warning")
    assert all(name in finding.found for name in names)


def test_duplicate_runtime_accepts_copies_that_answer_to_one_name(tmp_path):
    for folder in "ab":
        cc(tmp_path / f"w/{folder}/_m.abi3.so", needs=[cc(tmp_path / f"w/{folder}/libgomp.so.1")], rpath="$ORIGIN")
    assert not findings(wheel(tmp_path / "w"), "duplicate-runtime")


def test_file_conflict_flags_two_owners_once(tmp_path):
    site = virtual_environment(tmp_path / "env")
    cc(site / "nvidia/cudnn/lib/libcudnn.so.9")
    for name in ("nvidia-cudnn-cu12", "nvidia-cudnn-cu13"):
        install(site, name, files=["nvidia/cudnn/lib/libcudnn.so.9"])
    assert only(tmp_path / "env", "file-conflict").files == ("nvidia/cudnn/lib/libcudnn.so.9",)
    assert only("nvidia-cudnn-cu13", "file-conflict", python=tmp_path / "env")


def test_file_conflict_accepts_shared_python_files_and_flags_archives(tmp_path):
    for name in "abc":
        cc(tmp_path / name / f"nvidia/lib{name.replace('c', 'a')}.so")
        write(tmp_path / name / "nvidia/__init__.py")
    a, b, c = (wheel(tmp_path / name, name) for name in "abc")
    assert not findings(a, "file-conflict", with_=b)
    assert only(a, "file-conflict", with_=c)


def test_the_tag_promises_no_openmp(tmp_path):
    cc(tmp_path / "w/liba.so", needs=[cc(tmp_path / "x/libgomp.so.1")])
    assert only(wheel(tmp_path / "w", tag=f"manylinux_2_39_{ARCH}"), "missing-library", severity="warning")


def test_plug_ins_of_a_packages_own_programs_are_no_errors(tmp_path):
    core = cc(tmp_path / "p/lib/server/libcore.so", defining("host_api"))
    cc(tmp_path / "p/bin/host", "int main(){}", needs=[core], rpath="$ORIGIN/../lib/server", program=True)
    cc(tmp_path / "p/lib/Unlinked.so", calling("host_api"))
    cc(tmp_path / "p/lib/liblinked.so", calling("host_api"), needs=[core])
    assert not findings(tmp_path / "p", "undefined-symbol")
    assert only(tmp_path / "p", "missing-library", severity="warning").files == ("lib/liblinked.so",)


def test_mpi_is_the_sites_and_a_wheels_data_libraries_find_each_other(tmp_path):
    core = cc(tmp_path / "w/demo-1.0.data/data/lib/libcore.so", needs=[cc(tmp_path / "x/libmpi.so.40")])
    cc(core.parent / "libpart.so", needs=[core])
    assert only(wheel(tmp_path / "w"), "missing-library", severity="unchecked").wanted == "libmpi.so.40"


def test_a_bundled_program_does_not_excuse_the_library_that_it_links(tmp_path):
    main = cc(tmp_path / "w/demo/libmain.so", needs=[cc(tmp_path / "x/libgone.so.1")])
    cc(tmp_path / "w/demo/test_main", "int main(){}", needs=[main], rpath="$ORIGIN", program=True)
    assert only(wheel(tmp_path / "w"), "missing-library").files == ("demo/libmain.so",)


def test_opening_some_library_by_hand_does_not_vouch_for_another(tmp_path):
    write(tmp_path / "w/demo/__init__.py", "ctypes.CDLL(path)")
    package = extension(tmp_path / "w", FUNCTION, cc(tmp_path / "w/demo/libhelper.so"), requires=[])
    assert only(package, "missing-library", severity="warning")


def test_a_conda_library_must_declare_zlib_and_define_its_symbols(tmp_path):
    cc(tmp_path / "c/lib/liba.so", calling("Pyramid_build"), needs=[cc(tmp_path / "x/libz.so.1")])
    package = conda(tmp_path / "c")
    assert only(package, "missing-library").wanted == "libz.so.1"
    assert only(package, "undefined-symbol").details == ("Pyramid_build",)


def test_a_dependency_for_another_system_excuses_nothing(tmp_path):
    requires = ['winlibs; sys_platform == "win32"']
    assert only(extension(tmp_path / "w", FUNCTION, cc(tmp_path / "libgone.so"), requires=requires), "missing-library")


def test_an_unversioned_symbol_is_laid_at_the_door_of_the_only_other_package(tmp_path):
    helper = cc(tmp_path / "d/dep/libhelper.so")
    package = extension(tmp_path / "w", calling("newer"), helper, requires=["dep"], rpath="$ORIGIN/../dep")
    assert "dep-1.0" in only(package, "undefined-symbol", with_=wheel(tmp_path / "d", "dep")).message


def test_mkls_layers_and_an_interpreters_plug_ins_take_symbols_from_their_host(tmp_path):
    cc(tmp_path / "mkl/lib/libmkl_core.so.2", defining("mkl_work") + calling("mkl_thread"))
    cc(tmp_path / "mkl/lib/libmkl_sequential.so.2", defining("mkl_thread") + calling("mkl_work"))
    assert not findings(tmp_path / "mkl", "undefined-symbol")
    source = "double sinh(double); double f(double x) { return sinh(x); }"
    cc(tmp_path / "tcl/lib/sqlite/libsqlite.so", source, "-lc")
    assert only(tmp_path / "tcl", "undefined-symbol")
    cc(tmp_path / "tcl/bin/tclsh", "int main(){}", "-lm", program=True)
    assert not findings(tmp_path / "tcl", "undefined-symbol")


@pytest.mark.needs("c++")
def test_a_template_in_std_is_not_blamed_on_libstdcxx(tmp_path):
    source = """#include <string>
        struct Mine;
        template <> struct std::hash<Mine> { int operator()() const; };
        int f(const char *text) { return std::hash<Mine>()() + std::string(text).size(); }"""
    assert "defined nowhere" in only(cc(tmp_path / "liba.so", source, language="c++"), "undefined-symbol").message


def layers(lib, scratch, *, core_needs=()):
    core = cc(lib / "libsum_core.so", defining("work") + calling("thread"), needs=core_needs)
    cc(lib / "libsum_avx2.so", calling("work", "__kmpc_barrier"), needs=[core], rpath="$ORIGIN")
    cc(lib / "libsum_sequential.so", defining("thread") + calling("work"))
    cc(lib / "libsum_gnu.so", defining("thread") + calling("work", "GOMP_barrier"))
    cc(lib / "libsum_cluster.so", calling("work", "MPI_Init"))
    cc(lib / "libsum_pool.so", defining("thread") + calling("work"), needs=[cc(scratch / "libpool.so.12")])
    return lib.parent


@pytest.mark.parametrize("pack", [lambda root: root, conda, wheel], ids=["prefix", "conda", "wheel"])
def test_layers_leave_their_runtimes_to_the_program(tmp_path, pack):
    report = asbuilt.audit(pack(layers(tmp_path / "sum/lib", tmp_path)))
    assert {finding.severity for finding in report.findings} == {"note"}
    [left] = [finding for finding in report.findings if finding.rule == "undefined-symbol"]
    assert sorted(left.details) == ["GOMP_barrier", "MPI_Init", "__kmpc_barrier"]


def test_what_is_not_a_layer_still_answers_for_itself(tmp_path):
    root = layers(tmp_path / "sum/lib", tmp_path, core_needs=[cc(tmp_path / "libgone.so.1")])
    assert ("libgone.so.1", "error") in [(f.wanted, f.severity) for f in findings(root, "missing-library")]
    root = layers(tmp_path / "other/lib", tmp_path)
    cc(root / "lib/libalone.so", calling("forgotten"))
    linked = [root / "lib/libsum_core.so", root / "lib/libsum_gnu.so"]
    cc(root / "bin/app", calling("work", name="main"), needs=linked, rpath="$ORIGIN/../lib", program=True)
    errors = [finding for finding in findings(root, "undefined-symbol") if finding.severity == "error"]
    assert sorted(symbol for finding in errors for symbol in finding.details) == ["GOMP_barrier", "forgotten"]


def test_glibcs_thread_library_takes_symbols_from_a_debugger(tmp_path):
    cc(tmp_path / "root/sysroot/lib64/libthread_db.so.1", calling("ps_getpid"))
    assert not findings(conda(tmp_path / "root"), "undefined-symbol")


@pytest.mark.parametrize(("pack", "folder"), [(conda, "tool-1.0"), (wheel, "vendor/tool")], ids=["conda", "wheel"])
def test_an_application_loads_its_own_libraries(tmp_path, pack, folder):
    root = tmp_path / "root"
    cc(root / folder / "libinjected.so", needs=[cc(root / folder / "libhelper.so")])
    assert only(pack(root), "missing-library").wanted == "libhelper.so"
    cc(root / folder / "tool", "int main(){}", program=True)
    assert not findings(pack(root), "missing-library")
    cc(root / "lib/libpublic.so", needs=[cc(tmp_path / "libgone.so.1")])
    assert not asbuilt.audit(pack(root)).ok


def test_a_runtime_with_its_own_bin_may_load_a_library_first(tmp_path):
    root = tmp_path / "prefix"
    cc(root / "lib/vm/lib/libnet.so", needs=[cc(root / "lib/vm/lib/server/libvm.so")])
    cc(root / "bin/other", "int main(){}", program=True)
    assert only(conda(root), "missing-library").wanted == "libvm.so"
    cc(root / "lib/vm/bin/vm", "int main(){}", program=True)
    assert "only if loaded earlier" in only(conda(root), "missing-library", severity="warning").message


@pytest.mark.parametrize("library", ["libxcb-image.so.0", "libwayland-cursor.so.0", "libpulse-mainloop-glib.so.0"])
def test_a_wheel_may_count_on_the_desktops_other_libraries_as_on_libxcb(tmp_path, library):
    cc(tmp_path / "w/gui/lib/libgui.so", needs=[cc(tmp_path / library)])
    report = asbuilt.audit(wheel(tmp_path / "w", tag=f"manylinux_2_28_{ARCH}"))
    assert report.ok
    assert f"{library}: not bundled, and not on every system" in [finding.message for finding in report.findings]
