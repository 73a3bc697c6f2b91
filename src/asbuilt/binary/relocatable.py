"""Relocatable device code (`nvcc -rdc=true`), and what it adds to the image that was linked from it.

The linked image has only machine code. For any other GPU the driver compiles each object's PTX and links them again,
which fails if one object has nothing for that GPU (the nvcc manual, "JIT Linking Support").
"""

from collections.abc import Sequence
from functools import cache

from asbuilt.binary.facts import Fatbin
from asbuilt.target import CudaArch, ptx_runs_on, sass_runs_on


def with_relinked_ptx(registered: Sequence[Fatbin], objects: Sequence[Fatbin], links: int) -> list[Fatbin]:
    """Each of the binary's device `links` left one image, with no PTX and with its objects' machine code.

    Any further ones like that come from files that were compiled whole, without PTX.
    """
    if not objects:
        return list(registered)
    distinct = set(objects)

    @cache
    def completed(linked: Fatbin) -> Fatbin:
        parts = [part for part in distinct if not part.sass or set(linked.sass) <= set(part.sass)]
        if linked.ptx or linked.intermediate or not (ptx := _common_ptx(parts)):
            return linked
        has_kernels = linked.has_kernels if linked.sass else any(part.has_kernels for part in parts)
        return linked._replace(ptx=ptx, has_kernels=has_kernels, ptx_is_relocatable=True)

    rivals = [at for at, one in enumerate(registered) if one.sass and one.has_kernels and completed(one) != one]
    whole = set(sorted(rivals, key=lambda at: -len(registered[at].sass))[links:])
    return [one if at in whole else completed(one) for at, one in enumerate(registered)]


def _common_ptx(parts: list[Fatbin]) -> tuple[CudaArch, ...]:
    """NVIDIA's device runtime may be among the parts, with machine code for every GPU and PTX only for the newest."""
    if not all(part.ptx for part in parts):
        return ()
    offered = sorted({arch for part in parts for arch in part.ptx})
    usable = [arch for arch in offered if all(_serves(part, arch.number) for part in parts)]
    return tuple(arch for arch in usable if any(arch in part.ptx and usable[0] in part.ptx for part in parts))


def _serves(part: Fatbin, gpu: int) -> bool:
    return any(ptx_runs_on(code, gpu) for code in part.ptx) or any(sass_runs_on(code, gpu) for code in part.sass)
