"""Cuts the loops of a product into blocks that fit the registers and the cache.

A block of c stays in registers while the sum runs. Its rows share what is loaded from b, and its
columns what is loaded from a. Vectors lie along its columns; or else along the sum, and then each
entry of the block has a vector of partial sums.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from .products import Dimension
from .program import PANEL

FAST_CACHE = 1 << 15  # bytes
SLOW_LANES = 32  # multiplications of vectors that it takes to hide one gather or scatter


class Blocking(NamedTuple):
    """Loops are named by their positions. Two loops of one turn at the end stand for "none"."""

    loops: list[Dimension]
    swapped: bool  # whether a and b have changed places
    lanes: int  # the loop that vectors lie along
    width: int  # entries in a vector
    rows: int
    columns: int
    outer: list[tuple[int, int]]  # the loops around a block, each with the length of its step
    packs_at: int | None  # within how many of them b is copied into the panel


def plan(given: tuple[Dimension, ...], itemsize: int, vector_bytes: int) -> Blocking:
    loops, width = [*given, Dimension(1), Dimension(1)], vector_bytes // itemsize
    no_row, no_column = len(given), len(given) + 1
    lanes = max([*range(len(given)), no_column], key=lambda i: _speed(loops, i, width))
    if swapped := bool(loops[lanes].a and not loops[lanes].b):
        loops = [Dimension(size, b, a, c) for size, a, b, c in loops]
    count = min(width, 1 << (loops[lanes].size - 1).bit_length())
    sums = [i for i in range(len(given)) if not loops[i].c]
    kept = [i for i in range(len(given)) if loops[i].c and i != lanes]
    of_a = [i for i in kept if not loops[i].b]
    of_b = [i for i in kept if i not in of_a and not loops[i].a]
    both = [i for i in kept if i not in of_a + of_b]

    along_sum = lanes in sums
    choices = []
    for rows in of_a or [no_row]:
        for columns in of_b or [no_column] if along_sum else [lanes]:
            m, n = loops[rows].size, math.ceil(loops[columns].size / (1 if along_sum else count))
            cost, down, across = _best_block(m, n, 32 if vector_bytes == 64 else 16)
            # Columns that lie close in b are often windows onto the same entries.
            choices.append(
                (round(cost, 1), abs(loops[columns].b), cost, rows, columns, down, across)
            )
    *_, rows, columns, down, across = min(choices)

    steps = {rows: down, columns: across if along_sum else across * count}
    if along_sum:  # a stretch of a few rows of a stays in the cache, while all of b goes by
        stretch = _stretch(loops, sums, lanes, FAST_CACHE // 2 // max(down, 4) // itemsize, count)
        order, packs_at = [*both, *of_a, *stretch, *of_b], None
    else:  # a panel of b stays in the cache, while all of a goes by
        uses = math.prod(loops[i].size for i in of_a) / down
        reach = sum(abs(loops[i].b) * loops[i].size for i in sums) * itemsize
        apart = loops[lanes].b not in (0, 1)
        packs = uses > 1 if apart else uses >= 4 and reach > FAST_CACHE
        room = PANEL.size // (steps[lanes] * itemsize)
        stretch = _stretch(loops, sums, lanes, room, count) if packs else {}
        order = [*both, *stretch, *of_b, lanes, *of_a]
        packs_at = order.index(lanes) + 1 if packs else None
    outer = [(i, (steps | stretch).get(i, 1)) for i in order]
    return Blocking(loops, swapped, lanes, count, rows, columns, outer, packs_at)


def _speed(loops: list[Dimension], i: int, width: int) -> float:
    """About what part of the processor's speed is left, if vectors lie along this loop."""
    loop = loops[i]
    speed = loop.size / (width * math.ceil(loop.size / width))
    for side in (1, 2, 3):  # a, b and c
        uses = math.prod(other.size for other in loops if not other[side])
        if loop[side] not in (0, 1):
            speed /= 1 + SLOW_LANES / (uses if loop.c else 1)
    if not loop.c and loop.size > 1:  # the lanes have to be added up at the end
        speed /= 1 + SLOW_LANES * width / math.prod(other.size for other in loops if not other.c)
    return speed


@lru_cache(maxsize=1024)
def _best_block(m: int, n: int, registers: int) -> tuple[float, int, int]:
    """For m by n vectors of c: the least time for each, and the block that takes it."""

    def parts(length: int, block: int) -> list[tuple[int, int]]:
        return [part for part in ((length // block, block), (1, length % block)) if all(part)]

    def cost(down: int, across: int) -> float:
        # Two multiplications and two loads start in each cycle, and a sum waits for four cycles.
        # Even a load that need not wait takes a little time, and so does the loop.
        times = [
            i * j * (max(rows * columns, rows + columns, 8) + 1 + (rows + columns) / 4)
            for i, rows in parts(m, down)
            for j, columns in parts(n, across)
        ]
        return sum(times) / (m * n) * (1 + len(times) / 50)  # each shape is more code to compile

    blocks = [
        (down, across)
        for down in range(min(m, 8), 0, -1)
        for across in range(min(n, 8), 0, -1)
        if down * across + min(down, across) < registers  # the operands need some too
    ]
    best = min(blocks, key=lambda block: cost(*block))
    return cost(*best), *best


def _stretch(
    loops: list[Dimension], sums: list[int], lanes: int, room: int, count: int
) -> dict[int, int]:
    """The steps of those loops of the sum that must be cut, to take about `room` terms at once."""
    steps = {}
    for i in sorted(sums, key=lambda i: (i != lanes, -i)):
        size, unit = loops[i].size, count if i == lanes else 1
        if size > room:
            lengths = range(max(room - room % unit, unit), room // 2, -unit)
            steps[i] = next((n for n in lengths if size % n == 0), lengths[0])
        room = max(1, room // steps.get(i, size))
    return dict(reversed(steps.items()))
