"""Records one call, and settles what is to become of its effects on Python's state.

Python does not run in a compiled call. What the function assigns to variables and attributes can
be repeated there; any other effect means that the call is refused, or runs plainly.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Container, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..frontend.tracing import held
from ..node import Node
from ..operands import Shape, dtype_of, shape_of
from ..operands.tree import branches, is_plain_container, leaves, refill, tree_map
from .arguments import Arguments
from .errors import JitError, Plainly, Spot, Unsettled
from .foreign import Foreign
from .program import fingerprint
from .results import Fixed, Result
from .state.holders import (
    Change,
    Fields,
    Holder,
    Namespace,
    Numbers,
    RandomNumbers,
    is_atom,
    same,
)
from .state.purity import RAISES
from .state.storages import ABSENT
from .state.verdicts import DRAWS
from .state.watch import Watch
from .traced import KeptTooLong, Traced, is_traced

# A second run is also a net under the watch, for as long as it costs little.
WORTH_REPEATING = 2000  # instructions
_SEEDING = frozenset({"seed", "setstate", "set_state", "bit_generator", "__reduce_ex__"})


class Recording:
    """One run on stand-ins. Python's state stays as the run left it, until `watch.undo()`."""

    def __init__(
        self, function: Any, call: Any, pinned: Container[Node], trace_integers: bool, spot: Spot
    ) -> None:
        self.arguments = arguments = Arguments(call, pinned, trace_integers)
        self.trace = arguments.trace
        self.watch = Watch([function, *arguments.objects], lambda x: type(x) in (Traced, Foreign))
        self.assignments: list[tuple[Change, Any]] = []  # each with its value, as a result
        self.forms: list[Callable[[], bool]] = []  # checks on what those overwrite
        self._overwritten: list[tuple[Namespace | Fields, Any]] = []
        self._function, self.spot = function, spot
        self._again = partial(Recording, function, call, pinned, trace_integers, spot)

    @contextlib.contextmanager
    def run(self) -> Iterator[None]:
        """Run the function. Whatever it has changed is put back at the end of the block."""
        if numpy_raises():
            raise Plainly(RAISES, self.spot)
        try:
            self.trace.run(self._function, self.arguments.args, self.arguments.kwargs, self.watch)
            self.arguments.check_unchanged(self.spot)
            yield
        finally:
            self.trace.builder.finished = True
            self.watch.undo()

    def settle(self) -> None:
        """Inside `run`: see from a second run that the function's Python need not run again."""
        changes = self.watch.changes()
        self._check_sources(changes)
        values = {change.place: self._as_result(change.new) for change in changes if change.assigns}
        forms = {place: _form(value) for place, value in values.items()}

        # From here on, nothing that this run has left behind can be computed with.
        self.trace.finish()
        if not changes and len(self.trace.builder.instructions) > WORTH_REPEATING:
            return
        second = self._again()
        try:
            with second.run():
                repeated = second.watch.changes()
                for change in repeated:
                    second._as_result(change.new if change.assigns else None)
                second.trace.finish()
                for change in repeated:
                    if change.place not in forms or not _fits(change.new, forms[change.place]):
                        # A counter is refused. Making objects is left to the plain function.
                        is_new = change.assigns and not self._is_fixed(change.new)
                        raise (Plainly if is_new else JitError)(
                            _changing(change), self.blame(change)
                        )
        except KeptTooLong as error:  # a layer that makes its weights, or a state carried over
            raise Unsettled(error.problem, error.spot) from None
        alike = self.fingerprint() == second.fingerprint()
        if not alike and not changes:
            raise JitError(
                "the function differs from call to call, through a counter, a clock or random "
                "numbers. Pass what changes as an argument",
                self.spot,
            )

        each_time = {change.place for change in repeated}
        for change in changes:
            place = change.place
            if place not in each_time and not (change.assigns and self._is_fixed(change.new)):
                raise Unsettled(_changing(change), self.blame(change))
            self.assignments.append((change, values[place]))
            if place in each_time and alike:
                fits = _fits(change.old, forms[place])  # else it is from a batch of another size
                self._watch_form(change, forms[place] if fits else _form_of_arrays(change.old))

    def fingerprint(self) -> bytes:
        results = list(map(_essence, leaves(self.trace.result)))
        written = [a.after if a.written else None for a in self.trace.accesses]
        return fingerprint(self.trace.instructions, results + written)

    def holders(self) -> list[Holder]:
        """What must stay as it is, for this recording to hold."""
        reach = self.watch.reach
        # A function may seed a generator and draw from it, and so leave it as it happened to be.
        seeds = not _SEEDING.isdisjoint(reach.attributes | reach.methods)
        for owner, key in self._overwritten:
            owner.release(key)
        for holder in self.watch.holders:
            holder.forget_the_rest()
        return [
            x
            for x in self.watch.holders
            if not isinstance(x, RandomNumbers) or (seeds and id(x.thing) in reach.seen)
        ]

    def blame(self, change: Change) -> Spot:
        name = change.name.rpartition(".")[2]
        return self.watch.writer_of(change) or self.watch.spots.get(name, self.spot)

    def _check_sources(self, changes: list[Change]) -> None:
        for change in changes:
            if isinstance(change.holder, RandomNumbers):
                raise JitError(DRAWS, self.blame(change))
        updated = [held(a.node, a.field) for a in self.trace.accesses if a.in_place]
        for x in self.watch.holders:
            if isinstance(x, Numbers) and any(np.may_share_memory(x.thing, y) for y in updated):
                raise JitError(
                    f"`{x.name}` is the .data or .grad of a tensor that is updated. Use a copy",
                    self.watch.spots.get(x.name, self.spot),
                )

    def _watch_form(self, change: Change, form: Any) -> None:
        """The second run found an unusable stand-in in this place, and did as the first did. So
        the numbers that are there do not matter: `self.out = ...` is only kept to be looked at."""
        holder, key = change.holder, change.key
        assert isinstance(holder, Namespace | Fields)
        self._overwritten.append((holder, key))
        self.forms.append(lambda: _fits(holder.get(key), form))

    def _is_fixed(self, x: Any) -> bool:
        """Whether each call may be given this very object."""
        if type(x) is tuple:
            return all(map(self._is_fixed, x))
        if issubclass(type(x), Node):
            return not is_traced(x) and x not in self.trace.arguments
        return x is ABSENT or is_atom(x) or id(x) in self.watch.reach.seen

    def _as_result(self, x: Any) -> Any:
        if self._is_fixed(x):
            return Fixed(x)
        if is_plain_container(x):
            self.trace.claim(x)
            return refill(x, [self._as_result(item) for _, item in branches(x) or ()])
        is_made = type(x) is Traced or issubclass(type(x), Node)
        return self.trace.as_result(x) if is_made else Fixed(x)  # no other run can make that one


