"""All the randomness in `nn`, and the one call that seeds it."""

import operator
import random

import numpy as np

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
