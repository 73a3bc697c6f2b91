"""GPU architectures, and which code runs on which GPU."""

import re
from dataclasses import dataclass

from asbuilt.target.tables import table
from asbuilt.target.versions import Version, parse_version


@dataclass(frozen=True, order=True)
class CudaArch:
    """What nvcc compiles for: a capability such as 90, and the suffix `a` (this GPU only) or `f` (its family)."""

    number: int
    suffix: str = ""

    @classmethod
    def parse(cls, text: str) -> "CudaArch":
        """Read `sm_90a`, `compute_90`, `90a` or `9.0a`."""
        match = re.fullmatch(r"(?:sm_?|compute_?)?([1-9][0-9]?)\.?([0-9])([af]?)", text.strip().lower())
        if not match:
            raise ValueError(f"{text!r} is not a CUDA architecture")
        return cls(int(match[1] + match[2]), match[3])

    @property
    def major(self) -> int:
        return self.number // 10

    @property
    def minor(self) -> int:
        return self.number % 10

    @property
    def sass_name(self) -> str:
        return f"sm_{self}"

    @property
    def ptx_name(self) -> str:
        return f"compute_{self}"

    def __str__(self) -> str:
        return f"{self.number}{self.suffix}"


def current_number(capability: int) -> int:
    """The number that a capability has today: 101 became 110."""
    renamed: dict[str, int] = table("nvidia")["renamed"]
    return renamed.get(str(capability), capability)


def sass_runs_on(code: CudaArch, gpu: int, toolkit: Version | None = None) -> bool:
    """Whether machine code runs on a GPU. `toolkit` compiled it, and matters only to Jetson parts."""
    built, gpu = current_number(code.number), current_number(gpu)
    if built == gpu:
        return True
    if code.suffix == "a" or built // 10 != gpu // 10 or built > gpu:
        return False
    jetson: dict[str, str | None] = table("nvidia")["jetson_takes_desktop_code_from"]
    if str(built) in jetson:
        return False
    if str(gpu) in jetson:
        since = jetson[str(gpu)]
        return since is not None and toolkit is not None and toolkit >= parse_version(since)
    return True


def ptx_runs_on(code: CudaArch, gpu: int) -> bool:
    """Whether a new enough driver can compile this PTX for a GPU."""
    if code.suffix:
        return sass_runs_on(code, gpu)
    return current_number(code.number) <= current_number(gpu)


def hip_runs_on(code: str, gpu: str) -> bool:
    """Whether AMD code runs on a GPU. Features such as `:xnack+` are ignored."""
    code, gpu = code.partition(":")[0].lower(), gpu.partition(":")[0].lower()
    return code == gpu or gpu in table("amd")["generic"].get(code, ())


def hip_order(name: str) -> tuple[bool, int, str]:
    """A sort key: gfx906, gfx90a, gfx1030, and the generic targets last."""
    return "generic" in name, len(name.partition("-")[0]), name
