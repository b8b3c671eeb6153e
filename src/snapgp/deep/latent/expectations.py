"""What a kernel is on average when its rows are normal, each with independent columns."""

from typing import NamedTuple

import torch
from torch import Tensor

from snapgp.kernels import SE, Kernel

_BLOCK = 64  # rows, whose products with all pairs of inducing points stay in the cache


class Expectations(NamedTuple):
    variances: Tensor  # E k(x, x), as (N,)
    cross: Tensor  # E k(x, Z), as (N, M)
    outer: Tensor  # E k(Z, x) k(x, Z), summed over the rows of each mask, as (masks, M, M)


def expectations(
    kernel: Kernel, theta: Tensor, Z: Tensor, mean: Tensor, variance: Tensor | None, masks: Tensor
) -> Expectations:
    """Exact for known rows and for the SE and linear kernels; otherwise from sigma points."""
    X = mean[None]
    if variance is not None and type(kernel) is SE:
        return _squared_exponential(theta, Z, mean, variance, masks)
    if variance is not None:
        axes = torch.eye(width := mean.shape[1]).to(mean)[:, None]
        X = mean + torch.cat([axes, -axes]) * (width * variance).sqrt()
    cross = kernel.matrix(theta, Z, X.flatten(0, 1))
    outer = torch.stack([(cross * mask.tile(len(X))) @ cross.mT for mask in masks]) / len(X)
    cross = cross.unflatten(1, (len(X), -1)).mean(1).mT
    return Expectations(kernel.diagonal(theta, X).mean(0), cross, outer)


def _squared_exponential(
    theta: Tensor, Z: Tensor, mean: Tensor, variance: Tensor, masks: Tensor
) -> Expectations:
    """k(Z, x) k(x, Z′) is a bell around the midpoint of Z and Z′, of half the variance."""
    rate, signal = (-theta[:-1]).exp(), (2 * theta[-1]).exp()
    Z, mean, variance = Z * rate, mean * rate, variance * rate**2

    def exponents(width: float, centres: Tensor) -> tuple[Tensor, Tensor]:
        """Two factors of log E exp(-|x - centre|² / 2 width)."""
        precision = 1 / (width + variance)
        level = 0.5 * ((width * precision).log() - precision * mean**2).sum(1, keepdim=True)
        left = torch.cat([precision * mean, -0.5 * precision, level], 1)
        return left, torch.cat([centres, centres**2, torch.ones_like(centres[:, :1])], 1).mT

    i, j = torch.triu_indices(len(Z), len(Z), device=Z.device)
    left, right = exponents(0.5, 0.5 * (Z[i] + Z[j]))
    blocks = zip(masks.split(_BLOCK, 1), left.split(_BLOCK), strict=True)
    pairs = sum(mask @ (rows @ right).exp_() for mask, rows in blocks)
    outer = Z.new_zeros(len(masks), len(Z), len(Z))
    outer[:, i, j] = outer[:, j, i] = pairs * (-0.25 * ((Z[i] - Z[j]) ** 2).sum(1)).exp()
    cross = signal * torch.matmul(*exponents(1.0, Z)).exp()
    return Expectations(signal.expand(len(mean)), cross, signal**2 * outer)
