"""What PyTorch has and this package lacks, each with what to write. An error shows it."""

from collections.abc import Callable
from typing import NoReturn

_ONE_TYPE = "nothing: there are no devices, and a layer takes its dtype when it is made"

# torch.nn.name and torch.optim.name
NAMES = {
    "functional": "ag.relu, ag.softmax, ag.cross_entropy and so on",
    "init": "p.data = rng.normal(size=p.shape), or any other array",
    "AdaptiveAvgPool2d": "x.mean((-2, -1), keepdims=True), for a size of 1",
    "MultiheadAttention": "ag.attention(q, k, v) between nn.Linear layers",
    "ParameterList": "a plain list of nn.Parameter",
    "ParameterDict": "a plain dict of nn.Parameter",
    "lr_scheduler": 'optimizer.lr = rate, or group["lr"] = rate for each of its param_groups',
}

# module.name
METHODS = {
    **dict.fromkeys(("to", "cpu", "cuda", "float", "double"), _ONE_TYPE),
    "register_parameter": "self.name = nn.Parameter(data)",
    "add_module": "setattr(self, name, module)",
    "register_forward_hook": "self.out = result in forward, to look at it afterwards",
}


def advises_on_names(package: str) -> Callable[[str], NoReturn]:
    """The `__getattr__` of a package."""

    def missing(name: str) -> NoReturn:
        advice = f". That is PyTorch's. Here, write {NAMES[name]}" if name in NAMES else ""
        raise AttributeError(f"module {package!r} has no attribute {name!r}{advice}")

    return missing


class _Elsewhere:
    """A method that is not there. `__getattr__` would also hide the errors of properties."""

    def __init__(self, name: str) -> None:
        self.message = f"module.{name} is PyTorch's. Here, write {METHODS[name]}"

    def __get__(self, module: object, kind: type | None = None) -> NoReturn:
        raise AttributeError(self.message)


class AdvisesOnMethods:
    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name not in METHODS or hasattr(self, name)]


for _name in METHODS:
    setattr(AdvisesOnMethods, _name, _Elsewhere(_name))
