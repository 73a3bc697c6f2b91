"""Generate PyTorch operators, and prove that one builds against a package."""

from asbuilt.extension.generating import wrap
from asbuilt.extension.proving import downstream

__all__ = ["downstream", "wrap"]
