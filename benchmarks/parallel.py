"""`fit_many` beside scikit-learn, the experts, and conjugate gradients beside GPyTorch."""

import pickle
import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
import pandas as pd
import psutil
from common import (
    Split,
    cpu_timed,
    gaussian_nlpd,
    parse,
    parser,
    read,
    rmse,
    show,
    split,
    standardised,
    timed,
)
from joblib import Parallel, delayed

import snapgp

N_SETS, N_SAMPLED, ROWS = 10_000, 100, 50


def small_sets(options, name):
    X, y = read(options.data, name)
    rng = np.random.default_rng(0)
    halves = (rng.choice(len(y), (2, ROWS), replace=False) for _ in range(N_SETS))
    return [Split(X[train], y[train], X[test], y[test]) for train, test in halves]


def scikit_learn(X, y):
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import MinMaxScaler

    kernel = kernels.ConstantKernel() * kernels.Matern(np.ones(X.shape[1]), nu=2.5)
    gp = GaussianProcessRegressor(kernel + kernels.WhiteKernel(0.1), normalize_y=True)
    with warnings.catch_warnings(action="ignore"):
        return make_pipeline(MinMaxScaler(), gp).fit(X, y)


def median_nlpd(models, sets):
    pairs = zip(models, sets, strict=False)
    return np.median([gaussian_nlpd(*m.predict(s[2], return_std=True), s[3]) for m, s in pairs])


def many(options):
    """scikit-learn fits a sample, half before ours and half after. Several jobs go by the clock."""
    clock = time.process_time if options.jobs == 1 else time.perf_counter
    point, results = snapgp.GPRegressor(inference="map"), {}

    def theirs(sets):
        return Parallel(options.jobs)(delayed(scikit_learn)(*data) for data in sets)

    for name in options.sets or ("power", "concrete", "boston"):
        sets = small_sets(options, name)
        train = [data[:2] for data in sets]
        theirs(train[:8]), snapgp.fit_many(train[:8], point, options.jobs)  # imports and workers
        first, before = timed(partial(theirs, train[: N_SAMPLED // 2]), 1e-9, clock)
        ours, seconds = timed(partial(snapgp.fit_many, train, point, options.jobs), 1e-9, clock)
        nlpd = median_nlpd(ours[:N_SAMPLED], sets)
        del ours
        second, after = timed(partial(theirs, train[N_SAMPLED // 2 : N_SAMPLED]), 1e-9, clock)
        peer = (before + after) / N_SAMPLED * N_SETS
        results[name] = {"columns": train[0][0].shape[1], "seconds": seconds, "scikit-learn": peer}
        results[name] |= {"ratio": peer / seconds, "NLPD": nlpd}
        results[name]["its NLPD"] = median_nlpd(first + second, sets)
    show(f"{N_SETS:,} data sets of {ROWS} rows, {options.jobs} job(s)", pd.DataFrame(results).T)


def bayes(options):
    sets = small_sets(options, "concrete")
    models, seconds = cpu_timed(lambda: snapgp.fit_many([data[:2] for data in sets]))
    for model, data in zip(models, sets, strict=True):
        model.predict(data[2][:1])
    result = {"seconds": seconds, "NLPD": median_nlpd(models[:N_SAMPLED], sets)}
    result["process MB, after predicting with each"] = psutil.Process().memory_info().rss / 1e6
    result["pickled MB"] = len(pickle.dumps(models)) / 1e6
    show(f"{N_SETS:,} fully Bayesian fits", pd.Series(result))


def ours(data, solver):
    gp = snapgp.GPRegressor(solver=solver).fit(data.X, data.y)
    return gp.predict(data.X_test, return_std=True)


def scored(predict, data):
    (mean, std), seconds = cpu_timed(partial(predict, data))
    truth = data.y_test
    scores = {"RMSE": rmse(mean, truth), "NLPD": gaussian_nlpd(mean, std, truth)}
    return {"seconds": seconds, **scores, "95% cover": np.mean(abs(mean - truth) < 1.96 * std)}


def peak_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def growth(options):
    """Friedman's function of five columns in eight, with unit noise, and 1,000 new rows."""
    from sklearn.datasets import make_friedman1

    results, predict = {}, partial(ours, solver="experts")
    for rows in (300, options.rows or 20_000, 10 * (options.rows or 20_000)):
        train, test = (make_friedman1(n, 8, noise=1.0, random_state=n) for n in (rows, 1000))
        data = Split(*train, *test)
        results[rows] = scored(predict, data) | {"MB": peak_megabytes(partial(predict, data))}
    show("Experts: fit and prediction", pd.DataFrame(results).T[1:])  # the first loads the code


def experts(options):
    results = {}
    for name in options.sets or ("kin8nm", "power", "naval", "protein"):
        rows = len(read(options.data, name)[1]) * 9 // 10
        data = standardised(split(options.data, name, rows, 0, 1000))
        results[name] = {"rows": rows, **scored(partial(ours, solver="experts"), data)}
    show("Experts on standardised targets", pd.DataFrame(results).T)


def gpytorch_cg(data, steps=30):
    """Its tutorial's Adam loop with its default CG, and its quick (LOVE) variances."""
    import gpytorch
    import torch

    class Model(gpytorch.models.ExactGP):
        def __init__(self, X, y):
            super().__init__(X, y, gpytorch.likelihoods.GaussianLikelihood())
            self.mean = gpytorch.means.ConstantMean()
            kernel = gpytorch.kernels.MaternKernel(ard_num_dims=X.shape[1])
            self.kernel = gpytorch.kernels.ScaleKernel(kernel)

        def forward(self, X):
            return gpytorch.distributions.MultivariateNormal(self.mean(X), self.kernel(X))

    torch.manual_seed(0)
    X, y, X_test = (torch.tensor(part, dtype=torch.float32) for part in data[:3])
    model = Model(X, y)
    model.likelihood.noise = 0.1
    evidence = gpytorch.mlls.ExactMarginalLogLikelihood(model.likelihood, model)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.1)
    for _ in range(steps):
        optimiser.zero_grad()
        (-evidence(model(X), y)).backward()
        optimiser.step()
    with torch.no_grad(), gpytorch.settings.fast_pred_var():
        prediction = model.likelihood(model.eval()(X_test))
    return prediction.mean.numpy(), prediction.stddev.numpy()


def iterative(options):
    results = {}
    peers = {name: partial(ours, solver=name) for name in ("iterative", "dense")}
    peers["GPyTorch"] = gpytorch_cg
    for name in options.sets or ("kin8nm", "power"):
        data = standardised(split(options.data, name, options.rows or 4000, 0))
        for peer in options.peers:
            peers[peer](standardised(split(options.data, name, 20, 0, 5)))  # imports
            results[name, peer] = scored(peers[peer], data)
    show("Fit, and 500 predictions with their variance", pd.DataFrame(results).T)


PARTS = {part.__name__: part for part in (many, bayes, growth, experts, iterative)}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("part", choices=PARTS)
    arguments.add_argument("--sets", nargs="+", help="names of data sets")
    arguments.add_argument("--rows", type=int, help="for growth and iterative")
    arguments.add_argument("--jobs", type=int, default=1, help="for many")
    arguments.add_argument("--peers", nargs="+", default=["iterative", "dense", "GPyTorch"])
    chosen = parse(arguments)
    PARTS[chosen.part](chosen)
