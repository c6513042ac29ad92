"""The code of small matrix products, which are over before BLAS could be called."""

from collections.abc import Callable

from .code import Carried, Code, Index, Lanes
from .loops import Address
from .program import Instruction
from .views import stretched


def _in_blocks(code: Code, length: int, block: int, body: Callable[[Index, int], None]) -> None:
    """Run `body(start, size)` on whole blocks, and then on what is left."""

    def whole(i: Index, _: Carried) -> Carried:
        body(i, block)
        return ()

    code.loop(length - length % block, block, whole)
    if length % block:
        body(length - length % block, length % block)


def emit_matmul(code: Code, x: Instruction, address: Address, vector_bytes: int) -> None:
    """Keep a block of the result in registers while the sum over k runs."""
    dtype, ndim = x.dtype, len(x.shape)
    (m, n), k = x.shape[-2:], x.args[0].shape[-1]
    pointers, strides = zip(*map(address, (*x.args, x)), strict=True)
    strides = tuple(stretched(y.shape, s, ndim) for y, s in zip((*x.args, x), strides, strict=True))
    (a_row, a_column), (b_row, _), _ = (s[-2:] for s in strides)

    count = min(vector_bytes // dtype.itemsize, 1 << (n - 1).bit_length())
    registers = 24 if vector_bytes == 64 else 12
    across = min(-(-n // count), registers // 6)
    most = min(registers // across, 8, m)
    down = next((rows for rows in range(most, most // 2, -1) if m % rows == 0), most)

    def block(a: str, b: str, c: str, rows: int, columns: int) -> None:
        starts = range(0, columns, count)
        masks = [code.first(columns - j, count) for j in starts]

        def term(i: Index, totals: Carried) -> Carried:
            a_i, b_i = code.advance(a, dtype, i * a_column), code.advance(b, dtype, i * b_row)
            right = [
                code.load(code.advance(b_i, dtype, j), dtype, count, 1, mask)
                for j, mask in zip(starts, masks, strict=True)
            ]
            new: list[Lanes] = []
            for r in range(rows):
                left = code.load(code.advance(a_i, dtype, r * a_row), dtype, count, 0)
                for vector in right:
                    new.append(left.call("llvm.fmuladd", vector, totals[len(new)]))
            return new

        totals = iter(code.loop(k, 1, term, [code.constant(0, dtype, count)] * rows * len(starts)))
        for r in range(rows):
            for j, mask in zip(starts, masks, strict=True):
                code.store(code.advance(c, dtype, r * n + j), next(totals), 1, mask)

    def matrix(a: str, b: str, c: str) -> None:
        def panel(j: Index, columns: int) -> None:
            b_j, c_j = code.advance(b, dtype, j), code.advance(c, dtype, j)

            def rows_from(i: Index, rows: int) -> None:
                a_i, c_i = code.advance(a, dtype, i * a_row), code.advance(c_j, dtype, i * n)
                block(a_i, b_j, c_i, rows, columns)

            _in_blocks(code, m, down, rows_from)

        _in_blocks(code, n, across * count, panel)

    def batch(axis: int, pointers: tuple[str, ...]) -> None:
        def each(i: Index, _: int) -> None:
            moves = zip(pointers, strides, strict=True)
            batch(axis + 1, tuple(code.advance(p, dtype, i * s[axis]) for p, s in moves))

        if axis == ndim - 2:
            matrix(*pointers)
        else:
            _in_blocks(code, x.shape[axis], 1, each)

    batch(0, pointers)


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
