"""PyTorch's spellings, each with ours. They get an error that shows it, so there is one way."""

from typing import NoReturn

from ..ops.keywords import advice

_NO_DEVICES = "nothing: there are no devices"

# t.name
METHODS = {
    "bmm": "t @ other",
    "bool": "t.astype(bool)",
    "chunk": "np.array_split(t, n, axis)",
    "clamp": "t.clip(min, max)",
    "clone": "t.copy()",
    "contiguous": "nothing: reshape works on any tensor",
    "cpu": _NO_DEVICES,
    "cuda": _NO_DEVICES,
    "device": _NO_DEVICES,
    "dim": "t.ndim",
    "double": "t.astype(np.float64)",
    "eq": "t == other",
    "expand": "t.broadcast_to(shape)",
    "expand_as": "t.broadcast_to(other.shape)",
    "float": "t.astype(np.float32)",
    "gather": "ag.take_along_axis(t, index, axis)",
    "grad_fn": "t.op",
    "index_select": "t.take(index, axis)",
    "int": "t.astype(np.int32)",
    "is_leaf": "t.op is None",
    "long": "t.astype(np.int64)",
    "masked_fill": "ag.where(mask, value, t)",
    "masked_fill_": "t = ag.where(mask, value, t)",
    "matmul": "t @ other",
    "mm": "t @ other",
    "nelement": "t.size",
    "numel": "t.size",
    "numpy": "t.data",
    "permute": "t.transpose(*axes)",
    "pow": "t ** exponent",
    "repeat_interleave": "t.repeat(repeats, axis)",
    "requires_grad_": "t.requires_grad = True",
    "retain_grad": "nothing: every node keeps its .grad",
    "rsqrt": "t ** -0.5",
    "scatter": "t.at[index].set(values)",
    "scatter_": "t = t.at[index].set(values)",
    "scatter_add": "t.at[index].add(values)",
    "index_add": "t.at[index].add(values)",
    "index_add_": "t = t.at[index].add(values)",
    "split": "ag.split(t, number_of_parts, axis)",
    "square": "t ** 2",
    "t": "t.T",
    "to": f"t.astype(dtype); for a device, {_NO_DEVICES}",
    "topk": "ag.sort(t)[..., ::-1][..., :k], and ag.argsort likewise for the positions",
    "type": "t.astype(dtype)",
    "unbind": "list(t)",
    "unsqueeze": "np.expand_dims(t, axis), or t[:, None]",
    "view": "t.reshape(shape)",
    "view_as": "t.reshape(other.shape)",
    "add_": "t.data += other",
    "sub_": "t.data -= other",
    "mul_": "t.data *= other",
    "div_": "t.data /= other",
    "copy_": "t.data = other",
    "fill_": "t.data = value",
    "zero_": "t.data = 0",
    "normal_": "t.data = rng.normal(mean, std, t.shape)",
    "uniform_": "t.data = rng.uniform(low, high, t.shape)",
    "add": "t + other",
    "sub": "t - other",
    "mul": "t * other",
    "div": "t / other",
    "neg": "-t",
    "ne": "t != other",
    "amax": "t.max(axis)",
    "amin": "t.min(axis)",
    "clamp_min": "t.clip(min)",
    "det": "ag.linalg.det(t)",
    "inverse": "ag.linalg.inv(t)",
    "new_zeros": "np.zeros(shape, t.dtype)",
    "detach_": "t = t.detach()",
    "register_hook": "ag.custom_op to change a gradient; to see one, read t.grad",
}
METHODS |= {
    name: f"ag.{name}(t)"
    for name in (
        "diag", "erf", "flip", "log_softmax", "logsumexp", "norm", "roll", "sigmoid", "softmax",
        "sort", "tile", "tril", "triu",
    )
}  # fmt: skip
METHODS |= {
    name: f"np.{name}(t)"
    for name in (
        "argwhere", "ceil", "floor", "isfinite", "isinf", "isnan", "log2", "log10", "median",
        "nonzero", "round", "sign",
    )
}  # fmt: skip

# torch.name and torch.nn.functional.name
FUNCTIONS = {
    "tensor": "ag.Tensor(data), or the plain data for a constant",
    "as_tensor": "ag.Tensor(data), or the plain data for a constant",
    "from_numpy": "ag.Tensor(array), or the array itself for a constant",
    "cat": "ag.concatenate(arrays, axis)",
    "concat": "ag.concatenate(arrays, axis)",
    "inference_mode": "ag.no_grad()",
    "manual_seed": "nn.manual_seed(seed)",
    "multinomial": "rng.choice(n, p=q.data)",
    "one_hot": "np.eye(classes)[labels]",
    "rand": "ag.Tensor(rng.random(shape))",
    "randint": "rng.integers(low, high, shape)",
    "randn": "ag.Tensor(rng.normal(size=shape))",
    "randn_like": "rng.normal(size=t.shape)",
    "randperm": "rng.permutation(n)",
    "compile": "ag.jit(step)",
    "nn": "`from glassgrad import nn`",
    "optim": "nn.optim",
    "dropout": "nn.Dropout(p)",
    "embedding": "table[indices]",
    "leaky_relu": "ag.where(t > 0, t, slope * t)",
    "lgamma": "ag.gammaln(t)",
    "logsigmoid": "ag.log_sigmoid(t)",
    "scaled_dot_product_attention": "ag.attention(q, k, v)",
} | {
    name: f"ag.arc{name[1:]}"
    for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")
}


class _Elsewhere:
    """A method that is not there. `__getattr__` could say so too, but slows every attribute."""

    def __init__(self, name: str) -> None:
        self.message = advice(f"t.{name}", METHODS[name])

    def __get__(self, node: object, kind: type | None = None) -> NoReturn:
        raise AttributeError(self.message)


class AdvisesOnMethods:
    __slots__ = ()

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if name not in METHODS or hasattr(self, name)]


for _name in METHODS:
    setattr(AdvisesOnMethods, _name, _Elsewhere(_name))
