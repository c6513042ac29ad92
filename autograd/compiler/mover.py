"""Moves the numbers of `Value`s into a program's memory and back, in machine code.

Python would take a hundred times as long over thousands of them as the step itself does.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from . import native
from .layout import HEADER, WORD

# The table's first row holds the number of rows, and whether to store. Each other row holds the
# address of a node's slot, and that of a number in the program's memory. A float that nothing else
# refers to can be given its new number in place, as Python's own arithmetic does.
_IR = f"""
@PyFloat_Type = external global i8
define ptr @entry(ptr %self, ptr %args, i64 %count) {{
start:
  %data = getelementptr i8, ptr %self, i64 {HEADER}
  %table = load ptr, ptr %data
  %first = load {{i64, i64}}, ptr %table
  %rows = extractvalue {{i64, i64}} %first, 0
  %direction = extractvalue {{i64, i64}} %first, 1
  %stores = icmp ne i64 %direction, 0
  br label %next
next:
  %last = phi i64 [0, %start], [%row, %read], [%row, %convert], [%row, %reuse], [%row, %replace]
  %row = add i64 %last, 1
  %finished = icmp eq i64 %row, %rows
  br i1 %finished, label %end, label %look
look:
  %place = getelementptr [2 x ptr], ptr %table, i64 %row
  %pair = load {{ptr, ptr}}, ptr %place
  %slot = extractvalue {{ptr, ptr}} %pair, 0
  %number = extractvalue {{ptr, ptr}} %pair, 1
  %object = load ptr, ptr %slot
  %its_class = getelementptr i8, ptr %object, i64 {HEADER - WORD}
  %its_number = getelementptr i8, ptr %object, i64 {HEADER}
  %class = load ptr, ptr %its_class
  %is_float = icmp eq ptr %class, @PyFloat_Type
  br i1 %stores, label %store, label %load
load:
  br i1 %is_float, label %read, label %convert
read:
  %held = load double, ptr %its_number
  store double %held, ptr %number
  br label %next
convert:
  %converted = call double @PyFloat_AsDouble(ptr %object)
  store double %converted, ptr %number
  br label %next
store:
  %new = load double, ptr %number
  %references = load i64, ptr %object
  %alone = icmp eq i64 %references, 1
  %ours = and i1 %is_float, %alone
  br i1 %ours, label %reuse, label %replace
reuse:
  store double %new, ptr %its_number
  br label %next
replace:
  %fresh = call ptr @PyFloat_FromDouble(double %new)
  store ptr %fresh, ptr %slot
  call void @Py_DecRef(ptr %object)
  br label %next
end:
  %yes = call ptr @PyBool_FromLong(i64 1)
  ret ptr %yes
}}
declare ptr @PyBool_FromLong(i64)
declare double @PyFloat_AsDouble(ptr)
declare ptr @PyFloat_FromDouble(double)
declare void @Py_DecRef(ptr)
"""


@functools.cache
def _machine_code() -> native.MachineCode:
    return native.compile_ir(_IR, "", native.processor())


def mover(pairs: Sequence[tuple[int, int]], stores: bool) -> Callable[[], bool]:
    """A function that moves a number for each pair of addresses, which the caller keeps valid."""
    return _machine_code().entry(np.array([(1 + len(pairs), stores), *sorted(pairs)], np.uintp))
