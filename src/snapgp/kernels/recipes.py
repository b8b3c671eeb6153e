"""Kernels that stand for a sum of others, which they become when bound to data."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from snapgp.backend import Array
from snapgp.kernels.base import Kernel, check_count, setting
from snapgp.kernels.composite import Sum
from snapgp.kernels.periodic import Cosine
from snapgp.kernels.stationary import SE
from snapgp.parameters import Data


class Recipe(Kernel):
    @abstractmethod
    def terms(self, data: Data) -> list[Kernel]: ...

    def bind(self, data: Data) -> Kernel:  # type: ignore[override]
        if self.fixed:
            raise ValueError(f"{type(self).__name__} has nothing to fix; write out its terms.")
        return Sum.of(*self.terms(data)).bind(data)

    def matrix(self, theta: Array, A: Array, B: Array) -> Array:
        raise TypeError(f"{type(self).__name__} has no matrix until it is bound.")


@dataclass(repr=False)
class Additive(Recipe):
    """One copy of `kernel` for each column, so that their effects add."""

    kernel: Kernel

    def nodes(self) -> Iterator[Kernel]:
        yield self
        yield from self.kernel.nodes()

    def terms(self, data: Data) -> list[Kernel]:
        varying = np.flatnonzero(~data.scaling.constant).tolist() or [0]
        return [self.kernel.on(column) for column in varying]


@dataclass(repr=False)
class SpectralMixture(Recipe):
    """A spectrum made of Gaussian bumps, each started at a peak of the data's spectrum."""

    n_components: int = setting(3)

    def terms(self, data: Data) -> list[Kernel]:
        return [SE() * Cosine()] * check_count("n_components", self.n_components)


@dataclass(repr=False)
class SparseSpectrum(Recipe):
    """A spectrum made of single frequencies, each fitted with its own amplitude."""

    n_frequencies: int = setting(8)

    def terms(self, data: Data) -> list[Kernel]:
        return [Cosine()] * check_count("n_frequencies", self.n_frequencies)
