"""Checks before each call that the watched state is as it was.

A small step rests on some hundreds of names, and a scalar model on lists of thousands of nodes.
Python would take longer over them than the step does. So machine code compares addresses, and only
a holder in which one differs is asked whether that matters: 0.5 may have replaced another 0.5.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .. import native
from ..layout import HEADER, WORD, offset_of, version_of, word
from . import purity
from .holders import Change, Contents, Fields, Holder, Namespace
from .storages import ABSENT, STORAGES

# A row of the table is (probe, object, address of its pairs, number of pairs).
WORDS = 0  # each pair is an address, and the word that is there
LOOKUPS = 1  # a key of the dict, and its value or 0 if it has none
ITEMS = 2  # every key of the dict in order, and its value or 0 if any will do
ATTRIBUTES = 3  # the same, for the object's __dict__

# The table's first row holds the number of rows, and is told which of them differs.
_IR = f"""
define ptr @entry(ptr %self, ptr %args, i64 %count) {{
start:
  %cursor = alloca i64
  %key = alloca i64
  %value = alloca i64
  %data = getelementptr i8, ptr %self, i64 {HEADER}
  %table = load ptr, ptr %data
  %rows = load i64, ptr %table
  br label %next_row
next_row:
  %last = phi i64 [0, %start], [%row, %pairs]
  %row = add i64 %last, 1
  %finished = icmp eq i64 %row, %rows
  br i1 %finished, label %same, label %read_row
read_row:
  %place = getelementptr [4 x i64], ptr %table, i64 %row
  %fields = load {{i64, ptr, ptr, i64}}, ptr %place
  %probe = extractvalue {{i64, ptr, ptr, i64}} %fields, 0
  %object = extractvalue {{i64, ptr, ptr, i64}} %fields, 1
  %first = extractvalue {{i64, ptr, ptr, i64}} %fields, 2
  %length = extractvalue {{i64, ptr, ptr, i64}} %fields, 3
  switch i64 %probe, label %begin [i64 {ITEMS}, label %measure i64 {ATTRIBUTES}, label %own_dict]
own_dict:
  %own = call ptr @PyObject_GenericGetDict(ptr %object, ptr null)
  call void @Py_DecRef(ptr %own)
  br label %measure
measure:
  %measured = phi ptr [%object, %read_row], [%own, %own_dict]
  %size = call i64 @PyDict_Size(ptr %measured)
  store i64 0, ptr %cursor
  %same_size = icmp eq i64 %size, %length
  br i1 %same_size, label %begin, label %differs
begin:
  %dict = phi ptr [%object, %read_row], [%measured, %measure]
  br label %pairs
pairs:
  %i = phi i64 [0, %begin], [%j, %word], [%j, %lookup], [%j, %item]
  %more = icmp ult i64 %i, %length
  br i1 %more, label %read_pair, label %next_row
read_pair:
  %j = add i64 %i, 1
  %pair = getelementptr [2 x i64], ptr %first, i64 %i
  %left = load ptr, ptr %pair
  %second = getelementptr i64, ptr %pair, i64 1
  %right = load ptr, ptr %second
  switch i64 %probe, label %item [i64 {WORDS}, label %word i64 {LOOKUPS}, label %lookup]
word:
  %held = load ptr, ptr %left
  %same_word = icmp eq ptr %held, %right
  br i1 %same_word, label %pairs, label %differs
lookup:
  %found = call ptr @PyDict_GetItemWithError(ptr %dict, ptr %left)
  %same_entry = icmp eq ptr %found, %right
  br i1 %same_entry, label %pairs, label %differs
item:
  call i32 @PyDict_Next(ptr %dict, ptr %cursor, ptr %key, ptr %value)
  %its_key = load ptr, ptr %key
  %its_value = load ptr, ptr %value
  %same_key = icmp eq ptr %its_key, %left
  %same_value = icmp eq ptr %its_value, %right
  %any_value = icmp eq ptr %right, null
  %good_value = or i1 %same_value, %any_value
  %same_item = and i1 %same_key, %good_value
  br i1 %same_item, label %pairs, label %differs
differs:
  %report = getelementptr i64, ptr %table, i64 1
  store i64 %row, ptr %report
  %no = call ptr @PyBool_FromLong(i64 0)
  ret ptr %no
same:
  %yes = call ptr @PyBool_FromLong(i64 1)
  ret ptr %yes
}}
declare ptr @PyBool_FromLong(i64)
declare ptr @PyObject_GenericGetDict(ptr, ptr)
declare void @Py_DecRef(ptr)
declare i64 @PyDict_Size(ptr)
declare ptr @PyDict_GetItemWithError(ptr, ptr)
declare i32 @PyDict_Next(ptr, ptr, ptr, ptr)
"""

# The probe, its pairs, and the objects that must stay alive lest their addresses be used again.
Row = tuple[int, list[tuple[int, int]], Any]


@functools.cache
def _machine_code() -> native.MachineCode:
    return native.compile_ir(_IR, "", native.processor())


class Sentry:
    """`quick()` is true if no address differs. If it is false, `change()` finds out more."""

    def __init__(self, holders: Iterable[Holder]) -> None:
        self._holders: list[Holder] = []
        self.others: list[Holder] = []  # those that Python must ask on every call
        for holder in holders:
            # Another thread may have changed it since the recording was made.
            has_row = _row_for(holder) and not holder.changes()
            (self._holders if has_row else self.others).append(holder)
        self._table = np.zeros((1 + len(self._holders), 4), np.uintp)
        self._table[0, 0] = len(self._table)
        self._kept: dict[int, Any] = {}
        self._lock = threading.RLock()  # an interrupt can leave it held, on Python 3.14
        for row in range(1, len(self._table)):
            self._enter(row)
        self.quick = _machine_code().entry(self._table)

    def change(self) -> Change | None:
        """A change that matters, if there is one."""
        with self._lock:
            for _ in range(len(self._table)):  # not for ever, if another thread keeps writing
                if self.quick():
                    break
                row = int(self._table[0, 1])
                if changes := self._holders[row - 1].changes():
                    return changes[0]
                self._enter(row)
        return next((change for holder in self.others for change in holder.changes()), None)

    def _enter(self, row: int) -> None:
        holder = self._holders[row - 1]
        probe, pairs, kept = _row_for(holder)(holder)  # type: ignore[misc]
        packed = np.array(pairs, np.uintp)
        self._table[row] = np.array(
            [probe, id(holder.thing), packed.ctypes.data, len(pairs)], np.uintp
        )
        self._kept[row] = packed, kept


def _row_for(holder: Holder) -> Callable[[Any], Row] | None:
    if isinstance(holder, Namespace):
        return _names
    if isinstance(holder, Fields):
        return _fields
    if isinstance(holder, Contents) and holder.storage is STORAGES[list]:
        return _list
    return (
        _dict
        if isinstance(holder, Contents) and purity.compiled_base(type(holder.thing)) is dict
        else None
    )


def _names(holder: Namespace) -> Row:
    if isinstance(holder.thing, type) and (version := version_of(holder.thing)) is not None:
        return WORDS, [version], None
    now = holder.now().copy()
    if type(holder.thing) is dict and not holder.whole:  # a module's, of which few are used
        is_fixed = purity.package_of(now.get("__name__")) in purity.TRUSTED
        named = holder.attributes | holder.methods
        keys = holder.variables | (named & now.keys() if is_fixed else named)
        kept = {key: now.get(key, ABSENT) for key in keys - holder.overwritten}
        return LOOKUPS, [(id(k), 0 if v is ABSENT else id(v)) for k, v in kept.items()], kept
    kept = {
        key: value if holder.watches(key, value) or holder.searched else ABSENT
        for key, value in now.items()
    } | dict.fromkeys(holder.overwritten & now.keys(), ABSENT)
    pairs = [(id(key), 0 if value is ABSENT else id(value)) for key, value in kept.items()]
    return ITEMS if type(holder.thing) is dict else ATTRIBUTES, pairs, kept


def _dict(holder: Contents) -> Row:
    kept = list(dict.items(holder.thing))
    return ITEMS, [(id(key), id(value)) for key, value in kept], kept


def _list(holder: Contents) -> Row:
    """Its length and where its items are come first, so the items are read only if still there."""
    kept, length = list.copy(holder.thing), id(holder.thing) + HEADER
    items = word(length + WORD)
    pairs = [(length, len(kept)), (length + WORD, items)]
    return WORDS, pairs + [(items + WORD * i, id(item)) for i, item in enumerate(kept)], kept


def _fields(holder: Fields) -> Row:
    addresses = [id(holder.thing) + offset_of(descriptor) for descriptor in holder.was]
    return WORDS, [(x, word(x)) for x in addresses], [holder.get(key) for key in holder.was]
