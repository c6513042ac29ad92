"""All the randomness in `nn`, and the calls that seed, save and restore it."""

import operator
import random
from typing import Any

import numpy as np
import numpy.typing as npt

import autograd as ag

generator = np.random.default_rng()  # initial weights and shuffling
masks = ag.Random()  # dropout: made of ops, so that a compiled step draws a new mask on each call


def manual_seed(seed: int) -> None:
    """Seed initialisation, dropout and shuffling.

    This also seeds Python's `random`, which `nn.scalar` draws its weights from, as micrograd does.
    """
    seed = operator.index(seed) % 2**64
    generator.bit_generator.state = np.random.PCG64(seed).state
    masks.seed(seed)
    random.seed(seed)


def get_rng_state() -> npt.NDArray[np.uint64]:
    """Where initialisation, dropout and shuffling have got to, as an array for a checkpoint."""
    state = generator.bit_generator.state
    halves = [half for name in ("state", "inc") for half in divmod(state["state"][name], 2**64)]
    return np.array([masks.state, *halves, state["has_uint32"], state["uinteger"]], np.uint64)


def set_rng_state(new_state: Any) -> None:
    """Go on from what `get_rng_state` gave."""
    words = np.asarray(new_state)
    if words.dtype != np.uint64 or words.shape != (7,) or words[5] > 1 or words[6] >= 2**32:
        raise ValueError("set_rng_state: expected the array that nn.get_rng_state() gave")
    masks.state, a, b, c, d, has_uint32, uinteger = words.tolist()
    generator.bit_generator.state = {
        "bit_generator": "PCG64",
        "state": {"state": a << 64 | b, "inc": c << 64 | d},
        "has_uint32": has_uint32,
        "uinteger": uinteger,
    }
