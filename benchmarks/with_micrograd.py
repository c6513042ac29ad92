import sys
from functools import partial

import on_values
from micrograd.engine import Value
from micrograd.nn import MLP

sys.setrecursionlimit(1_000_000)  # its topological sort is recursive

operators = partial(on_values.operators, Value)
mlp = partial(on_values.mlp, MLP)
node_bytes = partial(on_values.node_bytes, Value)
