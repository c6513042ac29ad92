"""Writes a program's kernels as LLVM IR. Each takes the table of addresses and a worker's number,
and says whether its guards hold."""

from __future__ import annotations

from collections.abc import Callable, Container
from functools import partial
from typing import Any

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

    def __init__(self, vector_bytes: int, repeated: Container[Kernel] = ()) -> None:
        """The `repeated` kernels probably differ from others in nothing but their addresses."""
        self.vector_bytes, self._repeated = vector_bytes, repeated
        self._shared: dict[str, str] = {}  # the name of the function that has each text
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
            elif kernel in self._repeated:
                self._call_shared(code, kernel, memory)
            else:
                _stop_unless(code, self._steps(code, kernel, _addresses(code, memory), None))
        self._finish(name, code)

    def _call_shared(self, code: Code, kernel: Kernel, memory: Memory) -> None:
        """The steps of an unrolled loop then cost one kernel to compile, and not one each."""
        inner, own = Code(self._declarations), _addresses(code, memory)
        arguments: list[str] = []

        def address(x: Instruction, ndim: int = 0) -> tuple[str, tuple[int, ...]]:
            pointer, strides = own(x)
            arguments.append(f"ptr {pointer}")
            return f"%array{len(arguments)}", strides

        self._steps(inner, kernel, address, None)
        inner.lines.append("ret void")
        text = "\n".join(inner.lines) + str(len(arguments))
        if text not in self._shared:
            self._shared[text] = f"shared{len(self._shared)}"
            parameters = ", ".join(f"ptr %array{i + 1}" for i in range(len(arguments)))
            self._define(f"internal void @{self._shared[text]}({parameters})", inner)
        code.lines.append(f"call void @{self._shared[text]}({', '.join(arguments)})")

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
            rows = (kernel.rows - first).call("llvm.smin", tile)
            self._steps(code, kernel, _addresses(code, memory, first), rows)
            return ()

        code.loop((kernel.rows - start).call("llvm.smin", share), tile, one_tile)
        code.lines.append(f"br label %{name}")
        code.label(f"{name}.end")

    def _steps(
        self, code: Code, kernel: Kernel, address: Callable[..., Any], rows: Lanes | None
    ) -> Lanes:
        holds = code.constant(1, BOOL)
        for step in kernel.steps:
            if step.shape is None:
                (x,) = step.instructions
                if x.kind != "join":  # its parts have been written into it already
                    _EMITTERS[x.kind](code, x, address, self.vector_bytes)
            elif step.shape:
                LoopNest(
                    code, step, partial(address, ndim=len(step.shape)), rows, self.vector_bytes
                ).emit()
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


def _addresses(code: Code, memory: Memory, first: Lanes | None = None) -> Callable[..., Any]:
    """Finds each array through the table. In a tile, those of `ndim` axes begin at row `first`."""

    def address(x: Instruction, ndim: int = 0) -> tuple[str, tuple[int, ...]]:
        slot, offset, strides, per_tile = memory.place(x)
        start: Lanes | int = offset
        if per_tile:
            start = Lanes(code, "%worker", INDEX) * per_tile + offset
        elif first is not None and len(x.shape) == ndim and x.shape[0] > 1:
            start = first * strides[0] + offset
        return code.advance(code.slot(slot), x.dtype, start), strides

    return address


def repeated(kernels: list[Kernel]) -> set[Kernel]:
    """The small kernels that look like several others."""
    alike: dict[tuple[Any, ...], list[Kernel]] = {}
    for kernel in kernels:
        (step, *_), first = kernel.steps, kernel.steps[0].instructions[0]
        if not kernel.rows and step.shape != () and first.kind != "join":
            looks = step.shape, *[(x.name, x.shape) for x in step.instructions]
            alike.setdefault(looks, []).append(kernel)
    return {kernel for group in alike.values() if len(group) >= 3 for kernel in group}


def _stop_unless(code: Code, holds: Lanes) -> None:
    if holds.name != "1":
        following = f"on{len(code.lines)}"
        code.lines.append(f"br {holds}, label %{following}, label %stop")
        code.label(following)
