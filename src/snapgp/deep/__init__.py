"""Models and kernels that are fitted by autodiff. They need PyTorch."""
