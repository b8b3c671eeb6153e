"""Jura: cadmium at the validation sites, given nickel and zinc everywhere, beside GPy."""

from functools import partial

import numpy as np
import pandas as pd
from common import cpu_timed, gaussian_nlpd, parse, parser, show

import snapgp


def ours(X, Y, sites, **options):
    mean, std = snapgp.MultiOutputGP(**options).fit(X, Y).predict(sites, return_std=True)
    return mean[:, 0], std[:, 0]


def alone(X, Y, sites):
    known = ~np.isnan(Y[:, 0])
    return snapgp.GPRegressor().fit(X[known], Y[known, 0]).predict(sites, return_std=True)


def gpy(X, Y, sites, n_latent=1, seed=0):
    """Standardised outputs, ARD Matérn 5/2 kernels, rank 2, and one run of L-BFGS."""
    import GPy

    np.random.seed(seed)  # GPy draws the first loadings from the global generator
    center, scale = np.nanmean(Y, axis=0), np.nanstd(Y, axis=0)
    columns = [(~np.isnan(y), y[:, None]) for y in ((Y - center) / scale).T]
    kernels = [GPy.kern.Matern52(2, ARD=True, lengthscale=0.4**q) for q in range(n_latent)]
    model = GPy.models.GPCoregionalizedRegression(
        [X[known] for known, _ in columns],
        [y[known] for known, y in columns],
        GPy.util.multioutput.LCM(2, 3, kernels, W_rank=2),
    )
    model.optimize()
    first = np.zeros((len(sites), 1), dtype=int)
    mean, variance = model.predict(np.c_[sites, first], Y_metadata={"output_index": first})
    return center[0] + scale[0] * mean[:, 0], scale[0] * variance[:, 0] ** 0.5


MODELS = {
    "default": ours,
    "bayes": lambda *data: ours(*data, inference="bayes"),
    "icm": lambda *data: ours(*data, structure="icm"),
    "slfm": lambda *data: ours(*data, structure="slfm"),
    "cadmium alone": alone,
    "GPy icm": gpy,
    "GPy lmc": lambda *data: gpy(*data, n_latent=2),
}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    options = parse(arguments)
    table = pd.read_csv(options.data / "jura.csv")
    X, Y = table[["x_km", "y_km"]].to_numpy(), np.log(table[["cd", "ni", "zn"]].to_numpy())
    hidden = (table["split"] != "train").to_numpy()
    truth, Y[hidden, 0] = Y[hidden, 0], np.nan
    results = {}
    for name in options.models:
        runs = [cpu_timed(partial(MODELS[name], X, Y, X[hidden])) for _ in range(3)]
        (mean, std), seconds = sorted(runs, key=lambda run: run[1])[1]  # imports fall on one run
        error = np.mean(abs(np.exp(mean) - np.exp(truth)))
        results[name] = {"seconds": seconds, "MAE": error, "NLPD": gaussian_nlpd(mean, std, truth)}
    show("Fit and prediction, on logarithms", pd.DataFrame(results).T, 4)


if __name__ == "__main__":
    main()
