"""Random numbers made of ops, so that a compiled function draws fresh ones on every call."""

import math

import numpy as np

from .functional.batching.batched import Batched
from .functional.batching.sealed import Sealed
from .mode import mode, switch, switched
from .operands import Number, Shape
from .ops.elementwise import astype
from .tensor import Tensor

GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio: SplitMix64's step


class Random:
    """A stream of uniform numbers (SplitMix64) that is the same with and without `jit`."""

    def __init__(self, seed: int | None = None) -> None:
        self._state = Tensor(np.zeros(1, np.uint64))
        self.seed(seed)

    def seed(self, seed: int | None = None) -> None:
        """Start again from `seed`, or from the system's entropy."""
        self._state.data = np.random.SeedSequence(seed).generate_state(1, np.uint64)

    @property
    def state(self) -> int:
        """Where the stream has got to. Assign it to go on from there."""
        return int(self._state.data[0])

    @state.setter
    def state(self, state: int) -> None:
        self._state.data = np.array([state], np.uint64)

    def uniform(self, shape: Shape) -> Number:
        """A plain float64 array of numbers in [0, 1). Under `vmap`, each sample gets its own."""
        if switched and isinstance(sealed := mode.tracer, Sealed):
            with switch(tracer=sealed.outer):
                return Batched(self.uniform((sealed.batch.size, *shape)), sealed.batch)
        n = math.prod(shape)
        bits: Number = self._state.data + np.arange(1, n + 1, dtype=np.uint64) * GOLDEN
        self._state.data += n * GOLDEN % 2**64
        bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9
        bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB
        bits = bits ^ (bits >> 31)
        return (astype(bits >> 11, np.float64) * 2.0**-53).reshape(shape)
