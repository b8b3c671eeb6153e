"""Training a kernel's weights, with θ beside them, on the evidence of minibatches.

Under another likelihood than the Gaussian, a minibatch's settled sites stand in for its rows.
"""

from collections.abc import Iterator
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from snapgp import backend
from snapgp.deep import loop
from snapgp.deep.kernels.base import Learnt
from snapgp.deep.loop import Weights, tensor
from snapgp.gp import Component, Evaluation, LatentModel, Model, Setup, mixture_of
from snapgp.inference.amortized import find_mode
from snapgp.inference.diagnostics import Diagnostics
from snapgp.inference.fitting import resolve
from snapgp.inference.options import Options, generator
from snapgp.kernels import Categorical, Kernel
from snapgp.solvers import Dense, Sites
from snapgp.tables import Sample, Schema

# In rows.
_LEAST_ROWS = 20  # fewer cannot tell learning from overfitting
_JUDGING_ROWS = 500  # the most that are held out, and the most that predict them
_BATCH, _GUARDED_BATCH = 256, 64  # the noise of small batches is a guard against overfitting

_HELD_OUT = 0.2
_SITE_STEPS = 5  # taken on one set of sites
_THETA_RATE = 0.03


def learn(
    setup: Setup, sample: Sample, schema: Schema, options: Options, diagnostics: Diagnostics
) -> Setup:
    """The kernel that it returns holds the weights, and as its values the θ that went with them."""
    plain, rng = setup._replace(solver=Dense(), monotonic=None), generator(options.random_state)
    model = plain.model(sample._replace(gradients=None), schema.columns)
    nodes = [k for k in model.kernel.nodes() if isinstance(k, Learnt) and not k.trained]
    if not nodes:
        return setup
    if len(sample.y) < _LEAST_ROWS or np.ptp(sample.y) == 0:
        diagnostics.notes.append("The data are too few or too plain to train the kernel's weights.")
        return setup._replace(kernel=_as_written(model, model.space.stated(), setup))
    guarded, order = any(node.overfits for node in nodes), rng.permutation(len(sample.y))
    held_out, rows = np.split(order, [guarded * min(int(_HELD_OUT * len(order)), _JUDGING_ROWS)])
    judge = _Judge(plain, model.take(rows[:_JUDGING_ROWS]), sample.take(held_out), options)
    peak, batch = judge.peak(None), _GUARDED_BATCH if guarded else _BATCH
    at_start = judge.densities(peak) if guarded else None
    training = _Training(model, nodes, rows, batch, backend.torch_device(options.device))

    def score(weights: Weights) -> float:
        """What the held-out rows lose against the start, plus its standard error."""
        losses = at_start - judge.densities(judge.peak(training.hold(weights)))
        return float(losses.mean() + losses.std() / len(losses) ** 0.5)

    rate, max_steps = _THETA_RATE * (options.inference != "fixed"), max(k.max_steps for k in nodes)
    outcome = loop.minimise(
        "Learning the kernel",
        training.optimiser(peak.theta, rate, rng),
        loop.Schedule(max_steps, 20, tolerance=0.003, patience=6, cooling=0.0 if guarded else 0.2),
        score if guarded else None,
    )
    note = f"The kernel's weights were trained for {len(outcome.trace) - guarded} rounds"
    best = f"; {len(held_out)} held-out rows chose those of round {np.argmin(outcome.trace)}"
    diagnostics.notes.append(f"{note}{best * guarded}.")
    return options.setup(_as_written(model, training.hold(outcome.weights), setup), sample, schema)


class _Judge(NamedTuple):
    """Does on some of the rows what the fit will do on all, and predicts the `unseen` ones."""

    setup: Setup
    model: Model
    unseen: Sample
    options: Options

    def peak(self, start: np.ndarray | None) -> Evaluation:
        method, network = resolve(self.options.inference)
        if method == "fixed":
            return self.model.evaluate(self.model.space.stated())
        return find_mode(self.model, network.weights, Diagnostics(), start).evaluation

    def densities(self, peak: Evaluation) -> np.ndarray:
        component = Component(
            self.setup, self.model, peak.theta, peak.theta[None], [peak.posterior]
        )
        mixture = mixture_of([component]).with_rows(self.unseen.per_row)
        return mixture.log_density(*self.unseen[:3])


class _Surrogate(NamedTuple):
    model: Model  # on a minibatch
    sites: Sites | None = None  # if they are not its targets and noise
    pull: Any = 0.0  # the evidence's gradient in the entries of θ that the sites hide


class _Training(NamedTuple):
    model: Model
    nodes: list[Learnt]
    rows: np.ndarray
    batch: int
    device: str

    def optimiser(self, theta: np.ndarray, rate: float, rng: np.random.Generator) -> loop.Adam:
        start, rates = {"theta": theta}, {"theta": rate}
        for index, node in enumerate(self.nodes):
            start |= {f"{index}/{name}": value for name, value in (node.weights or {}).items()}
            rates |= {f"{index}/{name}": value for name, value in node.rates().items()}

        def surrogates() -> Iterator[_Surrogate]:
            while True:
                batch = self.model.take(
                    rng.choice(self.rows, min(self.batch, len(self.rows)), False)
                )
                if isinstance(batch, LatentModel):
                    yield from repeat(self._settled(batch, loop.arrays(adam.weights)), _SITE_STEPS)
                else:
                    yield _Surrogate(batch)

        stream = surrogates()
        adam = loop.Adam(
            lambda weights: self._loss(next(stream), weights), start, rates, self.device
        )
        return adam

    def hold(self, weights: Weights) -> Any:
        """Hand the nodes their weights, and return θ."""
        for index, node in enumerate(self.nodes):
            node.hold({name: weights[f"{index}/{name}"] for name in node.weights or {}})
        return weights["theta"]

    def _settled(self, batch: LatentModel, weights: Weights) -> _Surrogate:
        evaluation, space = batch.evaluate(self.hold(weights)), batch.space
        natural = evaluation.posterior.sites  # type: ignore[attr-defined]
        own = [latent.kernel is batch.kernel for latent in batch.latents]
        hidden = (np.arange(space.size) if space.free is None else space.free) >= batch.kernel.size
        pull = hidden * (evaluation.gradient() - evaluation.prior.gradient) if hidden.any() else 0.0
        return _Surrogate(batch, Sites(natural.values[own], 1.0 / natural.precision[own]), pull)

    def _loss(self, surrogate: _Surrogate, weights: Weights) -> Tensor:
        """Per row."""
        (batch, sites, pull), theta = surrogate, self.hold(weights)
        own, noise = batch.space.expand(theta).tensor_split([batch.kernel.size])
        values, variances = sites[:2] if sites else (batch.y, batch.likelihood.variances(noise)[0])
        sites = Sites(tensor(values, self.device), tensor(variances, self.device))
        prior = Dense().prepare(batch.kernel, batch.mean, own, tensor(batch.X, self.device))
        evidence = prior(sites)[0].log_evidence.sum() + (tensor(pull, self.device) * theta).sum()
        return -evidence / len(batch.y) - batch.space.log_prior(theta).value / len(self.rows)


def _as_written(model: Model, theta: np.ndarray, setup: Setup) -> Kernel:
    """The model's kernel at θ, without the factor that binding adds for categorical columns."""
    fitted: Any = model.kernel.with_values(model.space.to_user(theta))
    named = [any(isinstance(k, Categorical) for k in e.nodes()) for e in (fitted, setup.kernel)]
    return fitted.parts[0].kernel if named == [True, False] else fitted
