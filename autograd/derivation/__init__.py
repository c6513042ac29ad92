"""`derive`: the gradient of a formula in closed form, and the op that has it.

inputs      what the formula is a function of
steps       runs f once, with its fused ops spelt out as in a `textbook`
sizes       runs it on other sizes, to learn which of its numbers are sizes
arrays      SymPy expressions that stand for arrays
symbolic    the kind of number on which ops and rules give such expressions
algebra     shortens an expression, with `rational`
identities  shortens it further, with what the forward pass says of its symbols
forward     the forward pass, as definitions
backward    the chain rule, from one definition to the next
lesson      lays it out, with `printing`
source      writes the op, with `python`
result      puts these together, with a `verification`
"""

from .result import Derivation, derive

__all__ = ["Derivation", "derive"]
