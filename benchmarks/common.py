"""Data splits, timing, scores and tables that every benchmark shares."""

import argparse
import os
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.stats import norm

UCI = ("boston", "concrete", "energy", "wine", "yacht", "kin8nm", "naval", "power")


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data", type=Path, required=True, help="folder of CSV files")
    arguments.add_argument("--threads", type=int, default=1, help="0: each library's default")
    return arguments


def parse(arguments):
    options = arguments.parse_args()
    use_threads(options.threads)
    return options


def read(folder, name):
    table = np.loadtxt(Path(folder) / f"{name}.csv", delimiter=",", skiprows=1)
    return table[:, :-1], table[:, -1]


def split(folder, name, rows, seed, test_rows=500):
    """Random rows in the file's own units, or None if the file is too short."""
    X, y = read(folder, name)
    if len(y) < rows + 8:
        return None
    order = np.random.default_rng([seed, rows]).permutation(len(y))
    train, test = order[:rows], order[rows : rows + test_rows]
    return Split(X[train], y[train], X[test], y[test])


def standardised(data):
    """What the peers expect: the unit cube, unit y and no constant column."""
    span = np.ptp(data.X, axis=0)
    keep = span > 0
    X, X_test = (((Z - data.X.min(axis=0))[:, keep] / span[keep]) for Z in (data.X, data.X_test))
    y, y_test = ((v - data.y.mean()) / data.y.std() for v in (data.y, data.y_test))
    return Split(np.ascontiguousarray(X), y, np.ascontiguousarray(X_test), y_test)


def timed(call, budget=0.1, clock=time.perf_counter):
    """The result and the median seconds, repeating a quick call until the budget is spent."""
    seconds = []
    while sum(seconds) < budget:
        start = clock()
        result = call()
        seconds.append(clock() - start)
    return result, float(np.median(seconds))


def cpu_timed(call):
    """For long single-threaded runs, which then need not have the machine to themselves."""
    return timed(call, 1e-9, time.process_time)


def rmse(prediction, truth):
    return float(np.sqrt(np.mean((prediction - truth) ** 2)))


def gaussian_nlpd(mean, std, truth):
    return float(-np.mean(norm.logpdf(truth, mean, np.maximum(std, 1e-12))))


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def show(title, frame, digits=3):
    print(f"\n## {title}\n\n{frame.round(digits).to_string()}", flush=True)


def use_threads(count):
    """Restart this script with every library limited to `count` threads; 0 is their default."""
    names = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS")
    wanted = {name: value for name, value in os.environ.items() if name not in names}
    wanted |= dict.fromkeys(names, str(count)) if count else {}
    if wanted != dict(os.environ):
        os.execve(sys.executable, [sys.executable, *sys.argv], wanted)
