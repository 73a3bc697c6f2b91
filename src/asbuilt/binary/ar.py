"""Facts from a static library. Its members are not parsed, beyond each object's CPU."""

from asbuilt.binary import elf
from asbuilt.binary.facts import Binary, Kind, Layout
from asbuilt.binary.source import Damaged, Source, read_exactly, require_inside
from asbuilt.core import limits

_MAGIC_SIZE, _HEADER_SIZE, _LONGEST_START = 8, 60, 1024
_DEVICE_MACHINES = ("machine-190", "machine-224")


class Archive:
    """A source that follows the chain of members' headers as it is read, since a stream cannot go back to them."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self.size = source.size
        self.keep = source.keep
        self._next_header = _MAGIC_SIZE
        self._members = limits.Tally(limits.MEMBERS, "it has more than {} members")
        self._cpus: set[str] = set()

    def read(self, offset: int, size: int) -> bytes:
        self._follow_to(offset)
        return self._source.read(offset, size)

    def layout(self, path: str) -> Layout:
        self._follow_to(self.size)
        # Unlike a universal binary, an archive with objects for two CPUs serves neither, so they make one name.
        arches = ("/".join(sorted(self._cpus)),) if self._cpus else ()
        return Layout(Binary(path, self.size, "ar", Kind.STATIC, "linux" if arches else None, arches))

    def _follow_to(self, offset: int) -> None:
        while (position := self._next_header) < min(offset, self.size):
            self._members.add()
            header = read_exactly(self._source, position, _HEADER_SIZE, "a member's header")
            if not header.endswith(b"`\n") or not header[48:58].strip().isdigit():
                raise Damaged(f"the member header at byte {position:,} is invalid")
            size = int(header[48:58])
            require_inside(self._source, position + _HEADER_SIZE, size, "a member")
            # BSD's ar puts a member's name before its contents.
            name_size = int(header[3:16]) if header.startswith(b"#1/") and header[3:16].strip().isdigit() else 0
            start = self._source.read(position + _HEADER_SIZE, min(size, name_size + 20, _LONGEST_START))
            cpu = elf.arch_of(start[name_size:])
            if cpu and cpu not in _DEVICE_MACHINES:
                self._cpus.add(cpu)
            self._next_header += _HEADER_SIZE + size + size % 2
