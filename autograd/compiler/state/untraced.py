"""Calls a function of the engine's without the watch being told of all that it does.

Python runs at a third of its speed while a trace function is set, even one that does nothing.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import native

_IR = """
define ptr @entry(ptr %self, ptr %args, i64 %count) {
  %function = load ptr, ptr %args
  %others = getelementptr ptr, ptr %args, i64 1
  %how_many = sub i64 %count, 1
  %thread = call ptr @PyThreadState_Get()
  call void @PyThreadState_EnterTracing(ptr %thread)
  %result = call ptr @PyObject_Vectorcall(ptr %function, ptr %others, i64 %how_many, ptr null)
  call void @PyThreadState_LeaveTracing(ptr %thread)
  ret ptr %result
}
declare ptr @PyThreadState_Get()
declare void @PyThreadState_EnterTracing(ptr)
declare void @PyThreadState_LeaveTracing(ptr)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
"""
_code = native.compile_ir(_IR, "", native.processor())

# `untraced(function, *args)`. It must run none of the user's code, but through `sys.call_tracing`.
untraced: Callable[..., Any] = _code.entry(np.zeros(0))
