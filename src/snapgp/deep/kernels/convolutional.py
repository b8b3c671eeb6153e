"""A kernel for images, which sums one GP over all their patches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.deep.covariance import covariance
from snapgp.deep.kernels.base import Embedding, some_raw_rows
from snapgp.deep.loop import Weights, array, tensors
from snapgp.kernels import SE, Kernel
from snapgp.kernels.base import Gram, Value, check_count, contract, setting
from snapgp.parameters import Data
from snapgp.solvers import lowrank
from snapgp.solvers.points import choose_rows
from snapgp.storage.codec import register_deep

_JITTER = 1e-6
_BLOCK_ELEMENTS = 2**17
_RATES = {"patches": 0.05, "log_lengthscale": 0.02, "positions": 0.01}


@register_deep
@dataclass(repr=False)
class Convolutional(Embedding):
    """Σ w w′ k(patch, patch′) over all pairs of patches, with k a squared exponential.

    Rows are flattened images of `shape` (height, width) or (height, width, channels). Patches meet
    through `n_patches` learnt ones, and what those leave open is independent between images.
    """

    shape: Sequence[int] = setting(())
    patch: int = setting(5)
    n_patches: int = setting(64)
    stride: int = setting(1)
    signal_variance: Value = None

    def bind(self, data: Data) -> Self:
        for name in ("patch", "n_patches", "stride"):
            check_count(name, getattr(self, name))
        if len(self.shape) not in (2, 3) or math.prod(self.shape) != len(data.columns):
            raise ValueError(
                f"shape must be the images' height, width and any channels, whose product is the "
                f"{len(data.columns)} columns; not {self.shape!r}."
            )
        if self.patch > min(self.shape[:2]):
            raise ValueError(f"A patch of {self.patch} does not fit in images of {self.shape}.")
        weights = self.weights or self._first_weights(some_raw_rows(data))
        return self._holding(weights, super().bind(data).parameters, scaling=data.scaling)

    def rates(self) -> dict[str, float]:
        return _RATES

    def embed(self, weights: Weights, raw: Tensor) -> Tensor:
        """Whitened responses to the learnt patches, and last the variance that they leave open."""
        Z, w = weights["patches"], weights["positions"] * weights["gain"]
        theta = torch.cat([weights["log_lengthscale"], Z.new_zeros(1)])
        images = (raw - weights["pixel.offset"]) / weights["pixel.scale"]
        responses, variances = [], []
        for block in images.split(1 + _BLOCK_ELEMENTS // (len(w) * max(len(w), len(Z)))):
            patches = self._patches(block)
            cross = covariance(SE(), theta, patches.flatten(0, 1), Z)
            responses.append(w @ cross.unflatten(0, (len(block), -1)))
            variances.append(covariance(SE(), theta, patches, patches) @ w @ w)
        factor = lowrank.inducing_factor(covariance(SE(), theta, Z, Z), _JITTER)
        features = lowrank.project(factor, torch.cat(responses).mT)
        rest = lowrank.unexplained(torch.cat(variances), features)
        return torch.cat([features - weights["center"], rest[:, None]], 1)

    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        a, b = self.both(A, B)
        products = a[..., :-1] @ b[..., :-1].mT
        products = backend.add_diagonal(products, a[..., -1]) if B is A else products
        return self.unpack(theta)[0] * products

    def diagonal(self, theta: Array, A: Array) -> Array:
        a = self.embedded(A)
        squares = namespace(a).vecdot(a[..., :-1], a[..., :-1])
        return self.unpack(theta)[0][..., 0] * (squares + a[..., -1])

    def gram(self, theta: Array, X: Array) -> Gram:
        gram = Kernel.gram(self, theta, X)
        return gram._replace(derivatives=lambda v, weight: 2.0 * contract(gram.matrix, v, weight))

    def _patches(self, images: Tensor) -> Tensor:
        """As (images, positions, pixels)."""
        images = images.reshape(len(images), *self.shape[:2], -1)
        patches = images.unfold(1, self.patch, self.stride).unfold(2, self.patch, self.stride)
        return patches.flatten(3).flatten(1, 2)

    def _first_weights(self, raw: np.ndarray) -> Weights:
        """Diverse patches of the data, and a gain that gives images a variance of about one."""
        raw, offset, scale = raw[:256], np.array([raw.mean()]), np.array([raw.std() or 1.0])
        patches = array(self._patches(torch.tensor((raw - offset) / scale)))
        n_positions, pixels = patches.shape[1:]
        theta, patches = (
            np.r_[np.full(pixels, 0.5 * math.log(pixels)), 0],
            patches.reshape(-1, pixels),
        )
        weights = {
            "pixel.offset": offset,
            "pixel.scale": scale,
            "patches": patches[choose_rows(SE(), theta, patches, self.n_patches)],
            "log_lengthscale": theta[:1],
            "positions": np.ones(n_positions),
            "gain": np.ones(1),
            "center": np.zeros(1),
        }
        embedded = array(self.embed(tensors(weights, "cpu"), torch.tensor(raw)))
        gain = (embedded[:, :-1].var(axis=0).sum() + embedded[:, -1].mean() + _JITTER) ** -0.5
        return weights | {"gain": np.array([gain]), "center": gain * embedded[:, :-1].mean(axis=0)}
