"""Other libraries' fits, each set up as its documentation advises, on standardised data.

Each takes (X, y) and returns a function from new rows to the mean and std of an observation.
"""

import warnings

import numpy as np

warnings.simplefilter("ignore")


def sklearn_model(X, y):
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

    kernel = ConstantKernel() * Matern(np.ones(X.shape[1]), nu=2.5) + WhiteKernel(0.1, (1e-8, 10))
    return GaussianProcessRegressor(kernel).fit(X, y)


def sklearn(X, y):
    model = sklearn_model(X, y)
    return lambda Z: model.predict(Z, return_std=True)


def libkriging(X, y):
    import pylibkriging

    model = pylibkriging.Kriging(y, X, "matern5_2", "constant", False, "BFGS", "LL", {}, "nugget")
    return lambda Z: tuple(np.ravel(part) for part in model.predict(Z, True, False, False)[:2])


def optuna(X, y):
    import torch
    from optuna._gp import gp, prior

    categorical = np.zeros(X.shape[1], dtype=bool)
    model = gp.fit_kernel_params(
        X, y, categorical, prior.default_log_prior, prior.DEFAULT_MINIMUM_NOISE_VAR, False
    )

    def predict(Z):
        mean, variance = model.posterior(torch.from_numpy(Z))
        return mean.detach().numpy(), (variance + model.noise_var).sqrt().detach().numpy()

    return predict


def gpy(X, y):
    import GPy

    model = GPy.models.GPRegression(X, y[:, None], GPy.kern.Matern52(X.shape[1], ARD=True))
    model.optimize()

    def predict(Z):
        mean, variance = model.predict(Z)
        return mean[:, 0], np.sqrt(variance[:, 0])

    return predict


def egobox(X, y):
    import egobox as egx

    model = egx.Gpx.builder(corr_spec=egx.CorrelationSpec.MATERN52, seed=0).fit(X, y)
    return lambda Z: (np.ravel(model.predict(Z)), np.sqrt(np.ravel(model.predict_var(Z))))


def botorch(X, y):
    import torch
    from botorch.fit import fit_gpytorch_mll
    from botorch.models import SingleTaskGP
    from gpytorch.mlls import ExactMarginalLogLikelihood

    model = SingleTaskGP(torch.from_numpy(X), torch.from_numpy(y[:, None]))
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return lambda Z: moments(model, Z, "")


def botorch_nuts(X, y):
    import torch
    from botorch.fit import fit_fully_bayesian_model_nuts
    from botorch.models.fully_bayesian import FullyBayesianSingleTaskGP

    model = FullyBayesianSingleTaskGP(torch.from_numpy(X), torch.from_numpy(y[:, None]))
    fit_fully_bayesian_model_nuts(model, disable_progbar=True)
    return lambda Z: moments(model, Z, "mixture_")


def moments(model, Z, prefix):
    import torch

    with torch.no_grad():
        posterior = model.posterior(torch.from_numpy(Z), observation_noise=True)
        mean, variance = (getattr(posterior, prefix + name) for name in ("mean", "variance"))
    return mean.numpy().ravel(), variance.sqrt().numpy().ravel()


POINT_ESTIMATES = {
    "pylibkriging": libkriging,
    "Optuna": optuna,
    "GPy": gpy,
    "scikit-learn": sklearn,
    "egobox": egobox,
    "BoTorch": botorch,
}
