"""`derive`: the gradient of a formula in closed form, and the op that has it.

Running f
    inputs      what the formula is a function of
    steps       one run of f, with its fused ops spelt out as in a `textbook`
    sizes       runs on other sizes, which show which `constants` are sizes
Algebra
    arrays      SymPy expressions that stand for arrays, made of `symbols`
    symbolic    the kind of number on which ops and their rules give such expressions
    algebra     shortens an expression, with `rational`
    identities  shortens it further, with what the forward pass says of its symbols
The derivation
    forward     the forward pass as definitions, with `naming` and the `familiar` σ and q
    backward    the chain rule, from one definition to the next
    lesson      lays it out, with `printing` and `latex`
    source      writes the op, with `python`
    operation   chooses between that and f itself, with an eye on f's `surroundings`
    result      puts these together, after a `verification`
"""

from .result import Derivation, derive

__all__ = ["Derivation", "derive"]
