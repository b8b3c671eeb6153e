"""Time to a model that is ready to predict, and that model's quality, beside the peers."""

import numpy as np
import pandas as pd
import peers
from common import (
    UCI,
    gaussian_nlpd,
    geometric_mean,
    parse,
    parser,
    rmse,
    show,
    split,
    standardised,
    timed,
)

from snapgp import GPRegressor

SPLITS = {30: 10, 100: 10, 300: 2, 1000: 1}
NUTS_SETS = ("concrete", "yacht", "power")  # on the first split, up to 300 rows
EGOBOX_ROWS = 100  # beyond it a fit takes ten times as long as any other peer's


def ours(data, inference):
    """On the raw table. Scores are in standard deviations of y, like the peers'."""
    gp, seconds = timed(lambda: GPRegressor(inference=inference).fit(data.X, data.y), 0.03)
    scale = data.y.std()
    return {
        "seconds": seconds,
        "rmse": rmse(gp.predict(data.X_test), data.y_test) / scale,
        "nlpd": -gp.log_predictive_density(data.X_test, data.y_test).mean() - np.log(scale),
        "log_posterior": gp.diagnostics_.log_posterior,
        "probes": gp.diagnostics_.n_probes,
    }


def theirs(data, fit):
    data = standardised(data)
    try:
        predict, seconds = timed(lambda: fit(data.X, data.y), 0.03)
    except Exception as error:  # a peer that fails has no time on this split
        print(f"{fit.__name__} failed: {error!r:.80}")
        return {}
    mean, std = predict(data.X_test)
    scores = {"rmse": rmse(mean, data.y_test), "nlpd": gaussian_nlpd(mean, std, data.y_test)}
    return {"seconds": seconds, **scores}


def measure(folder, rows, most_splits):
    records = {}
    for name in UCI:
        for seed in range(min(SPLITS[rows], most_splits)):
            if (data := split(folder, name, rows, seed)) is None:
                continue
            for inference in ("map", "bayes", "lbfgs"):
                records[name, seed, inference] = ours(data, inference)
            for peer, fit in peers.POINT_ESTIMATES.items():
                if peer != "egobox" or rows <= EGOBOX_ROWS:
                    records[name, seed, peer] = theirs(data, fit)
            if name in NUTS_SETS and seed == 0 and rows <= 300:
                records[name, seed, "BoTorch NUTS"] = theirs(data, peers.botorch_nuts)
    return pd.DataFrame(records).T.unstack()


def summarise(fits):
    seconds = fits["seconds"]
    others = [peer for peer in peers.POINT_ESTIMATES if peer in seconds]
    fastest = seconds[others].min(axis=1)  # on each split, whichever peer was quickest there
    gaps = fits["log_posterior"]["lbfgs"] - fits["log_posterior"]["map"]

    def times(slow, quick):
        return geometric_mean((slow / seconds[quick]).dropna())

    return {
        "map, times faster than the fastest peer": times(fastest, "map"),
        "bayes, times faster than the fastest peer": times(fastest, "bayes"),
        "map against BoTorch": times(seconds["BoTorch"], "map"),
        "bayes against NUTS": times(seconds["BoTorch NUTS"], "bayes")
        if "BoTorch NUTS" in seconds
        else np.nan,
        "probes": fits["probes"]["map"].mean(),
        "median nats below lbfgs": gaps.median(),
        "% of fits within 3 nats": 100 * (gaps < 3).mean(),
        "RMSE over the best peer's": fits["rmse"]["bayes"].mean()
        / fits["rmse"][others].mean().min(),
        "NLPD": fits["nlpd"]["bayes"].mean(),
        "the best peer's NLPD": fits["nlpd"][others].mean().min(),
    }


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--rows", type=int, nargs="+", choices=SPLITS, default=list(SPLITS))
    arguments.add_argument("--splits", type=int, default=10, help="at most, for each data set")
    options = parse(arguments)
    warm_up = standardised(split(options.data, "power", 20, 0))
    for fit in (*peers.POINT_ESTIMATES.values(), GPRegressor().fit):
        fit(warm_up.X, warm_up.y)
    fits = {}
    for rows in options.rows:
        fits[rows] = table = measure(options.data, rows, options.splits)
        each = {"ms": 1e3 * np.exp(np.log(table["seconds"]).mean()), "RMSE": table["rmse"].mean()}
        show(f"{rows} rows", pd.DataFrame({**each, "NLPD": table["nlpd"].mean()}))
        gaps = table["log_posterior"]["lbfgs"] - table["log_posterior"]["map"]
        print("More than 3 nats below lbfgs:", gaps[gaps >= 3].round(1).to_dict())
    summary = pd.DataFrame({rows: summarise(table) for rows, table in fits.items()})
    show(f"Summary, threads: {options.threads or 'default'}", summary)


if __name__ == "__main__":
    main()
