"""The standard deviations of `avigp` against mean-field ADVI, on the same task and prior.

    python benchmarks/published.py --data FOLDER

`snapgp evaluate` makes the other measurements of the published networks.
"""

import common
import numpy as np
import pandas as pd

from snapgp.evaluation.synthetic import WIDTHS, fit_each
from snapgp.evaluation.tasks import thesis_tasks
from snapgp.networks.hierarchical import Batch
from snapgp.networks.published import INPUT_SD

N_DRAWS = 1000


def real_tasks(folder, name, rows, count):
    """Random subsets in the units that `avigp` scales real data to."""
    for seed in range(count):
        X, y, *_ = common.split(folder, name, rows, seed)
        X = X[:, np.ptp(X, axis=0) > 0]
        X, y = ((v - v.mean(axis=0)) / v.std(axis=0) for v in (X, y))
        yield Batch.full(INPUT_SD * X[None], y[None])


def moments(method, tasks):
    """Of the logarithm of each hyperparameter of each task."""
    fits = (fit for batch in tasks for fit in fit_each(method, batch, N_DRAWS))
    logs = np.log(
        np.hstack([np.c_[f.draws["lengthscale"], f.draws["signal_variance"]] for f in fits])
    )
    return logs.mean(axis=0), logs.std(axis=0)


def compare(weights, tasks):
    (mean, sd), (advi_mean, advi_sd) = moments(weights, tasks), moments("advi", tasks)
    error = abs(sd / advi_sd - 1)
    return {
        "median sd error": np.median(error),
        "90th percentile": np.quantile(error, 0.9),
        "median sd ratio": np.median(sd / advi_sd),
        "median mean error / sd": np.median(abs(mean - advi_mean) / advi_sd),
    }


def main():
    parser = common.parser(__doc__)
    parser.add_argument("--weights", default="avigp")
    parser.add_argument("--tasks", type=int, default=20, help="for each width; a quarter on data")
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    groups = {f"D={d}, 30 rows": [thesis_tasks(rng, arguments.tasks, 30, d)[0]] for d in WIDTHS}
    for rows in (30, 100):
        for name in common.UCI[:5]:
            tasks = real_tasks(arguments.data, name, rows, max(1, arguments.tasks // 4))
            groups[f"{name}, {rows} rows"] = list(tasks)
    results = {label: compare(arguments.weights, tasks) for label, tasks in groups.items()}
    common.show("avigp against ADVI", pd.DataFrame(results).T)


if __name__ == "__main__":
    main()
