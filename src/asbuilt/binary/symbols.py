"""A binary's dynamic symbols. Most exports are never asked for, so they are indexed on first use."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import NamedTuple

from asbuilt.binary.gnu_hash import GnuHash

HIDDEN_VERSION = 0x8000
_UNVERSIONED, _FIRST_NAMED_VERSION = 1, 2


class Import(NamedTuple):
    name: str  # a character per byte, so that offsets into a string table stay valid
    version: str | None = None
    library: str | None = None  # where the linker found it, if that is recorded
    weak: bool = False


def to_text(name: bytes) -> str:
    return name.decode("utf-8", "surrogateescape")


@dataclass(frozen=True, eq=False)
class SymbolTable:
    imports: tuple[Import, ...] = ()
    strings: bytes = field(default=b"", repr=False)
    export_offsets: Sequence[int] = field(default=(), repr=False)
    export_versions: Sequence[int] = field(default=(), repr=False)
    versions: Mapping[int, str] = field(default_factory=dict)
    hash_table: GnuHash | None = field(default=None, repr=False)

    def mentions(self, text: bytes) -> bool:
        """Whether some symbol's name, imported or exported, contains `text`."""
        return text in self.strings

    def without_defined(self, imports: Iterable[Import]) -> list[Import]:
        """The imports that glibc would not bind to this binary."""
        versions_of = self.hash_table.versions_of if self.hash_table else self._exports.get
        return [i for i in imports if not (found := versions_of(i.name)) or not self._serves(found, i.version)]

    def defines(self, symbol: Import) -> bool:
        return not self.without_defined([symbol])

    def names_starting(self, prefix: str) -> list[str]:
        names = self._sorted_exports
        return names[bisect_left(names, prefix) : bisect_left(names, prefix + "\uffff")]

    @cached_property
    def _sorted_exports(self) -> list[str]:
        return sorted(self._exports)

    def _serves(self, indexes: tuple[int, ...], version: str | None) -> bool:
        if _UNVERSIONED in indexes:
            return True
        if version is None:
            # An unversioned reference takes the oldest version or the default one, never another.
            return any(not i & HIDDEN_VERSION or i & ~HIDDEN_VERSION <= _FIRST_NAMED_VERSION for i in indexes)
        return any(i < _FIRST_NAMED_VERSION or self.versions.get(i & ~HIDDEN_VERSION) == version for i in indexes)

    @cached_property
    def _exports(self) -> dict[str, tuple[int, ...]]:
        # All in C, since libtorch_cpu alone exports 65,000 names.
        strings, ends = self.strings.decode("latin-1"), map(self.strings.find, repeat(0), self.export_offsets)
        names = list(map(strings.__getitem__, map(slice, self.export_offsets, ends)))
        alone = {index: (index,) for index in set(self.export_versions)}
        exports: dict[str, tuple[int, ...]] = dict(
            zip(names, map(alone.__getitem__, self.export_versions), strict=True)
        )
        if len(exports) < len(names):
            others: dict[str, set[int]] = {}
            for name, index in zip(names, self.export_versions, strict=True):
                if index != exports[name][0]:
                    others.setdefault(name, set()).add(index)
            for name, indexes in others.items():
                exports[name] += tuple(indexes)
        return exports
