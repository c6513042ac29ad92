"""The code of matrix products, convolutions among them, and of transposing a matrix."""

import math
from collections.abc import Callable

from .blocks import plan
from .code import Carried, Code, Index, Lanes
from .loops import Address
from .products import Dimension, merged
from .program import PANEL, Instruction, Layout
from .rows import clear

Corner = tuple[str, ...]  # where a block starts in a, b and c
UNROLLED = 7  # turns; the innermost loop over a window is often shorter than its own upkeep


def _in_blocks(code: Code, length: int, block: int, body: Callable[[Index, int], None]) -> None:
    """Run `body(start, size)` on whole blocks, and then on what is left."""

    def whole(i: Index, _: Carried) -> Carried:
        body(i, block)
        return ()

    code.loop(length - length % block, block, whole)
    if length % block:
        body(length - length % block, length % block)


def emit_matmul(code: Code, x: Instruction, address: Address, vector_bytes: int) -> None:
    _ProductNest(code, x, address, vector_bytes).emit()


class _ProductNest:
    """Keeps a block of the result in registers while the sum runs."""

    def __init__(self, code: Code, x: Instruction, address: Address, vector_bytes: int) -> None:
        self.code, self.x, self.dtype, self.address = code, x, x.dtype, address
        self.shares, own = x.detail.share()
        self.plan = plan(own, x.dtype.itemsize, vector_bytes)
        loops = self.plan.loops
        self.sums = [i for i, loop in enumerate(loops) if not loop.c and loop.size > 1]
        self.along_sum = self.plan.lanes in self.sums
        self.in_stretches = any(i in self.sums for i, _ in self.plan.outer)

    def emit(self) -> None:
        x = self.x
        a, b, c = map(self._start, (*x.args, x), self.shares[1:])
        if x.detail.adds:
            self._clear([Dimension(x.size // self.shares.size, c=1)], (a, b, c))
        elif self.in_stretches:
            self._clear(merged(loop for loop in self.plan.loops if loop.c), (a, b, c))
        self._nest(0, self.plan.loops, (b, a, c) if self.plan.swapped else (a, b, c))

    def _start(self, x: Instruction, step: int) -> str:
        """Where this share begins in x. The kernel takes shares as it would the rows of a tile."""
        layout = Layout(x.layout.offset, (step,))
        rows = Instruction("view", None, (x.base,), (self.shares.size,), x.dtype, layout)
        return self.address(rows, 1)[0]

    def _moved(self, corner: Corner, loop: Dimension, i: Index) -> Corner:
        moves = zip(corner, loop[1:], strict=True)
        return tuple(self.code.advance(at, self.dtype, step and i * step) for at, step in moves)

    def _each(
        self,
        loops: list[Dimension],
        corner: Corner,
        body: Callable[[Corner, Carried], Carried],
        carried: Carried = (),
    ) -> Carried:
        if not loops:
            return body(corner, carried)
        loop, *inner = loops

        def turn(i: Index, carried: Carried) -> Carried:
            return self._each(inner, self._moved(corner, loop, i), body, carried)

        return self.code.loop(loop.size, 1, turn, carried)

    def _clear(self, loops: list[Dimension], corner: Corner) -> None:
        run = loops.pop().size if loops and loops[-1].c == 1 else 1
        self._each(loops, corner, lambda at, _: clear(self.code, at[2], run * self.dtype.itemsize))

    def _nest(self, depth: int, loops: list[Dimension], corner: Corner) -> None:
        """`loops` have the lengths that the outer loops so far have left them."""
        if depth == self.plan.packs_at:
            loops, corner = self._pack(loops, corner)
        if depth == len(self.plan.outer):
            return self._block(loops, corner)
        position, step = self.plan.outer[depth]
        loop = loops[position]

        def part(start: Index, size: int) -> None:
            left = [*loops[:position], loop._replace(size=size), *loops[position + 1 :]]
            self._nest(depth + 1, left, self._moved(corner, loop, start))

        _in_blocks(self.code, loop.size, step, part)

    def _pack(self, loops: list[Dimension], corner: Corner) -> tuple[list[Dimension], Corner]:
        """Copy the columns of b that are in use side by side. Far apart, they evict each other."""
        code, count, lanes = self.code, self.plan.width, loops[self.plan.lanes]
        panel, packed = self.address(PANEL)[0], list(loops)
        packed[self.plan.lanes], stride = lanes._replace(b=1), count * math.ceil(lanes.size / count)
        for i in reversed(self.sums):
            packed[i], stride = loops[i]._replace(b=stride), stride * loops[i].size

        def copy(at: Corner, _: Carried) -> Carried:
            for j in range(0, lanes.size, count):
                source, mask = self._moved(at, lanes, j)[1], code.first(lanes.size - j, count)
                vector = code.load(source, self.dtype, count, lanes.b, mask)
                code.store(code.advance(at[2], self.dtype, j), vector)
            return ()

        lanes = Dimension(lanes.size, b=lanes.b)
        rows = [Dimension(loops[i].size, 0, loops[i].b, packed[i].b) for i in self.sums]
        self._each(merged(rows), (*corner[:2], panel), copy)
        return packed, (corner[0], panel, corner[2])

    def _block(self, loops: list[Dimension], corner: Corner) -> None:
        code, dtype, count = self.code, self.dtype, self.plan.width
        rows, columns, lanes = (
            loops[i] for i in (self.plan.rows, self.plan.columns, self.plan.lanes)
        )
        cells = [
            (
                [i * down + j * across for down, across in zip(rows[1:], columns[1:], strict=True)],
                None if self.along_sum else columns.size - j,
            )
            for i in range(rows.size)
            for j in range(0, columns.size, 1 if self.along_sum else count)
        ]
        # Taking the longer side one by one leaves the fewest operands waiting in registers.
        if len(cells) > rows.size**2:
            across = len(cells) // rows.size
            cells = [cell for j in range(across) for cell in cells[j::across]]

        def term(at: Corner, totals: Carried, tail: Lanes | None = None) -> Carried:
            loaded: dict[tuple[int, int], Lanes] = {}
            new = []
            for (offsets, used), total in zip(cells, totals, strict=True):
                mask = tail if used is None else code.first(used, count)
                for side, step in enumerate(lanes[1:3]):
                    if (side, offsets[side]) not in loaded:
                        place = code.advance(at[side], dtype, offsets[side])
                        vector = code.load(place, dtype, count, step, mask)
                        if tail is not None and not step:  # inf times the padding would be NaN
                            vector = vector.padded(tail, 0)
                        loaded[side, offsets[side]] = vector
                new.append(loaded[0, offsets[0]].call("llvm.fmuladd", loaded[1, offsets[1]], total))
            return new

        sums = merged(loops[i] for i in self.sums if i != self.plan.lanes)
        unrolled = not self.along_sum and len(sums) > 1 and sums[-1].size <= UNROLLED
        last = sums.pop() if unrolled else Dimension(1)

        def terms(at: Corner, totals: Carried) -> Carried:
            if self.along_sum:
                return code.in_vectors(
                    lanes.size,
                    count,
                    lambda i, tail, totals: term(self._moved(at, lanes, i), totals, tail),
                    totals,
                )
            for i in range(last.size):
                totals = term(self._moved(at, last, i), totals)
            return totals

        totals = self._each(sums, corner, terms, [code.constant(0, dtype, count)] * len(cells))
        for (offsets, used), total in zip(cells, totals, strict=True):
            place = code.advance(corner[2], dtype, offsets[2])
            mask = None if used is None else code.first(used, count)
            while self.along_sum and (half := total.count // 2):
                total = total.shuffle(range(half)) + total.shuffle(range(half, 2 * half))
            if self.x.detail.adds or self.in_stretches:
                total = total + code.load(place, dtype, total.count, lanes.c, mask)
            code.store(place, total, lanes.c, mask)


def emit_transpose(code: Code, x: Instruction, address: Address, vector_bytes: int) -> None:
    """Read a square of vectors down the columns, turn it in registers, and write it along rows."""
    dtype, (m, n) = x.dtype, x.shape
    source, (_, column_stride) = address(x.args[0])
    target, _ = address(x)
    side = min(8, vector_bytes // dtype.itemsize)
    low = [i // 2 + i % 2 * side for i in range(side)]
    high = [i + side // 2 for i in low]

    def square(i: Index, rows: int, j: Index, columns: int) -> None:
        start = code.advance(source, dtype, i + j * column_stride)
        vectors = [
            code.load(
                code.advance(start, dtype, c * column_stride),
                dtype,
                side,
                1,
                code.first(rows, side),
            )
            for c in range(columns)
        ]
        vectors += vectors[:1] * (side - columns)
        for _ in range(side.bit_length() - 1):  # so many perfect shuffles make a transpose
            pairs = zip(vectors[: side // 2], vectors[side // 2 :], strict=True)
            vectors = [a.shuffle(order, b) for a, b in pairs for order in (low, high)]
        start = code.advance(target, dtype, i * n + j)
        for r in range(rows):
            code.store(code.advance(start, dtype, r * n), vectors[r], 1, code.first(columns, side))

    def band(i: Index, rows: int) -> None:
        _in_blocks(code, n, side, lambda j, columns: square(i, rows, j, columns))

    _in_blocks(code, m, side, band)
