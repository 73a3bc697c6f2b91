"""Module files are read as text, and agree with what Lmod makes of them."""

import os
import random
import re
from pathlib import Path, PurePosixPath

import pytest
from samples import run, symlink, write

from asbuilt.package.module_files import parse_module_file
from asbuilt.package.module_tree import ModuleTree

LMOD = Path(os.environ.get("LMOD_CMD", "/usr/share/lmod/lmod/libexec/lmod"))

MODULES = {
    "Core/gcc/12.3.lua": """
        help([==[Say load("nonsense") and prepend_path("LD_LIBRARY_PATH", "/help")]==])
        -- prepend_path("LD_LIBRARY_PATH", "/comment")
        --[[ load("nonsense") ]]
        local base = pathJoin("/apps", myModuleName(), myModuleVersion())
        prepend_path("LD_LIBRARY_PATH", base .. '/lib64')
        prepend_path("MODULEPATH", "ROOT/Compiler/gcc/12.3")
    """,
    "Core/zlib/1.2.9": "#%Module\nprepend-path LD_LIBRARY_PATH /apps/zlib/1.2.9/lib\n",
    "Core/zlib/1.2.13": '#%Module1.0\nprepend-path --delim ":" LD_LIBRARY_PATH "/apps/zlib/1.2.13/lib"\n',
    "Core/cuda/12.lua": 'append_path("LD_LIBRARY_PATH", "/apps/cuda/12/lib:/apps/cuda/12/extras", ":")',
    "Core/cuda/13.lua": 'append_path{"LD_LIBRARY_PATH", "/apps/cuda/13/lib"}',
    "Compiler/gcc/12.3/mpi/4.1": """#%Module
        proc ModulesHelp { } {
            puts stderr {
            module load nonsense
            }
        }
        module-whatis {Description: first
        module load nonsense}
        # module load nonsense
        set root /apps/mpi/4.1
        if { ![ is-loaded zlib ] } { module load zlib }
        prepend-path\tLD_LIBRARY_PATH\t\t${root}/lib
        prepend-path LD_LIBRARY_PATH \\
            [file join $root ucx]
    """,
    "Compiler/intel/2024/mpi/4.1.lua": 'prepend_path("LD_LIBRARY_PATH", "/apps/intel-mpi/lib")',
    "Compiler/gcc/12.3/app/1.0.lua": """
        local root = "/apps/app/1.0"
        if not ( isloaded("mpi/4.1") ) then
            load("mpi/4.1")
        end
        depends_on("cuda")
        try_load("absent")
        prepend_path("LD_LIBRARY_PATH", pathJoin(root, "lib"))
    """,
}
EXPECTED = "app/1.0/lib mpi/4.1/ucx mpi/4.1/lib zlib/1.2.13/lib gcc/12.3/lib64 cuda/12/lib cuda/12/extras"


def saved(root, encode=str.encode):
    for name, text in MODULES.items():
        write(root / name, encode(text.replace("ROOT", str(root))))
    symlink(root / "Core/cuda/default", "12.lua")
    tree = ModuleTree([root])
    return tree.load(next(module for module in tree.modules if module.path.endswith("app/1.0")))


@pytest.mark.parametrize(
    "encode", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"), lambda t: t.encode("utf-16")]
)
def test_a_hierarchy_in_both_languages(tmp_path, encode):
    loaded = saved(tmp_path, encode)
    assert loaded.library_path == tuple(f"/apps/{folder}" for folder in EXPECTED.split())
    assert loaded.is_understood


@pytest.mark.skipif(not LMOD.exists(), reason="needs Lmod; set LMOD_CMD")
def test_lmod_agrees(tmp_path):
    ours = saved(tmp_path).library_path
    variables = {"MODULEPATH": str(tmp_path / "Core"), "HOME": str(tmp_path), "PATH": os.defpath}
    script = run(LMOD, "sh", "load", "gcc/12.3", "app/1.0", env=variables)
    assert re.search(r"^LD_LIBRARY_PATH=['\"]?([^'\";]*)", script, re.MULTILINE)[1] == ":".join(ours)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("1.lua", 'prepend_path("LD_LIBRARY_PATH", pathJoin(os.getenv("BASE"), "lib"))'),
        ("1.lua", 'local base = os.getenv("BASE") or "/apps"\nprepend_path("LD_LIBRARY_PATH", base .. "/lib")'),
        ("1.lua", 'execute{cmd="source /apps/env.sh", modeA={"load"}}'),
        ("1.lua", 'load("absent/1.0")'),
        ("1.lua", 'load(atleast("gcc", "9"))'),
        ("1", "#%Module\nprepend-path LD_LIBRARY_PATH $env(BASE)/lib"),
        ("1", "#%Module\nset base [exec find-base]\nprepend-path LD_LIBRARY_PATH $base/lib"),
        ("1", "#%Module\nsource /apps/common.tcl"),
        ("1.lua", 'if isloaded("a") then top = "/a" else top = "/b" end prepend_path("LD_LIBRARY_PATH", top)'),
        ("1.lua", 'local top, other = "/a", "/b" prepend_path("LD_LIBRARY_PATH", other)'),
        ("1.lua", 'local top = ("/apps/%s"):format("a") prepend_path("LD_LIBRARY_PATH", top)'),
        ("1.lua", 'local all = {"/a", "/b"} local top = all[2] prepend_path("LD_LIBRARY_PATH", top)'),
        ("1.lua", 'set_up_as_this_site_does("/apps/a")'),
        ("1.lua", 'load "absent"'),
        ("1", "#%Module\nif {$x} {\n set top /a\n} else {\n set top /b\n}\nprepend-path LD_LIBRARY_PATH $top"),
        ("1", "#%Module\nset top /apps\nappend top /a\nprepend-path LD_LIBRARY_PATH $top"),
        ("1", "#%Module\nmodule swap old absent"),
    ],
)
def test_what_only_running_it_would_tell_is_not_guessed(tmp_path, name, text):
    write(tmp_path / "app" / name, text)
    tree = ModuleTree([tmp_path])
    loaded = tree.load(tree.modules[0])
    assert (loaded.library_path, loaded.is_understood) == ((), False)


