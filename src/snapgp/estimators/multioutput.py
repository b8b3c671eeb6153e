"""`MultiOutputGP`."""

import copy
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from snapgp import backend, means
from snapgp.estimators import files
from snapgp.estimators.fits import Fit
from snapgp.estimators.functions import hyperparameters_of
from snapgp.estimators.outputs import Stacking, at_outputs, fit_cells, with_outputs
from snapgp.estimators.predictor import Predictor
from snapgp.estimators.regression import Regression
from snapgp.gp import Mixture
from snapgp.inference.fitting import resolve
from snapgp.inference.methods import METHODS
from snapgp.inference.options import Options, generator
from snapgp.kernels import Kernel
from snapgp.kernels.base import check_count
from snapgp.likelihoods import OutputNoise
from snapgp.parameters import Prior
from snapgp.selection.outputs import Structure
from snapgp.storage.saving import Saveable
from snapgp.tables import Sample, Schema, checks, samples_of

_DRAWS_UP_TO = 200  # cells; beyond, draws take most of the time and predict no better
_SHARED = ("solver", "n_draws", "random_state", "priors", "device")


class MultiOutputGP(MultiOutputMixin, RegressorMixin, Predictor, Saveable, BaseEstimator):
    """Gaussian process regression of several outputs that inform each other.

    NaN in `y` marks a cell that was not measured. Each output has its own units, level and noise.
    Methods mean what they do on `GPRegressor`, but samples are joint over the outputs too.

    Parameters
    ----------
    kernel : a name or an expression on the inputs, or a list with one for each latent process
    structure : "lmc", the linear model of coregionalisation, in which each latent process has its
        own covariance between outputs; "icm", the intrinsic model, with one such process; or
        "slfm", the semiparametric latent factor model, with one loading for each output and process
    n_latent : how many latent processes; by default as many as the outputs need, up to 6
    rank : how many factors the outputs share in each process; by default all, or 2 above 5 outputs
    noise_variance : None to infer it, or a variance for all outputs or for each
    mean : "constant" or "zero"
    missing : "raise", or "drop" to leave out rows with missing inputs, and infinite cells
    inference : "auto" is "bayes" up to 200 cells and "map" beyond; or as for `GPRegressor`
    solver, n_draws, random_state, priors, device : as for `GPRegressor`

    Attributes
    ----------
    covariance_, correlation_ : a priori, between the outputs' functions at one input
    outputs_ : the outputs' names
    hyperparameters_, diagnostics_ : of the joint model
    """

    def __init__(
        self,
        kernel: str | Kernel | Sequence[str | Kernel] = "matern52",
        structure: str = "lmc",
        n_latent: int | None = None,
        rank: int | None = None,
        *,
        inference: str | os.PathLike[str] = "auto",
        solver: Any = "auto",
        noise_variance: float | Sequence[float] | None = None,
        n_draws: int = 16,
        random_state: Any = 0,
        mean: str = "constant",
        priors: Mapping[str, Prior] | None = None,
        missing: str = "raise",
        device: str = "cpu",
    ) -> None:
        self.kernel = kernel
        self.structure = structure
        self.n_latent = n_latent
        self.rank = rank
        self.inference = inference
        self.solver = solver
        self.noise_variance = noise_variance
        self.n_draws = n_draws
        self.random_state = random_state
        self.mean = mean
        self.priors = priors
        self.missing = missing
        self.device = device

    def fit(self, X: Any, y: Any, noise_variance: Any = None) -> Self:
        """`noise_variance` is the known noise of each row or cell."""
        schema, X = Schema.learn(X)
        samples = self._samples(schema, X, y, noise_variance)
        names = [str(name) for name in getattr(y, "columns", range(len(samples)))]
        if len(set(names)) < len(names):
            raise ValueError(f"y has more than one column named {max(names, key=names.count)!r}.")
        return self._fit(schema, names, samples)

    def update(self, X: Any, y: Any, noise_variance: Any = None) -> Self:
        """A new model on the old rows and these."""
        self._check_fitted()
        schema = self._schema.extended(X)
        more = self._samples(schema, schema.encode(X), self._aligned(y), noise_variance)
        self._check_outputs(len(more))
        samples = [old.sample.extended(new) for old, new in zip(self._fits, more, strict=True)]
        return copy.copy(self)._fit(schema, self.outputs_, samples)

    def sample_y(  # type: ignore[override]
        self,
        X: Any,
        n_samples: int = 1,
        random_state: Any = 0,
        include_noise: bool = True,
        noise_variance: Any = None,
    ) -> np.ndarray:
        """Samples (rows, outputs, samples), joint over the rows and the outputs."""
        rows, rng = self._encode(X), generator(random_state)
        cells = self._stacking.cells(rows.X)
        each = self._each(rows, include_noise, noise_variance, lambda _, noise, __: noise)
        noise = None if each[0] is None else (np.transpose(each) / self._stacking.scales**2).ravel()
        joint = Mixture([at_outputs(self._component, cells[:, -1].astype(int))])
        with backend.blas_threads(len(self._joint.sample.y)):
            samples = joint.sample(cells, check_count("n_samples", n_samples), rng, noise)
        return self._stacking.unstack(samples)

    def sample_functions(
        self, n_samples: int = 1, random_state: Any = 0
    ) -> Callable[[Any], np.ndarray]:
        """Posterior samples of the functions themselves, as one callable shaped like `sample_y`."""
        self._check_fitted()
        fitted, count = copy.copy(self), check_count("n_samples", n_samples)
        joint = self._joint.mixture.sample_functions(count, generator(random_state))
        stacking = self._stacking
        return lambda X: stacking.unstack(joint(stacking.cells(fitted._encode(X).X)))

    def log_predictive_density(  # type: ignore[override]
        self, X: Any, y: Any, include_noise: bool = True, noise_variance: Any = None
    ) -> np.ndarray:
        """One value for each cell, and NaN where `y` is."""
        n_rows = len(self._encode(X).X)
        Y = checks.read_targets(self._aligned(y), n_rows)
        filled = np.where(np.isnan(Y), 0.0, Y)
        densities = super().log_predictive_density(X, filled, include_noise, noise_variance)
        return np.where(np.isnan(Y).reshape(densities.shape), np.nan, densities)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² on the measured cells, averaged over the outputs that have any."""
        predictions = self.predict(X)
        Y = checks.read_targets(self._aligned(y), len(predictions))
        self._check_outputs(Y.shape[1])
        weights = np.ones(len(Y)) if sample_weight is None else np.asarray(sample_weight)
        columns = zip(Y.T, predictions.reshape(Y.shape).T, ~np.isnan(Y.T), strict=True)
        scores = [r2_score(t[k], p[k], sample_weight=weights[k]) for t, p, k in columns if k.any()]
        return float(np.mean(scores))

    # These need only a fit for each output. A cell that is left out leaves its row's others in.
    predict_gradients = Regression.predict_gradients
    loo = Regression.loo
    loo_cdf = Regression.loo_cdf

    @property
    def covariance_(self) -> np.ndarray:
        return self._covariances().mean(axis=0)

    @property
    def correlation_(self) -> np.ndarray:
        tables = self._covariances()
        std = np.sqrt(backend.diagonal(tables))
        return np.mean(tables / std[:, :, None] / std[:, None, :], axis=0)

    def _content(self) -> dict[str, Any]:
        self._check_fitted()
        return {
            "estimator": "MultiOutputGP",
            "parameters": self.get_params(deep=False),
            "schema": self._schema,
            "names": self.outputs_,
            "stacking": list(self._stacking),
            "samples": [fit.sample for fit in self._fits],
            "joint": files.describe(self._joint),
        }

    @classmethod
    def _restore(
        cls, parameters: Any, schema: Schema, names: Any, stacking: Any, samples: Any, joint: Any
    ) -> Self:
        joint = files.restore(with_outputs(schema, names), **joint)
        return cls(**parameters)._adopt(schema, names, Stacking(*stacking), samples, joint)

    @property
    def _component(self) -> Any:
        return self._joint.mixture.components[0]

    def _covariances(self) -> np.ndarray:
        """For each draw, averaged over a few training inputs."""
        self._check_fitted()
        setup, model, _, draws, *_ = self._component
        rows, scales = model.X[:: -(-len(model.X) // 32), :-1], self._stacking.scales
        cells = self._stacking.cells(rows).reshape(len(rows), len(scales), -1)
        theta = model.space.expand(draws)[:, None, : model.kernel.size]
        tables = model.kernel.matrix(theta, cells, cells.copy()).mean(axis=1)
        return tables * np.outer(scales, scales) * setup.scaling.y_variance

    def _aligned(self, y: Any) -> Any:
        """A frame with the outputs' names is matched by name."""
        given = {str(name): name for name in getattr(y, "columns", ())}
        return y[[given[n] for n in self.outputs_]] if set(given) == set(self.outputs_) else y

    def _samples(self, schema: Schema, X: np.ndarray, y: Any, noise: Any) -> list[Sample]:
        Y = checks.read_targets(y, len(X))
        if self.noise_variance is not None:
            if noise is not None:
                raise ValueError("noise_variance was given both to the model and to fit; keep one.")
            if np.shape(self.noise_variance) not in ((), Y.shape[1:]):
                raise ValueError(f"noise_variance needs one value or {Y.shape[1]}, one per output.")
            noise = np.broadcast_to(self.noise_variance, Y.shape)
        elif np.shape(noise) == Y.shape:
            noise = np.where(np.isnan(Y), 0.0, noise)
        absent = np.isnan(Y)
        samples = samples_of(schema, X, np.where(absent, 0.0, Y), noise, self.missing)
        kept = [s.take(~gaps[s.rows]) for s, gaps in zip(samples, absent.T, strict=True)]
        return [sample._replace(n_dropped=len(Y) - len(sample.y)) for sample in kept]

    def _fit(self, schema: Schema, names: list[str], samples: list[Sample]) -> Self:
        if self.mean not in ("constant", "zero"):
            raise ValueError(f"mean must be 'constant' or 'zero', not {self.mean!r}.")
        for name, sample in zip(names, samples, strict=True):
            if not len(sample.y):
                raise ValueError(f"Column {name} of y has only NaN.")
        stacking = Stacking.learn(samples, center=self.mean == "constant")
        cells, inference = stacking.stack(samples), self.inference
        if inference == "auto":
            inference = "bayes" if len(cells.y) <= _DRAWS_UP_TO else "map"
        if resolve(inference)[0] not in METHODS.keys() - {"fixed"}:
            raise ValueError(f"MultiOutputGP cannot use inference={inference!r}.")
        structure = Structure(self.structure, self.kernel, self.n_latent, self.rank)
        units, columns = stacking.scales**2, with_outputs(schema, names)
        with backend.blas_threads(0):
            kernel, noise = structure.started(samples, schema, self.mean, units)
        mean = means.Levels(len(names)) if self.mean == "constant" else means.Zero()
        shared = {name: getattr(self, name) for name in _SHARED}
        options = Options(kernel, inference, OutputNoise(units=units), mean=mean, **shared)
        options.check()
        joint = fit_cells(cells, columns, options, {"noise_variance": noise})
        return self._adopt(schema, names, stacking, samples, joint)

    def _adopt(
        self, schema: Schema, names: list[str], stacking: Stacking, samples: Any, joint: Fit
    ) -> Self:
        self._joint, self._stacking, self.outputs_ = joint, stacking, names
        self.hyperparameters_, self.diagnostics_ = hyperparameters_of([joint]), joint.diagnostics
        return self._hold(schema, stacking.split(joint, samples))
