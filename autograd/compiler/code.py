"""Writes the text of one LLVM function. `Lanes` lets Python's operators write its arithmetic."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

DType = np.dtype[Any]
BOOL, INDEX = np.dtype(bool), np.dtype(np.int64)
TYPES: dict[DType, str] = {
    BOOL: "i1",
    np.dtype(np.float32): "float",
    np.dtype(np.float64): "double",
    **{np.dtype(f"{kind}{size}"): f"i{8 * size}" for kind in "iu" for size in (1, 2, 4, 8)},
}


@cache
def type_of(dtype: DType, count: int) -> str:
    return TYPES[dtype] if count == 1 else f"<{count} x {TYPES[dtype]}>"


def _operator(for_floats: str, for_integers: str) -> tuple[Any, Any]:
    def method(a: Lanes, b: Lanes | float) -> Lanes:
        name = for_floats if a.dtype.kind == "f" else for_integers
        return a.new(f"{name} {a.type} {a.name}, {a.like(b).name}")

    return method, lambda a, b: method(a.like(b), a)


def _comparison(for_floats: str, relation: str) -> Any:
    def method(a: Lanes, b: Lanes | float) -> Lanes:
        sign = "" if relation in ("eq", "ne") else "s" if a.dtype.kind == "i" else "u"
        name = f"fcmp {for_floats}" if a.dtype.kind == "f" else f"icmp {sign}{relation}"
        return a.new(f"{name} {a.type} {a.name}, {a.like(b).name}", BOOL)

    return method


class Lanes:
    """A value in the code: `count` numbers of one type, worked on together."""

    __slots__ = ("code", "count", "dtype", "name", "type")

    def __init__(self, code: Code, name: str, dtype: DType, count: int = 1) -> None:
        self.code, self.name, self.dtype, self.count = code, name, dtype, count
        self.type = type_of(dtype, count)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def new(self, text: str, dtype: DType | None = None, count: int | None = None) -> Lanes:
        dtype = self.dtype if dtype is None else dtype
        return Lanes(self.code, self.code.assign(text), dtype, count or self.count)

    def like(self, x: Lanes | float) -> Lanes:
        return x if isinstance(x, Lanes) else self.code.constant(x, self.dtype, self.count)

    __add__, __radd__ = _operator("fadd", "add")
    __sub__, __rsub__ = _operator("fsub", "sub")
    __mul__, __rmul__ = _operator("fmul", "mul")
    __truediv__, __rtruediv__ = _operator("fdiv", "sdiv")
    __and__, __or__, __xor__ = (_operator(name, name)[0] for name in ("and", "or", "xor"))
    __lshift__ = _operator("shl", "shl")[0]
    __lt__, __le__ = _comparison("olt", "lt"), _comparison("ole", "le")
    __gt__, __ge__ = _comparison("ogt", "gt"), _comparison("oge", "ge")
    __eq__, __ne__ = _comparison("oeq", "eq"), _comparison("une", "ne")

    def __rshift__(self, bits: Lanes | int) -> Lanes:
        name = "ashr" if self.dtype.kind == "i" else "lshr"
        return self.new(f"{name} {self}, {self.like(bits).name}")

    def __neg__(self) -> Lanes:
        return self.new(f"fneg {self}") if self.dtype.kind == "f" else 0 - self

    def select(self, a: Lanes | float, b: Lanes | float) -> Lanes:
        model = a if isinstance(a, Lanes) else b
        assert isinstance(model, Lanes)
        return model.new(f"select {self}, {model.like(a)}, {model.like(b)}")

    def padded(self, mask: Lanes, filler: float) -> Lanes:
        """These lanes where the mask holds, and `filler` in the padding after them."""
        if not isinstance(mask, FirstLanes):
            return mask.select(self, filler)
        # LLVM's AArch64 back end can drop a `select` whose mask is a constant.
        order = [i if i < mask.used else self.count + i for i in range(self.count)]
        return self.shuffle(order, self.like(filler))

    def call(self, function: str, *others: Lanes | float) -> Lanes:
        """Apply a function whose arguments and result all have this type."""
        args = [self, *map(self.like, others)]
        name = f"{function}.{self.suffix}" if function.startswith("llvm.") else function
        return Lanes(self.code, self.code.call(self.type, name, args), self.dtype, self.count)

    @property
    def suffix(self) -> str:
        item = f"f{8 * self.dtype.itemsize}" if self.dtype.kind == "f" else TYPES[self.dtype]
        return item if self.count == 1 else f"v{self.count}{item}"

    def bits_as(self, kind: str) -> Lanes:
        dtype = np.dtype(f"{kind}{self.dtype.itemsize}")
        return self.new(f"bitcast {self} to {type_of(dtype, self.count)}", dtype)

    def astype(self, dtype: DType) -> Lanes:
        have = self.dtype
        if have == dtype:
            return self
        if dtype == BOOL:
            return self != 0  # type: ignore[no-any-return]
        if have == BOOL and dtype.kind == "f":  # converting would wait for the register's last use
            return self.select(self.code.constant(1, dtype, self.count), 0)
        wider = have == BOOL or dtype.itemsize > have.itemsize
        if have.kind == "f" and dtype.kind == "f":
            how = "fpext" if wider else "fptrunc"
        elif dtype.kind == "f":
            how = "sitofp" if have.kind == "i" else "uitofp"
        elif have.kind == "f":
            how = "fptosi" if dtype.kind == "i" else "fptoui"
        elif wider:
            how = "sext" if have.kind == "i" else "zext"
        else:
            how = "trunc" if dtype.itemsize < have.itemsize else "bitcast"
        result = self.new(f"{how} {self} to {type_of(dtype, self.count)}", dtype)
        # A NaN has no integer, and LLVM may assume anything of such a result until it is frozen.
        return result.new(f"freeze {result}") if how.startswith("fpto") else result

    def shuffle(self, order: Sequence[int], other: Lanes | None = None) -> Lanes:
        """The lanes that `order` names, counting on from this vector's into the other's."""
        if len(order) == 1:
            return self.new(f"extractelement {self}, i32 {order[0]}", count=1)
        places = self.code.vector(order, np.dtype(np.int32))
        return self.new(f"shufflevector {self}, {other or self}, {places}", count=len(order))

    def repeated(self, count: int) -> Lanes:
        if count == 1:
            return self
        first = f"insertelement {type_of(self.dtype, count)} poison, {self}, i32 0"
        return self.new(first, count=count).shuffle([0] * count)


class FirstLanes(Lanes):
    """A constant mask, true in its first `used` lanes."""

    __slots__ = ("used",)

    def __init__(self, code: Code, used: int, count: int) -> None:
        super().__init__(
            code, code.vector([i < used for i in range(count)], BOOL).name, BOOL, count
        )
        self.used = used


Index = Lanes | int
Carried = Sequence[Lanes]


class Code:
    def __init__(self, declarations: dict[str, str]) -> None:
        self.lines = ["start:"]
        self.declarations = declarations
        self._block = "start"
        self._slots: dict[int, str] = {}

    def assign(self, text: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def call(self, result: str, function: str, args: Sequence[object]) -> str:
        if function not in self.declarations:
            types = ", ".join(getattr(arg, "type", None) or str(arg).split(" %")[0] for arg in args)
            self.declarations[function] = f"declare {result} @{function}({types})"
        text = f"call {result} @{function}({', '.join(map(str, args))})"
        if result != "void":
            return self.assign(text)
        self.lines.append(text)
        return ""

    def constant(self, value: float, dtype: DType, count: int = 1) -> Lanes:
        if dtype.kind == "f":
            text = "0x" + struct.pack(">d", dtype.type(value)).hex()
        else:
            text = str(int(value))
        if count > 1:  # written out, since the LLVM of llvmlite 0.44 has no `splat`
            text = f"<{', '.join([f'{TYPES[dtype]} {text}'] * count)}>"
        return Lanes(self, text, dtype, count)

    def vector(self, values: Sequence[int], dtype: DType = INDEX) -> Lanes:
        items = ", ".join(f"{TYPES[dtype]} {int(value)}" for value in values)
        return Lanes(self, f"<{items}>", dtype, len(values))

    def index(self, i: Index) -> Lanes:
        return i if isinstance(i, Lanes) else self.constant(i, INDEX)

    def slot(self, number: int) -> str:
        """The address in one slot of the table. It is loaded once, at the top of the function."""
        if number not in self._slots:
            name = self._slots[number] = f"%slot{number}"
            self.lines[0] += (
                f"\n{name}.at = getelementptr ptr, ptr %table, i64 {number}"
                f"\n{name} = load ptr, ptr {name}.at"
            )
        return self._slots[number]

    def advance(self, pointer: str, dtype: DType, entries: Index) -> str:
        if isinstance(entries, int) and not entries:
            return pointer
        offset = entries if isinstance(entries, Lanes) else f"i64 {entries}"
        return self.assign(f"getelementptr {TYPES[_stored(dtype)]}, ptr {pointer}, {offset}")

    def load(
        self, pointer: str, dtype: DType, count: int = 1, stride: int = 1, mask: Lanes | None = None
    ) -> Lanes:
        """Read `count` entries, `stride` apart. Where `mask` is false, memory is not touched."""
        if count > 1 and not stride:
            return self.load(pointer, dtype).repeated(count)
        stored = _stored(dtype)
        kind = type_of(stored, count)
        if count == 1 or (mask is None and stride == 1):
            name = self.assign(f"load {kind}, ptr {pointer}, align {stored.itemsize}")
        else:
            zeros = self.constant(0, stored, count)
            function, where = self._masked("load", "gather", pointer, zeros, stride, mask)
            name = self.call(kind, function, [*where, zeros])
        return Lanes(self, name, stored, count).astype(dtype)

    def store(self, pointer: str, value: Lanes, stride: int = 1, mask: Lanes | None = None) -> None:
        value = value.astype(_stored(value.dtype))
        if value.count == 1 or (mask is None and stride == 1):
            self.lines.append(f"store {value}, ptr {pointer}, align {value.dtype.itemsize}")
        else:
            function, where = self._masked("store", "scatter", pointer, value, stride, mask)
            self.call("void", function, [value, *where])

    def _masked(
        self, near: str, apart: str, pointer: str, like: Lanes, stride: int, mask: Lanes | None
    ) -> tuple[str, list[object]]:
        count = like.count
        rest = [
            self.constant(like.dtype.itemsize, np.dtype(np.int32)),
            mask or self.constant(1, BOOL, count),
        ]
        if stride == 1:
            return f"llvm.masked.{near}.{like.suffix}.p0", [f"ptr {pointer}", *rest]
        pointers = self.advance(pointer, like.dtype, self.vector(range(0, count * stride, stride)))
        return f"llvm.masked.{apart}.{like.suffix}.v{count}p0", [
            f"<{count} x ptr> {pointers}",
            *rest,
        ]

    def label(self, name: str) -> None:
        self.lines.append(f"{name}:")
        self._block = name

    def new_block(self) -> None:
        name = f"block{len(self.lines)}"
        self.lines.append(f"br label %{name}")
        self.label(name)

    def loop(
        self,
        stop: Index,
        step: int,
        body: Callable[[Index, Carried], Carried],
        carried: Carried = (),
    ) -> Carried:
        """`for i in range(0, stop, step): carried = body(i, carried)`."""
        if isinstance(stop, int) and stop <= step:
            return body(0, carried) if stop > 0 else carried
        name, before = f"loop{len(self.lines)}", self._block
        start = [self.index(0), *carried]
        self.lines.append(f"br label %{name}")
        self.label(name)
        phis = len(self.lines)
        i, *inside = variables = [x.new("") for x in start]
        self.lines.append(f"br {i < stop}, label %{name}.body, label %{name}.end")
        self.label(f"{name}.body")
        results = body(i, inside)
        following = [i + step, *results]
        self.lines.append(f"br label %{name}")
        for k, (x, first, then) in enumerate(zip(variables, start, following, strict=True)):
            self.lines[phis + k] += (
                f"phi {x.type} [{first.name}, %{before}], [{then.name}, %{self._block}]"
            )
        self.label(f"{name}.end")
        return inside

    def in_vectors(
        self,
        length: Index,
        count: int,
        body: Callable[[Index, Lanes | None, Carried], Carried],
        carried: Carried = (),
    ) -> Carried:
        """Run `body(i, mask, carried)` on whole vectors, then on what is left, with a mask."""
        left = length & (count - 1)
        whole = length - left
        carried = self.loop(whole, count, lambda i, inside: body(i, None, inside), carried)
        if isinstance(left, int):
            return body(whole, self.first(left, count), carried) if left else carried
        mask = self.vector(range(count)) < left.repeated(count)
        return self.loop(left, count, lambda _, inside: body(whole, mask, inside), carried)

    def first(self, used: int, count: int) -> Lanes | None:
        """A mask for the first `used` of `count` lanes; None if that is all of them."""
        return None if used >= count else FirstLanes(self, used, count)


def _stored(dtype: DType) -> DType:
    return np.dtype(np.uint8) if dtype == BOOL else dtype