def _essence(result: Any) -> Any:
    if isinstance(result, Result):
        return result.given or result.data.instruction
    return id(result.value) if isinstance(result, Fixed) else is_atom(result) and repr(result)


def numpy_raises() -> bool:
    return "raise" in np.geterr().values()


def _changing(change: Change) -> str:
    if not change.assigns and any(map(is_traced, leaves(change.new))):
        return (
            f"the function stores a traced value in `{change.name}`. Return the value, and store "
            "it outside"
        )
    return (
        f"the function changes `{change.name}` on each call, in Python. Do that outside, or keep "
        "it in a Tensor's .data"
    )


class Form(NamedTuple):
    """All about a traced value but its numbers."""

    kind: type
    shape: Shape
    dtype: np.dtype[Any]

    @staticmethod
    def of(x: Any) -> Form:
        return Form(x.__class__, shape_of(x), dtype_of(x))


def _form(result: Any) -> Any:
    def of_leaf(x: Any) -> Any:
        if isinstance(x, Result):
            return Form.of(x.data if x.node is None else x.node)
        return x if isinstance(x, Fixed) else Form.of(x)

    return tree_map(of_leaf, result)


def _form_of_arrays(x: Any) -> Any:
    if is_plain_container(x):
        return refill(x, [_form_of_arrays(item) for _, item in branches(x) or ()])
    return Form.of(x) if isinstance(x, Node | np.ndarray | float) else Fixed(x)


def _fits(x: Any, form: Any) -> bool:
    """Whether x differs from what a run has assigned in nothing but the numbers."""
    if type(form) is Fixed:
        return same(x, form.value)
    if type(form) is Form:
        return x.__class__ is form.kind and Form.of(x) == form
    if (
        type(x) is not type(form)
        or len(x) != len(form)
        or (isinstance(x, dict) and [*x] != [*form])
    ):
        return False
    return all(_fits(x[key], part) for key, part in branches(form) or ())