def loading(root, name):
    tree = ModuleTree([root])
    loaded = tree.load(next(module for module in tree.modules if module.path == str(root / name)))
    assert loaded.is_understood
    return ":".join(loaded.library_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("1", "#%Module\nif {$x} { append-path LD_LIBRARY_PATH /a } else { append-path LD_LIBRARY_PATH /b }"),
        ("1", "#%Module\nset a /x\nset a /a\nsetenv B /b\nprepend-path LD_LIBRARY_PATH $a:$::env(B)"),
        ("1", "#%Module\rprepend-path LD_LIBRARY_PATH /b\rprepend-path LD_LIBRARY_PATH /a\r"),
        ("1.lua", 'local a = "/a" LmodMessage(a, a) if isDir(a) then prepend_path("LD_LIBRARY_PATH", a .. ":/b") end'),
    ],
)
def test_written_by_hand(tmp_path, name, text):
    write(tmp_path / "app" / name, text)
    assert loading(tmp_path, "app/1") == "/a:/b"


OTHER_NAMES = [
    ("Java/11", "Java/.modulerc.lua", 'module_version("Java/11.0.2", "11")'),
    ("Java/11", "Java/.modulerc", "#%Module\nmodule-version /11.0.2 11"),
    ("Java/11", "Java/11.lua", Path("11.0.2.lua")),
    ("Java", "Java/.version", '#%Module\nset ModulesVersion "11.0.2"'),
    ("Java", "Java/.modulerc", "#%Module\nmodule-version Java/11.0.2 default"),
    ("jdk", ".modulerc.lua", 'module_alias("jdk", "Java/11.0.2")'),
    ("jdk/11.0.2", "jdk", Path("Java")),
]


@pytest.mark.parametrize(("asked", "name", "content"), OTHER_NAMES)
def test_another_name_for_a_module(tmp_path, asked, name, content):
    root = tmp_path / "modules"
    for version in ("11.0.2", "17.0.1"):
        write(root / f"Java/{version}.lua", f'prepend_path("LD_LIBRARY_PATH", "/java/{version}")')
    write(root / "app/1.lua", f'load("{asked}")')
    (symlink if isinstance(content, Path) else write)(root / name, content)
    assert loading(root, "app/1") == "/java/11.0.2"
    if LMOD.exists():
        variables = {"MODULEPATH": str(root), "HOME": str(tmp_path), "PATH": os.defpath}
        assert "/java/11.0.2" in run(LMOD, "sh", "load", "app/1", env=variables)


def installs_named_in(root):
    found = ModuleTree([root]).prefixes(f"{root}/")
    return {os.path.relpath(module.path, root): list(map(str, prefixes)) for module, prefixes in found.items()}


def test_one_file_that_serves_every_version(tmp_path):
    write(tmp_path / "app/.any.lua", 'prepend_path("PATH", pathJoin("/apps/app", myModuleVersion(), "bin"))')
    write(tmp_path / "app/0~", "#%Module\nprepend-path PATH /apps/app/0/bin")
    for version in "12":
        symlink(tmp_path / f"app/{version}.lua", ".any.lua")
    assert installs_named_in(tmp_path) == {"app/1": ["/apps/app/1"], "app/2": ["/apps/app/2"]}


def test_a_module_of_several_prefixes_and_one_of_the_whole_site(tmp_path):
    apps = tmp_path / "apps"
    (apps / "sdk/math").mkdir(parents=True)
    for name, folders in (("sdk", "sdk/cc/bin sdk/math/lib64 sdk/typo/lib"), ("a", "a/bin"), ("site", "bin")):
        lines = [f"append-path PATH {apps}/{folder}" for folder in folders.split()]
        write(tmp_path / "modules" / name, "\n".join(["#%Module", *lines]))
    expected = {"sdk": [f"{apps}/sdk/cc", f"{apps}/sdk/math"], "a": [f"{apps}/a"], "site": [f"{apps}/bin"]}
    assert installs_named_in(tmp_path / "modules") == expected


def test_modules_that_load_each_other(tmp_path):
    for name, other in ("ab", "ba"):
        write(tmp_path / name / "1.lua", f'load("{other}/1") prepend_path("LD_LIBRARY_PATH", "/{name}")')
    tree = ModuleTree([tmp_path])
    assert [tree.load(module).library_path for module in tree.modules] == [("/a", "/b"), ("/b", "/a")]


@pytest.mark.parametrize("seed", range(5))
def test_mangled_files_give_only_absolute_folders(seed):
    chance = random.Random(seed)
    for _ in range(300):
        name, text = chance.choice(list(MODULES.items()))
        for _ in range(chance.randint(1, 5)):
            at = chance.randrange(8, len(text) + 9)
            text = text[:at] + chance.choice("(){}[]\"'$\\=,\n\0") * chance.choice((0, 1, 2000)) + text[at + seed :]
        module = parse_module_file(text, PurePosixPath(name))
        assert all(folder.startswith("/") for folder in module.folders("LD_LIBRARY_PATH"))
