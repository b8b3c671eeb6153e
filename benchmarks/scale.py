"""Large fits against GPyTorch's sparse models, and how time and memory grow with the rows.

Every fit runs in a fresh process, on one thread, and is timed in CPU seconds after a warm-up.
"""

import json
import multiprocessing
import resource
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from common import Split, cpu_timed, gaussian_nlpd, parse, parser, read, rmse, show

CAPS = {"power": 60, "kin8nm": 60, "naval": 60, "protein": 120}  # CPU seconds for each peer
N_POINTS = 500
CLOSE = 0.01  # a peer has arrived once it is this near its best NLPD


def table(folder, name):
    X, y = read(folder, name)
    train, test = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) * 9 // 10])
    return Split(X[train], y[train], X[test], y[test])


def friedman(n_rows):
    """Friedman's first function, with three idle columns and unit noise. Tests have no noise."""
    rng = np.random.default_rng(0)
    X = rng.random((n_rows + 10_000, 8))
    y = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2 + X[:, 3:5] @ [10, 5]
    return Split(X[10_000:], y[10_000:] + rng.standard_normal(n_rows), X[:10_000], y[:10_000])


def labelled(n_rows):
    """Whether Friedman's noisy function is above its median."""
    data = friedman(n_rows)
    noisy = data.y_test + np.random.default_rng(1).standard_normal(len(data.y_test))
    return data._replace(y=data.y > 14.4, y_test=noisy > 14.4)


def our_classifier(n_rows):
    from sklearn.metrics import log_loss

    from snapgp import GPClassifier

    data = labelled(n_rows)
    gp = GPClassifier()
    GPClassifier().fit(data.X[:50], data.y[:50])
    shares, seconds = cpu_timed(lambda: gp.fit(data.X, data.y).predict_proba(data.X_test))
    return {"seconds": seconds, "NLPD": log_loss(data.y_test, shares)}


def ours(solver, make, *arguments):
    from snapgp import GPRegressor
    from snapgp.solvers import Inducing

    data = make(*arguments)
    gp = GPRegressor(solver=Inducing(solver) if isinstance(solver, int) else solver)
    GPRegressor().fit(data.X[:50], data.y[:50])
    before = peak_gigabytes()
    (mean, std), seconds = cpu_timed(
        lambda: gp.fit(data.X, data.y).predict(data.X_test, return_std=True)
    )
    scores = {"NLPD": gaussian_nlpd(mean, std, data.y_test), "RMSE": rmse(mean, data.y_test)}
    memory = {"peak GB": peak_gigabytes(), "added GB": peak_gigabytes() - before}
    return {"solver": gp.diagnostics_.solver, "seconds": seconds, **scores, **memory}


def peer(kind, limits, make, *arguments):
    import sparse_peers
    import torch

    dtype = torch.float64 if "naval" in arguments else torch.float32  # naval has almost no noise
    data = make(*arguments)
    return sparse_peers.curve(getattr(sparse_peers, kind), data, N_POINTS, **limits, dtype=dtype)


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def alone(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peer_curve(options, name, kind, *arguments):
    """(seconds, NLPD, RMSE) along the peer's run, from `--curves` if it is there."""
    stored = options.curves and options.curves.exists()
    curves = json.loads(options.curves.read_text()) if stored else {}
    if kind not in curves.setdefault(name, {}):
        curves[name][kind] = alone(peer, kind, *arguments)
        if options.curves:
            options.curves.write_text(json.dumps(curves))
    return np.array(curves[name][kind])


def arrival(curve):
    _, best, error = curve[curve[:, 1].argmin()]
    return {
        "seconds": curve[(curve[:, 1] <= best + CLOSE).argmax(), 0],
        "NLPD": best,
        "RMSE": error,
    }


def tables(options):
    for name in options.sets:
        source, rows = (table, options.data, name), {}
        for kind in ("SGPR", "SVGP"):
            curve = peer_curve(options, name, kind, {"seconds": CAPS[name]}, *source)
            rows[kind] = arrival(curve)
        quicker = min(row["seconds"] for row in rows.values())
        for solver in ("auto", "inducing"):
            rows[solver] = alone(ours, solver, *source)
            rows[solver]["times quicker"] = quicker / rows[solver]["seconds"]
        show(name, pd.DataFrame.from_dict(rows, orient="index"), 5)


def million(options):
    rows = {f"{n:,} rows": alone(ours, N_POINTS, friedman, n) for n in (10**4, 10**5, 10**6)}
    seconds, _, error = peer_curve(options, "million", "SVGP", {"epochs": 1}, friedman, 10**6)[-1]
    rows["SVGP, one epoch"] = {"seconds": seconds, "RMSE": error}
    frame = pd.DataFrame.from_dict(rows, orient="index").drop(columns="NLPD")
    show(f"Friedman's function, {N_POINTS} inducing points", frame, 4)


def default(options):
    rows = {f"{n:,} rows": alone(ours, "auto", friedman, n) for n in (10**5, 10**6)}
    frame = pd.DataFrame.from_dict(rows, orient="index").drop(columns="NLPD")
    show("Friedman's function, the default", frame, 4)


def classes(options):
    curve = peer_curve(options, "classes", "SVGP", {"seconds": 60}, labelled, 10**5)
    rows = {"SVGP": arrival(curve), "auto": alone(our_classifier, 10**5)}
    show("Two classes, 100,000 rows", pd.DataFrame.from_dict(rows, orient="index"), 4)


def switch(options):
    """One row either side of the last dense fit."""
    from snapgp.inference.solver_choice import DENSE_UP_TO

    for name in options.sets:
        sizes = (DENSE_UP_TO, DENSE_UP_TO + 1)
        rows = {n: alone(ours, "auto", first_rows, options.data, name, n) for n in sizes}
        show(f"{name}, at the switch", pd.DataFrame.from_dict(rows, orient="index"), 5)


def first_rows(folder, name, n_rows):
    """Distinct ones, since copies count once."""
    data = table(folder, name)
    rows = np.sort(np.unique(data.X, axis=0, return_index=True)[1])[:n_rows]
    return data._replace(X=data.X[rows], y=data.y[rows])


PARTS = {part.__name__: part for part in (tables, million, default, classes, switch)}

if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments.add_argument("--sets", nargs="+", choices=CAPS, default=list(CAPS))
    arguments.add_argument("--curves", type=Path, help="a JSON file that keeps the peers' runs")
    options = parse(arguments)
    for part in options.parts:
        PARTS[part](options)
