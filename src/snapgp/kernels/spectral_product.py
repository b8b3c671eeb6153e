"""The kernel of AHGP."""

from snapgp.kernels.base import Kernel


class SpectralMixtureProduct(Kernel):
    pass
