"""Finding the latents of the training rows, by raising the collapsed bound."""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.cluster.vq import kmeans
from sklearn.cluster import kmeans_plusplus
from sklearn.impute import KNNImputer
from torch import Tensor

from snapgp.deep import loop
from snapgp.deep.latent import dynamics
from snapgp.deep.latent.constraint import Encoder
from snapgp.deep.latent.dynamics import Dynamics
from snapgp.deep.latent.model import Latents, Model
from snapgp.deep.latent.views import Collapsed
from snapgp.deep.loop import Weights, array
from snapgp.inference.diagnostics import Diagnostics
from snapgp.kernels.binding import as_kernel
from snapgp.parameters import Parameter, Space

# A start with little noise and sharp latents keeps dimensions alive until the data have spoken.
_FIRST_NOISE = 0.01
_FIRST_VARIANCE = 0.03
_TOLERANCE = 0.02  # nats per observed cell, over two rounds
_ROUND = 50  # steps


class _State(NamedTuple):
    mean: Tensor
    variance: Tensor | None
    scale: Tensor
    penalty: Tensor  # what the prior of the latents costs
    dynamics: Dynamics | None = None


class Fitting:
    def __init__(self, model: Model, time_kernel: str, max_steps: int, device: str) -> None:
        self.model, self.max_steps, self.device = model, max_steps, device
        self.time_kernel, self.seen = as_kernel(time_kernel), model.observed(model.Y, device)
        self.space = Space([*model.kernel.parameters, Parameter("noise", center=-2.0, spread=2.0)])

    def run(
        self,
        width: int,
        n_inducing: int,
        back_constrained: bool,
        times: np.ndarray | None,
        rng: np.random.Generator,
    ) -> tuple[Latents, Diagnostics]:
        Y, mean = self.model.Y, _principal_components(self.model.Y, width, rng)
        scale = np.sqrt((mean**2).mean(axis=0))
        theta = np.r_[np.zeros(self.model.kernel.size), 0.5 * math.log(_FIRST_NOISE)]
        seeds, _ = kmeans_plusplus(mean, n_inducing, random_state=rng.integers(2**31))
        points, _ = kmeans(mean, seeds)
        start = {
            "mean": mean,
            "scale": scale,
            "points": points + 0.01 * scale * rng.standard_normal(points.shape),
            "theta": np.tile(theta, (len(self.seen), 1)),
        }
        if self.model.inference == "bayes":
            start["log_variance"] = np.log(_FIRST_VARIANCE * scale**2) + 0.0 * mean
        encoder = Encoder.spanning(Y, rng) if back_constrained else None
        if encoder:
            start["basis"] = encoder(Y)
            start["mean"] = start["basis"].T @ mean
        if times is not None:
            start["times"] = times
            start["log_timescale"] = dynamics.first_timescale(self.time_kernel, times, mean[:, 0])

        outcome = self._climb(start, self.max_steps)
        # A curved line can settle as a plane, and no small step leads from there to the line.
        for n_kept in range(self._n_used(outcome.weights) - 1, 0, -1):
            rival = self._climb(_keeping(start, n_kept), min(self.max_steps, _ROUND))
            if rival.trace[-1] >= outcome.trace[-1]:
                break
            outcome = self._climb(rival.weights, self.max_steps)
        return self._fitted(outcome, encoder)

    def _climb(self, start: Weights, max_steps: int) -> loop.Outcome:
        tolerance = _TOLERANCE * np.isfinite(self.model.Y).sum()
        optimiser = loop.QuasiNewton(self._loss, start, self._units, self.device)
        return loop.minimise("GPLVM", optimiser, loop.Schedule(max_steps, _ROUND, tolerance, 2))

    def _state(self, w: Weights) -> _State:
        mean, scale = w["basis"] @ w["mean"] if "basis" in w else w["mean"], w["scale"]
        variance = w["log_variance"].exp() if "log_variance" in w else None
        if "times" not in w:
            if (
                variance is not None
            ):  # the best scales have a closed form, so relevance moves freely
                scale = (mean**2 + variance).mean(0).sqrt()
            return _State(mean, variance, scale, self.model.penalty(mean, variance, scale))
        sites = dynamics.KNOWN + 0.0 * mean if variance is None else variance / scale**2
        paths = Dynamics(
            self.time_kernel, w["log_timescale"], w["times"], (mean / scale).T, sites.T
        )
        if variance is None:
            return _State(mean, None, scale, -paths.posterior().log_evidence.sum(), paths)
        mean, variance, divergence = paths.smoothed()
        return _State(scale * mean.T, scale**2 * variance.T, scale, divergence, paths)

    def _bound(self, w: Weights) -> tuple[Tensor, _State, list[Collapsed]]:
        state, pairs = self._state(w), zip(w["theta"], self.seen, strict=True)
        views = [Collapsed.of(self.model.kernel, t, w["points"], s, *state[:2]) for t, s in pairs]
        return sum((view.bound() for view in views), -state.penalty), state, views

    def _loss(self, w: Weights) -> Tensor:
        prior = (
            0.0 if self.model.inference == "ml" else self.space.log_prior(w["theta"]).value.sum()
        )
        return -self._bound(w)[0] - prior

    def _units(self, w: Weights) -> Weights:
        """Roughly each weight's posterior standard deviation, which evens out the curvature."""
        state, typical = self._state(w), 3.0 / math.sqrt(len(self.model.Y))
        theta = torch.full_like(w["theta"][0], typical)
        theta[-1] *= 0.2
        if self.model.inference == "map":  # or latents and length-scales would shrink together
            theta[: len(state.scale)] = 0.0
        units = {"theta": theta, "points": 0.1 * state.scale, "log_timescale": typical}
        if state.variance is None:
            spread = self.model.spread(w["theta"], self.seen, state.scale)
        else:
            spread, units["log_variance"] = (0.5 * w["log_variance"]).exp(), 1.4
        units["mean"] = 2.0 * (spread.median(0).values if "basis" in w else spread)
        return {name: unit for name, unit in units.items() if name in w}

    def _n_used(self, weights: Weights) -> int:
        """How many dimensions the data have narrowed, if the latents have a posterior."""
        _, variance, scale, *_ = self._state(loop.tensors(weights, self.device))
        return 0 if variance is None else int((variance.median(0).values < 0.5 * scale**2).sum())

    def _fitted(
        self, outcome: loop.Outcome, encoder: Encoder | None
    ) -> tuple[Latents, Diagnostics]:
        bound, state, views = self._bound(loop.tensors(outcome.weights, self.device))
        paths, diagnostics = state.dynamics, outcome.diagnostics(self.model.inference)
        diagnostics.log_evidence = float(bound)
        return Latents(
            array(state.mean),
            None if state.variance is None else array(state.variance),
            array(state.scale),
            [view.decoder() for view in views],
            encoder and encoder._replace(weights=encoder.weights @ outcome.weights["mean"]),
            paths and Dynamics(paths.kernel, *map(array, paths[1:])),
        ), diagnostics


def _keeping(start: Weights, n_kept: int) -> Weights:
    """With all but the first dimensions turned off: at their prior, and unseen by the kernels."""
    kept = np.arange(len(start["scale"])) < n_kept
    shrink = np.where(kept, 1.0, 1e-4)
    return start | {
        "mean": start["mean"] * kept,
        "log_variance": np.where(kept, start["log_variance"], 2 * np.log(shrink * start["scale"])),
        "points": start["points"] * shrink,
        "scale": start["scale"] * shrink,
    }


def _principal_components(Y: np.ndarray, width: int, rng: np.random.Generator) -> np.ndarray:
    """Scores, of which the first has unit variance. Those that `Y` lacks are faint noise."""
    Y = KNNImputer().fit_transform(Y)
    scores, sizes, _ = np.linalg.svd(Y - Y.mean(axis=0), full_matrices=False)
    rank = min(width, int((sizes > 1e-3 * sizes[0]).sum()))
    latents = 1e-3 * rng.standard_normal((len(Y), width))
    latents[:, :rank] = scores[:, :rank] * sizes[:rank] / sizes[0] * math.sqrt(len(Y))
    return latents
