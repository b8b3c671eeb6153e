"""Forward passes over a mapping of weights, on NumPy or PyTorch, and the shipped weights."""
