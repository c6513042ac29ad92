import casadi
import numpy as np
import workloads
from measure import Case


def scalar_jit(name, *size):
    """An SX function, called through its buffer: the quickest way to call it from Python."""
    loss, start, rows = workloads.scalar_program(name, *size)
    w, data = casadi.SX.sym("w", start.size), casadi.SX.sym("rows", rows.size)
    entries = [casadi.vertsplit(row) for row in casadi.vertsplit(data, rows.shape[1])]
    total = loss(casadi.vertsplit(w), entries, lambda z: casadi.fmax(z, 0))
    function = casadi.Function("f", [w, data], [total, casadi.densify(casadi.gradient(total, w))])
    buffer, run = function.buffer()
    arrays = [start, rows.ravel(), np.zeros(1), np.zeros(start.size)]
    for i in range(2):
        buffer.set_arg(i, memoryview(arrays[i]))
        buffer.set_res(i, memoryview(arrays[2 + i]))
    return Case(run, lambda _, keep=buffer: [arrays[2][0], arrays[3][0]])
