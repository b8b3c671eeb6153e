"""A GPLVM on its data, before and after the fit.

The kernels see latents u = scale × z, where z has the standard normal prior.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from snapgp.deep.latent.constraint import Encoder
from snapgp.deep.latent.dynamics import Dynamics
from snapgp.deep.latent.views import Decoder, Observed, noise_of, steepness
from snapgp.kernels import Kernel
from snapgp.storage.codec import register_deep


@register_deep
class Latents(NamedTuple):
    """What a fit finds, in the kernels' units. Point estimates have no `variance`."""

    mean: np.ndarray
    variance: np.ndarray | None
    scale: np.ndarray
    decoders: list[Decoder]
    encoder: Encoder | None
    dynamics: Dynamics | None


class Model(NamedTuple):
    Y: np.ndarray  # in model units, with NaN for missing values
    views: Sequence[Sequence[int]]  # the columns of each
    kernel: Kernel
    inference: str

    def observed(self, Y: np.ndarray, device: str) -> list[Observed]:
        return [Observed.of(Y[:, columns], device) for columns in self.views]

    def penalty(self, mean: Tensor, variance: Tensor | None, scale: Tensor) -> Tensor:
        """What the prior of independent latents costs."""
        penalty = 0.5 * (self.inference != "ml") * ((mean / scale) ** 2).sum()
        if variance is None:
            return penalty
        ratio = variance / scale**2
        return penalty + 0.5 * (ratio - ratio.log() - 1.0).sum()

    def spread(self, thetas: Sequence[Tensor], seen: list[Observed], scale: Tensor) -> Tensor:
        """How closely each row's observed cells should pin down its latents."""
        precision = scale**-2
        for theta, view in zip(thetas, seen, strict=True):
            counts = view.masks[view.groups].sum(0)[:, None]
            precision = precision + counts * steepness(self.kernel, theta) / noise_of(theta)
        return precision**-0.5
