"""Models and kernels that are fitted by autodiff. They need PyTorch."""

from snapgp import backend

backend.require("torch", "torch")

from snapgp.deep.gplvm import GPLVM  # noqa: E402
from snapgp.deep.kernels.convolutional import Convolutional  # noqa: E402
from snapgp.deep.kernels.deep import DeepKernel  # noqa: E402
from snapgp.deep.kernels.network import NeuralKernelNetwork  # noqa: E402
from snapgp.deep.network import GPRegressionNetwork  # noqa: E402
from snapgp.deep.regressor import DeepGPRegressor  # noqa: E402

__all__ = [
    "GPLVM",
    "Convolutional",
    "DeepGPRegressor",
    "DeepKernel",
    "GPRegressionNetwork",
    "NeuralKernelNetwork",
]
