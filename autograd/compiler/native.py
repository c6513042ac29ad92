"""Has LLVM turn IR into machine code for this processor, and makes it callable from Python."""

from __future__ import annotations

import ctypes
import hashlib
import threading
from collections.abc import Callable
from functools import cache
from typing import NamedTuple
from weakref import WeakValueDictionary

import llvmlite.binding as llvm

from ..operands import Array

WORTH_OPTIMISING = 12_000  # lines of scalar code; LLVM takes seconds to optimise many more
_METH_FASTCALL = 0x80
_FROM_PYTHON = [
    "PyBool_FromLong", "Py_DecRef", "PyObject_GenericGetDict", "PyDict_Size", "PyDict_Next",
    "PyDict_GetItemWithError", "PyFloat_AsDouble", "PyFloat_FromDouble", "PyFloat_Type",
    "PyThreadState_Get", "PyThreadState_EnterTracing", "PyThreadState_LeaveTracing",
    "PyObject_Vectorcall",
]  # fmt: skip
_KERNEL = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p, ctypes.c_int64)  # releases the GIL
_new_builtin = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


class Processor(NamedTuple):
    name: str
    features: str

    @property
    def vector_bytes(self) -> int:
        features = self.features.split(",")
        return 64 if "+avx512f" in features else 32 if "+avx" in features else 16


@cache
def processor() -> Processor:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name in _FROM_PYTHON:
        llvm.add_symbol(name, ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value)
    return Processor(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class MachineCode:
    """Compiled functions. They are freed with this object, so whoever calls them must keep it."""

    def __init__(self, loops: str, straight: str, target: Processor) -> None:
        """`straight` holds the long stretches of scalar code, and `loops` all the rest."""
        family = llvm.Target.from_triple(llvm.get_process_triple())
        # A context keeps every constant that it has seen, so each program has its own.
        self._context = llvm.create_context()
        machine = family.create_target_machine(*target, opt=2, jit=True)
        self._engine = llvm.create_mcjit_compiler(
            llvm.parse_assembly(loops, self._context), machine
        )
        if straight:
            # Such code waits for its own instructions, and AVX-512's are longer.
            features = target.features + ",-avx512f" * (target.vector_bytes == 64)
            level = 1 if straight.count("\n") < WORTH_OPTIMISING else 0
            with (
                llvm.parse_assembly(straight, self._context) as module,
                family.create_target_machine(target.name, features, level, jit=True) as machine,
            ):
                made = llvm.ObjectFileRef.from_data(machine.emit_object(module))
            self._engine.add_object_file(made)
        self._engine.finalize_object()
        entry = self._engine.get_function_address("entry")
        self._method = _MethodDef(b"entry", entry, _METH_FASTCALL, None)

    def __del__(self) -> None:
        if hasattr(self, "_engine"):
            self._engine.close()  # before its context goes

    def entry(self, table: Array) -> Callable[..., bool]:
        """`entry` as a built-in function, which is many times quicker to call than ctypes'."""
        return _new_builtin(ctypes.addressof(self._method), table, None)  # type: ignore[no-any-return]

    def function(self, name: str) -> Callable[[int, int], bool]:
        return _KERNEL(self._engine.get_function_address(name))


_compiled: WeakValueDictionary[bytes, MachineCode] = WeakValueDictionary()
_lock = threading.Lock()


def compile_ir(loops: str, straight: str, target: Processor) -> MachineCode:
    key = hashlib.sha256(f"{target}{loops}{straight}".encode()).digest()
    with _lock:
        code = _compiled.get(key)
        if code is None:
            code = _compiled[key] = MachineCode(loops, straight, target)
    return code
