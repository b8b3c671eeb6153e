"""Covariance functions. They combine with `+`, `*` and `.on(columns)`."""

from snapgp.backend import squared_distances
from snapgp.kernels.base import Gram, Kernel, Value, setting
from snapgp.kernels.composite import Product, Sum
from snapgp.kernels.discrete import Categorical
from snapgp.kernels.dot import Constant, Linear, Polynomial
from snapgp.kernels.periodic import Cosine, Periodic
from snapgp.kernels.spectral_product import SpectralMixtureProduct
from snapgp.kernels.stationary import SE, Matern12, Matern32, Matern52, RationalQuadratic
from snapgp.kernels.wrappers import Additive, On, Warped

__all__ = [
    "SE",
    "Additive",
    "Categorical",
    "Constant",
    "Cosine",
    "Gram",
    "Kernel",
    "Linear",
    "Matern12",
    "Matern32",
    "Matern52",
    "On",
    "Periodic",
    "Polynomial",
    "Product",
    "RationalQuadratic",
    "SpectralMixtureProduct",
    "Sum",
    "Value",
    "Warped",
    "setting",
    "squared_distances",
]
