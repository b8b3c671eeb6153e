"""Adding rows to a fit: by extending its posteriors where the solver can, or else by a new fit."""

from dataclasses import replace

import numpy as np

from snapgp.backend.growing import appended
from snapgp.estimators.fits import Fit, fit
from snapgp.gp import Component, Mixture
from snapgp.inference.options import Options
from snapgp.likelihoods import Gaussian
from snapgp.solvers import Sites
from snapgp.tables import Sample, Schema


def updated(old: Fit, more: Sample, schema: Schema, options: Options) -> Fit:
    sample = old.sample.extended(more)
    streamed = _streamed(old, sample, schema, options)
    return streamed or fit(sample, schema, options, old)


def _streamed(old: Fit, sample: Sample, schema: Schema, options: Options) -> Fit | None:
    """θ stays until the rows pass a power of two, so the average cost of a row is constant."""
    n_old, components = len(old.sample.y), old.mixture.components
    more = sample.take(slice(n_old, None))
    noise = options.noise_variance if more.noise_variance is None else more.noise_variance
    if (
        not all(hasattr(p, "extended") for c in components for p in c.posteriors)
        or type(components[0].model.likelihood) is not Gaussian
        or n_old.bit_length() != len(sample.y).bit_length()
        or sample.gradients is not None
        or np.any(noise == 0)  # exact rows must be checked against all the others
        or list(schema.columns) != list(components[0].model.columns)
    ):
        return None
    extended = [new for c in components if (new := _extended(c, more))]
    if len(extended) < len(components):
        return None
    copies = None if old.copies is None else appended(old.copies, np.arange(n_old, len(sample.y)))
    note = "Later rows were added at the hyperparameters of this fit."
    notes = [*(other for other in old.diagnostics.notes if other != note), note]
    diagnostics = replace(old.diagnostics, n_dropped=sample.n_dropped, notes=notes)
    return Fit(sample, Mixture(extended), diagnostics, copies)


def _extended(component: Component, more: Sample) -> Component | None:
    setup, model = component.setup, component.model
    X = appended(model.X, setup.scaling.inputs(more.X))
    y = appended(model.y, setup.scaling.targets(setup.latent_guess(more)))
    likelihood = model.likelihood
    if more.noise_variance is not None:
        variances = more.noise_variance / setup.scaling.y_variance
        likelihood = Gaussian(appended(likelihood.variance, variances))
    posteriors = []
    for posterior, theta in zip(
        component.posteriors, model.space.expand(component.draws), strict=True
    ):
        sites = Sites(y, *likelihood.variances(theta[model.kernel.size :]))
        posteriors.append(posterior.extended(X, sites))  # type: ignore[attr-defined]
    if None in posteriors or not np.isfinite(y[len(model.y) :]).all():
        return None
    model = replace(model, X=X, y=y, likelihood=likelihood)
    return component._replace(model=model, posteriors=posteriors)
