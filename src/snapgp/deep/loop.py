"""The one fitting loop, and the two optimisers that it drives.

Weights come and go as NumPy arrays. Losses see them as tensors of doubles, and draw any random
numbers from their own NumPy generator, so no global state of PyTorch is read or changed.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
import torch

from snapgp import backend
from snapgp.backend import Array
from snapgp.inference.diagnostics import Diagnostics

Weights: TypeAlias = dict[str, Array]
Loss: TypeAlias = Callable[[Weights], torch.Tensor]

_WARM_UP = 20  # steps
_OUT_OF_BOUNDS = 1e12  # the loss of a trial step that could not be computed


class Optimiser(Protocol):
    weights: Weights

    def run(self, paces: list[float]) -> float:
        """Take a step for each share of the full rate, and return the loss."""


class Schedule(NamedTuple):
    """Steps come in rounds. `patience` rounds without a gain of `tolerance` stop them early."""

    max_steps: int
    round_steps: int
    tolerance: float
    patience: int = 1
    cooling: float = 0.0  # the share of the steps over which the rate finally falls to zero


class Outcome(NamedTuple):
    weights: Weights
    trace: list[float]  # the loss or the score after each round
    converged: bool

    def diagnostics(self, inference: str) -> Diagnostics:
        return Diagnostics(inference, "inducing", self.converged, trace=[-x for x in self.trace])


@torch.enable_grad()
def minimise(
    task: str,
    optimiser: Optimiser,
    schedule: Schedule,
    score: Callable[[Weights], float] | None = None,
) -> Outcome:
    """With a `score` on held-out rows, the weights that had the lowest are kept, not the last."""
    end, round_steps, tolerance, patience, cooling = schedule
    kept = arrays(optimiser.weights)
    trace, step, converged = [score(kept)] if score else [], 0, False
    with backend.progress(task) as report, backend.blas_threads(0):
        while step < end:
            steps = range(step, step := min(step + round_steps, end))
            paces = [min(1, (s + 1) / _WARM_UP, (end - s) / max(1, cooling * end)) for s in steps]
            loss, weights = optimiser.run(paces), arrays(optimiser.weights)
            trace.append(score(weights) if score else loss)
            if not score or trace[-1] == min(trace):
                kept = weights
            earlier = min(trace[:-patience], default=math.inf)
            if not converged and min(trace[-patience:]) > earlier - tolerance:
                end, converged = min(end, round(step / (1 - cooling))), True
            report(f"step {step:,} of at most {end:,}, loss {trace[-1]:.4g}")
    return Outcome(kept, trace, converged)


class Adam:
    """For losses on minibatches. Only the weights that have a rate are trained.

    `after(pace)` runs after each step, while the gradients are still there.
    """

    def __init__(
        self,
        loss: Loss,
        start: Weights,
        rates: Mapping[str, float],
        device: str,
        after: Callable[[float], None] = lambda pace: None,
    ) -> None:
        self.loss, self.weights, self.after = loss, tensors(start, device), after
        groups = [
            {"params": [self.weights[name].requires_grad_()], "rate": rate}
            for name, rate in rates.items()
        ]
        self.adam = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)

    def run(self, paces: list[float]) -> float:
        total = 0.0
        for pace in paces:
            for group in self.adam.param_groups:
                group["lr"] = pace * group["rate"]
            self.adam.zero_grad()
            loss = self.loss(self.weights)
            loss.backward()
            self.adam.step()
            with torch.no_grad():
                self.after(pace)
            total += loss.item()
        return total / len(paces)


class QuasiNewton:
    """L-BFGS, for losses on all rows. Each round measures its steps in fresh `units(weights)`."""

    def __init__(
        self, loss: Loss, start: Weights, units: Callable[[Weights], Weights], device: str
    ) -> None:
        self.loss, self.weights, self.units = loss, tensors(start, device), units

    def run(self, paces: list[float]) -> float:
        origin, units, best = self.weights, self.units(self.weights), math.inf
        moves = {name: torch.zeros_like(origin[name], requires_grad=True) for name in units}

        def trial() -> float:
            nonlocal best
            lbfgs.zero_grad()
            weights = origin | {name: origin[name] + units[name] * moves[name] for name in units}
            try:
                loss = self.loss(weights)
            except np.linalg.LinAlgError:
                return _OUT_OF_BOUNDS
            if not abs(loss) < _OUT_OF_BOUNDS:
                return _OUT_OF_BOUNDS
            loss.backward()
            if loss < best:
                best, self.weights = loss.item(), {n: w.detach() for n, w in weights.items()}
            return loss.item()

        options: Any = {"history_size": 20, "line_search_fn": "strong_wolfe"}
        lbfgs = torch.optim.LBFGS(list(moves.values()), max_iter=len(paces), **options)
        lbfgs.step(trial)
        return best


def tensor(values: Array, device: str) -> torch.Tensor:
    own = values if torch.is_tensor(values) else torch.from_numpy(np.array(values, order="C"))
    return own.to(device)


def tensors(weights: Weights, device: str) -> Weights:
    return {name: tensor(values, device) for name, values in weights.items()}


def array(values: torch.Tensor) -> np.ndarray:
    return values.detach().cpu().numpy().copy()


def arrays(weights: Weights) -> Weights:
    return {name: array(values) for name, values in weights.items()}
