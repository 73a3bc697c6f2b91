"""Lock files: pylock.toml, uv.lock, pixi.lock, conda-lock.yml, and conda's explicit lists."""

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit

from asbuilt.core import documents
from asbuilt.core.errors import InputError
from asbuilt.core.text import listed
from asbuilt.package.fetching.settings import Settings
from asbuilt.package.metadata import CONDA, PIP, normal_name
from asbuilt.package.planned.machine import Machine
from asbuilt.package.planned.model import FROM_SOURCE, NO_WHEEL, Line, Release, Unresolvable, Wanted, best_hash
from asbuilt.package.planned.pylock import releases_in
from asbuilt.package.planned.uv import reason_of, run_uv


def read_pylock(path: Path, lock: Mapping[str, Any], machine: Machine, extras: Sequence[str]) -> Wanted:
    _require_known(path, extras, [*lock.get("extras", ()), *lock.get("dependency-groups", ())])
    wanted = Wanted(os.fspath(path), locked_by=str(lock.get("created-by", "the program that wrote it")))
    wanted.releases = releases_in(lock, wanted, machine, path.parent, extras)
    return wanted


def read_uv_lock(path: Path, source: str, lock: Mapping[str, Any], machine: Machine, extras: Sequence[str]) -> Wanted:
    """What `uv sync` would install. uv gets a copy beside a made-up project, so that it has nothing to build."""
    manifest = lock.get("manifest", {})
    own = [one for one in lock.get("package", ()) if one["source"].keys() & {"editable", "virtual"}]
    root = next((one["name"] for one in own if "." in one["source"].values()), None)
    own = [one for one in own if one["name"] in manifest.get("members", [root])]
    groups = {name for one in own for name in one.get("dev-dependencies", ())} | {
        *manifest.get("dependency-groups", ())
    }
    optional = {name for one in own for name in one.get("optional-dependencies", ())}
    _require_known(path, extras, sorted(groups | optional))
    chosen = [*_default_groups(path.with_name("pyproject.toml"), groups), *map(normal_name, extras)]
    arguments = ["export", "--frozen", "--all-packages", "--no-emit-workspace", "-q", "-o", "pylock.toml"]
    arguments += [f"--extra={name}" for name in map(normal_name, extras) if name in optional]
    arguments += ["--no-default-groups", *(f"--group={name}" for name in chosen if name in groups)]
    project: dict[str, Any] = {"project": {"name": root, "version": "0"}} if root else {}
    project |= {"dependency-groups": {name: [] for name in groups}, "tool": {"uv": {"workspace": {"members": []}}}}
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "uv.lock").write_text(source, "utf-8")
        Path(scratch, "pyproject.toml").write_text(tomlkit.dumps(project), "utf-8")
        answer = run_uv(arguments, Path(scratch), Settings(), is_offline=True)
        if not answer.ok:
            raise InputError(path, f"uv cannot read it: {reason_of(answer).replace(scratch + os.sep, '')}")
        exported = documents.parse_toml(documents.read_text(Path(scratch, "pylock.toml")), path)
    exported["environments"] = lock.get("supported-markers")
    wanted = Wanted(os.fspath(path), locked_by="uv", left_out=sorted(optional.difference(chosen)))
    wanted.releases = releases_in(exported, wanted, machine, path.parent)
    return wanted


def _default_groups(project: Path, groups: set[str]) -> list[str]:
    settings = documents.parse_toml(documents.read_text(project), project) if project.is_file() else {}
    named = settings.get("tool", {}).get("uv", {}).get("default-groups", ["dev"])
    return sorted(groups if named == "all" else groups.intersection(map(normal_name, named)))


def read_conda_lock(path: Path, lock: Mapping[str, Any], machine: Machine, extras: Sequence[str]) -> Wanted:
    platforms, categories = lock["metadata"]["platforms"], {one.get("category", "main") for one in lock["package"]}
    _require_platform(path, machine, platforms)
    _require_known(path, extras, sorted(categories))
    if odd := next((one for one in lock["package"] if one["manager"] not in ("conda", "pip")), None):
        raise InputError(path, f"the manager of {odd['name']} is '{odd['manager'] or ''}', and must be conda or pip")
    releases = [
        _located(path, CONDA if one["manager"] == "conda" else PIP, one["url"], one.get("hash") or {}, one)
        for one in lock["package"]
        if one["platform"] == machine.subdir and one.get("category", "main") in ("main", "dev", *extras)
    ]
    left_out = sorted(categories - {"main", "dev", *extras})
    return Wanted(os.fspath(path), releases=list(dict.fromkeys(releases)), locked_by="conda-lock", left_out=left_out)


