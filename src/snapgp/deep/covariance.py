"""Stationary kernels under autodiff, with a backward pass that uses the slopes they supply."""

from typing import Any

import torch
from torch import Tensor

from snapgp import backend
from snapgp.kernels.stationary import Stationary


def covariance(kernel: Stationary, theta: Tensor, A: Tensor, B: Tensor) -> Tensor:
    """As `kernel.matrix`, for one θ and centred rows. One length-scale may serve all columns."""
    rate = kernel.stretch * (-theta[:-1]).exp()
    return _Profile.apply(kernel, A * rate, B * rate, 2.0 * theta[-1])


class _Profile(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, kernel: Stationary, a: Tensor, b: Tensor, level: Tensor) -> Tensor:
        squares = backend.squared_distances(a, b, exact=kernel.roughness == 1)
        matrix, slope = kernel.profile(squares, level, None)
        context.save_for_backward(a, b, matrix, slope)
        return matrix

    @staticmethod
    def backward(context: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        a, b, matrix, slope = context.saved_tensors
        pull = upstream[0] * slope
        on_a = pull @ b - pull.sum(-1)[..., None] * a
        on_b = pull.mT @ a - pull.sum(-2)[..., None] * b
        return None, on_a, on_b, upstream[0].flatten() @ matrix.flatten()
