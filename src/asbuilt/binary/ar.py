"""Facts from a static library. Its members are not parsed, beyond the first object's CPU."""

from asbuilt.binary import elf
from asbuilt.binary.facts import Binary, Kind, Layout
from asbuilt.binary.source import Damaged, Source, read_exactly, require_inside

_MAGIC_SIZE, _HEADER_SIZE = 8, 60
# A stream cannot go back to the members' headers, so only this much of the chain is followed.
_CHECKED = 16 << 20


def plan(source: Source) -> list[range]:
    source.keep(0, _CHECKED + 2 * _HEADER_SIZE)
    return []


def read(source: Source, path: str) -> Layout:
    position, arch = _MAGIC_SIZE, None
    while position < min(source.size, _CHECKED):
        header = read_exactly(source, position, _HEADER_SIZE, "a member's header")
        if not header.endswith(b"`\n") or not header[48:58].strip().isdigit():
            raise Damaged(f"the member header at byte {position:,} is invalid")
        size = int(header[48:58])
        require_inside(source, position + _HEADER_SIZE, size, "a member")
        arch = arch or elf.arch_of(source.read(position + _HEADER_SIZE, 20))
        position += _HEADER_SIZE + size + size % 2
    return Layout(Binary(path, source.size, "ar", Kind.STATIC, "linux" if arch else None, (arch,) if arch else ()))
