"""A model on its data, and the mixture of its posteriors over hyperparameter draws."""

from collections.abc import Sequence

from snapgp.gp.latent import LatentModel, Latents
from snapgp.gp.latent_mixture import LatentMixture
from snapgp.gp.mixture import LeaveOneOut, Mixture
from snapgp.gp.model import Evaluation, Model
from snapgp.gp.setup import Component, Setup


def mixture_of(components: Sequence[Component]) -> Mixture | LatentMixture:
    return Mixture(components) if components[0].model.gaussian else LatentMixture(components)


__all__ = [
    "Component",
    "Evaluation",
    "LatentMixture",
    "LatentModel",
    "Latents",
    "LeaveOneOut",
    "Mixture",
    "Model",
    "Setup",
    "mixture_of",
]
