"""The primitives that do no arithmetic but addition, with the operands that hold their entries.

Their other operands are positions. Whoever needs to know where an entry ends up can run the op
itself on masks or on serial numbers.
"""

from ..op import Op
from . import indexing, shapes, sliding

MOVES: dict[Op, slice] = {
    shapes.reshape_op: slice(1),
    shapes.transpose_op: slice(1),
    shapes.broadcast_op: slice(1),
    shapes.concatenate_op: slice(None),
    shapes.stack_op: slice(None),
    indexing.getitem: slice(1),
    indexing.gather: slice(1),
    indexing.pick: slice(1),
    indexing.replace: slice(0, 3, 2),
    sliding.windows: slice(1),
}
# These add entries into an array of zeros.
SCATTERS: dict[Op, slice] = {
    indexing.assemble: slice(None),
    indexing.scatter: slice(1),
    sliding.overlap_add: slice(1),
}
# In NumPy, the result of one of these shares its memory with the operand.
VIEWS = frozenset({indexing.getitem, shapes.reshape_op, shapes.transpose_op})
