"""A fully Bayesian BoTorch model that is fitted when it is built."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from snapgp import backend
from snapgp.estimators.fits import fit_table
from snapgp.inference.options import Options
from snapgp.likelihoods import Gaussian
from snapgp.solvers import Dense
from snapgp.tables import Sample

backend.require("botorch", "botorch")

import torch  # noqa: E402
from botorch.models.model import Model  # noqa: E402
from botorch.posteriors.fully_bayesian import GaussianMixturePosterior  # noqa: E402
from gpytorch.distributions import MultivariateNormal  # noqa: E402
from linear_operator import to_linear_operator  # noqa: E402


class SnapGP(Model):
    """One output, in the data's own units: it needs no transforms and no `fit_gpytorch_mll`.

    `options` are those of `GPRegressor`. The posterior has the draws on axis -3, like BoTorch's own
    fully Bayesian models. For several outputs, put one `SnapGP` for each in a `ModelList`.
    """

    _is_ensemble = True
    _is_fully_bayesian = True

    def __init__(
        self,
        train_X: torch.Tensor,
        train_Y: torch.Tensor,
        train_Yvar: torch.Tensor | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        if options.get("kernel") == "auto" or callable(options.get("mean")):
            raise ValueError(
                "SnapGP needs one kernel and a built-in mean, so that draws weigh the same."
            )
        chosen = Options(**options)
        exact = chosen.solver in ("auto", "dense", Dense()) and chosen.device == "cpu"
        if not exact or type(chosen.observation_model()) is not Gaussian:
            raise ValueError(
                "SnapGP needs Gaussian noise, no monotonic= and the dense solver. "
                "It predicts on the device of train_X."
            )
        chosen = chosen._replace(solver="dense")
        schema, (fit,) = fit_table(*_rows(train_X, train_Y), chosen, _flat(train_Yvar))
        (self._component,) = fit.mixture.components
        self._columns, self._device = schema.columns, train_X.device
        self._condition(fit.sample.distinct(fit.copies))

    @property
    def num_outputs(self) -> int:
        return 1

    @property
    def batch_shape(self) -> torch.Size:
        return torch.Size([len(self._component.draws)])

    def posterior(
        self,
        X: torch.Tensor,
        output_indices: list[int] | None = None,
        observation_noise: bool | torch.Tensor = False,
        posterior_transform: Any = None,
    ) -> Any:
        scaling = self._component.setup.scaling
        rows = X.to(self._device, torch.float64).unsqueeze(-3)
        offset, scale = (backend.constant(part, rows) for part in scaling[:2])
        mean, covariance = self._posterior.joint((rows - offset) / scale)
        noise = (
            backend.constant(self._component.noise(None), rows)
            if observation_noise is True
            else 0.0
        )
        if isinstance(observation_noise, torch.Tensor):
            noise = observation_noise.to(rows).mT / scaling.y_variance
        covariance = scaling.y_variance * backend.add_diagonal(covariance, noise + backend.FLOOR)
        normal = MultivariateNormal(
            scaling.outputs(mean).to(X), to_linear_operator(covariance.to(X))
        )
        posterior = GaussianMixturePosterior(normal)
        return posterior_transform(posterior=posterior, X=X) if posterior_transform else posterior

    def condition_on_observations(
        self, X: torch.Tensor, Y: torch.Tensor, noise: torch.Tensor | None = None, **_: Any
    ) -> "SnapGP":
        """A new model with these rows too, and the same hyperparameter draws."""
        conditioned = copy.copy(self)
        conditioned._condition(
            self._sample.extended(Sample(*_rows(X, Y), _flat(noise), np.arange(len(X))))
        )
        return conditioned

    def _condition(self, sample: Sample) -> None:
        like = torch.zeros((), dtype=torch.float64, device=self._device)
        model = self._component.setup.model(sample, self._columns)
        model = replace(
            model, kernel=self._component.model.kernel, space=self._component.model.space
        )
        variance = model.likelihood.variance
        likelihood = Gaussian(None if variance is None else backend.constant(variance, like))
        X, y, draws = (
            backend.constant(part, like) for part in (model.X, model.y, self._component.draws)
        )
        self._sample = sample
        self._posterior = replace(model, X=X, y=y, likelihood=likelihood).evaluate(draws).posterior


def _rows(X: torch.Tensor, Y: torch.Tensor) -> tuple[np.ndarray, Any]:
    if X.ndim != 2 or Y.shape not in ((len(X), 1), (len(X),)):
        raise ValueError(
            f"SnapGP takes X as (rows, columns) and Y as (rows, 1), without batches, not "
            f"{tuple(X.shape)} and {tuple(Y.shape)}."
        )
    return X.detach().double().cpu().numpy(), _flat(Y)


def _flat(values: torch.Tensor | None) -> np.ndarray | None:
    return None if values is None else values.detach().double().cpu().numpy().ravel()
