"""Writes the Python side of one variant: check, pass the arrays, run, and store the results."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..frontend import slots
from ..frontend.tracing import held
from ..mode import mode, switched
from ..node import Node
from ..operands.ieee import error_state
from ..operands.tree import refill
from ..tensor import Tensor
from ..value import Value
from .errors import JitError, Spot
from .floats import Floats
from .opaque import COMPILED
from .program import Access, Instruction, Program
from .recording import Recording, numpy_raises
from .results import Fixed, Result
from .run import Executable
from .state.sentry import Sentry

MISS = object()  # this variant is not for this call
BRANCHED = object()  # it is, but a guard on the numbers failed


class Caller:
    def __init__(self, recording: Recording) -> None:
        arguments, source = recording.arguments, recording.arguments.source
        lock = threading.Lock()
        source.namespace.update(
            MISS=MISS,
            BRANCHED=BRANCHED,
            contiguous=np.ascontiguousarray,
            empty=np.empty,
            getrefcount=sys.getrefcount,
            mode=mode,
            switched=switched,
            acquisitions=iter(lock.acquire, False),
            release=lock.release,
        )
        self._source, self._arguments, trace = source, arguments, arguments.trace
        self._recording = recording
        self._variables = dict(arguments.nodes.values())
        self._program = program = Program(list(trace.instructions))
        self._arrays = dict(arguments.arrays)
        self._floats = Floats(source, program, dict(arguments.numbers))
        self._checks = [f"(not switched or mode.recording) is {mode.recording}"]
        errors, now, raises = map(source.name, (error_state, error_state(), numpy_raises))
        self._checks.append(f"({errors}() is {now} or not {raises}())")
        if "label" in recording.watch.reach.attributes:
            nodes = arguments.nodes.items()
            self._checks += [f"{name}.label == {source.name(x.label)}" for x, (_, name) in nodes]
        if not mode.recording:
            self._checks.append(f"mode.updating is {mode.updating}")
        self._before: list[str] = []
        self._after: list[str] = []  # statements that can be run twice, to the same effect
        self._made: dict[Node, str] = {}

        accesses = trace.accesses
        for access in accesses:
            self._access(access)
        self._check_nodes(accesses)
        self._refuse_aliases(accesses)
        for change, value in recording.assignments:
            put = source.name(partial(change.holder.put, change.key))
            self._after.append(f"{put}({self._build(value)})")
        self._writes = bool(self._after or program.updates or self._floats.stored)
        self._result = self._build(trace.result)

        self.sentry = sentry = Sentry(recording.holders())
        self._checks.append(
            f"({source.name(sentry.quick)}() or not {source.name(sentry.change)}())"
        )
        self._checks += [f"not {source.name(holder.changes)}()" for holder in sentry.others]
        self._checks += [f"{source.name(fits)}()" for fits in recording.forms]
        program.inputs = list(self._arrays)
        self._floats.declare()
        self.executable = Executable(program)

    def function(self) -> Callable[[Any, Any], Any]:
        """`call(args, kwargs)`."""
        ref, program, memory = self._source.name, self._program, self.executable.memory
        outputs = [f"o{i}" for i in range(len(program.outputs))]
        locked = self._floats.before(memory)
        passed = ", ".join([*self._arrays.values(), *outputs])
        run = f"if not {ref(self.executable.run)}({passed}): return BRANCHED"
        after = self._floats.after(memory) + self._after
        if self._writes:
            # No interrupt can stop the machine code's writes half way. Ours must follow them.
            done = ref(memory.done.data)
            locked += [f"{done}[0] = 0", "try:", *_indented([run, *after]), "except BaseException:"]
            locked += _indented([f"if {done}[0]:", *_indented([*after, "pass"]), "raise"])
        else:
            locked += [run, *after]
        checks = [*self._arguments.lines, f"if not ({' and '.join(self._checks)}): return MISS"]
        lines = [
            "try:",
            *_indented(checks),
            "except (AttributeError, LookupError, ValueError): return MISS",
            *self._before,
            # Python 3.14 may handle an interrupt as it enters `with lock`, and so keep the lock for
            # ever. It handles none between taking the next item of a loop and the `try`.
            "for _ in acquisitions: break",
            "try:",
            *_indented(locked),
            "finally: release()",
            f"return {self._result}",
        ]
        ref(self.executable)  # which keeps the machine code alive
        return self._source.function("args, kwargs", lines)

    def _node(self, node: Node) -> str:
        return self._variables.get(node) or self._source.name(node)

    def _access(self, access: Access) -> None:
        before, after = access.before, access.after
        if isinstance(access.node, Value) and access.node not in self._variables:
            if before is not None:
                self._floats.held[before] = access.node, access.field
            if access.written and after is not None:
                self._floats.stored.append(((access.node, access.field), after))
            return
        node = self._node(access.node)
        slot = slots.field(node, access.field)
        if isinstance(access.node, Value):
            if before is not None:
                self._floats.given[before] = slot
            if access.written and after is not None:
                self._after.append(f"{slot} = {self._floats.result(after)}")
        elif access.field == "grad":
            if access.read:
                self._checks.append(f"{slot} is {'' if before is None else 'not '}None")
            if before is not None:
                self._arrays[before] = f"contiguous({slot})"
            if access.written:
                home = slot if access.rebound else f"{node}.grad[...]"
                self._after.append(f"{home} = {'None' if after is None else self._output(after)}")
        elif access.written and after is not None and after.size:
            # `.data` makes sure that no graph shares the array that is about to be overwritten.
            target = before or Instruction("input", None, (), after.shape, after.dtype)
            unshared = f"{self._source.name(slots.unshared)}({node})"
            self._arrays[target] = unshared if access.rebound else slots.lent(node)
            self._program.updates[target] = after
        elif before is not None:
            dense = (
                access.node not in self._variables and held(access.node, "data").flags.c_contiguous
            )
            self._arrays[before] = slot if dense else f"contiguous({slot})"

    def _check_nodes(self, accesses: list[Access]) -> None:
        outside = {a.node: None for a in accesses if a.node not in self._variables}
        for node in outside:  # it may have been reached through a graph, and by no name
            if isinstance(node, Tensor):
                self._recording.watch.reach.visit(node, "a tensor")
        written = {a.node for a in accesses if a.written}
        for original, (twin, name) in self._arguments.nodes.items():
            if twin in written:
                if original.op is not None:
                    raise JitError(
                        "the gradient would have to flow on through an argument that is the result "
                        f"of {original.op}. Compute it inside the function, or pass its .detach()"
                    )
                self._checks.append(f"{name}.op is None")
        if (
            written or self._arguments.trace.compares_nodes
        ) and self._variables:  # the recording took them all to be different nodes
            given = f"{{{', '.join(self._variables.values())}}}"
            others = self._source.name(frozenset(outside))
            self._checks.append(f"len({given} - {others}) == {len(self._variables)}")

    def _refuse_aliases(self, accesses: list[Access]) -> None:
        """The recording took each argument to stay as it was, while tensors are updated."""
        updated = [slots.field(self._node(a.node), a.field) for a in accesses if a.in_place]
        if updated and self._arguments.given:
            refuse = self._source.name(partial(_refuse_overlap, self._recording.spot))
            arrays = f"[{', '.join(self._arguments.given)}], [{', '.join(updated)}]"
            held_elsewhere = " or ".join(map(slots.held_elsewhere, updated))
            self._before.append(f"if {held_elsewhere}: {refuse}({arrays})")

    def _output(self, x: Instruction) -> str:
        if x.kind == "constant":
            return f"{self._source.name(np.asarray(x.detail))}.copy()"
        name = f"o{len(self._program.outputs)}"
        self._program.outputs.append(x)
        self._before.append(f"{name} = empty({x.shape}, {self._source.name(x.dtype)})")
        return name

    def _build(self, result: Any) -> str:
        """An expression for what the function returns."""
        ref = self._source.name
        if isinstance(result, Fixed):
            return ref(result.value)
        if type(result) is dict:
            return "{" + ", ".join(f"{ref(k)}: {self._build(v)}" for k, v in result.items()) + "}"
        if isinstance(result, dict):
            like = ref(refill(result, [None] * len(result)))
            return f"{ref(refill)}({like}, {self._build(list(result.values()))})"
        if isinstance(result, list | tuple):
            items = "".join(f"{self._build(item)}, " for item in result)
            if hasattr(result, "_make"):
                return f"{ref(type(result))}({items})"
            return f"[{items}]" if isinstance(result, list) else f"({items})"
        if not isinstance(result, Result):
            return self._node(result) if isinstance(result, Node) else ref(result)
        if result.given is not None:
            return result.given
        if result.node is not None:
            if result.node not in self._made:
                self._made[result.node] = self._build_node(result, result.node)
            return self._made[result.node]
        x, form = result.data.instruction, type(result.data.example)
        if form is float:
            return self._floats.result(x)
        return self._output(x) + (
            "" if form is np.ndarray else ".item()" if result.data.weak else "[()]"
        )

    def _build_node(self, result: Result, node: Node) -> str:
        ref, name = self._source.name, f"r{len(self._after)}"
        scalar = isinstance(node, Value)
        fetch = self._floats.result if scalar else self._output
        data = fetch(result.data.instruction)
        if node.requires_grad and node.op is None:
            self._after.append(f"{name} = {ref(Value if scalar else Tensor)}({data})")
        else:
            record = ref(COMPILED if node.requires_grad else None)
            self._after.append(f"{name} = {ref(node.made_by)}({record}, {data})")
        if result.grad is not None:
            grad = result.grad.instruction
            if grad.kind == "constant" and not scalar:  # `.grad` copies it if it is ever read
                self._after.append(f"{slots.field(name, 'grad')} = {ref(grad.detail)}")
            else:
                self._after.append(f"{slots.field(name, 'grad')} = {fetch(grad)}")
        if node.label is not None:
            self._after.append(f"{name}.label = {ref(node.label)}")
        return name


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _refuse_overlap(spot: Spot, given: list[Any], updated: list[Any]) -> None:
    if any(np.may_share_memory(x, y) for x in given for y in updated):
        raise JitError(
            "an argument is the .data or .grad of a tensor that is updated. Pass a copy", spot
        )
