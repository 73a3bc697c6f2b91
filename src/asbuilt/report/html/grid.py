"""The grid of libraries by GPU architecture."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from asbuilt.report.units import size_text

MOST_ROWS = 200
_SHADES = 4
# What a cell says of a GPU of the target, and the class that colours it.
_FITS = {
    "none": ("✕ cannot run", "error"),
    "partly": ("! partly runs", "warning"),
    "just in time": ("! needs JIT", "warning"),
    "compatible": ("✓ compatible", "ok"),
    "exact": ("✓ runs", "ok"),
    "not judged": ("not judged", "unjudged"),
}


@dataclass(frozen=True)
class Cell:
    size: str
    shade: int = 0
    verdict: str = ""
    tone: str = ""


@dataclass(frozen=True)
class Row:
    path: str
    size: str
    cells: Sequence[Cell]


@dataclass(frozen=True)
class Grid:
    columns: Sequence[Mapping[str, Any]]
    rows: Sequence[Row]
    total: Row
    left_out: int


def grid_of(library_map: Mapping[str, Any], waived: Container[tuple[str, str]] = ()) -> Grid | None:
    """`waived` holds pairs of a rule and a file."""
    libraries = sorted(library_map["libraries"], key=_urgency)
    if not libraries:
        return None
    names = [column["name"] for column in library_map["architectures"]]
    judged = {name for library in libraries for name in library["fits"]}
    libraries = [{**one, "fits": dict.fromkeys(judged, "not judged") | one["fits"]} for one in libraries]
    largest = max((size for library in libraries for size in library["sizes"].values()), default=0)
    rows = [
        Row(
            one["path"],
            size_text(one["size"]),
            [_cell(one, name, largest, ("gpu-arch", one["path"]) in waived) for name in names],
        )
        for one in libraries[:MOST_ROWS]
    ]
    sums = [sum(library["sizes"].get(name, 0) for library in libraries) for name in names]
    size = size_text(sum(library["size"] for library in libraries))
    total = Row("", size, [Cell(size_text(one) if one else "") for one in sums])
    return Grid(library_map["architectures"], rows, total, len(libraries) - len(rows))


def _urgency(library: Mapping[str, Any]) -> tuple[bool, bool, int]:
    tones = {_FITS[fit][1] for fit in library["fits"].values()}
    return "error" not in tones, "warning" not in tones, -sum(library["sizes"].values())


def _cell(library: Mapping[str, Any], name: str, largest: int, is_waived: bool) -> Cell:
    size, fit = library["sizes"].get(name), library["fits"].get(name)
    shade = math.ceil(_SHADES * math.sqrt(size / largest)) if size else 0
    verdict, tone = _FITS.get(fit, ("", ""))
    if is_waived and tone in ("error", "warning"):
        verdict, tone = f"{verdict} (waived)", "waived"
    return Cell("" if size is None else size_text(size), shade, verdict, tone)
