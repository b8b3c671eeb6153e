"""Classification beside its peers; counts, varying noise and outliers."""

import json
import warnings

import numpy as np
import pandas as pd
from common import cpu_timed, parse, parser, read, show, split, standardised
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

from snapgp import GPClassifier, GPRegressor, kernels, priors

CLASSES = {"banana": 320, "pima": 614, "oil_flow": 800}  # 80% of the rows


def ours(X, y, X_test, **options):
    return GPClassifier(**options).fit(X, y).predict_proba(X_test)


def scikit_learn(X, y, X_test):
    from sklearn.gaussian_process import GaussianProcessClassifier
    from sklearn.gaussian_process.kernels import RBF, ConstantKernel

    kernel = ConstantKernel() * RBF(np.ones(X.shape[1]))
    return GaussianProcessClassifier(kernel).fit(X, y).predict_proba(X_test)


def gpy(X, y, X_test):
    """EP, and one class against the rest if there are more than two."""
    import GPy

    def one(positive):
        kernel = GPy.kern.Matern52(X.shape[1], ARD=True)
        model = GPy.models.GPClassification(X, 1.0 * positive[:, None], kernel)
        model.optimize()
        return model.predict(X_test)[0][:, 0]

    if y.max() == 1:
        return np.c_[1 - (p := one(y == 1)), p]
    shares = np.column_stack([one(y == label) for label in np.unique(y)])
    return shares / shares.sum(axis=1, keepdims=True)


def gpytorch_dirichlet(X, y, X_test):
    """Its quickest classifier, as its tutorial fits it: 50 Adam steps."""
    import gpytorch
    import torch

    X, X_test = torch.tensor(X), torch.tensor(X_test)
    likelihood = gpytorch.likelihoods.DirichletClassificationLikelihood(
        torch.tensor(y).long(), learn_additional_noise=True, dtype=torch.float64
    )
    batch = torch.Size([likelihood.num_classes])

    class Model(gpytorch.models.ExactGP):
        def __init__(self):
            super().__init__(X, likelihood.transformed_targets, likelihood)
            base = gpytorch.kernels.RBFKernel(ard_num_dims=X.shape[1], batch_shape=batch)
            self.mean = gpytorch.means.ConstantMean(batch_shape=batch)
            self.kernel = gpytorch.kernels.ScaleKernel(base, batch_shape=batch)

        def forward(self, x):
            return gpytorch.distributions.MultivariateNormal(self.mean(x), self.kernel(x))

    model = Model().double()
    evidence = gpytorch.mlls.ExactMarginalLogLikelihood(likelihood, model)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
    for _ in range(50):
        optimiser.zero_grad()
        (-evidence(model(X), likelihood.transformed_targets).sum()).backward()
        optimiser.step()
    with torch.no_grad():
        latent = model.eval()(X_test)
        torch.manual_seed(0)
        draws = latent.mean + latent.stddev * torch.randn(512, *latent.mean.shape)
        return draws.softmax(dim=1).mean(dim=0).T.numpy()


METHODS = {
    "snapgp": ours,
    "snapgp map": lambda *data: ours(*data, inference="map"),
    "scikit-learn": scikit_learn,
    "GPy": gpy,
    "GPyTorch": gpytorch_dirichlet,
}


def classification(options):
    rows = []
    for method in options.methods:
        X = np.random.default_rng(0).random((20, 2))
        METHODS[method](X, 1.0 * (X[:, 0] > 0.5), X)  # pays for imports
        for name in options.sets:
            for seed in range(options.first_seed, options.first_seed + options.splits):
                data = split(options.data, name, CLASSES[name], seed)
                X, _, X_test, _ = standardised(data)
                if not method.startswith("snapgp"):  # their starting length-scales suit unit spread
                    X, X_test = ((Z - X.mean(axis=0)) / X.std(axis=0) for Z in (X, X_test))
                p, seconds = cpu_timed(lambda: METHODS[method](X, data.y, X_test))  # noqa: B023
                rows.append((name, method, seconds, log_loss(data.y_test, p)))
    frame = pd.DataFrame(rows, columns=["data", "method", "seconds", "log loss"])
    show("Fit and predict", frame.groupby(["data", "method"], sort=False).mean().sort_index())


def counts(options):
    X, y = read(options.data, "posteriordb_gp_pois_regr")
    path = options.data / "posteriordb_gp_pois_regr.json"
    reference = pd.DataFrame(json.loads(path.read_text())["reference"]["summary"]).T
    own = {"lengthscale": priors.Gamma(25, 4), "signal_sd": priors.HalfNormal(2)}
    model = {"likelihood": "poisson", "mean": "zero", "priors": own}
    table = reference[["mean", "sd"]].copy()
    for inference, n_draws in (("mcmc", 4000), ("bayes", 16)):
        gp = GPRegressor(kernels.SE(), inference, n_draws=n_draws, **model).fit(X, y)
        draws, (mean, std) = gp.hyperparameters_.draws, gp.predict_latent(X)
        scales = np.c_[draws["lengthscale"], draws["signal_variance"] ** 0.5]
        table[f"{inference}: error in sd"] = (
            np.r_[scales.mean(0), mean] - table["mean"]
        ) / table.sd
        table[f"{inference}: sd ratio"] = np.r_[scales.std(0), std] / table.sd
        print(inference, "effective sample size:", gp.diagnostics_.ess)
    show("posteriordb gp_pois_regr", table)

    years = np.array([[1860.0], [1880], [1900], [1920], [1940], [1960]])
    gp = GPRegressor(likelihood="poisson").fit(*read(options.data, "coal"))
    rates = gp.predict_quantiles(years, [0.05, 0.5, 0.95], include_noise=False)
    show("Coal disasters a year", pd.DataFrame(rates, years[:, 0], ["5%", "50%", "95%"]))


def varying_noise(options):
    X, y = read(options.data, "mcycle")
    rows = []
    for seed in range(5):
        for train, test in KFold(5, shuffle=True, random_state=seed).split(X):
            for likelihood in ("gaussian", "heteroscedastic"):
                model = GPRegressor(likelihood=likelihood)
                gp, seconds = cpu_timed(lambda: model.fit(X[train], y[train]))  # noqa: B023
                rows.append(
                    (likelihood, -gp.log_predictive_density(X[test], y[test]).mean(), seconds)
                )
    frame = pd.DataFrame(rows, columns=["likelihood", "NLPD", "seconds"])
    show("mcycle, 5 x 5 folds", frame.groupby("likelihood").mean())


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (classification, counts, varying_noise)}
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    arguments.add_argument("--sets", nargs="+", choices=CLASSES, default=list(CLASSES))
    arguments.add_argument("--splits", type=int, default=3)
    arguments.add_argument("--first-seed", type=int, default=0)
    options = parse(arguments)
    warnings.simplefilter("ignore")
    for part in options.parts:
        PARTS[part](options)
