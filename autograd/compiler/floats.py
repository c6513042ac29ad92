"""The Python floats of a compiled call: its arguments, its results, and the numbers of `Value`s."""

from __future__ import annotations

import struct
from collections import Counter

from ..frontend import slots
from ..frontend.tracing import Field
from ..node import Node
from .buffers import Memory
from .layout import offset_of
from .mover import mover
from .program import STATE, Instruction, Program
from .source import Source

MANY = 4  # entries of one array; for fewer, it is not worth keeping all of it in memory
Slot = tuple[Node, Field]


class Floats:
    """They pass through memory that the program owns, whose addresses are known once it is made."""

    def __init__(self, source: Source, program: Program, given: dict[Instruction, str]) -> None:
        self.given = given  # an expression for each input that differs from call to call
        self.held: dict[Instruction, Slot] = {}  # the inputs that are in nodes from outside
        self.stored: list[tuple[Slot, Instruction]] = []
        self._results: dict[Instruction, str] = {}
        self._source, self._program = source, program
        self._kept: dict[Instruction, tuple[int, int]] = {}  # which of the floats, and where in it

    def result(self, x: Instruction) -> str:
        """An expression for the number, after the run."""
        if x.kind == "constant":
            return self._source.name(float(x.detail))
        return self._results.setdefault(x, f"f{len(self._results)}")

    def declare(self) -> None:
        """Tell the program which of its inputs and results these are."""
        program = self._program
        inputs = [x for x in program.instructions if x.kind == "input" and x.detail is not None]
        program.numbers = sorted(inputs, key=lambda x: _members(x)[0].detail is STATE)
        wanted = dict.fromkeys([*self._results, *(x for _, x in self.stored)])
        shares = Counter(x.base for x in wanted)
        position: dict[Instruction, int] = {}
        for x in wanted:
            whole = x.base if shares[x.base] >= MANY else x
            offset = 0 if whole is x else x.layout.offset
            self._kept[x] = position.setdefault(whole, len(position)), offset
        program.floats = list(position)

    def before(self, memory: Memory) -> list[str]:
        """The statements that put the inputs in place."""
        ref, lines = self._source.name, []
        members = [member for x in self._program.numbers for member in _members(x)]
        given = [self.given[x] for x in members if x.detail is not STATE]
        if given:
            pack = struct.Struct(f"{len(given)}d").pack_into
            lines.append(f"{ref(pack)}({ref(memory.numbers.data)}, 0, {', '.join(given)})")
        start = memory.numbers.ctypes.data
        pairs = [
            (_address(*self.held[x]), start + 8 * i)
            for i, x in enumerate(members)
            if x.detail is STATE
        ]
        ref([self.held[x][0] for x in members if x.detail is STATE])  # which keeps the nodes alive
        return lines + [f"{ref(mover(pairs, stores=False))}()"] * bool(pairs)

    def after(self, memory: Memory) -> list[str]:
        """The statements that fetch the results."""
        ref = self._source.name
        starts = [memory.place(x).offset for x in self._program.floats]
        place = {x: starts[i] + offset for x, (i, offset) in self._kept.items()}
        floats = ref(memory.floats.data)
        lines = [f"{name} = {floats}[{place[x]}]" for x, name in self._results.items()]
        start = memory.floats.ctypes.data
        pairs = [(_address(*slot), start + 8 * place[x]) for slot, x in self.stored]
        ref([node for (node, _), _ in self.stored])
        return lines + [f"{ref(mover(pairs, stores=True))}()"] * bool(pairs)


def _members(x: Instruction) -> tuple[Instruction, ...]:
    """An input is one number, or a vector of other inputs."""
    return x.detail if x.shape else (x,)


_OFFSETS = {field: offset_of(slot) for field, slot in slots.NUMBERS.items()}


def _address(node: Node, field: Field) -> int:
    return id(node) + _OFFSETS[field]
