"""Read build and test logs: the root cause of a finished one, and the first contradiction in a running one."""

from asbuilt.logs.cause import KINDS, Cause
from asbuilt.logs.reading import explain_file
from asbuilt.logs.watcher import Watcher

__all__ = ["KINDS", "Cause", "Watcher", "explain_file"]
