import sys

from asbuilt.core import chores


def test_another_thread_may_add_a_chore_at_any_moment(monkeypatch):
    """Readers of --with packages do so. The profiler stands in for them, after each call of a built-in."""
    done, added = [], []
    monkeypatch.setattr(chores, "_waiting", {})

    def interrupt(_frame, event, _argument):
        if event == "c_return" and len(added) < 20:
            added.append(len(added))
            chores.add(lambda number=added[-1]: done.append(number))

    chores.add(lambda: done.append("first"))
    sys.setprofile(interrupt)
    try:
        chores.do()
    finally:
        sys.setprofile(None)
    chores.do()
    assert done == ["first", *added]
