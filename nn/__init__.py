"""Layers, losses and optimisers, with PyTorch's names."""
