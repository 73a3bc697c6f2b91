"""An ELF file's dynamic symbols and their versions, read by column so that 75,000 take milliseconds."""

import sys
from array import array
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, compress, repeat

from asbuilt.binary.elf_headers import SHT_DYNSYM, Elf
from asbuilt.binary.gnu_hash import GnuHash, chains_are_short
from asbuilt.binary.source import Damaged, NotKept
from asbuilt.binary.symbols import HIDDEN_VERSION, Import, SymbolTable

_DT_PLTRELSZ, _DT_HASH, _DT_SYMTAB, _DT_RELA, _DT_RELASZ = 2, 4, 6, 7, 8
_DT_REL, _DT_RELSZ, _DT_PLTREL, _DT_JMPREL = 17, 18, 20, 23
_DT_GNU_HASH, _DT_VERSYM, _DT_RELACOUNT = 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFF9
_DT_VERDEF, _DT_VERNEED = 0x6FFFFFFC, 0x6FFFFFFE
_STB_LOCAL, _STB_WEAK = 0, 2
_IS_GLOBAL = bytes(info >> 4 != _STB_LOCAL for info in range(256))
_IS_WEAK = bytes(info >> 4 == _STB_WEAK for info in range(256))
_IS_ZERO = b"\1".ljust(256, b"\0")
_VERSION_IS_WEAK = 2
_EM_MIPS = 8
_MOST_VERSIONS = 0x8000
_LONGEST_HASH_CHAIN = 0x10000
_NAMES_AT_ONCE = 256
_SHORTEST_BLOCK = 256
_FEWEST_HASHED = 2000
_BUCKET_BYTES_PER_SYMBOL = 16
_HASH_TABLE = "the symbol hash table"


