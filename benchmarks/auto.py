"""`kernel="auto"` beside scikit-learn's ARD GP and two tree ensembles, by 10-fold RMSE."""

import numpy as np
import pandas as pd
import peers
from common import Split, cpu_timed, geometric_mean, parse, parser, read, rmse, show, standardised
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.model_selection import GroupKFold, KFold

from snapgp import GPRegressor

SETS = ("boston", "concrete", "energy", "wine", "yacht")
MODELS = {
    "auto": lambda X, y: GPRegressor("auto").fit(X, y),
    "ARD GP": peers.sklearn_model,
    "boosting": lambda X, y: HistGradientBoostingRegressor(random_state=0).fit(X, y),
    "extra trees": lambda X, y: ExtraTreesRegressor(random_state=0).fit(X, y),
}


def cross_validate(X, y, folds):
    records = []
    for train, test in folds:
        raw = Split(X[train], y[train], X[test], y[test])
        for name, fit in MODELS.items():
            data = raw if name == "auto" else standardised(raw)
            model, seconds = cpu_timed(lambda d=data, fit=fit: fit(d.X, d.y))
            error = rmse(model.predict(data.X_test), data.y_test) * raw.y.std() / data.y.std()
            records.append({"model": name, "rmse": error, "seconds": seconds})
    groups = pd.DataFrame(records).groupby("model", sort=False)
    parts = {"RMSE": groups.rmse.mean(), "se": groups.rmse.sem(), "seconds": groups.seconds.mean()}
    return pd.concat(parts)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--sets", nargs="+", default=SETS)
    options, table = parse(arguments), {}
    for name in options.sets:
        X, y = read(options.data, name)
        splits = {name: KFold(10, shuffle=True, random_state=0).split(X)}
        groups = np.unique(X, axis=0, return_inverse=True)[1]
        if groups.max() + 1 < len(X):  # repeated rows, which must then share a fold
            splits[f"{name}, grouped"] = GroupKFold(10, shuffle=True, random_state=0).split(
                X, y, groups
            )
        for label, folds in splits.items():
            table[label] = cross_validate(X, y, folds)
            show(label, table[label].unstack())
    errors = pd.DataFrame(table).loc["RMSE"]
    grouped = [f"{name}, grouped" if f"{name}, grouped" in table else name for name in options.sets]
    for title, labels in {
        "Random folds": list(options.sets),
        "Repeats in one fold": grouped,
    }.items():
        ratios = errors.loc["auto", labels] / errors.loc["ARD GP", labels]
        show(f"{title}: mean rank", errors[labels].rank().mean(axis=1))
        print(f"auto over the ARD GP: {geometric_mean(ratios):.3f}, at worst {ratios.max():.3f}")


if __name__ == "__main__":
    main()
