import random
import struct

import pytest
from packaging.tags import mac_platforms
from samples import FUNCTION, calling, fatbin, findings, holding, only, run, wheel, write

import asbuilt

pytestmark = pytest.mark.needs("clang", "lld-link", "ld.lld")


def dll(path, source=FUNCTION, *needs, arch="x86_64", exports=("answer",)):
    scratch = path.parents[2] / "objects" / path.stem
    run(
        "clang",
        f"--target={arch}-pc-windows-msvc",
        "-c",
        write(scratch.with_suffix(".c"), source),
        "-o",
        scratch.with_suffix(".obj"),
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    flags = ["/dll", "/noentry", f"/out:{path}", f"/implib:{scratch}.lib", *(f"/export:{name}" for name in exports)]
    run("lld-link", *flags, scratch.with_suffix(".obj"), *needs)
    return f"{scratch}.lib"


def dylib(path, source=FUNCTION, *flags, arch="arm64", oldest="11.0", name=None, sdk=None):
    scratch = write(path.parents[2] / "objects" / f"{path.stem}.c", source)
    run("clang", f"--target={arch}-apple-macos{oldest}", "-c", scratch, "-o", scratch.with_suffix(".o"))
    path.parent.mkdir(parents=True, exist_ok=True)
    options = ["-arch", arch, "-platform_version", "macos", oldest, sdk or oldest, "-undefined", "dynamic_lookup"]
    run(
        "ld.lld",
        "-flavor",
        "darwin",
        "-dylib",
        *options,
        "-install_name",
        name or f"@rpath/{path.name}",
        scratch.with_suffix(".o"),
        "-o",
        path,
        *flags,
    )
    return path


def universal(path, *parts):
    table, body = b"", b""
    for data in (part.read_bytes() for part in parts):
        table += struct.pack(">IIIII", *struct.unpack_from("<II", data, 4), 0x4000 + len(body), len(data), 14)
        body += data.ljust(-len(data) // 0x4000 * -0x4000, b"\0")
    return write(path, (struct.pack(">II", 0xCAFEBABE, len(parts)) + table).ljust(0x4000, b"\0") + body)


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
def test_pe_architecture_imports_and_device_code(tmp_path, arch):
    helper = dll(tmp_path / "x/y/helper.dll", arch=arch)
    source = calling("answer") + holding(fatbin("sm_86"), ".nv_fatb") + holding(fatbin("compute_86"), "__nv_rel")
    dll(tmp_path / "w/demo/k.dll", source, helper, arch=arch, exports=["caller"])
    found = asbuilt.inspect(wheel(tmp_path / "w", tag="win_amd64")).to_json()
    assert (found["os"], found["arch"], found["sass"], found["ptx"]) == ("windows", arch, ["sm_86"], [])
    assert found["binaries"][0]["needed"] == ["helper.dll"]


@pytest.mark.parametrize(
    ("name", "folder", "init", "is_found"),
    [
        ("HELPER.dll", "demo", "", True),
        ("helper.dll", "demo.libs", "", False),
        ("helper.dll", "demo.libs", "os.add_dll_directory(libs)", True),
    ],
)
def test_dlls_are_found_beside_the_module_or_on_an_added_path(tmp_path, name, folder, init, is_found):
    helper = dll(tmp_path / "x/y/helper.dll")
    write(tmp_path / "w" / folder / name, (tmp_path / "x/y/helper.dll").read_bytes())
    system = [
        dll(tmp_path / f"x/y/{other}.dll", exports=[f"f{n}=answer"])
        for n, other in enumerate(["KERNEL32", "python311", "VCRUNTIME140"])
    ]
    dll(tmp_path / "w/demo/_ext.pyd", calling("answer", "f0", "f1", "f2"), helper, *system, exports=["caller"])
    write(tmp_path / "w/demo/__init__.py", init)
    found = findings(wheel(tmp_path / "w", tag="win_amd64"), "missing-library")
    assert [(finding.severity, finding.wanted) for finding in found] == (
        [] if is_found else [("warning", "helper.dll")]
    )
    (tmp_path / "w" / folder / name).unlink()
    assert only(wheel(tmp_path / "w", tag="win_amd64"), "missing-library").wanted == "helper.dll"


@pytest.mark.parametrize(
    ("name", "flags", "is_found"),
    [
        ("@rpath/libh.dylib", ["-rpath", "@loader_path/libs"], True),
        ("@loader_path/libs/libh.dylib", [], True),
        ("/usr/lib/libz.1.dylib", [], True),
        ("/usr/lib/libh.dylib", [], False),
        ("/usr/lib/libomp.dylib", [], False),
        ("/usr/lib/libgfortran.5.dylib", [], False),
        ("/usr/lib/libz.1.2.11.dylib", [], True),
        ("@rpath/libh.dylib", ["-rpath", "@loader_path/other"], False),
        ("/opt/homebrew/lib/libh.dylib", [], False),
    ],
)
def test_dylibs_are_resolved_as_dyld_does(tmp_path, name, flags, is_found):
    helper = dylib(tmp_path / "x/y/libh.dylib", name=name)
    write(tmp_path / "w/demo/libs/libh.dylib", helper.read_bytes())
    dylib(tmp_path / "w/demo/_ext.cpython-311-darwin.so", calling("answer"), helper, *flags)
    found = findings(wheel(tmp_path / "w", tag="macosx_11_0_arm64"), "missing-library")
    assert [finding.severity for finding in found] == ([] if is_found else ["error"])


@pytest.mark.parametrize(
    ("sdk", "flags", "expected"), [("14.0", [], ["warning"]), ("14.0", ["-rpath", "/usr/lib"], []), ("13.3", [], [])]
)
def test_dyld_falls_back_on_usr_lib_only_for_an_old_sdk(tmp_path, sdk, flags, expected):
    dylib(tmp_path / "w/demo/liba.dylib", calling("answer"), dylib(tmp_path / "x/y/libc++.1.dylib"), *flags, sdk=sdk)
    found = findings(wheel(tmp_path / "w", tag="macosx_11_0_arm64"), "missing-library")
    assert [one.severity for one in found if "rpath /usr/lib" in one.remedy] == expected
    assert len(found) == len(expected)


@pytest.mark.parametrize(
    "name", ["libssl.3.dylib", "libssl.dylib", "libzstd.1.dylib", "libiconv.3.dylib", "libz.1.3.1.dylib"]
)
def test_a_library_in_usr_lib_that_macos_is_not_known_to_ship_is_a_warning(tmp_path, name):
    dylib(tmp_path / "w/demo/liba.dylib", calling("answer"), dylib(tmp_path / "x/y/h.dylib", name=f"/usr/lib/{name}"))
    assert only(wheel(tmp_path / "w", tag="macosx_11_0_arm64"), "missing-library", severity="warning")


def test_what_macos_ships_in_usr_lib_is_found(tmp_path):
    names = ["util", "xcselect", "iodbc.2", "cupsimage.2", "pmenergy", "ssl.48", "crypto.46", "bz2.1.0", "System.B"]
    shipped = [dylib(tmp_path / f"x/y/{name}.dylib", name=f"/usr/lib/lib{name}.dylib") for name in names]
    library = dylib(tmp_path / "w/demo/liba.dylib", calling("answer"), *shipped)
    assert len(asbuilt.inspect(library).to_json()["binaries"][0]["needed"]) == len(names)
    assert not findings(wheel(tmp_path / "w", tag="macosx_11_0_arm64"), "missing-library")


@pytest.mark.parametrize(
    ("hook", "folder", "expected"),
    [
        ("demo.pth", "demo_dlls", []),
        ("demo.pth", "more_demo_dlls", ["warning"]),
        ("demo.pth", "other", ["warning"]),
        ("demo.txt", "demo_dlls", ["warning"]),
    ],
)
def test_a_pth_file_may_extend_the_dll_path(tmp_path, hook, folder, expected):
    dll(tmp_path / "w/demo/_ext.pyd", calling("answer"), dll(tmp_path / "x/y/helper.dll"), exports=["caller"])
    write(tmp_path / "w/demo_dlls/helper.dll", (tmp_path / "x/y/helper.dll").read_bytes())
    write(tmp_path / "w" / hook, "import demo_start\n")
    write(tmp_path / "w/demo_start.py", f"import os, {folder}\nos.add_dll_directory({folder}.__path__[0])\n")
    assert [one.severity for one in findings(wheel(tmp_path / "w", tag="win_amd64"), "missing-library")] == expected


@pytest.mark.parametrize("name", ["MSVCP140", "VCOMP140", "VCRUNTIME140_THREADS"])
def test_the_redistributable_must_come_from_somewhere(tmp_path, name):
    runtime = dll(tmp_path / f"x/y/{name}.dll")
    dll(tmp_path / "w/demo/_ext.pyd", calling("answer"), runtime, exports=["caller"])
    assert only(wheel(tmp_path / "w", tag="win_amd64"), "missing-library", severity="warning").wanted == f"{name}.dll"
    assert not findings(wheel(tmp_path / "w", tag="win_amd64", requires=["msvc-runtime"]), "missing-library")
    write(tmp_path / f"w/demo/{name.lower()}.dll", (tmp_path / f"x/y/{name}.dll").read_bytes())
    assert not findings(wheel(tmp_path / "w", tag="win_amd64"), "missing-library")


@pytest.mark.parametrize(("sdk", "expected"), [("15.4", ["error"]), ("15.2", ["note"])])
def test_dyld_refuses_a_repeated_rpath_from_a_recent_sdk(tmp_path, sdk, expected):
    library = dylib(tmp_path / "x/y/a.dylib", FUNCTION, "-rpath", "@loader_path/a", "-rpath", "@loader_path/b", sdk=sdk)
    assert not findings(universal(tmp_path / "u.dylib", library, library), "load-command")
    write(library, library.read_bytes().replace(b"@loader_path/b", b"@loader_path/a"))
    assert [one.severity for one in asbuilt.audit(library).findings if one.rule == "load-command"] == expected


def test_a_wheel_is_led_to_a_macos_tag_that_installers_accept(tmp_path):
    dylib(tmp_path / "w/demo/liba.dylib", oldest="13.3")
    assert only(wheel(tmp_path / "w", tag="macosx_13_0_arm64"), "os-floor").remedy.endswith("no less than 14.0.")
    assert only(wheel(tmp_path / "w", tag="macosx_13_3_arm64"), "platform").wanted == "macosx_14_0"
    assert asbuilt.audit(wheel(tmp_path / "w", tag="macosx_14_0_arm64"), strict=True).ok
    accepted = set(mac_platforms((15, 0), "arm64"))
    assert ("macosx_13_3_arm64" in accepted, "macosx_14_0_arm64" in accepted) == (False, True)


def test_an_rpath_is_inherited_and_a_weak_library_may_be_absent(tmp_path):
    leaf = dylib(tmp_path / "w/libs/libleaf.dylib")
    weak = dylib(tmp_path / "x/y/libweak.dylib")
    middle = dylib(tmp_path / "w/libs/libmid.dylib", calling("answer"), leaf, "-weak_library", weak)
    dylib(
        tmp_path / "w/demo/_ext.cpython-311-darwin.so",
        calling("caller", name="top"),
        middle,
        "-rpath",
        "@loader_path/../libs",
    )
    assert asbuilt.audit(wheel(tmp_path / "w", tag="macosx_11_0_arm64"), strict=True).ok


def test_a_universal_binary_serves_both_cpus_and_each_has_its_floor(tmp_path):
    intel = dylib(tmp_path / "x/y/libi.dylib", arch="x86_64", oldest="10.13")
    universal(tmp_path / "w/demo/libu.dylib", intel, dylib(tmp_path / "x/y/liba.dylib"))
    package = wheel(tmp_path / "w", tag="macosx_10_13_universal2")
    assert asbuilt.inspect(package).to_json()["arches"] == ["aarch64", "x86_64"]
    assert all(asbuilt.audit(package, target).ok for target in (None, "osx-arm64", "osx-64"))
    assert only(tmp_path / "w/demo/libu.dylib", "os-floor", "macos10.9").found == "10.13"


def test_a_universal_tag_needs_both_cpus_and_its_own_floor(tmp_path):
    dylib(tmp_path / "w/demo/liba.dylib", oldest="14.0")
    package = wheel(tmp_path / "w", tag="macosx_11_0_universal2")
    assert only(package, "platform").found == "macos-aarch64"
    assert only(package, "os-floor").found == "14.0"


def test_cut_or_changed_files_are_damage_and_never_a_crash(tmp_path):
    dll(
        tmp_path / "x/y/a.dll",
        calling("answer") + holding(fatbin("sm_86"), ".nv_fatb"),
        dll(tmp_path / "x/y/h.dll"),
        exports=["caller"],
    )
    thin = dylib(tmp_path / "x/y/a.dylib", FUNCTION, "-rpath", "/x")
    rng = random.Random(4)
    for path in (tmp_path / "x/y/a.dll", thin, universal(tmp_path / "u.dylib", thin)):
        data, copy = path.read_bytes(), tmp_path / "folder" / path.name
        for length in (40, 200, 700, len(data) // 2):
            assert only(write(copy, data[:length]).parent, "corrupt").files == (path.name,)
        places = [place for place in range(len(data)) if any(data[place : place + 4])]
        for _ in range(150):
            changed = bytearray(data)
            for place in rng.sample(places, 4):
                changed[place] = rng.choice([0, 0xFF, rng.randrange(256)])
            assert asbuilt.audit(write(copy, bytes(changed)).parent).subjects
        copy.unlink()
