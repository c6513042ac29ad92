"""Linear, Embedding, Dropout, Flatten and Identity."""

import math
from typing import Any

import numpy as np

import autograd as ag

from .inputs import Number, count, floats, refuse_data, shape_of
from .module import Module, Parameter
from .seeding import generator, masks


class Linear(Module):
    """x @ weight.T + bias, over the last axis. Both start uniform in ±1/√in_features."""

    def __init__(
        self, in_features: int, out_features: int, bias: bool = True, *, dtype: Any = None
    ) -> None:
        super().__init__()
        self.in_features = count(in_features, "Linear: in_features")
        self.out_features = count(out_features, "Linear: out_features")
        bound = 1 / math.sqrt(in_features)

        def uniform(*shape: int) -> Parameter:
            return Parameter(generator.uniform(-bound, bound, shape), dtype=dtype)

        self.weight = uniform(out_features, in_features)
        self.bias = uniform(out_features) if bias else None

    def forward(self, x: Number) -> Number:
        """(..., in_features) to (..., out_features)."""
        weight = self.weight
        x = floats(x, "Linear", weight.dtype)
        if shape_of(x)[-1:] != (self.in_features,):
            raise ValueError(
                f"Linear: expected an input of shape (..., {self.in_features}), got {shape_of(x)}"
                + (". For a column, use x.reshape(-1, 1)" if self.in_features == 1 else "")
            )
        return x @ weight.T if self.bias is None else ag.linear(x, weight, self.bias)

    def extra_repr(self) -> str:
        return (
            f"in_features={self.in_features}, out_features={self.out_features}, "
            f"bias={self.bias is not None}"
        )


class Embedding(Module):
    """A table of vectors, looked up by row number. They start standard normal.

    The row `padding_idx` starts at zero and gets no gradient.
    """

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.num_embeddings = count(num_embeddings, "Embedding: num_embeddings")
        self.embedding_dim = count(embedding_dim, "Embedding: embedding_dim")
        table = generator.standard_normal((num_embeddings, embedding_dim))
        if padding_idx is not None:
            if not -num_embeddings <= padding_idx < num_embeddings:
                raise ValueError(f"Embedding: there is no row {padding_idx} for padding_idx")
            padding_idx %= num_embeddings
            table[padding_idx] = 0
        self.padding_idx = padding_idx
        self.weight = Parameter(table, dtype=dtype)

    def forward(self, indices: Number) -> Number:
        """Row numbers of any shape to (..., embedding_dim)."""
        indices = ag.as_operand(indices, "Embedding")
        if not hasattr(indices, "dtype"):
            indices = ag.reshape(indices, ())
        # NumPy would count a negative index from the end, and a cast would cut 0.5 down to 0.
        valid = (indices >= 0) & (indices < self.num_embeddings)
        if indices.dtype.kind == "f":
            valid = valid & (np.floor(indices) == indices)
        problem = f"is not a row of the table (0 to {self.num_embeddings - 1})"
        ag.require(valid, indices, "Embedding: index {} " + problem)

        indices = indices.astype(np.int64)
        rows = self.weight[indices]
        if self.padding_idx is None:
            return rows
        return ag.where(indices[..., None] == self.padding_idx, rows.detach(), rows)

    def extra_repr(self) -> str:
        padding = "" if self.padding_idx is None else f", padding_idx={self.padding_idx}"
        return f"{self.num_embeddings}, {self.embedding_dim}{padding}"


class Dropout(Module):
    """While training, zeroes each entry with probability `p` and scales the rest by 1 / (1 - p).

    `inplace` is accepted and has no effect.
    """

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        super().__init__()
        refuse_data(type(self), p)
        if not 0 <= p <= 1:
            raise ValueError(f"Dropout: p must be between 0 and 1, got {p}")
        self.p = float(p)

    def forward(self, x: Number) -> Number:
        """The same shape, with a fresh mask on every call."""
        x = floats(x, "Dropout")
        if not self.training or self.p == 0:
            return x
        kept = masks.uniform(shape_of(x)) >= self.p
        return ag.where(kept, x if self.p == 1 else x / (1 - self.p), 0.0)

    def extra_repr(self) -> str:
        return f"p={self.p}"


class Flatten(Module):
    """Joins the axes from `start_dim` to `end_dim` into one. By default the batch axis stays."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        refuse_data(type(self), start_dim)
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Number) -> Number:
        """(N, a, b, ...) to (N, a * b * ...)."""
        x = ag.as_operand(x, "Flatten")
        shape = shape_of(x)
        start, end = (a + len(shape) if a < 0 else a for a in (self.start_dim, self.end_dim))
        if not 0 <= start <= end < len(shape):
            raise ValueError(
                f"Flatten: shape {shape} has no axes from {self.start_dim} to {self.end_dim}"
            )
        return x.reshape(*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :])

    def extra_repr(self) -> str:
        return f"start_dim={self.start_dim}, end_dim={self.end_dim}"


class Identity(Module):
    """Holds the place of a layer that is left out. It takes that layer's arguments, unused."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, x: Number) -> Number:
        """x itself."""
        return x
