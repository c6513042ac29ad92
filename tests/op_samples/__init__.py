"""One table of samples, which drives the tests of every op. Each file here adds its own.

A sample's `function` takes its `args` positionally, as plain arrays or as nodes, and returns one
result of any shape. Every argument is a float64 array, is differentiated, and lies away from
kinks; options, labels and indices are closed over. `reference` is the same function in NumPy and
SciPy alone. The arguments are read-only, since all the tests share them.
"""

import importlib
import pkgutil

from .core import cross_entropy_reference
from .table import SAMPLES, slope

for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f".{module.name}", __name__)

__all__ = ["SAMPLES", "cross_entropy_reference", "slope"]
