"""Time and memory of `predict` with the standard deviation, beside scikit-learn."""

import tracemalloc

import numpy as np
import pandas as pd
import peers
from common import parse, parser, show, split, standardised, timed

from snapgp import GPRegressor


def extra_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def compare(models, T):
    seconds = {
        name: timed(lambda m=m: m.predict(T, return_std=True), 0.3)[1] for name, m in models.items()
    }
    return {
        **{f"{name} ms": 1e3 * value for name, value in seconds.items()},
        "map, times faster": seconds["scikit-learn"] / seconds["map"],
        "bayes per draw, times faster": 16 * seconds["scikit-learn"] / seconds["bayes"],
        "bayes, extra MB": extra_megabytes(lambda: models["bayes"].predict(T, return_std=True)),
    }


def main():
    options, table = parse(parser(__doc__)), {}
    for rows in (30, 200, 1000):
        data = standardised(split(options.data, "kin8nm", rows, 0))
        models = {
            name: GPRegressor(inference=name).fit(data.X, data.y) for name in ("map", "bayes")
        }
        models["scikit-learn"] = peers.sklearn_model(data.X, data.y)
        for asked in (1, 100_000):
            table[rows, asked] = compare(models, np.random.default_rng(0).random((asked, 8)))
    show("By training rows and predicted rows", pd.DataFrame(table))


if __name__ == "__main__":
    main()
