"""Libraries that take symbols from each other without being linked, as MKL's do. A program links one of each kind."""

from collections.abc import Iterable
from functools import cache, cached_property
from typing import TYPE_CHECKING

from asbuilt.binary import Binary, Import

if TYPE_CHECKING:
    from asbuilt.audit.loader.loading import Loading


class Layers:
    def __init__(self, loading: "Loading") -> None:
        self._loading = loading
        self._gaps = cache(self._find_gaps)
        self.has = cache(self._has)

    def _has(self, binary: Binary) -> bool:
        """Whether it is not meant to load alone, so that what it lacks is for the program to link."""
        return any(_defines_any(core, self._gaps(binary)) for core in self._cores)

    def has_stand_in(self, binary: Binary) -> bool:
        """Whether it gives a core symbols that another layer, which finds its libraries, has too."""
        given = [gap for core in self._cores for gap in self._gaps(core) if binary.linkage.symbols.defines(gap)]
        loading = self._loading
        others = (t.root.binary for t in loading.trials if t.root.binary is not binary and loading.loads(t))
        return bool(given) and any(_defines_any(one, given) and self.has(one) for one in others)

    def _find_gaps(self, binary: Binary) -> list[Import]:
        """The symbols that a library, with those that it links, lacks when it is loaded alone."""
        unbound = self._loading.unbound(self._loading.alone(binary)) if _may_be_layer(binary) else ()
        return [gap.symbol for _, gap in unbound if not gap.expected_in]

    @cached_property
    def _cores(self) -> list[Binary]:
        """Those that take symbols from a library which takes some of theirs."""
        gaps = self._gaps
        roots = [trial.root.binary for trial in self._loading.trials]
        # A core that a program links has no trial of its own, so its gaps count only in a second round.
        givers = self._giving_to([*roots, *self._giving_to(roots)])
        return [a for a in givers if any(_defines_any(a, gaps(b)) and _defines_any(b, gaps(a)) for b in givers)]

    def _giving_to(self, takers: list[Binary]) -> list[Binary]:
        lacking = {symbol for taker in takers for symbol in self._gaps(taker)}
        return [one for one in self._loading.package.loadable if _may_be_layer(one) and _defines_any(one, lacking)]


def _may_be_layer(binary: Binary) -> bool:
    return binary.format == "elf" and binary.is_plain_library


def _defines_any(binary: Binary, symbols: Iterable[Import]) -> bool:
    return any(map(binary.linkage.symbols.defines, symbols))
