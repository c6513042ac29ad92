"""Rolls many scalar ops into a few array ops, by the structure of their graph alone.

An op on scalars is not lowered when it is traced. It waits in the recording as an instruction of
the kind "scalar", until a backward pass or the end of the function needs it.

    work        turns chains of `+` into sums, and sums of products into dots
    schedule    groups the work that is alike and can be done at once
    gather      puts each group's operands into arrays
    roller      does each group as array ops: a matrix product, a sum, an elementwise op
    backward    does the same on `Tensor`s, so that it is the rolled graph that is differentiated
    finish      lowers whatever is left, and puts the program in order
"""
