"""What `Value` and `Tensor` lean on to feel like Python's and NumPy's own numbers.

operators        Python's operators and NumPy's methods, mapped to ops
numpy_functions  NumPy's functions, mapped to ops
node             what both kinds of node share: `.item()`, `.detach()`, `-=`, leaving the graph
number           `.data` and `.grad` of a Value
array            `.data` and `.grad` of a Tensor, which lends its array without harming a graph
tracing          how `jit` and the checks stand between a function and its nodes
slots            how compiled calls reach the numbers in nodes
"""
