"""A view is a set of columns that share a kernel and a noise. They are functions of the latents."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.deep.latent.expectations import expectations
from snapgp.deep.loop import array, tensor
from snapgp.kernels import Kernel
from snapgp.solvers import lowrank
from snapgp.storage.codec import register_deep

_JITTER = 1e-6  # with less, rounding in the bound stalls the line search
_LEAST_NOISE = 1e-6  # a variance, in model units


class Observed(NamedTuple):
    """Columns that lack the same rows form a group, which shares its algebra."""

    values: Tensor  # (N, columns), with zeros in the gaps
    masks: Tensor  # (groups, N)
    groups: Tensor  # of each column

    @classmethod
    def of(cls, Y: np.ndarray, device: str) -> "Observed":
        masks, groups = np.unique(~np.isnan(Y.T), axis=0, return_inverse=True)
        return cls(*(tensor(part, device) for part in (np.nan_to_num(Y), 1.0 * masks, groups)))


@register_deep
class Decoder(NamedTuple):
    """The posterior of a view's columns. θ holds the kernel's entries and then the noise's."""

    theta: Array
    points: Array
    alpha: Array  # (columns, M): the mean is k(z, Z) α
    shrink: Array  # (groups, M, M): the variance is k(z, z) - k(z, Z) shrink k(Z, z)
    groups: Array

    def marginals(self, kernel: Kernel, latents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cross = kernel.matrix(self.theta[:-1], self.points, latents).T
        explained = np.array([np.vecdot(cross @ shrink, cross) for shrink in self.shrink])
        variances = abs(kernel.diagonal(self.theta[:-1], latents) - explained)
        return cross @ self.alpha.T, variances[self.groups].T

    def misfit(
        self, kernel: Kernel, seen: Observed, mean: Tensor, variance: Tensor | None
    ) -> Tensor:
        """Minus the expected log density of new rows, up to a constant. It holds tensors."""
        theta, alpha = self.theta[:-1], self.alpha
        prior, cross, outer = expectations(kernel, theta, self.points, mean, variance, seen.masks)
        forms = alpha[:, :, None] * alpha[:, None] - self.shrink[self.groups]
        squares = (seen.masks @ prior)[seen.groups].sum() + (forms * outer[seen.groups]).sum()
        return (0.5 * squares - (seen.values * (cross @ alpha.mT)).sum()) / noise_of(self.theta)


class Collapsed(NamedTuple):
    """A view with the values at its inducing points integrated out."""

    theta: Tensor
    points: Tensor
    groups: Tensor
    whitener: Tensor
    parts: list[tuple[lowrank.Weights, Tensor]]  # each group's weights and bound

    @classmethod
    def of(
        cls,
        kernel: Kernel,
        theta: Tensor,
        points: Tensor,
        seen: Observed,
        mean: Tensor,
        variance: Tensor | None,
    ) -> "Collapsed":
        own, noise = theta[:-1], noise_of(theta)
        prior, cross, outer = expectations(kernel, own, points, mean, variance, seen.masks)
        factor = lowrank.inducing_factor(kernel.matrix(own, points, points), _JITTER)
        whitener = backend.invert_lower(factor)
        pulls = seen.values.mT @ cross @ whitener.mT / noise
        squares = (seen.values**2).sum(0) / noise

        def parts() -> Iterator[tuple[lowrank.Weights, Tensor]]:
            grams = whitener @ outer @ whitener.mT / noise
            for group, (gram, mask) in enumerate(zip(grams, seen.masks, strict=True)):
                columns, volume = seen.groups == group, mask.sum() * (2 * math.pi * noise).log()
                statistics = lowrank.Statistics(gram, pulls[columns], squares[columns], volume)
                weights, evidence, _ = lowrank.collapse(statistics)
                unexplained = (mask @ prior / noise - gram.trace()).relu()
                yield weights, (evidence - 0.5 * unexplained).sum()

        return cls(theta, points, seen.groups, whitener, list(parts()))

    def bound(self) -> Tensor:
        return torch.stack([bound for _, bound in self.parts]).sum()

    def decoder(self) -> Decoder:
        whitener, (weights, _) = self.whitener, zip(*self.parts, strict=True)
        order = self.groups.argsort(stable=True).argsort()
        alpha = torch.cat([w.mean for w in weights])[order] @ whitener
        roots = torch.stack([w.root for w in weights]) @ whitener
        shrink = whitener.mT @ whitener - roots.mT @ roots
        return Decoder(*map(array, (self.theta, self.points, alpha, shrink, self.groups)))


def noise_of(theta: Array) -> Array:
    return namespace(theta).exp(2 * theta[-1]) + _LEAST_NOISE


def steepness(kernel: Kernel, theta: Array) -> Array:
    """The prior's mean squared slope along each latent dimension, over a short step."""
    xp, own = namespace(theta), theta[:-1]
    ends = backend.constant(0.01 * np.eye(kernel.parameters[0].size or 1), theta)
    across = backend.diagonal(kernel.matrix(own, ends, -ends))
    return xp.abs(2 * (kernel.diagonal(own, ends) - across)) / 0.02**2
