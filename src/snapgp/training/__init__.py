"""Training the networks on synthetic tasks. Needs PyTorch."""