def read_pixi_lock(path: Path, source: str, machine: Machine, extras: Sequence[str]) -> Wanted:
    from rattler import LockFile
    from rattler.exceptions import ParseCondaLockError

    with tempfile.TemporaryDirectory() as scratch:
        (copy := Path(scratch, "pixi.lock")).write_text(source, "utf-8")
        try:
            environments = dict(LockFile.from_path(copy).environments())
        except ParseCondaLockError as error:
            raise InputError(path, f"it cannot be read as a pixi.lock: {' '.join(str(error).split())}") from None
    name = extras[0] if extras else "default"
    if len(extras) > 1 or name not in environments:
        raise InputError(path, f"choose one of its environments with --extra: {listed(sorted(environments), 20)}")
    platforms = {str(one.subdir): one for one in reversed(environments[name].platforms())}
    _require_platform(path, machine, sorted(platforms))
    wanted = Wanted(os.fspath(path), locked_by="pixi", left_out=sorted(environments.keys() - {name}))
    wanted.channels = list(map(str, environments[name].channels()))
    for one in environments[name].packages(platforms[machine.subdir]) or ():
        hashes = {kind: (getattr(one.hashes, kind, None) or b"").hex() for kind in ("sha256", "md5")}
        fields = {"name": one.name, "version": getattr(one, "version", None) or ""}
        release = _located(path, PIP if hasattr(one, "requires_dist") else CONDA, one.location, hashes, fields)
        if release.ecosystem == CONDA and (record := getattr(one, "package_record", None)):
            release = replace(release, depends=tuple(record.depends), constrains=tuple(record.constrains))
        wanted.releases.append(release)
    return wanted


def read_explicit_list(path: Path, source: str, machine: Machine) -> Wanted:
    wanted = Wanted(os.fspath(path), locked_by="conda")
    if platform := re.search(r"^# *platform: *(\S+)", source, re.MULTILINE):
        _require_platform(path, machine, [platform[1]])
    for number, line in enumerate(map(str.strip, source.split("\n")), 1):
        if line and not line.startswith(("#", "@")):
            url, _, digest = line.partition("#")
            if not (parts := re.search(r"([^/]+)-([^/-]+)-[^/-]+\.(conda|tar\.bz2)$", url)):
                raise InputError(f"{path}:{number}", "it is not the address of a conda package")
            hashes = {"md5" if len(digest) == 32 else "sha256": digest.removeprefix("sha256:")}
            wanted.releases.append(_located(path, CONDA, url, hashes, {"name": parts[1], "version": parts[2]}))
    return wanted


def _located(path: Path, ecosystem: str, place: str, hashes: dict[str, str], fields: Mapping[str, Any]) -> Release:
    place = os.path.expandvars(place).removeprefix("direct+")
    url = place if "://" in place else (path.parent / place).resolve().as_uri()
    release = Release(ecosystem, str(fields["name"]), str(fields["version"]), url, best_hash(hashes))
    if ecosystem == CONDA and isinstance(needs := fields.get("dependencies"), dict):
        release = replace(release, depends=tuple(f"{name} {spec or ''}".strip() for name, spec in needs.items()))
    if release.file_name.endswith((".whl",) if ecosystem == PIP else (".conda", ".tar.bz2")):
        return release
    is_archive = release.file_name.endswith((".tar.gz", ".zip"))
    return replace(release, url="", why_unread=NO_WHEEL if is_archive else FROM_SOURCE)


def _require_platform(path: Path, machine: Machine, platforms: Sequence[str]) -> None:
    if machine.subdir not in platforms:
        raise Unresolvable(path, f"it is not locked for {machine.subdir}, only for {listed(platforms) or 'nothing'}")


def _require_known(path: Path, extras: Sequence[str], known: Sequence[str]) -> None:
    for name in extras:
        if normal_name(name) not in map(normal_name, known):
            raise InputError(path, f"it has no extra or group '{name}'; it has {listed(known, 20) or 'none'}")


def lines_in(source: str, wanted: Wanted) -> Iterator[tuple[str, Line]]:
    """The first line that has the package's file, or else its name."""
    first: dict[str, int] = {}
    for number, line in enumerate(source.split("\n"), 1):
        for word in re.findall(r"""[^/"'\s]+\.(?:whl|conda|tar\.bz2)\b|(?<=^name = ")[^"]+|(?<=^- name: )\S+""", line):
            first.setdefault(word, number)
    for release in wanted.releases:
        if found := first.get(release.url.rpartition("/")[2]) or first.get(release.name):
            yield release.key, Line(wanted.name, found, release.pin)
