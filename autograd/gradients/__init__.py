"""What the backward pass leans on.

basics      what a pass holds, where it starts and where it ends
slices      puts the gradients of many `x[i]` together at once
unselected  keeps a NaN in a branch that was not taken out of the gradients
marked      the kind of number that it does that with
pinned      the zeros and infinities of the forward pass that no leaf can move
"""
