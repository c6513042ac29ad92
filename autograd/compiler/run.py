"""A program made ready to run: its kernels, with NumPy calls and threads between them."""

from __future__ import annotations

import itertools
import operator
import os
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..operands import Array, quiet
from . import native
from .buffers import Memory, as_array, claim_outputs
from .emit import Module, repeated
from .fuse import Kernel, fuse
from .program import Instruction, Program
from .threads import WORKERS, Team

Stage = Callable[[Sequence[Array]], bool]  # given the call's arrays; False if a guard failed

WORTH_THREADS = 3_000_000  # entries times ops; waking a thread takes about 50 µs
LONG_SCALAR_CODE = 300  # instructions
KERNELS_PER_FUNCTION = 8  # LLVM's time grows faster than a function's length


class Executable:
    """`run(*inputs, *outputs)` computes the program, or returns False and changes no input."""

    def __init__(self, program: Program) -> None:
        claim_outputs(program)
        kernels = fuse(program)
        self.description = [_describe(kernel) for kernel in kernels if _kind(kernel) != "join"]
        # BLAS keeps its own threads spinning after a product, and they would crowd ours out.
        uses_blas = any(x.detail is np.matmul for x in program.instructions)
        self._workers = 1 if uses_blas else WORKERS
        self.memory = memory = Memory(program, kernels, self._workers)

        target = native.processor()
        module = Module(target.vector_bytes, repeated(kernels))
        straight = Module(target.vector_bytes)
        stages = []  # each one's function, and its first kernel
        for i, group in enumerate(_in_stages(kernels)):
            _write_stage(f"stage{i}", group, memory, module, straight)
            stages.append((f"stage{i}", group[0]))

        addresses = [0 if array is None else array.ctypes.data for array in memory.arrays]
        self._table = np.array(addresses, np.uintp)

        at_once = len(stages) == 1 and not _stands_apart(stages[0][1])
        passed = len(program.inputs) + len(program.outputs)
        module.entry(passed, stages[0][0] if at_once else None, memory.done_slot)
        self._code = native.compile_ir(str(module), str(straight), target)
        self.run = self._code.entry(self._table)
        if not at_once:
            self.run = _Stages(self.run, stages, self._code, self._table, memory, self._workers).run


class _Stages:
    """A program with NumPy calls or threads between its kernels.

    Python handles an interrupt only between two of its own instructions. So the kernels that follow
    one another are run by a chain of built-in functions, with no such instruction between them: the
    last chain, which holds all the updates, runs whole or not at all.
    """

    def __init__(
        self,
        enter: Callable[..., bool],
        stages: list[tuple[str, Kernel]],
        code: native.MachineCode,
        table: Array,
        memory: Memory,
        workers: int,
    ) -> None:
        self._enter, self._stages, self._memory, self._workers = enter, stages, memory, workers
        self._code, self._table = code, table
        self._plans: dict[int, list[Stage]] = {}  # by process, since threads do not survive a fork

    @quiet
    def run(self, *arrays: Array) -> bool:
        self._enter(*arrays)
        if os.getpid() not in self._plans:
            self._plans[os.getpid()] = self._plan()
        return all(stage(arrays) for stage in self._plans[os.getpid()])

    def _plan(self) -> list[Stage]:
        plan: list[Stage] = []
        chain: list[Callable[[], object]] = []
        memory, team = self._memory, Team(self._workers)
        for name, kernel in self._stages:
            if _kind(kernel) == "call":
                plan += [partial(_run_chain, chain)] if chain else []
                plan.append(_python_stage(kernel.steps[0].instructions[0], memory))
                chain = []
                continue
            work = sum(step.size * len(step.instructions) for step in kernel.steps)
            function = partial(self._code.function(name), self._table.ctypes.data)
            if kernel.rows:
                chain.append(partial(memory.counter.fill, 0))
            shared = kernel.rows and (work >= WORTH_THREADS or _kind(kernel) == "matmul")
            chain += team.share(function) if shared else [partial(function, 0)]
        self._team = team
        return [*plan, partial(_run_chain, [*chain, partial(memory.done.fill, 1)])]


def _run_chain(chain: list[Callable[[], object]], arrays: Sequence[Array]) -> bool:
    return False not in map(operator.call, chain)


def _in_stages(kernels: list[Kernel]) -> list[list[Kernel]]:
    """The kernels in runs that need no Python between them."""
    stages = []
    for apart, neighbours in itertools.groupby(kernels, _stands_apart):
        run = list(neighbours)
        stages += [[kernel] for kernel in run] if apart else [run]
    return stages


def _write_stage(
    name: str, kernels: list[Kernel], memory: Memory, module: Module, straight: Module
) -> None:
    if kernels[0].rows:
        module.kernels(name, kernels, memory)
    elif _kind(kernels[0]) != "call":
        parts = {f"{name}.{i}": part for i, part in enumerate(_split(kernels))}
        for function, part in parts.items():
            if _is_long(part[0]):
                module.declare(function)
            (straight if _is_long(part[0]) else module).kernels(function, part, memory)
        module.sequence(name, list(parts))


def _python_stage(x: Instruction, memory: Memory) -> Stage:
    places = [(y, memory.place(y)) for y in (*x.args, x)]
    owned = [
        None if (block := memory.arrays[at.slot]) is None else as_array(block, y, at)
        for y, at in places
    ]

    def stage(arrays: Sequence[Array]) -> bool:
        *inputs, out = (
            as_array(arrays[at.slot], y, at) if array is None else array
            for array, (y, at) in zip(owned, places, strict=True)
        )
        if x.detail is np.matmul:
            np.matmul(*inputs, out=out)
            return True
        try:
            result = np.asarray(x.detail(*inputs))
        except Exception:  # tracing again raises it, as the plain function would
            return False
        if result.shape != out.shape or not np.can_cast(result.dtype, out.dtype):
            return False
        out[...] = result
        return True

    return stage


def _kind(kernel: Kernel) -> str:
    return kernel.steps[0].instructions[0].kind


def _stands_apart(kernel: Kernel) -> bool:
    return bool(kernel.rows) or _kind(kernel) == "call"


def _is_long(kernel: Kernel) -> bool:
    return kernel.steps[0].shape == () and len(kernel.steps[0].instructions) > LONG_SCALAR_CODE


def _split(kernels: list[Kernel]) -> list[list[Kernel]]:
    parts: list[list[Kernel]] = []
    for _, neighbours in itertools.groupby(kernels, _is_long):
        run = list(neighbours)
        parts += [
            run[i : i + KERNELS_PER_FUNCTION] for i in range(0, len(run), KERNELS_PER_FUNCTION)
        ]
    return parts


def _describe(kernel: Kernel) -> str:
    steps = []
    for step in kernel.steps:
        first = step.instructions[0]
        names = [x.name for x in step.instructions if x.name != "copy"] or ["copy"]
        ops = " ".join(names) if len(names) <= 24 else f"{len(names):,} ops"
        shape = "x".join(map(str, first.shape if step.shape is None else step.shape)) or "scalar"
        steps.append(f"{shape}: {ops}" + (" (in NumPy)" if first.kind == "call" else ""))
    if kernel.rows and _kind(kernel) == "matmul":
        return f"in {kernel.rows} shares, {steps[0]}"
    tiles = f"{kernel.tile} rows at a time, " if kernel.rows else ""
    return tiles + "; ".join(steps)
