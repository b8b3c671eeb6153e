"""`GPRegressionNetwork`."""

import math
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import MultiOutputMixin, RegressorMixin
from torch import Tensor

from snapgp import backend
from snapgp.deep.estimator import Saved, check_choice, check_counts
from snapgp.deep.inputs import Reader, inducing_points, shallow_theta, units_of
from snapgp.deep.layers import Learner
from snapgp.deep.loop import Weights, tensor
from snapgp.deep.trained import Trained
from snapgp.deep.variational import Batch, train
from snapgp.estimators.predictor import Predictor, stacked
from snapgp.inference.options import generator
from snapgp.kernels.base import check_count
from snapgp.kernels.binding import NAMED
from snapgp.tables import Schema, checks

_MIXING_SD = 0.2  # around its constant part, at the start


class GPRegressionNetwork(MultiOutputMixin, RegressorMixin, Predictor, Saved):
    """Outputs y(x) = W(x) f(x) + noise, where the nodes f and the mixing W are all GPs.

    So the outputs' amplitudes and correlations change with x. `y` may hold NaN where an output was
    not observed. The methods and units are those of `GPRegressor` with several outputs.

    Parameters
    ----------
    n_nodes : how many functions the outputs share; by default one for each output, up to 4
    kernel : of the nodes and of the mixing: "matern52", "matern32", "matern12" or "se"
    n_inducing, n_draws, batch_size, max_steps, random_state, device : as in `DeepGPRegressor`

    Attributes
    ----------
    noise_variance_ : of each output
    diagnostics_ : `converged`, and as `trace` the bound after every 100 steps
    """

    _saved_as = "GPRegressionNetwork"

    def __init__(
        self,
        n_nodes: int | None = None,
        kernel: str = "matern52",
        *,
        n_inducing: int = 128,
        n_draws: int = 64,
        batch_size: int = 512,
        max_steps: int = 2000,
        random_state: Any = 0,
        device: str = "cpu",
    ) -> None:
        self.n_nodes = n_nodes
        self.kernel = kernel
        self.n_inducing = n_inducing
        self.n_draws = n_draws
        self.batch_size = batch_size
        self.max_steps = max_steps
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: Any) -> Self:
        check_choice(self, kernel=NAMED)
        check_counts(self, "n_nodes", "n_inducing", "n_draws", "batch_size", "max_steps")
        schema, X = Schema.learn(X)
        checks.check_inputs(schema, X)
        Y = checks.read_targets(y, len(X))
        seen = ~np.isnan(Y)
        checks.check_targets(np.where(seen, Y, 0.0))
        if not seen.any(axis=0).all():
            raise ValueError(f"Column {seen.any(axis=0).argmin()} of y holds nothing but NaN.")
        rng, device = generator(self.random_state), backend.torch_device(self.device)
        reader, units = Reader.learn(X, schema.columns), units_of(Y)
        X, Y = reader(X), (Y - units[0]) / units[1]
        start, learners = self._start(X, Y, device, rng)
        inputs, targets, masks = (
            tensor(part, device) for part in (X, np.nan_to_num(Y), 1.0 * seen)
        )
        forward = partial(_forward, learners, inputs, targets, masks)
        layers, noise, linear, diagnostics = train(self, forward, learners, start, len(X), rng)
        normals = [layer.normals(self.n_draws, rng) for layer in layers[1:]]
        return self._adopt(
            schema, Trained(reader, units, layers, normals, noise, linear, diagnostics)
        )

    def predict_correlation(self, X: Any) -> np.ndarray:
        """How the outputs' functions vary together at each row, as (rows, outputs, outputs).

        This is W Wᵀ scaled to a unit diagonal, at the posterior mean of W.
        """
        X = self._encode(X).X
        X = self._model.reader(X)
        W = np.stack([m.features(X) @ m.means.T for m in self._model.layers[1:]], axis=1)
        W += self._model.linear
        W /= np.linalg.norm(W, axis=-1, keepdims=True) + np.finfo(float).tiny
        return backend.with_diagonal(W @ W.mT, 1.0)

    def sample_y(  # type: ignore[override]
        self, X: Any, n_samples: int = 1, random_state: Any = 0, include_noise: bool = True
    ) -> np.ndarray:
        """Samples that are joint over rows and outputs, as (rows, outputs, samples)."""
        X, rng, model = self._encode(X).X, generator(random_state), self._model
        (nodes, *mixers), shape = model.layers, (len(X), check_count("n_samples", n_samples))
        size = len(X) * (len(X) + n_samples * len(nodes.means))
        backend.check_memory(size, f"Sampling {len(X):,} rows", "Ask for fewer.", copies=6)
        X, f = model.reader(X), []
        for only in np.eye(len(nodes.means)):
            mean, covariance = nodes.joint(X, np.tile(only, (len(X), 1)))
            factor, _ = backend.cholesky(backend.add_diagonal(covariance, backend.FLOOR).copy)
            f.append(mean[:, None] + factor @ rng.standard_normal(shape))
        draws, chosen = np.unique_inverse(rng.integers(len(model.normals[0]), size=n_samples))
        outputs = []
        for p, mixer in enumerate(mixers):
            W = np.array([mixer.drawn(X, own) + model.linear[p] for own in model.normals[p][draws]])
            errors = include_noise * math.sqrt(model.noise[p]) * rng.standard_normal(shape)
            outputs.append(
                model.units[0, p] + model.units[1, p] * ((W[chosen].T * f).sum(axis=0) + errors)
            )
        return stacked(outputs, axis=1)

    def _start(
        self, X: np.ndarray, Y: np.ndarray, device: str, rng: np.random.Generator
    ) -> tuple[Weights, list[Learner]]:
        """The nodes start as the outputs' principal components, under a constant mixing."""
        kernel, width = NAMED[self.kernel](), self.n_nodes or min(Y.shape[1], 4)
        shallow = np.array([shallow_theta(self.kernel, X, y, rng) for y in Y.T])
        lengthscales = shallow[:, :-2].min(axis=0)
        points = inducing_points(kernel, np.r_[lengthscales, 0.0], X, self.n_inducing)
        scores, sizes, axes = np.linalg.svd(np.nan_to_num(Y), full_matrices=False)
        keep = np.eye(len(sizes), width) + 0.01 * rng.standard_normal((len(sizes), width))
        f, W = math.sqrt(len(Y)) * scores @ keep, axes.T * sizes / math.sqrt(len(Y)) @ keep
        start, slow = {"noise": shallow[:, -1], "linear": W}, np.maximum(lengthscales + 1.0, -1.0)
        for index in range(1 + len(W)):
            theta = np.r_[slow, math.log(_MIXING_SD)] if index else np.r_[lengthscales, 0.0]
            start |= {f"{index}.theta": theta, f"{index}.points": points}
        learners = [Learner(str(i), kernel, width, len(points), device) for i in range(1 + len(W))]
        learners[0].start_at(start, X, f, 0.1, rng)
        return start, learners

    def _adopt(self, schema: Schema, model: Trained) -> Self:
        self._state, self._model, fits = [schema, model], model, []
        for p, normals in enumerate(model.normals):
            draws = [partial(_mixing, model, p, own) for own in normals]
            fits.append(model.as_fit(p, model.layers[0], draws))
        self.noise_variance_, self.diagnostics_ = model.noise_variances(), model.diagnostics
        return self._hold(schema, fits)


def _forward(
    learners: list[Learner],
    X: Tensor,
    Y: Tensor,
    seen: Tensor,
    weights: Weights,
    rows: np.ndarray,
    noise: Tensor,
) -> Batch:
    """W and f are independent under the approximation, so the expectations need no draws."""
    (f, f_variance), *pairs = (learner(weights, X[rows]) for learner in learners)
    W, W_variance = map(torch.stack, zip(*pairs, strict=True))
    W = W + weights["linear"][:, None]
    W_square, f_square = W**2 + W_variance, f**2 + f_variance
    precisions = (seen[rows] / noise).T[..., None]
    learners[0].precisions = (precisions * W_square).sum(0)
    for mixer, own in zip(learners[1:], precisions, strict=True):
        mixer.precisions = own * f_square
    variance = (W_square * f_square - (W * f) ** 2).sum(-1).T
    return Batch((Y[rows] - (W * f).sum(-1).T) ** 2 + variance, seen[rows])


def _mixing(
    model: Trained, output: int, normals: np.ndarray, X: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    X = model.reader(X)
    return X, model.linear[output] + model.layers[1 + output].drawn(X, normals)
