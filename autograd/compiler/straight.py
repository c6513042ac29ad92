"""The code of scalar work, which is one straight line however long it is."""

from collections import Counter
from collections.abc import Iterator

from . import arithmetic
from .code import BOOL, Code, Lanes
from .fuse import Step
from .loops import Address
from .program import Instruction, guard

BLOCK = 200  # instructions; LLVM's time grows much faster than a basic block's length


def emit_scalars(code: Code, step: Step, address: Address) -> Lanes:
    """Straight-line code for a loop of one entry. Gives whether its guards hold."""
    holds = code.constant(1, BOOL)
    values: dict[Instruction, Lanes] = {}
    stored = set(step.stored) - set(step.updates)
    for i, x in enumerate(_just_in_time(step), 1):
        if i % BLOCK == 0:
            code.new_block()
        args = []
        for arg in x.args:
            value = values.get(arg)
            if value is None:
                value = values[arg] = code.load(address(arg)[0], arg.dtype)
            args.append(value)
        if x.op is guard:
            holds = holds & args[0]
            continue
        values[x] = value = arithmetic.compute(x, args)
        if x in stored:
            code.store(address(x)[0], value)
    for x in step.updates:  # only now, when the old values have all been read
        code.store(address(x)[0], values[x])
    return holds


def _just_in_time(step: Step) -> Iterator[Instruction]:
    """The instructions, with each that is used once put off until just before that use.

    It then goes from register to register. A weight's gradient, whose terms arise all through the
    backward pass, becomes one running sum.
    """
    uses = Counter(arg for x in step.instructions for arg in x.args)
    waiting = {x for x in step.instructions if uses[x] == 1}
    for root in [x for x in step.instructions if x not in waiting]:
        stack = [root]
        while stack:
            for arg in stack[-1].args:
                if arg in waiting:
                    waiting.remove(arg)
                    stack.append(arg)
                    break
            else:
                yield stack.pop()
