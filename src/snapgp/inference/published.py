"""Hyperparameters from one forward pass of a published network."""

from snapgp.gp import Component
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.options import Options
from snapgp.networks.weights import Network
from snapgp.tables import Sample, Schema

PRESETS: tuple[str, ...] = ()


def fit(
    network: Network, sample: Sample, schema: Schema, options: Options, diagnostics: Diagnostics
) -> Component:
    raise ValueError(f"These weights are for an unknown preset, {network.manifest['preset']!r}.")
