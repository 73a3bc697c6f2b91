"""Lay a directed graph out in columns, from left to right.

Graphviz is a program and not a library, and the page must come out the same on a machine without it.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import mean

Edge = tuple[int, int]

_MARGIN, _ROW_GAP, _SWEEPS = 12, 12, 8
# Columns move apart until they fill the page, since steep edges are hard to follow.
_PAGE_WIDTH, _LEAST_GAP, _MOST_GAP = 1200, 46, 190


@dataclass(eq=False)
class Box:
    """A node, or without a size the lane in which edges cross a column. `y` is its middle."""

    width: float = 0
    height: float = 0
    x: float = 0
    y: float = 0
    before: "list[Box]" = field(default_factory=list)
    after: "list[Box]" = field(default_factory=list)


@dataclass(frozen=True)
class Layout:
    boxes: Mapping[int, Box]
    # As SVG path data.
    paths: Mapping[Edge, str]
    width: int
    height: int


def lay_out(sizes: Mapping[int, tuple[float, float]], edges: Mapping[Edge, str]) -> Layout:
    """Long edges share their lanes if they have the same end and the same value."""
    boxes = {number: Box(*size) for number, size in sizes.items()}
    ranks = _ranks(list(sizes), list(edges))
    columns: list[list[Box]] = [[] for _ in range(max(ranks.values()) + 1)]
    for number, box in boxes.items():
        columns[ranks[number]].append(box)
    lanes: dict[object, Box] = {}
    routes = {}
    for edge, value in edges.items():
        left, right = sorted(edge, key=ranks.__getitem__)
        keys = [(rank, left != edge[0], edge[1], value) for rank in range(ranks[left] + 1, ranks[right])]
        for key in keys:
            if key not in lanes:
                columns[key[0]].append(lanes.setdefault(key, Box()))
        routes[edge] = [boxes[left], *(lanes[key] for key in keys), boxes[right]]
        for first, second in pairwise(routes[edge]):
            if second not in first.after:
                first.after.append(second)
                second.before.append(first)
    width, height = _place(columns)
    paths = {edge: _path(route, backwards=route[0] is not boxes[edge[0]]) for edge, route in routes.items()}
    return Layout(boxes, paths, round(width), round(height))


def _ranks(numbers: Sequence[int], edges: Sequence[Edge]) -> dict[int, int]:
    """Each node's column. An edge that closes a cycle points backwards."""
    needs: dict[int, list[int]] = defaultdict(list)
    for start, end in edges:
        needs[start].append(end)
    finished: dict[int, int] = {}
    seen: set[int] = set()

    def visit(number: int) -> None:
        if number not in seen:
            seen.add(number)
            for need in needs[number]:
                visit(need)
            finished[number] = len(finished)

    needed = {end for _, end in edges}
    for number in sorted(numbers, key=needed.__contains__):
        visit(number)
    forward = [edge if finished[edge[0]] > finished[edge[1]] else (edge[1], edge[0]) for edge in edges]
    ranks = dict.fromkeys(numbers, 0)
    for start, end in sorted(forward, key=lambda edge: -finished[edge[0]]):
        ranks[end] = max(ranks[end], ranks[start] + 1)
    # What nothing needs stands next to what it needs, which shortens its edges.
    for number in set(numbers) - {end for _, end in forward}:
        ranks[number] = min((ranks[end] - 1 for start, end in forward if start == number), default=0)
    return ranks


def _place(columns: Sequence[list[Box]]) -> tuple[float, float]:
    x: float = _MARGIN
    widths = [max((box.width for box in column), default=0) for column in columns]
    gap = min(max((_PAGE_WIDTH - sum(widths)) / len(columns), _LEAST_GAP), _MOST_GAP)
    for column, width in zip(columns, widths, strict=True):
        for box in column:
            box.x, box.width = x, width
        x += width + gap
        _stack(column, dict.fromkeys(column, 0))
    for sweep in range(_SWEEPS):
        for column in columns if sweep % 2 else reversed(columns):
            near = {box: (box.before or box.after) if sweep % 2 else (box.after or box.before) for box in column}
            _stack(column, {box: mean(other.y for other in near[box] or [box]) for box in column})
    boxes = [box for column in columns for box in column]
    top = min(box.y - box.height / 2 for box in boxes) - _MARGIN
    for box in boxes:
        box.y -= top
    return x - gap + _MARGIN, max(box.y + box.height / 2 for box in boxes) + _MARGIN


def _stack(column: list[Box], wanted: Mapping[Box, float]) -> None:
    """Put each box as near to its wanted height as the others allow: those that would overlap move as one block."""
    column.sort(key=wanted.__getitem__)
    offsets, used = {}, 0.0
    for box in column:
        offsets[box] = used + box.height / 2
        used += box.height + _ROW_GAP

    def shift(block: list[Box]) -> float:
        return sum(wanted[box] - offsets[box] for box in block) / len(block)

    blocks: list[list[Box]] = []
    for box in column:
        blocks.append([box])
        while len(blocks) > 1 and shift(blocks[-2]) > shift(blocks[-1]):
            blocks[-2:] = [blocks[-2] + blocks[-1]]
    for block in blocks:
        moved = shift(block)
        for box in block:
            box.y = offsets[box] + moved


def _path(route: Sequence[Box], *, backwards: bool) -> str:
    points = [(x, box.y) for box in route for x in (box.x, box.x + box.width)][1:-1]
    points = points[::-1] if backwards else points
    parts = [f"M{points[0][0]:.0f} {points[0][1]:.0f}"]
    for (x1, y1), (x2, y2) in pairwise(points):
        middle = (x1 + x2) / 2
        parts.append(f"C{middle:.0f} {y1:.0f} {middle:.0f} {y2:.0f} {x2:.0f} {y2:.0f}")
    return "".join(parts)
