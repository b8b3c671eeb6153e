"""The default posterior against long MCMC runs, and its calibration on tasks from the prior."""

import numpy as np
import pandas as pd
from common import UCI, geometric_mean, parse, parser, show, split, timed

import snapgp
from snapgp import GPRegressor


def logs(values):
    return np.log(np.column_stack(list(values.values())))


def predictive(gp, data):
    low, high = gp.predict_quantiles(data.X_test, [0.05, 0.95]).T
    covered = np.mean((low <= data.y_test) & (data.y_test <= high))
    return -gp.log_predictive_density(data.X_test, data.y_test).mean(), 100 * covered


def against_mcmc(data, seed):
    def fit(**options):
        return GPRegressor(random_state=seed, **options).fit(data.X, data.y)

    chain = snapgp.infer(data.X, data.y, inference="mcmc", n_draws=4000, random_state=seed)
    ours, truth = logs(fit(n_draws=1000).hyperparameters_.draws), logs(chain.draws)
    varies = truth.std(axis=0) > 1e-9
    ours, truth = ours[:, varies], truth[:, varies]
    default, seconds = timed(fit, 0.01)
    nlpd, coverage = predictive(default, data)
    mcmc_nlpd, mcmc_coverage = predictive(fit(inference="mcmc"), data)
    return {
        "sd error %": 100 * abs(ours.std(axis=0) / truth.std(axis=0) - 1),
        "mean error, sds": abs(ours.mean(axis=0) - truth.mean(axis=0)) / truth.std(axis=0),
        "NLPD - MCMC's": nlpd - mcmc_nlpd,
        "90% coverage": coverage,
        "MCMC's": mcmc_coverage,
        "corrected %": 100 * default.diagnostics_.corrected,
        "R-hat": chain.diagnostics.r_hat,
        "ms": 1e3 * seconds,
    }


def calibration(rng, rows):
    """Whether each true hyperparameter falls in the central 50% and 90% intervals."""
    from sklearn.gaussian_process.kernels import Matern

    width = rng.integers(1, 11)
    X = rng.random((rows, width)) - 0.5
    lengthscale = np.exp(rng.normal(0.5 * np.log(width), 1.5, width))
    signal, noise = np.exp(2 * rng.normal([0.5, -2.0], [1.5, 2.0]))
    covariance = signal * Matern(lengthscale, nu=2.5)(X) + 1 + (noise + 1e-9) * np.eye(rows)
    y = rng.multivariate_normal(np.zeros(rows), covariance, method="eigh", check_valid="ignore")
    draws = logs(snapgp.infer(X, y, normalize=False, n_draws=400, random_state=rng).draws)
    distance = abs((draws < np.log([*lengthscale, signal, noise])).mean(axis=0) - 0.5)
    return np.c_[distance < 0.25, distance < 0.45]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--splits", type=int, default=4)
    options = parse(arguments)
    table, fits, rng = {}, [], np.random.default_rng(0)
    for rows in (15, 40, 100):
        cases = [(name, seed) for name in UCI for seed in range(options.splits)]
        runs = pd.DataFrame(against_mcmc(split(options.data, n, rows, s), s) for n, s in cases)
        fits.append(runs)
        inside = np.vstack([calibration(rng, rows) for _ in range(200)]).mean(axis=0)
        table[rows] = {
            **{name: np.median(np.hstack(runs[name])) for name in runs.columns[:2]},
            **runs[runs.columns[2:6]].mean(),
            "median R-hat": runs["R-hat"].median(),
            "prior tasks: 50%": 100 * inside[0],
            "prior tasks: 90%": 100 * inside[1],
        }
        for corrected, group in runs.groupby("corrected %"):
            table[rows]["ms if corrected" if corrected else "ms"] = geometric_mean(group["ms"])
    show("The default posterior against MCMC, by rows", pd.DataFrame(table))


if __name__ == "__main__":
    main()
