"""GPyTorch's SGPR and SVGP: ARD Matérn 5/2, a constant mean and learnt inducing points."""

import time
import warnings

import gpytorch
import numpy as np
import torch
from common import gaussian_nlpd, rmse
from sklearn.metrics import log_loss

BATCH_SIZE = 1024


def _kernel(width):
    kernel = gpytorch.kernels.MaternKernel(2.5, ard_num_dims=width)
    kernel.lengthscale = width**0.5
    return gpytorch.kernels.ScaleKernel(kernel)


class _Prior:
    def forward(self, X):
        return gpytorch.distributions.MultivariateNormal(self.level(X), self.kernel(X))


class SGPR(_Prior, gpytorch.models.ExactGP):
    def __init__(self, X, y, Z, likelihood):
        super().__init__(X, y, likelihood)
        self.level = gpytorch.means.ConstantMean()
        self.kernel = gpytorch.kernels.InducingPointKernel(_kernel(X.shape[1]), Z, likelihood)

    def steps(self, X, y):
        bound = gpytorch.mlls.ExactMarginalLogLikelihood(self.likelihood, self)
        adam = torch.optim.Adam(self.parameters(), lr=0.1)
        while True:
            adam.zero_grad()
            (-bound(self(X), y)).backward()
            adam.step()
            yield


class SVGP(_Prior, gpytorch.models.ApproximateGP):
    """Whitened, with natural gradients, as GPyTorch advises for quick convergence."""

    def __init__(self, X, y, Z, likelihood):
        q = gpytorch.variational.NaturalVariationalDistribution(len(Z))
        super().__init__(gpytorch.variational.VariationalStrategy(self, Z, q))
        self.level, self.kernel = gpytorch.means.ConstantMean(), _kernel(X.shape[1])
        self.likelihood = likelihood

    def steps(self, X, y):
        bound = gpytorch.mlls.VariationalELBO(self.likelihood, self, len(y))
        natural = gpytorch.optim.NGD(self.variational_parameters(), len(y), lr=0.1)
        adam = torch.optim.Adam(self.hyperparameters(), lr=0.03)
        while True:
            for rows in torch.randperm(len(y)).split(BATCH_SIZE):
                self.zero_grad()
                (-bound(self(X[rows]), y[rows])).backward()
                natural.step()
                adam.step()
                yield


def curve(kind, data, n_points, seconds=np.inf, epochs=np.inf, dtype=torch.float32):
    """(CPU seconds, NLPD, RMSE) along one run. Each time counts one prediction, its own."""
    torch.manual_seed(0)
    warnings.simplefilter("ignore")
    keep = np.ptp(data.X, axis=0) > 0
    centre, scale = data.X.mean(axis=0)[keep], data.X.std(axis=0)[keep]
    X, X_test = (torch.tensor((A[:, keep] - centre) / scale).to(dtype) for A in data[::2])
    if labels := data.y.dtype == bool:
        y, likelihood = torch.tensor(data.y).to(dtype), gpytorch.likelihoods.BernoulliLikelihood()
    else:
        y = torch.tensor((data.y - data.y.mean()) / data.y.std()).to(dtype)
        floor = gpytorch.constraints.GreaterThan(1e-4 if dtype == torch.float32 else 1e-7)
        likelihood = gpytorch.likelihoods.GaussianLikelihood(noise_constraint=floor)
        likelihood.noise = 0.1
    model = kind(X, y, X[torch.randperm(len(X))[:n_points]], likelihood).to(dtype)
    steps, left = model.steps(X, y), epochs * -(-len(y) // BATCH_SIZE)
    spent, points = 0.0, []
    while spent < seconds and left:
        model.train()
        start, pause = time.process_time(), min(max(1.25 * spent, 1.0), seconds) - spent
        while left and (time.process_time() - start < pause or epochs < np.inf):
            next(steps)
            left -= 1
        before, spent = spent, spent + time.process_time() - start
        model.eval()
        with torch.no_grad():
            parts = [likelihood(model(rows)) for rows in X_test.split(2 * BATCH_SIZE)]
            mean, std = (np.hstack([getattr(p, n) for p in parts]) for n in ("mean", "stddev"))
        elapsed = before + time.process_time() - start
        if labels:
            points.append((elapsed, log_loss(data.y_test, mean), rmse(mean, data.y_test)))
        else:
            mean, std = data.y.mean() + data.y.std() * mean, data.y.std() * std
            points.append((elapsed, gaussian_nlpd(mean, std, data.y_test), rmse(mean, data.y_test)))
    return points
