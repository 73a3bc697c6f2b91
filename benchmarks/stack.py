"""Time `asbuilt audit` on a module tree of 2,000 installs: a first run, a second, and another target.

The tree is made of real software. Each package of a conda environment gets a prefix of its own, as under EasyBuild,
and a module file that loads its dependencies. The whole is repeated, with hard links, until there are enough.
Without --environment, micromamba creates one, which downloads about 6 GB.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import ASBUILT, Table, repeated, run_once

SPECS = """python=3.11 numpy scipy pandas h5py netcdf4 gdal openmpi ffmpeg r-base gromacs=*=nompi_cuda* cupy
    pytorch=2.5=cuda* cuda-version=12.9"""


def environment(folder: Path) -> Path:
    if not (folder / "conda-meta").is_dir():
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", folder, "-c", "conda-forge", *SPECS.split()]
        subprocess.run(create, check=True, env=os.environ | {"CONDA_OVERRIDE_CUDA": "12.9"})
    return folder


def lay_out(source: Path, root: Path, count: int) -> None:
    records = [json.loads(path.read_text()) for path in sorted(source.glob("conda-meta/*.json"))]
    versions = {record["name"]: record["version"] for record in records}
    owners = {file: record["name"] for record in records for file in record["files"]}
    for generation in range(-(-count // len(records))):
        names = {name: f"{name}/{version}-gen{generation}" for name, version in versions.items()}
        prefixes = {name: root / "software" / module for name, module in names.items()}
        for record in records:
            install(source, record, prefixes, owners)
            needs = dict.fromkeys(spec.split()[0] for spec in record["depends"])
            lines = [f'local root = "{prefixes[record["name"]]}"']
            lines += [f'depends_on("{names[name]}")' for name in needs if name in names]
            lines += ['prepend_path("LD_LIBRARY_PATH", pathJoin(root, "lib"))', 'setenv("EBROOT", root)']
            module = root / "modules/all" / f"{names[record['name']]}.lua"
            module.parent.mkdir(parents=True, exist_ok=True)
            module.write_text("\n".join(lines))


def install(source: Path, record: dict, prefixes: dict[str, Path], owners: dict[str, str]) -> None:
    prefix = prefixes[record["name"]]
    (prefix / "easybuild").mkdir(parents=True)
    (prefix / "easybuild" / f"{record['name']}.eb").touch()
    for name in record["files"]:
        old, new = source / name, prefix / name
        new.parent.mkdir(parents=True, exist_ok=True)
        if old.is_symlink():
            target = os.path.relpath(old.resolve(), source)
            new.symlink_to(os.path.relpath(prefixes.get(owners.get(target, ""), prefix) / target, new.parent))
        elif old.exists():
            new.hardlink_to(old)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environment", type=Path, default=Path.home() / ".cache/asbuilt-benchmarks/stack")
    parser.add_argument("--installs", type=int, default=2000)
    parser.add_argument("--tree", type=Path, help="keep the tree here, and use it again if it is there")
    options = parser.parse_args()
    source = environment(options.environment).resolve()
    with tempfile.TemporaryDirectory(dir=source.parent) as scratch:
        tree, cache = options.tree or Path(scratch, "tree"), Path(scratch, "cache")
        if not tree.exists():
            lay_out(source, tree.resolve(), options.installs)
        table, audit = Table(), [ASBUILT, "audit", tree, "-t"]
        first = run_once([*audit, "b200"], cache=cache)
        table.row("first run", first)
        table.row("second run", repeated([*audit, "b200"], 3, cache), "the first run", first, ratio=0.1)
        table.row(
            "another target", run_once([*audit, "v100-driver535"], cache=cache), "the first run", first, ratio=0.1
        )
        variables = os.environ | {"ASBUILT_CACHE_DIR": str(cache)}
        for command in ([*audit, "b200"], [ASBUILT, "cache"]):
            print(subprocess.run(command, env=variables, capture_output=True, text=True).stdout.splitlines()[-1])
        files = [os.path.join(folder, name) for folder, _, names in os.walk(tree / "software") for name in names]
        print(f"{len(files):,} files, {sum(os.lstat(file).st_size for file in files) / 2**30:,.0f} GiB")
    return int(table.missed > 0)


if __name__ == "__main__":
    sys.exit(main())
