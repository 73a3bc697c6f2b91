"""A package: its files, its records, and the form in which it came."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, IntEnum
from functools import cached_property
from pathlib import Path

from asbuilt.binary import Binary, Kind
from asbuilt.package.contents import Contents
from asbuilt.package.libraries import stem_of
from asbuilt.package.metadata import Dependency, Metadata


class Form(str, Enum):
    WHEEL = "wheel"
    CONDA = "conda"
    ARCHIVE = "archive"
    FOLDER = "folder"
    BINARY = "binary"
    INSTALLED = "installed"  # one distribution of an environment


class Need(IntEnum):
    """How surely an import stands or falls with something."""

    NONE = 0
    TRIED = 1  # a failure is caught, and the import goes on
    MAYBE = 2  # it depends on a condition
    SURE = 3


@dataclass(frozen=True, eq=False)
class Package:
    source: Path
    form: Form
    contents: Contents
    metadata: Metadata | None = None
    # The folder that its paths start from. None for an archive, which is installed nowhere yet.
    root: Path | None = None
    # The record of the one distribution inside a prefix or an archive. It makes claims, but places no files.
    inner_metadata: Metadata | None = None
    # Its Python files, compressed, for a package that is kept after its archive has gone.
    packed_sources: Mapping[str, bytes] | None = None

    @property
    def label(self) -> str:
        if self.metadata:
            return f"{self.metadata.name}-{self.metadata.version}"
        path = self.source.absolute()
        # In a module tree, a prefix is named for its version alone.
        is_version = self.form is Form.FOLDER and re.match(r"\d+\.\d", path.name)
        return f"{path.parent.name}/{path.name}" if is_version else path.name

    @property
    def key(self) -> str:
        return self.metadata.key if self.metadata else ""

    @property
    def ecosystem(self) -> str | None:
        return self.metadata.ecosystem if self.metadata else None

    @property
    def dependencies(self) -> tuple[Dependency, ...]:
        return self.metadata.dependencies if self.metadata else ()

    @cached_property
    def host_binaries(self) -> tuple[Binary, ...]:
        return tuple(binary for binary in self.contents.binaries if binary.is_host_code)

    @cached_property
    def library_stems(self) -> frozenset[str]:
        return frozenset(stem_of(binary.name) for binary in self.loadable)

    @cached_property
    def for_a_cpu(self) -> tuple[Binary, ...]:
        """The binaries that tell its platform. Static libraries do only where there is nothing else."""
        return tuple(binary for binary in self.host_binaries or self.contents.binaries if binary.arches)

    @cached_property
    def loadable(self) -> tuple[Binary, ...]:
        return tuple(binary for binary in self.contents.binaries if binary.is_loadable)

    @cached_property
    def has_programs(self) -> bool:
        return any(binary.kind is Kind.PROGRAM for binary in self.loadable)

    @cached_property
    def code(self) -> tuple[Binary, ...]:
        """The binaries that say what this build is. Objects and static libraries count only where they are all."""
        intact = [binary for binary in self.contents.binaries if binary.damage is None]
        unlinked = (Kind.STATIC, Kind.OBJECT) if self.loadable else ()
        return tuple(binary for binary in intact if binary.kind not in unlinked)

    def has_file_named(self, name: str) -> bool:
        """In any folder and letter case. `name` is in lower case."""
        return f"/{name}\0" in self._listing

    @cached_property
    def _listing(self) -> str:
        """Few names are ever asked for, so one text is quicker than a set of them all."""
        return "/" + "\0/".join(self.contents.files).lower() + "\0"

    @cached_property
    def top_folders(self) -> frozenset[str]:
        """The folders of the first two levels, since an archive often wraps everything in one."""
        return frozenset(name for path in self.contents.files for name in path.split("/")[:-1][:2])

    def text_ending(self, ending: str) -> tuple[str, str] | None:
        """The path and text of the least nested file whose path ends so."""
        paths = [path for path in self.contents.texts if f"/{path}".endswith(f"/{ending}")]
        path = min(paths, key=len, default=None)
        return None if path is None else (path, self.contents.texts[path])
