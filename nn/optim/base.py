"""What all optimisers share: groups of parameters, and saving and loading their state."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

import autograd as ag

from ..loading import load_state
from ..module import Leaf, Parameter, clear_gradients
from . import released
from .groups import ParamGroup, arrays, leaves, listed

Parameters: TypeAlias = Iterable[Leaf] | Iterable[Mapping[str, Any]]


def setting(name: str) -> Any:
    """An attribute that stands for one setting of all the groups."""

    def get(self: "Optimizer") -> Any:
        first, *others = (group[name] for group in self.param_groups)
        if any(other != first for other in others):  # or `optimizer.lr *= 0.5` would level them
            raise ValueError(
                f"{type(self).__name__}: the groups differ in {name}. Use group[{name!r}], for "
                "each group in optimizer.param_groups"
            )
        return first

    def put(self: "Optimizer", value: Any) -> None:
        for group in self.param_groups:
            group[name] = value

    return property(get, put)


class Optimizer:
    """Holds the parameters, in groups that each have their own settings. A subclass defines `step`.

    `params` is a list of parameters, or of dicts: {"params": [...], "lr": ...}. What a group leaves
    out is taken from `defaults`.
    """

    lr = setting("lr")
    _kind = "Optimizer"  # begins each key of `state_dict`, so that another kind cannot load it
    _state_names: tuple[str, ...] = ()

    def __init__(self, params: Parameters, lr: float, **defaults: Any) -> None:
        name = type(self).__name__
        self.params: list[Leaf] = []  # those of all the groups
        self.param_groups: list[ParamGroup] = []
        self.defaults = {"lr": lr, **defaults}
        items = listed(params, name)
        grouped = any(isinstance(item, Mapping) for item in items)
        for group in items if grouped else [{"params": items}]:
            self.add_param_group(group)
        if not self.params:
            raise ValueError(f"{name}: the list of parameters is empty")

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Train more parameters from now on: a layer that was frozen, say."""
        name, at = type(self).__name__, len(self.param_groups)
        if not isinstance(param_group, Mapping) or "params" not in param_group:
            raise TypeError(f"{name}: group {at} must be a dict with its parameters under 'params'")
        settings = {**self.defaults, **param_group}
        params = leaves(settings.pop("params"), name)
        for key, value in settings.items():
            # A misspelt setting would silently do nothing. A label such as "name" is welcome.
            if key not in self.defaults and isinstance(value, Real | tuple):
                raise ValueError(
                    f"{name}: there is no setting {key!r}, only {', '.join(self.defaults)}. To "
                    f"keep a number of your own, assign param_groups[{at}][{key!r}] afterwards"
                )
        held = set(self.params)
        for i, p in enumerate(params):
            if p in held:
                raise ValueError(f"{name}: item {i} of group {at} is in an earlier group too")

        group = ParamGroup(name, params, settings)
        group.state = [(p, *self._new_state(p, group)) for p in arrays(params)]
        self.param_groups.append(group)
        self.params += params
        for p in params:
            if isinstance(p, Parameter):
                p._successors = ()  # if it has left a module already, it is here on purpose

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the parameters' gradients."""
        clear_gradients(self.params, set_to_none)

    def step(self) -> None:
        """Update each parameter that has a gradient."""
        self._require_no_replaced_layer()
        for group in self.param_groups:
            self._step(group)

    def _step(self, group: ParamGroup) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not define step()")

    def _new_state(self, p: Any, group: ParamGroup) -> tuple[Any, ...]:
        """What to remember of one array of parameters: a leaf or None for each `_state_names`."""
        return ()

    def _require_no_replaced_layer(self) -> None:
        """Refuse to step if a layer was replaced by one that this optimiser would never train."""
        for p in self.params:
            # One that still gets a gradient is still in use, perhaps by another model.
            if not isinstance(p, Parameter) or not p._successors or p.grad is not None:
                continue
            if any(new.requires_grad for new in set(p._successors).difference(self.params)):
                raise ValueError(
                    f"{type(self).__name__}: the optimiser holds parameters that the model has "
                    "lost, and not those that replaced them. Make it after changing the model"
                )

    def state_dict(self) -> dict[str, npt.NDArray[Any]]:
        """A copy of the settings and of all that the steps remember, as arrays for `nn.save`."""
        own = vars(self).keys() - {"params", "param_groups", "defaults"}
        is_a_subclass = not type(self).__module__.startswith(f"{__package__}.")
        if own and is_a_subclass and type(self).state_dict is Optimizer.state_dict:
            raise NotImplementedError(
                f"{type(self).__name__}: state_dict would leave out {', '.join(sorted(own))}. "
                "Extend it, and load_state_dict, in the subclass"
            )
        return self._arrays()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take on the settings and the state of a like optimiser. If any does not fit, none."""
        name, state = type(self).__name__, self._arrays()
        drafts = {key: ag.Tensor(array, requires_grad=False) for key, array in state.items()}
        load_state(drafts, state_dict, True, name, "optimiser")
        changes = []
        for i, group in enumerate(self.param_groups):
            new = {
                setting: drafts[key].data.tolist()
                for setting, key in self._setting_keys(i).items()
                if setting != "amsgrad"  # which shows in the keys of the state
            }
            ParamGroup(name, [], new)  # which checks them
            changes.append((group, new))
        for group, new in changes:
            group.update(new)
        for key, leaf in self._state_leaves().items():
            leaf.data = drafts[key].data

    def _arrays(self) -> dict[str, npt.NDArray[Any]]:
        found = {
            key: np.array(group[name])
            for i, group in enumerate(self.param_groups)
            for name, key in self._setting_keys(i).items()
        }
        return found | {key: np.array(leaf.data) for key, leaf in self._state_leaves().items()}

    def _setting_keys(self, i: int) -> dict[str, str]:
        return {name: f"{self._kind}.{i}.{name}" for name in self.defaults}

    def _state_leaves(self) -> dict[str, Leaf]:
        return {
            f"{self._kind}.{i}.{j}.{name}": leaf
            for i, group in enumerate(self.param_groups)
            for j, (_, *row) in enumerate(group.state)
            for name, leaf in zip(self._state_names, row, strict=True)
            if leaf is not None
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "param_groups" not in state:
            state = released.with_a_group(state, type(self).__name__, self._kind)
        vars(self).update(state)

    def __repr__(self) -> str:
        groups = [
            ", ".join(f"{key}={group[key]}" for key in group if key != "params")
            for group in self.param_groups
        ]
        if len(groups) > 1:
            groups = [f"\n  group {i}: {settings}" for i, settings in enumerate(groups)] + ["\n"]
        return f"{type(self).__name__}({''.join(groups)})"
