"""What a model file holds: the training rows and every draw, but no factorisation and no network.

So it is small, and its predictions do not change when the shipped weights do.
"""

from typing import Any

import numpy as np

from snapgp import backend
from snapgp.estimators.fits import Fit
from snapgp.gp import Component, mixture_of
from snapgp.sites import Natural
from snapgp.tables import Sample, Schema

_THETAS = ("mode", "draws", "chains", "origins", "reported")


def describe(fit: Fit) -> dict[str, Any]:
    components = []
    for c in fit.mixture.components:
        thetas = {name: getattr(c, name) for name in _THETAS}
        full = {name: c.model.space.expand(t) for name, t in thetas.items() if t is not None}
        if not c.model.gaussian:
            full["sites"] = np.array([posterior.sites for posterior in c.posteriors])  # type: ignore[attr-defined]
        components.append({"setup": c.setup, "weight": c.weight, **full})
    parts = {"sample": fit.sample, "diagnostics": fit.diagnostics, "copies": fit.copies}
    return {**parts, "components": components}


def restore(schema: Schema, sample: Sample, diagnostics: Any, copies: Any, components: Any) -> Fit:
    lengths = {len(part) for part in sample if isinstance(part, np.ndarray)}
    if len(lengths) > 1 or sample.X.shape[1:] != (len(schema.columns),) or sample.y.ndim != 1:
        raise ValueError("The saved rows do not fit together.")  # compiled loops would trust them
    modelled, restored = sample.distinct(copies), []
    for saved in components:
        model = saved["setup"].model(modelled, schema.columns)
        model.solver.check_size(len(modelled.y), model.kernel, len(saved["draws"]))
        thetas = {name: model.space.restore(saved[name]) for name in _THETAS if name in saved}
        draws, origins = thetas["draws"], thetas.get("origins")
        with backend.blas_threads(len(modelled.y)):
            if model.gaussian:
                posteriors, _ = model.condition(draws if origins is None else origins)
            else:
                pairs = zip(draws, saved["sites"], strict=True)
                posteriors = [model.with_sites(theta, Natural(*sites)) for theta, sites in pairs]
        if origins is not None:
            posteriors = model.rescale(posteriors, origins, draws)
        restored.append(
            Component(
                saved["setup"], model, posteriors=posteriors, weight=saved["weight"], **thetas
            )
        )
    return Fit(sample, mixture_of(restored), diagnostics, copies)
