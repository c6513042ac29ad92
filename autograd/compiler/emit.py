"""Writes a program's kernels as LLVM IR. Each takes the table of addresses and a worker's number,
and says whether its guards hold."""

from __future__ import annotations

from .buffers import Memory
from .code import BOOL, INDEX, Code, Lanes
from .fuse import Kernel
from .loops import LoopNest
from .matmul import emit_matmul, emit_transpose
from .program import Instruction
from .rows import emit_rows
from .straight import emit_scalars

_EMITTERS = {
    "matmul": emit_matmul,
    "transpose": emit_transpose,
    "take": emit_rows,
    "add_rows": emit_rows,
}
SIGNATURE = "(ptr %table, i64 %worker)"


class Module:
    """The text of some functions, to be compiled together."""

    def __init__(self, vector_bytes: int) -> None:
        self.vector_bytes = vector_bytes
        self._declarations: dict[str, str] = {}
        self._functions: list[str] = []

    def __str__(self) -> str:
        return "\n".join([*self._functions, *self._declarations.values()])

    def _define(self, head: str, code: Code) -> None:
        # Without the attribute, LLVM may split each 512-bit vector in two.
        attributes = f'nounwind "min-legal-vector-width"="{8 * self.vector_bytes}"'
        self._functions.append("\n".join([f"define {head} {attributes} {{", *code.lines, "}"]))

    def declare(self, name: str) -> None:
        self._declarations[name] = f"declare i1 @{name}{SIGNATURE}"

    def kernels(self, name: str, kernels: list[Kernel], memory: Memory) -> None:
        """A function that runs these kernels in turn, and stops at a guard that fails."""
        code = Code(self._declarations)
        for kernel in kernels:
            if kernel.rows:
                self._in_tiles(code, kernel, memory)
            else:
                _stop_unless(code, self._steps(code, kernel, memory, None, None))
        self._finish(name, code)

    def sequence(self, name: str, functions: list[str]) -> None:
        code = Code(self._declarations)
        for function in functions:
            _stop_unless(code, Lanes(code, code.assign(f"call i1 @{function}{SIGNATURE}"), BOOL))
        self._finish(name, code)

    def _finish(self, name: str, code: Code) -> None:
        code.lines += ["ret i1 1", "stop:", "ret i1 0"]
        self._define(f"zeroext i1 @{name}{SIGNATURE}", code)

    def _in_tiles(self, code: Code, kernel: Kernel, memory: Memory) -> None:
        """Each worker takes the next rows until none are left. The counter must start at 0."""
        name, tile = f"tiles{len(code.lines)}", kernel.tile
        share = tile * max(1, kernel.rows // tile // 64)  # threads meet at the counter seldom
        code.lines.append(f"br label %{name}")
        code.label(name)
        counter = code.slot(memory.counter_slot)
        taken = code.assign(f"atomicrmw add ptr {counter}, i64 {share} monotonic")
        start = Lanes(code, taken, INDEX)
        code.lines.append(f"br {start < kernel.rows}, label %{name}.body, label %{name}.end")
        code.label(f"{name}.body")

        def one_tile(i: Lanes | int, _: object) -> tuple[()]:
            first = start + i
            self._steps(code, kernel, memory, first, (kernel.rows - first).call("llvm.smin", tile))
            return ()

        code.loop((kernel.rows - start).call("llvm.smin", share), tile, one_tile)
        code.lines.append(f"br label %{name}")
        code.label(f"{name}.end")

    def _steps(
        self, code: Code, kernel: Kernel, memory: Memory, first: Lanes | None, rows: Lanes | None
    ) -> Lanes:
        holds = code.constant(1, BOOL)
        ndim = 0

        def address(x: Instruction) -> tuple[str, tuple[int, ...]]:
            slot, offset, strides, per_tile = memory.place(x)
            start: Lanes | int = offset
            if per_tile:
                start = Lanes(code, "%worker", INDEX) * per_tile + offset
            elif first is not None and len(x.shape) == ndim and x.shape[0] > 1:
                start = first * strides[0] + offset
            return code.advance(code.slot(slot), x.dtype, start), strides

        for step in kernel.steps:
            if step.shape is None:
                (x,) = step.instructions
                if x.kind != "join":  # its parts have been written into it already
                    _EMITTERS[x.kind](code, x, address, self.vector_bytes)
            elif step.shape:
                ndim = len(step.shape)
                LoopNest(code, step, address, rows, self.vector_bytes).emit()
            else:
                holds = emit_scalars(code, step, address)
        return holds

    def entry(self, arrays: int, then: str | None, done_slot: int) -> None:
        """A function that Python calls as it does its own: `entry(*arrays)`, with the table as
        `self`. It enters the arrays' addresses in the table, and then may run a function."""
        code = Code(self._declarations)

        def data_of(array: str) -> str:  # in a NumPy array, it follows the object's header
            return code.assign(f"load ptr, ptr {code.advance(array, BOOL, object.__basicsize__)}")

        code.lines.append(f"%table = getelementptr i8, ptr {data_of('%self')}, i64 0")
        for i in range(arrays):
            address = data_of(code.assign(f"load ptr, ptr {code.advance('%args', INDEX, i)}"))
            code.lines.append(f"store ptr {address}, ptr {code.advance('%table', INDEX, i)}")
        ran = code.assign(f"call i1 @{then}(ptr %table, i64 0)") if then else "0"
        holds = Lanes(code, ran, BOOL)
        done = code.assign(f"load ptr, ptr {code.advance('%table', INDEX, done_slot)}")
        code.store(done, holds)
        answer = code.call("ptr", "PyBool_FromLong", [holds.astype(INDEX)])
        code.lines.append(f"ret ptr {answer}")
        self._define("ptr @entry(ptr %self, ptr %args, i64 %count)", code)


def _stop_unless(code: Code, holds: Lanes) -> None:
    if holds.name != "1":
        following = f"on{len(code.lines)}"
        code.lines.append(f"br {holds}, label %{following}, label %stop")
        code.label(following)
