"""Libraries of which a package ships one per toolkit, GPU or back end, and loads only the one that fits."""

import re
from collections import defaultdict
from collections.abc import Iterable

from asbuilt.binary import Binary

_BACK_END = re.compile(
    r"[-_.]?(?<![a-z])(?:(?:cuda|cu|rocm|hip|sm|gfx)[-_]?v?\d[\d.]*[a-f]?\d*|cuda|rocm|xpu|cpu)(?![a-z])"
    r"|[-_]?(?<=[a-z])(?:cuda|rocm|sm)\d{2,3}a?(?![a-z])",
)
_NUMBERED = re.compile(r"(?:cuda|cu|rocm|hip|sm|gfx)[-_]?v?\d")


def variant_groups(binaries: Iterable[Binary]) -> list[tuple[Binary, ...]]:
    """Group the binaries that stand in for each other. Most groups have one member."""
    groups: dict[str, list[Binary]] = defaultdict(list)
    for binary in binaries:
        groups[_BACK_END.sub("", binary.path.lower())].append(binary)
    result: list[tuple[Binary, ...]] = []
    for members in groups.values():
        # libtorch_cpu and libtorch_cuda differ only in such a word too, but carry no number and load together.
        if _differ_by_number(members):
            result.append(tuple(members))
        else:
            result += [(member,) for member in members]
    return result


def _differ_by_number(members: list[Binary]) -> bool:
    words = [set(_BACK_END.findall(member.path.lower())) for member in members]
    return any(_NUMBERED.search(word) for word in set.union(*words) - set.intersection(*words))
