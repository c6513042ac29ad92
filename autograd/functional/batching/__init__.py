"""`vmap`: a function of one sample, run once for a whole batch.

batched   the stand-in for one sample, which holds them all
apart     where Python needs a single sample, as in an `if`
inputs    an op's input, as a batching rule sees it
rules     how to do an op for all samples at once, by kind of op
keys      the same for indexing with arrays
sealed    keeps the function from changing what is outside it
draws     notices random numbers that all samples would share
graph     turns the graph of one sample into that of the batch
mapping   runs the function on stand-ins or, failing that, on one sample after another
axes      `vmap` itself: which axes are mapped

There is no calculus here. Gradient rules are written in ops, so they take the stand-ins too.
"""
