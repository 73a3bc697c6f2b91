"""Write repaired packages, so that a failure at any step leaves the input and the output as they were."""

import os
import posixpath
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from asbuilt.api.inputs import Group
from asbuilt.api.patching import patch
from asbuilt.checks.repair import Repair
from asbuilt.package import Form, Package, records, rewriting
from asbuilt.package.records import Digest


@dataclass(frozen=True)
class Job:
    package: Package
    repair: Repair

    @property
    def names(self) -> list[str]:
        """Every name of the file, since conda records a hash for links too."""
        contents, names = self.package.contents, [self.repair.binary.path]
        targets = {n: posixpath.normpath(posixpath.join(posixpath.dirname(n), t)) for n, t in contents.symlinks.items()}
        for name in names:
            names += [
                n for n, target in (*targets.items(), *contents.hard_links.items()) if target == name and n not in names
            ]
        return names

    def to_json(self) -> dict[str, Any]:
        repair = self.repair
        return {
            "subject": self.package.label,
            "file": repair.binary.path,
            "kind": "RUNPATH" if repair.is_runpath else "RPATH",
            "removed": list(repair.removed),
            "remaining": list(repair.new_search_path),
            "kept": [{"entry": entry, "needed_for": library} for entry, library in repair.kept],
            "cleared_exec_stack": repair.clears_stack,
        }


@contextmanager
def _beside(destination: Path) -> Iterator[Path]:
    """A scratch folder on the destination's file system, so that moving out of it is atomic."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".asbuilt-", dir=destination.parent) as scratch:
        yield Path(scratch)


def write(group: Group, jobs: list[Job], destination: Path | None) -> None:
    first = group.packages[0]
    if destination is None and not jobs:
        return
    if first.root is None:
        _write_archive(first.source, jobs, destination or first.source.resolve())
    elif destination is None:
        _write_in_place(group, jobs)
    else:
        with _beside(destination.absolute()) as scratch:
            if first.form is Form.BINARY:
                _patched_copy(first.source, scratch / "copy", jobs)
            else:
                shutil.copytree(first.root, scratch / "copy", symlinks=True)
                moved = replace(first, root=scratch / "copy")
                _write_in_place(Group((moved,)), [replace(job, package=moved) for job in jobs])
            os.replace(scratch / "copy", destination)


def _patched_copy(source: Path, copy: Path, jobs: list[Job]) -> None:
    shutil.copyfile(source, copy)
    for job in jobs:
        patch(copy, job.repair)
    shutil.copymode(source, copy)


def _write_archive(source: Path, jobs: list[Job], destination: Path) -> None:
    with _beside(destination) as scratch:
        wanted = {job.repair.binary.path: job for job in jobs}
        copies = (
            rewriting.extract(source, lambda name: name in wanted or records.is_record(name), scratch) if jobs else {}
        )
        digests: dict[str, Digest] = {}
        for name, job in wanted.items():
            patch(copies[name], job.repair)
            digests |= dict.fromkeys(job.names, Digest.of(copies[name]))
        # conda's record has the hash of a RECORD that the package holds, so it comes last.
        for name in sorted(filter(records.is_record, copies), key=lambda name: not name.endswith("RECORD")):
            copies[name].write_bytes(records.updated(name, copies[name].read_bytes(), digests))
            digests[name] = Digest.of(copies[name])
        if jobs:
            with (scratch / "result").open("wb") as result:
                rewriting.rewrite(source, copies, result)
        else:
            shutil.copyfile(source, scratch / "result")
        shutil.copymode(source, scratch / "result")
        os.replace(scratch / "result", destination)


def _write_in_place(group: Group, jobs: list[Job]) -> None:
    """Files are replaced, not changed, since conda's are hard links into a cache that other environments share."""
    moves: dict[Path, Path] = {}
    digests: dict[Path, Digest] = {}
    with ExitStack() as stack:

        def staged(path: Path) -> Path:
            moves[path] = stack.enter_context(_beside(path)) / path.name
            return moves[path]

        for job in jobs:
            paths = [Path(os.path.normpath(Path(job.package.root or "", name))) for name in job.names]
            _patched_copy(paths[0], staged(paths[0]), [job])
            digests |= dict.fromkeys(paths, Digest.of(moves[paths[0]]))
            for alias in paths[1:]:
                if not alias.is_symlink():
                    os.link(moves[paths[0]], staged(alias))
        for root, name in _records_of(group):
            relative = {Path(os.path.relpath(path, root)).as_posix(): digest for path, digest in digests.items()}
            old = (root / name).read_bytes()
            if (new := records.updated(name, old, relative)) != old:
                staged(root / name).write_bytes(new)
                shutil.copymode(root / name, moves[root / name])
                digests[root / name] = Digest.of(moves[root / name])
        for path, copy in moves.items():
            with suppress(OSError, AttributeError):  # only root may, and only on Unix
                os.chown(copy, path.stat().st_uid, path.stat().st_gid)
        for path, copy in moves.items():
            os.replace(copy, path)


def _records_of(group: Group) -> list[tuple[Path, str]]:
    """Each record that may list a changed file, as a root and a path from it; pip's come before conda's."""
    found = {
        (package.root, name)
        for package in group.packages
        if package.root
        for name in (*filter(records.is_record, package.contents.files), "info/paths.json")
    }
    for distribution in group.home.distributions if group.home else ():
        record = distribution.record.relative_to(distribution.root).as_posix()
        found.add((distribution.root, record if records.is_record(record) else f"{record}/RECORD"))
    present = [(root, name) for root, name in found if (root / name).is_file() and not (root / name).is_symlink()]
    return sorted(present, key=lambda record: (not record[1].endswith("RECORD"), record))
