"""Which versions of the system's libraries a manylinux tag promises."""

import re
from functools import cache

from asbuilt.target.tables import table
from asbuilt.target.versions import Version, parse_version


def split_symbol_version(name: str) -> tuple[str, Version]:
    """`GLIBCXX_LDBL_3.4.7` gives `GLIBCXX_LDBL` and 3.4.7. `CXXABI_FLOAT128` has no number."""
    family, _, number = name.rpartition("_")
    return (family, parse_version(number)) if re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9}){0,9}", number) else (name, ())


def glibc_markers() -> dict[str, dict[str, str]]:
    """The symbol versions that have no number, and stand for a feature of the loader."""
    markers: dict[str, dict[str, str]] = table("manylinux")["markers"]
    return markers


@cache
def promised_versions(arch: str, glibc: Version) -> dict[str, Version] | None:
    """The newest version of each family. None for a CPU or a glibc that the policies do not cover."""
    facts = table("manylinux")
    rows = [names for floor, names in facts["versions"].get(arch, {}).items() if parse_version(floor) <= glibc]
    if not rows or glibc[:2] > parse_version(facts["newest"]):
        return None
    promised = dict(split_symbol_version(name) for names in rows for name in names.split())
    return promised | {"GLIBC": max(promised.get("GLIBC", ()), glibc)}
