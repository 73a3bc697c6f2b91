"""GPUs by product name."""

from dataclasses import dataclass
from functools import cache

from asbuilt.target.tables import table


@dataclass(frozen=True)
class Gpu:
    """A GPU that a build must run on. `name` is its token; NVIDIA's have `sm` and AMD's have `gfx`."""

    name: str
    sm: int | None = None
    gfx: str | None = None


@cache
def known_gpus() -> dict[str, Gpu]:
    nvidia, amd = table("nvidia")["gpus"], table("amd")["gpus"]
    gpus = [Gpu(name, sm=int(sm)) for sm, names in nvidia.items() for name in names.split()]
    gpus += [Gpu(name, gfx=gfx) for gfx, names in amd.items() for name in names.split()]
    return {gpu.name: gpu for gpu in gpus}


def gpu_order(gpu: Gpu) -> tuple[int, int, str, str]:
    """A sort key: oldest architecture first."""
    return gpu.sm or 0, len(gpu.gfx or ""), gpu.gfx or "", gpu.name
