"""Kernels of infinitely wide ReLU networks, with a bias in the first layer."""

import math
from dataclasses import dataclass

from snapgp import backend
from snapgp.backend import Array, namespace
from snapgp.kernels.base import Kernel, Value, check_count, setting


@dataclass(repr=False)
class ArcCosine(Kernel):
    """The network's output at initialisation (NNGP), after `depth` hidden layers."""

    depth: int = setting(1)
    lengthscale: Value = None
    signal_variance: Value = None

    roughness = 0.6

    def __post_init__(self) -> None:
        check_count("depth", self.depth)

    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        xp = namespace(theta)
        lengthscale, variance = self.unpack(theta)
        a, b = (backend.join([rows / lengthscale, xp.ones_like(rows[..., :1])]) for rows in (A, B))
        a_norm, b_norm = (xp.sqrt(xp.vecdot(rows, rows))[..., None] for rows in (a, b))
        # 1 - cos(angle), which keeps its digits where the cosine itself is nearly one.
        gap = 0.5 * backend.squared_distances(a / a_norm, b / b_norm, exact=True)
        tangent = 1.0 - gap
        for _ in range(self.depth):
            angle = 2.0 * xp.asin(xp.sqrt(xp.clip(0.5 * gap, 0.0, 1.0)))
            gap = gap - (xp.sin(angle) - angle * (1.0 - gap)) / math.pi
            tangent = 1.0 - gap + tangent * (1.0 - angle / math.pi)
        return variance * a_norm * b_norm.mT * self._choose(1.0 - gap, tangent)

    def _choose(self, output: Array, tangent: Array) -> Array:
        return output


@dataclass(repr=False)
class NTK(ArcCosine):
    """The neural tangent kernel, which describes that network after gradient descent."""

    roughness = 1.0

    def _choose(self, output: Array, tangent: Array) -> Array:
        return tangent / (self.depth + 1)