def read_symbols(elf: Elf) -> tuple[SymbolTable, dict[str, tuple[str, ...]]]:
    """Return the symbols, and the versions that each needed library must define."""
    needs = list(_version_needs(elf))
    by_library: dict[str, list[str]] = {}
    for _, library, version, weak in needs:
        if not weak:
            by_library.setdefault(library, []).append(version)
    required = {library: tuple(versions) for library, versions in by_library.items()}
    if _DT_SYMTAB not in elf.tags:
        return SymbolTable(), required

    count = _symbol_count(elf)
    table = _table(elf, count)
    size, info_at, section_at = (24, 4, 6) if elf.is_64_bit else (16, 12, 14)
    names, infos = _numbers(elf, memoryview(table).cast("I")[:: size // 4].tobytes(), "I"), table[info_at::size]
    undefined = _both(*(table[at::size].translate(_IS_ZERO) for at in (section_at, section_at + 1)))
    exported = _both(undefined.translate(_IS_ZERO), infos.translate(_IS_GLOBAL))
    versions = array("H", [1]) * count
    if _DT_VERSYM in elf.tags:
        versions = _numbers(elf, elf.read_mapped(elf.tags[_DT_VERSYM], 2 * count, "the symbol version table"), "H")

    numbers = _relocated_among(elf, [n for n in compress(range(undefined.rfind(1) + 1), undefined) if names[n]])
    starts = array("I", map(names.__getitem__, numbers))
    spelt = map(elf.strings.__getitem__, map(slice, starts, _name_ends(elf, starts)))
    wanted = [versions[number] & ~HIDDEN_VERSION for number in numbers]
    columns = (
        map(bytes.decode, spelt, repeat("latin-1")),
        map({index: name for index, _, name, _ in needs}.get, wanted),
        map({index: library for index, library, _, _ in needs}.get, wanted),
        map(bool, map(infos.translate(_IS_WEAK).__getitem__, numbers)),
    )
    imports = tuple(map(partial(tuple.__new__, Import), zip(*columns, strict=True)))
    offsets, indexes = _chosen(names, exported), _chosen(versions, exported)
    defined = dict(_version_definitions(elf))
    if not _are_surely_short(elf, offsets):
        _name_ends(elf, offsets)
    hashed = _hash_table(elf, exported, names, versions)
    return SymbolTable(imports, elf.strings, offsets, indexes, defined, hashed), required


def _both(one: bytes, other: bytes) -> bytes:
    """Of two columns with 0 or 1 for each symbol."""
    return (int.from_bytes(one, "big") & int.from_bytes(other, "big")).to_bytes(len(one), "big")


def _chosen(column: "array[int]", flags: bytes) -> "array[int]":
    """With a GNU hash table the exports come last, and are copied in one piece."""
    rest = flags.rfind(0) + 1
    return array(column.typecode, compress(column, flags[:rest])) + column[rest:]


def _are_surely_short(elf: Elf, offsets: "array[int]") -> bool:
    """Whether the names end inside their table and keep to its limit, as far as that shows without visiting each."""
    strings, block = elf.strings, elf.room_for_names() // (2 * len(offsets) + 1)
    if block < _SHORTEST_BLOCK or max(offsets, default=0) > strings.rfind(0):
        return False
    return all(strings.find(0, start, start + block) >= 0 for start in range(0, len(strings), block))


def _hash_table(elf: Elf, exported: bytes, names: Sequence[int], versions: Sequence[int]) -> GnuHash | None:
    """None for a few symbols, which are quicker to index by name, and for a table that does not fit them."""
    if len(exported) < _FEWEST_HASHED or _DT_GNU_HASH not in elf.tags:
        return None
    try:
        first, buckets_at, chains_at = _gnu_hash_layout(elf)
        if exported.find(1) < first or chains_at - buckets_at > _BUCKET_BYTES_PER_SYMBOL * len(exported):
            return None
        buckets = _numbers(elf, elf.read_mapped(buckets_at, chains_at - buckets_at, _HASH_TABLE), "I")
        hashes = elf.read_mapped(chains_at, 4 * (len(exported) - first), _HASH_TABLE)
    except (Damaged, NotKept):
        return None
    if not 0 < max(buckets, default=0) < len(exported) or not chains_are_short(hashes[3 * (elf.order == ">") :: 4]):
        return None
    chains = array("I", [1]) * first + _numbers(elf, hashes, "I")
    return GnuHash(buckets, chains, exported, names, versions, elf.strings)


def _gnu_hash_layout(elf: Elf) -> tuple[int, int, int]:
    """The first symbol that is hashed, and the addresses of the buckets and of the chains."""
    table_at = elf.tags[_DT_GNU_HASH]
    bucket_count, first, bloom_words = elf.unpack("III", elf.offset_of(table_at, _HASH_TABLE), _HASH_TABLE)
    buckets_at = table_at + 16 + bloom_words * elf.layout("W").size
    return first, buckets_at, buckets_at + 4 * bucket_count


def _name_ends(elf: Elf, offsets: "array[int]") -> "array[int]":
    """Raises for a name that does not end, and for too many bytes of names."""
    ends = array("Q")
    for first in range(0, len(offsets), _NAMES_AT_ONCE):
        starts = offsets[first : first + _NAMES_AT_ONCE].tolist()
        found = list(map(elf.strings.find, repeat(0), starts))
        if -1 in found:
            raise Damaged("a name lies outside its string table")
        elf.count_names(sum(found) - sum(starts))
        ends.fromlist(found)
    return ends


def code_of(elf: Elf, name: str, longest: int) -> bytes:
    """The machine code of an exported function, if it is no longer than `longest`."""
    fields, order = ("IBBHQQ", (0, 3, 4, 5)) if elf.is_64_bit else ("IIIBBH", (0, 5, 1, 2))
    for row in elf.layout(fields).iter_unpack(_table(elf, _symbol_count(elf))):
        offset, section, address, size = (row[index] for index in order)
        if section and size <= longest and elf.string(offset) == name:
            return elf.read_mapped(address, size, f"function {name}")
    return b""


def _table(elf: Elf, count: int) -> bytes:
    entry_size, what = 24 if elf.is_64_bit else 16, "the symbol table"
    elf.require_room(0, entry_size, count, what)
    return elf.read_mapped(elf.tags.get(_DT_SYMTAB, 0), count * entry_size, what)


def _numbers(elf: Elf, data: bytes, code: str) -> "array[int]":
    numbers = array(code, data)
    if (elf.order == "<") != (sys.byteorder == "little"):
        numbers.byteswap()
    return numbers


def _symbol_count(elf: Elf) -> int:
    for section in elf.sections:
        if section.type == SHT_DYNSYM and section.address == elf.tags.get(_DT_SYMTAB):
            return section.size // (24 if elf.is_64_bit else 16)
    what = _HASH_TABLE
    if _DT_HASH in elf.tags:
        return elf.unpack("II", elf.offset_of(elf.tags[_DT_HASH], what), what)[1]
    if _DT_GNU_HASH not in elf.tags:
        return 0
    # A GNU hash table has no count: the last symbol ends the chain of the highest bucket.
    first_hashed, buckets_at, beyond = _gnu_hash_layout(elf)
    last = max(_numbers(elf, elf.read_mapped(buckets_at, beyond - buckets_at, what), "I"), default=0)
    if last < first_hashed:
        return max(first_hashed, max(chain.from_iterable(_relocated_symbols(elf)), default=0) + 1)
    chains_at = elf.offset_of(buckets_at, what) + beyond - buckets_at - 4 * first_hashed
    for number in range(last, last + _LONGEST_HASH_CHAIN):
        if elf.unpack("I", chains_at + 4 * number, what)[0] & 1:
            return number + 1
    raise Damaged(f"{what} does not end")


def _relocated_among(elf: Elf, numbers: list[int]) -> list[int]:
    """The symbols that the loader will look up; an undefined one that nothing refers to does no harm."""
    if elf.machine == _EM_MIPS:  # binds through its GOT, without relocations
        return numbers
    unused = set(numbers)
    for symbols in _relocated_symbols(elf):
        unused.difference_update(symbols if unused else ())
    return [number for number in numbers if number not in unused]


def _relocated_symbols(elf: Elf) -> Iterator[Iterable[int]]:
    """For each table of relocations, the numbers of their symbols."""
    tags, word = elf.tags, elf.layout("W").size
    # Relative relocations come first, are the great majority, and name no symbol.
    relative = min(tags.get(_DT_RELACOUNT, 0) * 3 * word, tags.get(_DT_RELASZ, 0))
    tables = (
        (tags.get(_DT_RELA, 0) + relative, tags.get(_DT_RELASZ, 0) - relative, 3),
        (tags.get(_DT_REL, 0), tags.get(_DT_RELSZ, 0), 2),
        (tags.get(_DT_JMPREL, 0), tags.get(_DT_PLTRELSZ, 0), 3 if tags.get(_DT_PLTREL) == _DT_RELA else 2),
    )
    for address, size, words in tables:
        data = elf.read_mapped(address, size - size % (words * word), "a relocation table")
        halves = _numbers(elf, data, "I")
        if elf.is_64_bit:
            yield halves[3 if elf.order == "<" else 2 :: 2 * words]
        else:
            yield (info >> 8 for info in halves[1::words])


def _chain(elf: Elf, offset: int, fields: str, what: str) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Follow records whose last field is the distance to the next."""
    for _ in range(_MOST_VERSIONS):
        record = elf.unpack(fields, offset, what)
        yield offset, record
        if not record[-1]:
            return
        offset += record[-1]
    raise Damaged(f"{what} does not end")


def _version_needs(elf: Elf) -> Iterator[tuple[int, str, str, bool]]:
    if _DT_VERNEED not in elf.tags:
        return
    what, count = "the table of needed versions", 0
    for offset, (_, _, library, first, _) in _chain(elf, elf.offset_of(elf.tags[_DT_VERNEED], what), "HHIII", what):
        for _, (_, flags, index, name, _) in _chain(elf, offset + first, "IHHII", what):
            if (count := count + 1) > _MOST_VERSIONS:
                raise Damaged(f"{what} does not end")
            yield index & ~HIDDEN_VERSION, elf.string(library), elf.string(name), bool(flags & _VERSION_IS_WEAK)


def _version_definitions(elf: Elf) -> Iterator[tuple[int, str]]:
    if _DT_VERDEF not in elf.tags:
        return
    what = "the table of defined versions"
    start = elf.offset_of(elf.tags[_DT_VERDEF], what)
    for offset, (_, _, index, _, _, first, _) in _chain(elf, start, "HHHHIII", what):
        yield index, elf.string(elf.unpack("I", offset + first, what)[0])
