"""`jit` on old llvmlite, beside Numba, on each C library, and in any order of collection."""

import gc
import subprocess
import sys
import weakref

import llvmlite
import numpy as np
import pytest

import autograd as ag
from autograd.compiler import native

TRUE = """
declare ptr @PyBool_FromLong(i64)
define ptr @entry(ptr %self, ptr %args, i64 %count) {
  %yes = call ptr @PyBool_FromLong(i64 1)
  ret ptr %yes
}"""


@pytest.mark.parametrize("version", ["0.43.0", "0.9.1", "0.43.0rc1+3.gabc"])
def test_an_llvmlite_that_is_too_old_is_named(version, monkeypatch):
    monkeypatch.setattr(llvmlite, "__version__", version)
    with pytest.raises(ImportError, match=r"0\.44 or later.*Numba") as refusal:
        ag.jit(abs)
    assert version in str(refusal.value)


def test_numba_and_jit_take_turns_in_one_process():
    numba = pytest.importorskip("numba")
    for n in range(2, 5):
        x = np.linspace(0, 1, 10 * n)
        theirs = numba.njit(lambda x: np.exp(x) + np.cos(x))
        ours = ag.jit(ag.grad(lambda x: (ag.exp(x) + ag.sin(x)).sum()))
        np.testing.assert_allclose(ours(x), theirs(x), rtol=1e-14)
        del ours
        gc.collect()


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "sin", "cos", "erfc"])
def test_scalars_go_to_a_c_library_that_is_right_at_the_extremes(name):
    plain = getattr(ag, name)
    compiled = ag.jit(plain)
    for x in (-1e300, -1e36, -745.0, -1e-310, 1e-310, 0.5, 1e22, 1e36, 1e300):
        np.testing.assert_allclose(compiled(x), plain(x), rtol=1e-15)


def test_llvms_objects_are_freed_in_order_whichever_is_finalised_first():
    """The collector may finalise a dead cycle in any order. Here the oldest parts come first."""
    script = f"""
import gc, numpy as np, autograd as ag
from autograd.compiler import native
for n in range(2, 12):
    ag.jit(lambda x: x * 2)(np.ones(n))
    gc.collect()
for _ in range(10):
    parts = []
    code = native.MachineCode({TRUE!r}, "", native.processor())
    code.cycle = code
    parts += [x for x in gc.get_objects() if isinstance(x, native.llvm.ContextRef)]
    gc.collect()  # which puts what `parts` holds ahead of what is found only through others
    code = [code]
    gc.collect()
    del parts, code
    gc.collect()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_machine_code_lives_exactly_as_long_as_its_entry():
    code = native.MachineCode(TRUE, "", native.processor())
    alive, engine, cycle = weakref.ref(code), code._engine, [code.entry(np.zeros(1))]
    cycle.append(cycle)
    del code
    gc.collect()
    assert alive() is not None and cycle[0]() is True
    del cycle
    gc.collect()
    assert alive() is None and engine.closed
