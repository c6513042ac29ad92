"""`Module`: a function with state, which it finds by looking through its own attributes."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self, SupportsIndex, TypeAlias

import numpy as np
import numpy.typing as npt

import autograd as ag

from .attributes import find, once, replace
from .inputs import Number
from .loading import IncompatibleKeys, load_state
from .pytorch import AdvisesOnMethods

Leaf: TypeAlias = ag.Tensor | ag.Value


class Parameter(ag.Tensor):
    """A tensor that stays among its module's parameters even while it is frozen."""

    __slots__ = ("_successors",)
    _successors: tuple[Parameter, ...]  # what took its place in a module, for optimisers to check

    def __init__(
        self, data: Number, requires_grad: bool = True, dtype: Any = None, label: str | None = None
    ) -> None:
        data = data.detach() if isinstance(data, Leaf) else data
        super().__init__(data, requires_grad, dtype, label)
        self._successors = ()

    def __reduce__(self) -> tuple[Any, ...]:
        restore, (kind, _, *arguments), state = super().__reduce__()
        return restore, (kind, Parameter, *arguments), state


class Module(AdvisesOnMethods):
    """A layer, a loss or a whole model. Subclass it, set attributes and define `forward`.

    An attribute that is a `Parameter`, or a `Tensor` or `Value` that is a tracked leaf, is a
    parameter. One that is a `Module` is a child. Both are found in lists, tuples and dicts too.
    """

    training = True
    # Few modules need these, and a compiled step checks each attribute that exists on every call.
    _buffer_names: tuple[str, ...]
    _frozen_tensors: frozenset[Leaf]  # which would otherwise pass for constants

    def __init__(self) -> None:
        self.training = True

    def forward(self, *args: Any, **kwargs: Any) -> Number:
        """What the module computes. Call the module itself, so that pictures know its name."""
        raise NotImplementedError(f"{type(self).__name__} does not define forward()")

    def __call__(self, *args: Any, **kwargs: Any) -> Number:
        if not ag.is_grad_enabled():
            # `h = self.start; h += x` must mean what it does in training, and not update `start`.
            with ag.no_grad(in_place=False):
                return self.forward(*args, **kwargs)
        output = self.forward(*args, **kwargs)
        return ag.group(type(self).__name__, output, *args, *kwargs.values(), owner=self)

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name)
        # After `layer.weight *= 0.1`, the weight would be neither trained nor saved.
        if name in _buffers_of(self):
            fits = isinstance(value, ag.Tensor)
        else:
            fits = not isinstance(old, Parameter) or _is_parameter(value)
        if not fits and value is not None:
            raise TypeError(
                f"{type(self).__name__}.{name} is part of the module's state. To change its "
                f"numbers, assign to .{name}.data"
            )
        super().__setattr__(name, value)
        if isinstance(old, (Module, Parameter, list, tuple, dict)):
            self._note_replacement(old, value)

    def _note_replacement(self, old: object, new: object) -> None:
        if leaving := _parameters_in(old):
            arriving, staying = tuple(_parameters_in(new)), set(_parameters_in(self))
            for p in (*leaving, *arriving):
                p._successors = () if p in staying else arriving

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        # Pickling and copying both come here, also if a subclass has a `__getstate__`.
        return replace(super().__reduce_ex__(protocol), Leaf, _for_a_copy)

    def register_buffer(self, name: str, data: Number) -> None:
        """Add state that is saved with the parameters but not trained, as an untracked tensor."""
        setattr(self, name, None if data is None else ag.Tensor(data, requires_grad=False))
        if name not in _buffers_of(self):
            self._buffer_names = (*_buffers_of(self), name)

    def named_children(self) -> list[tuple[str, Module]]:
        """The modules that this one holds, with their names."""
        return once(self._children())

    def children(self) -> list[Module]:
        """The modules that this one holds."""
        return [child for _, child in self.named_children()]

    def named_modules(self) -> list[tuple[str, Module]]:
        """This module and all those below it, with their dotted names."""
        return once((prefix[:-1], module) for prefix, module in self._walk())

    def modules(self) -> list[Module]:
        """This module and all those below it."""
        return [module for _, module in self.named_modules()]

    def named_parameters(self) -> list[tuple[str, Leaf]]:
        """Every parameter here and below, once, with its dotted name."""
        return once(self._collect(Module._parameters))

    def parameters(self) -> list[Leaf]:
        """Every parameter here and below, once."""
        return [parameter for _, parameter in self.named_parameters()]

    def named_buffers(self) -> list[tuple[str, Leaf]]:
        """Every buffer here and below, once, with its dotted name."""
        return once(self._collect(Module._buffers))

    def buffers(self) -> list[Leaf]:
        """Every buffer here and below, once."""
        return [buffer for _, buffer in self.named_buffers()]

    def train(self, mode: bool = True) -> Self:
        """Put this module and all below it in training mode: dropout on, batch statistics used."""
        for module in self.modules():
            module.training = bool(mode)
        return self

    def eval(self) -> Self:
        """Put this module and all below it in evaluation mode, to make predictions."""
        return self.train(False)

    def apply(self, function: Callable[[Module], object]) -> Self:
        """Call `function` on every module, children first: to initialise weights, say."""
        for child in self.children():
            child.apply(function)
        function(self)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the parameters' gradients."""
        clear_gradients(self.parameters(), set_to_none)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze (False) or thaw (True) the parameters."""
        parameters = self.parameters()
        if not requires_grad and any(isinstance(p, ag.Value) for p in parameters):
            raise TypeError("a Value cannot be frozen: leave it out of the optimiser instead")
        for module in self.modules():
            if plain := [p for _, p in module._parameters() if not isinstance(p, Parameter)]:
                module._frozen_tensors = frozenset(() if requires_grad else plain)
        for p in parameters:
            if isinstance(p, ag.Tensor):
                p.requires_grad = requires_grad
        return self

    def state_dict(self) -> dict[str, npt.NDArray[Any]]:
        """A copy of every parameter and buffer, as arrays under PyTorch's keys."""
        return {name: np.array(leaf.data) for name, leaf in self._state().items()}

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> IncompatibleKeys:
        """Copy arrays into the parameters and buffers. If any does not fit, nothing changes.

        With `strict=False`, missing and unexpected keys are passed over, and returned.
        A tied weight needs only one of its names; if it has several, their arrays must be equal.
        """
        return load_state(self._state(), state_dict, strict, type(self).__name__)

    def extra_repr(self) -> str:
        """The settings to show between the brackets of `repr`."""
        return ""

    def __repr__(self) -> str:
        settings = self.extra_repr()
        children = [f"({name}): {child!r}" for name, child in self._children()]
        if not children:
            return f"{type(self).__name__}({settings})"
        lines = "\n".join([settings, *children] if settings else children)
        return f"{type(self).__name__}(\n{textwrap.indent(lines, '  ')}\n)"

    def _children(self) -> list[tuple[str, Module]]:
        return find(vars(self).items(), Module)

    def _parameters(self) -> list[tuple[str, Leaf]]:
        return [
            (name, node)
            for name, node in find(vars(self).items(), Leaf)
            if (_is_parameter(node) or node in vars(self).get("_frozen_tensors", ()))
            and name not in _buffers_of(self)
        ]

    def _buffers(self) -> list[tuple[str, Leaf]]:
        buffers = [(name, getattr(self, name)) for name in _buffers_of(self)]
        return [(name, buffer) for name, buffer in buffers if buffer is not None]

    def _state(self) -> dict[str, Leaf]:
        """A shared parameter is here under each of its names, as in PyTorch's files."""
        return dict(self._collect(lambda module: module._parameters() + module._buffers()))

    def _collect(self, own: Callable[[Module], list[tuple[str, Leaf]]]) -> list[tuple[str, Leaf]]:
        return [(at + name, leaf) for at, module in self._walk() for name, leaf in own(module)]

    def _walk(self, at: str = "", above: tuple[Module, ...] = ()) -> Iterator[tuple[str, Module]]:
        yield at, self
        above += (self,)
        for name, child in self._children():
            if child not in above:  # a child may refer back to its parent
                yield from child._walk(f"{at}{name}.", above)


def _buffers_of(module: Module) -> tuple[str, ...]:
    names: tuple[str, ...] = vars(module).get("_buffer_names", ())
    return names


def _is_parameter(x: object) -> bool:
    # A result that `forward` keeps on the module is a node too, but not a tracked leaf.
    return isinstance(x, Parameter) or (isinstance(x, Leaf) and x.requires_grad and x.op is None)


def _parameters_in(attribute: object) -> list[Parameter]:
    found: list[Any] = []
    for _, part in find([("", attribute)], Module | Parameter):
        found += [p for _, p in part.named_parameters()] if isinstance(part, Module) else [part]
    return [p for p in found if isinstance(p, Parameter)]


def _for_a_copy(node: Leaf) -> Leaf:
    """What a module's copy holds in place of `node`."""
    if node.op is None:
        return node
    # A node's copy has no graph behind it, so a tracked one would pass for a parameter.
    result = node.detach()
    result.grad, result.label = node.grad, node.label
    return result


def clear_gradients(parameters: Iterable[Leaf], set_to_none: bool) -> None:
    """Set each gradient to None (0.0 for a `Value`), or fill those that exist with zeros."""
    for p in parameters:
        p.grad = None if set_to_none or p.grad is None else 0.0
