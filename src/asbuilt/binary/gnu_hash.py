"""Find an export through an ELF file's GNU hash table, as glibc does, without reading the names of the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

_HASHED_AT_ONCE = 256
_POWERS = [pow(33, exponent, 1 << 32) for exponent in range(_HASHED_AT_ONCE + 1)]
_LONGEST_CHAIN = 256
_DIGITS = b"0123456789abcdef"
_HIGH_DIGIT, _LOW_DIGIT = bytes(digit for digit in _DIGITS for _ in range(16)), _DIGITS * 16


@dataclass(frozen=True, eq=False, repr=False)
class GnuHash:
    buckets: Sequence[int]
    # The rest is by symbol number. A chain holds its symbols' hashes, with the lowest bit set on the last.
    chains: Sequence[int]
    is_exported: bytes
    offsets: Sequence[int]
    versions: Sequence[int]
    strings: bytes

    def versions_of(self, name: str) -> tuple[int, ...]:
        wanted, chains = hash_of(name), self.chains
        number = self.buckets[wanted % len(self.buckets)]
        found: tuple[int, ...] = ()
        while number:
            recorded = chains[number]
            if (
                recorded ^ wanted < 2
                and self.is_exported[number]
                and self.strings.startswith(name.encode("latin-1") + b"\0", self.offsets[number])
            ):
                found += (self.versions[number],)
            number = 0 if recorded & 1 else number + 1
        return found


def chains_are_short(lowest_bytes: bytes) -> bool:
    """Whether every chain ends, and soon, given the lowest byte of each hash."""
    ends = lowest_bytes.translate(b"\0\1" * 128)
    return ends.endswith(b"\1") and bytes(_LONGEST_CHAIN) not in ends


@lru_cache(maxsize=1 << 15)
def hash_of(name: str) -> int:
    """5381 followed by the name's bytes as digits in base 33, so `int` can do the work, half a byte at a time."""
    value, spelt, done = 5381, name.encode("latin-1"), 0
    while part := spelt[done : done + _HASHED_AT_ONCE]:
        high, low = int(part.translate(_HIGH_DIGIT), 33), int(part.translate(_LOW_DIGIT), 33)
        value, done = (value * _POWERS[len(part)] + 16 * high + low) & 0xFFFFFFFF, done + _HASHED_AT_ONCE
    return value
