"""Hold a running build's output to the target."""

import re

from asbuilt.logs.cause import Cause
from asbuilt.target import Target

_DROPPED = re.compile(
    r"Not compiling with CUDA|Could NOT find CUDA(Toolkit)? |Looking for a CUDA compiler - NOTFOUND|USE_CUDA +: OFF"
)


class Watcher:
    def __init__(self, target: Target | None) -> None:
        self._armed = target is not None and target.accelerator == "cuda"
        self._rest = b""
        self._count = 0

    def feed(self, data: bytes) -> Cause | None:
        *lines, self._rest = (self._rest + data).split(b"\n")
        cause = None
        for line in lines:
            self._count += 1
            text = line.decode(errors="replace").strip()
            if self._armed and _DROPPED.search(text):
                self._armed = False
                cause = Cause("cuda-not-found", self._count, text, "Set CUDA_HOME.", "the build goes on without CUDA")
        return cause

    def close(self) -> Cause | None:
        return self.feed(b"\n")
