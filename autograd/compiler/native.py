"""Has LLVM turn IR into machine code for this processor, and makes it callable from Python."""

from __future__ import annotations

import ctypes
import hashlib
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from types import SimpleNamespace
from typing import NamedTuple
from weakref import WeakValueDictionary, finalize

import llvmlite.binding as llvm
import numpy as np

from ..operands import Array

WORTH_OPTIMISING = 12_000  # lines of scalar code; LLVM takes seconds to optimise many more
_METH_FASTCALL = 0x80
_FROM_PYTHON = [
    "PyBool_FromLong", "Py_DecRef", "PyObject_GenericGetDict", "PyDict_Size", "PyDict_Next",
    "PyDict_GetItemWithError", "PyFloat_AsDouble", "PyFloat_FromDouble", "PyFloat_Type",
    "PyThreadState_Get", "PyThreadState_EnterTracing", "PyThreadState_LeaveTracing",
    "PyObject_Vectorcall",
]  # fmt: skip
_FROM_LIBM = [
    "cos", "cosf", "erf", "erfc", "exp", "exp2", "expm1", "floor", "floorf", "log", "log1p", "pow",
    "powf", "sin", "sinf", "tanh",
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
    _link(ctypes.pythonapi, _FROM_PYTHON)
    if sys.platform == "win32":
        # Windows has several C libraries, and LLVM takes any. This is the one that Python uses.
        _link(ctypes.CDLL("ucrtbase"), _FROM_LIBM)
    return Processor(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def _link(library: ctypes.CDLL, names: list[str]) -> None:
    for name in names:
        llvm.add_symbol(name, ctypes.cast(library[name], ctypes.c_void_p).value)


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _new_context() -> llvm.ContextRef:
    if llvm.llvm_version_info < (17,):
        # Here `ptr` must be asked for. llvmlite's own switch would change Numba's code as well.
        return llvm.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True))
    return llvm.create_context()


class MachineCode:
    """Compiled functions. They are freed with this object."""

    def __init__(self, loops: str, straight: str, target: Processor) -> None:
        """`straight` holds the long stretches of scalar code, and `loops` all the rest."""
        # LLVM's objects must go in the reverse order of their making, and the garbage collector
        # keeps no order. So they are held from outside this object, and closed when it has gone.
        parts = ExitStack()
        finalize(self, parts.close).atexit = False
        own = parts.enter_context

        family = llvm.Target.from_triple(llvm.get_process_triple())
        context = own(_new_context())  # it keeps every constant, so each program has its own
        machine = family.create_target_machine(*target, opt=2, jit=True)
        main = own(llvm.parse_assembly(loops, context))
        self._engine = own(llvm.create_mcjit_compiler(main, machine))
        if straight:
            # Such code waits for its own instructions, and AVX-512's are longer.
            features = target.features + ",-avx512f" * (target.vector_bytes == 64)
            level = 1 if straight.count("\n") < WORTH_OPTIMISING else 0
            with (
                llvm.parse_assembly(straight, context) as module,
                family.create_target_machine(target.name, features, level, jit=True) as machine,
            ):
                made = llvm.ObjectFileRef.from_data(machine.emit_object(module))
            self._engine.add_object_file(made)
        self._engine.finalize_object()
        entry = self._engine.get_function_address("entry")
        self._method = _MethodDef(b"entry", entry, _METH_FASTCALL, None)

    def entry(self, table: Array) -> Callable[..., bool]:
        """`entry` as a built-in function, which is many times quicker to call than ctypes'."""
        # Python reads `_method` even while it frees the function. So the function's `self`, a view
        # of the table, keeps this object alive. The garbage collector does not look into arrays.
        base = SimpleNamespace(__array_interface__=table.__array_interface__, keeps=(table, self))
        return _new_builtin(ctypes.addressof(self._method), np.asarray(base), None)  # type: ignore[no-any-return]

    def function(self, name: str) -> Callable[[int, int], bool]:
        """One kernel, which lives only as long as this object does."""
        return _KERNEL(self._engine.get_function_address(name))


_compiled: WeakValueDictionary[bytes, MachineCode] = WeakValueDictionary()
_lock = threading.RLock()  # an interrupt can leave it held, on Python 3.14


def compile_ir(loops: str, straight: str, target: Processor) -> MachineCode:
    key = hashlib.sha256(f"{target}{loops}{straight}".encode()).digest()
    with _lock:
        code = _compiled.get(key)
        if code is None:
            code = _compiled[key] = MachineCode(loops, straight, target)
    return code
