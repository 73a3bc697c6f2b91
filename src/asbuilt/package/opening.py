"""Open a path as a package, going by what it holds and not by what it is called."""

import re
import stat
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from asbuilt.binary import SNIFF_SIZE, is_recognised
from asbuilt.core import chores
from asbuilt.core.errors import InputError
from asbuilt.core.streams import compression_of
from asbuilt.package import contents as members
from asbuilt.package import disk, metadata, tars, zips
from asbuilt.package.contents import Contents
from asbuilt.package.model import Form, Package
from asbuilt.package.tar_stream import is_tar
from asbuilt.package.workers import Workers

ARCHIVE_SUFFIXES = (".whl", ".conda", ".tar.bz2", ".tar.gz", ".tgz", ".tar.xz", ".tar.zst", ".tar", ".zip")
_CONDA_INDEX = "info/index.json"


class NothingToRead(InputError):
    pass


class NothingReadable(NothingToRead):
    """There may be binaries, in the part that could not be read."""


def open_package(path: Path, workers: Workers) -> Package:
    try:
        package = _with_metadata(_read(path, workers))
    except OSError as error:
        kind = NothingReadable if isinstance(error, PermissionError) else InputError
        raise kind(path, (error.strerror or str(error)).lower()) from None
    found = package.contents
    if not (found.binaries or found.damaged or package.metadata):
        raise (NothingReadable if found.unread else NothingToRead)(path, _why_nothing(found))
    return package


def _why_nothing(found: Contents) -> str:
    if found.unread:
        name, cause = next(iter(found.unread.items()))
        return f"it holds no binary that could be read ({name}: {cause.why})"
    if archives := sorted(name for name in found.files if name.lower().endswith((".whl", ".conda"))):
        return f"it holds packages, such as {archives[0]}, but no binary of its own; name those instead"
    return "it holds no binary and no package metadata" if found.files else "it is empty"


def _read(path: Path, workers: Workers) -> Package:
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        root = path.resolve()
        return Package(path, Form.FOLDER, disk.read_folder(root, workers), root=root)
    if not stat.S_ISREG(mode):
        raise InputError(path, "it is neither a regular file nor a folder")
    with path.open("rb") as file:
        head = file.read(SNIFF_SIZE)
    if is_recognised(head, path.name):
        real = path.resolve()
        return Package(path, Form.BINARY, members.collect([disk.read_file(real, real.name)]), root=real.parent)
    if head.startswith(b"PK"):
        return _read_zip(path, workers)
    compression = compression_of(head)
    if compression or is_tar(head):
        return Package(path, Form.ARCHIVE, tars.read_tar(path, compression, workers))
    raise InputError(path, f"not a package, an archive or a binary: it {members.describe_non_binary(head)}")


def _read_zip(path: Path, workers: Workers) -> Package:
    entries = zips.list_zip(path)
    parts = tars.conda_parts(entries)
    if parts or path.suffix.lower() == ".conda":
        return Package(path, Form.CONDA, tars.read_conda(path, parts, workers))
    if is_wheel := path.suffix.lower() == ".whl":
        chores.add("packaging.utils")
    found = zips.read_zip(path, entries, workers, follows_links=not is_wheel)
    return Package(path, Form.WHEEL if is_wheel else Form.ARCHIVE, found)


def _with_metadata(package: Package) -> Package:
    found, source = package.contents, package.source
    if _CONDA_INDEX in found.texts:
        index = metadata.load_record(found.texts[_CONDA_INDEX], source, _CONDA_INDEX)
        placeholders = {name: prefix for name, prefix, _ in metadata.files_with_prefix(found.texts, source)}
        record = metadata.conda_metadata(index, source, placeholders)
        record = replace(record, provides=metadata.python_distributions(sorted(found.files)))
        record = replace(record, cuda_compiler=metadata.cuda_compiler_in(found.texts.get("info/hash_input.json", "")))
        listed = metadata.load_record(found.texts.get("info/paths.json", "{}"), source, "info/paths.json").get("paths")
        paths = (str(one.get("_path")) for one in (listed if isinstance(listed, list) else ()) if isinstance(one, dict))
        found = replace(found, absent=_lost_libraries(found, paths))
        form = Form.CONDA if package.root is None else package.form
        return replace(package, form=form, metadata=record, contents=_without_info(found))
    if package.form is Form.CONDA:
        raise InputError(source, f"it has no {_CONDA_INDEX}")
    nested = [path for path in found.texts if path.endswith(".dist-info/METADATA")]
    records = [path for path in nested if path.count("/") == 1]
    if len(records or nested) == 1:
        folder = (records or nested)[0].removesuffix("METADATA")
        record = metadata.wheel_metadata(
            found.texts[folder + "METADATA"], found.texts.get(folder + "WHEEL", ""), source
        )
        if records:
            listed = re.findall(r"\n([^,\n]+)", "\n" + found.texts.get(folder + "RECORD", ""))
            found = replace(found, absent=_lost_libraries(found, listed))
            form = Form.WHEEL if package.root is None else package.form
            package = replace(package, form=form, metadata=record, contents=found)
        elif _has_binaries_beside(found, folder):
            package = replace(package, inner_metadata=record)
    return _with_file_name(package) if source.suffix.lower() == ".whl" and package.root is None else package


def _lost_libraries(found: Contents, listed: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(name for name in set(listed) - found.files if members.is_library_name(name) and name[0] != "."))


def _has_binaries_beside(found: Contents, record_folder: str) -> bool:
    """A distribution that another program merely carries along has none of the binaries."""
    site_folder = record_folder.rstrip("/").rpartition("/")[0]
    return any(binary.path.startswith(f"{site_folder}/") for binary in found.binaries)


def _with_file_name(package: Package) -> Package:
    """pip goes by the tags in a wheel's file name, which retagging tools change without the WHEEL file."""
    from packaging.utils import parse_wheel_filename

    try:
        name, version, _, tags = parse_wheel_filename(package.source.stem + ".whl")
    except ValueError:
        return package
    if package.metadata is None and not package.contents.binaries:
        return package
    record = package.metadata or metadata.Metadata(metadata.PIP, name, str(version))
    if version.local and "+" not in record.version:
        record = replace(record, version=f"{record.version}+{version.local}")
    return replace(package, metadata=replace(record, platforms=tuple(sorted({tag.platform for tag in tags}))))


def _without_info(found: Contents) -> Contents:
    """conda does not install `info/`, which may hold the recipe's test files."""
    files = frozenset(path for path in found.files if not path.startswith("info/"))
    return replace(
        found,
        files=files,
        binaries=tuple(binary for binary in found.binaries if binary.path in files),
        texts={path: text for path, text in found.texts.items() if path in files},
        damaged={path: cause for path, cause in found.damaged.items() if path in files},
    )
