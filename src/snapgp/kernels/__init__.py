"""Covariance functions. They combine with `+`, `*` and `.on(columns)`."""

from snapgp.backend import squared_distances
from snapgp.kernels.base import Gram, Kernel, Value, setting
from snapgp.kernels.composite import Product, Sum
from snapgp.kernels.dot import Linear, Polynomial
from snapgp.kernels.gibbs import Gibbs
from snapgp.kernels.neural import NTK, ArcCosine
from snapgp.kernels.outputs import Coregion, Coregionalised
from snapgp.kernels.periodic import Cosine, Periodic
from snapgp.kernels.recipes import Additive, SparseSpectrum, SpectralMixture
from snapgp.kernels.separable import Categorical, Exponential
from snapgp.kernels.similarity import Constant, KMer, Tanimoto, White
from snapgp.kernels.spectral_product import SpectralMixtureProduct
from snapgp.kernels.stationary import SE, Matern12, Matern32, Matern52, RationalQuadratic
from snapgp.kernels.wrappers import On, Warped

__all__ = [
    "NTK",
    "SE",
    "Additive",
    "ArcCosine",
    "Categorical",
    "Constant",
    "Coregion",
    "Coregionalised",
    "Cosine",
    "Exponential",
    "Gibbs",
    "Gram",
    "KMer",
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
    "SparseSpectrum",
    "SpectralMixture",
    "SpectralMixtureProduct",
    "Sum",
    "Tanimoto",
    "Value",
    "Warped",
    "White",
    "setting",
    "squared_distances",
]
