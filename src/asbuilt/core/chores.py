"""Work that is needed later, such as imports, and that the main thread does while the readers' threads are busy.

Whoever needs a chore's result still asks for it in the usual way, so one that is never done costs only time.
"""

import threading
from collections.abc import Callable
from importlib import import_module

_waiting: dict[str | Callable[[], object], None] = {}


def add(*chores: str | Callable[[], object]) -> None:
    """Each is the name of a module to import, or a function that keeps its result."""
    _waiting.update(dict.fromkeys(chores))


def do() -> None:
    # Two threads that import the same modules may each be handed the other's half-made one.
    if threading.current_thread() is not threading.main_thread():
        return
    for chore in list(_waiting):  # a copy, since other threads may add to it
        del _waiting[chore]
        if isinstance(chore, str):
            import_module(chore)
        else:
            chore()
