"""The code that looks up rows by number, as an embedding does, and adds their gradients back."""

from .code import INDEX, Carried, Code, Index, Lanes
from .loops import Address
from .program import Instruction


def clear(code: Code, target: str, size: int) -> Carried:
    """Fill this many bytes with zeros."""
    code.lines.append(f"call void @llvm.memset.p0.i64(ptr {target}, i8 0, i64 {size}, i1 0)")
    code.declarations["memset"] = "declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)"
    return ()


def emit_rows(code: Code, x: Instruction, address: Address, vector_bytes: int) -> None:
    """For a "take" or an "add_rows". The row numbers are known to be in bounds."""
    dtype, width = x.dtype, x.shape[1]
    source, target = address(x.args[0])[0], address(x)[0]
    numbers, (step,) = address(x.args[1])
    count = min(vector_bytes // dtype.itemsize, 1 << (width - 1).bit_length())
    adds = x.kind == "add_rows"

    def row(i: Index, _: Carried) -> Carried:
        number = code.load(code.advance(numbers, INDEX, i * step), INDEX)
        read = code.advance(source, dtype, (i if adds else number) * width)
        write = code.advance(target, dtype, (number if adds else i) * width)

        def move(j: Index, mask: Lanes | None, _: Carried) -> Carried:
            to = code.advance(write, dtype, j)
            value = code.load(code.advance(read, dtype, j), dtype, count, 1, mask)
            code.store(to, value + code.load(to, dtype, count, 1, mask) if adds else value, 1, mask)
            return ()

        return code.in_vectors(width, count, move)

    if adds:
        clear(code, target, x.size * dtype.itemsize)
    code.loop(x.args[1].size, 1, row)
