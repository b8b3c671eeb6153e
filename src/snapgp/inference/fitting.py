"""From a setup and its rows to a fitted component."""

import os
from collections.abc import Mapping

import numpy as np

from snapgp.gp import Component, Setup
from snapgp.inference import large, published
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.methods import METHODS, POINT_ESTIMATES, Estimate, Job
from snapgp.inference.options import Options
from snapgp.inference.solver_choice import THIN_FROM, draws_for
from snapgp.inference.sparse import fit_sparse
from snapgp.networks.weights import Network, load_network, shipped
from snapgp.tables import Sample, Schema

_COSTLY = ("experts", "iterative")  # each draw costs them about as much as the search


def fit_setup(
    setup: Setup,
    sample: Sample,
    schema: Schema,
    options: Options,
    diagnostics: Diagnostics,
    previous: Mapping[str, np.ndarray] | None = None,
) -> Component:
    """`previous`, an earlier mode by name and in the user's units, is a warm start."""
    method, network = resolve(options.inference)
    n_rows = len(sample.y)
    n_draws = 1 if method in POINT_ESTIMATES else draws_for(options.n_draws, n_rows)
    model = setup.model(sample, schema.columns)
    model.solver.check_size(n_rows, model.kernel, n_draws)
    if method == "mcmc" and not model.gaussian and model.solver.name in ("inducing", "experts"):
        raise ValueError(
            "With this likelihood, MCMC samples the latent values jointly, and "
            f"solver={model.solver.name!r} has no exact joint density. Use solver='dense'."
        )
    start = model.space.from_user(previous) if previous else None
    job = Job(model, network.weights, n_draws, options.random_state, diagnostics, start)
    usable = method if model.space.size else "fixed"
    many_rows, reported = n_rows > THIN_FROM, None
    unthinned = job._replace(n_draws=options.n_draws) if many_rows else job
    if method != "fixed" and not abs(model.y).max() > 1e-14:
        diagnostics.notes.append(
            "y is constant, so the hyperparameters keep their starting values."
        )
        draws = np.tile(model.space.start, (n_draws, 1))
        estimate = Estimate(model.evaluate(draws[0]), draws, model.condition(draws)[0])
    elif model.solver.name == "inducing":
        automatic = options.solver == "auto" and options.device == "cpu"
        model, estimate, reported = fit_sparse(unthinned, usable, automatic)
        setup = setup._replace(solver=model.solver)
    elif many_rows and model.solver.name in _COSTLY and usable in ("bayes", "map"):
        estimate, reported = large.from_mode(unthinned, usable, large.find(job)[0])
    else:
        estimate = METHODS[usable](job)
    diagnostics.record(setup, sample.y, estimate.mode)
    mode, draws, posteriors, chains, origins = estimate
    return Component(setup, model, mode.theta, draws, posteriors, 1.0, chains, origins, reported)


def resolve(inference: object) -> tuple[str, Network]:
    """The method's name and the network that it uses."""
    if isinstance(inference, str) and inference in METHODS:
        return inference, shipped("default")
    if isinstance(inference, str) and inference in published.PRESETS:
        return inference, shipped(inference)
    if isinstance(inference, str | os.PathLike) and os.path.isfile(inference):
        network = load_network(inference)
        preset = network.manifest["preset"]
        return "bayes" if preset == "default" else preset, network
    raise ValueError(
        f"inference must be one of {[*METHODS, *published.PRESETS]} or the path of a weights file, "
        f"not {inference!r}."
    )
