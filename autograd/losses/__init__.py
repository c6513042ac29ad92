"""What the composed and the fused forms share, and the losses that need no fused form.

logits        logits as floats; a list of `Value`s as an array of them
targets       checks targets and options, and puts them in the one form that the formulas take
layer_inputs  the same for the norms, GELU and attention
plain         squared and absolute error, and the other losses of `nn`
"""
