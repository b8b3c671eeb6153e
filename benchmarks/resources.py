"""Memory of a large fit and of many small ones, and what threads and other processes cost."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import psutil
from common import parser, split, timed, use_threads
from threadpoolctl import threadpool_limits

from snapgp import GPRegressor


def small_fit(rows, width):
    X = np.random.default_rng(rows).random((rows, width))
    return GPRegressor().fit(X, np.sin(6 * X[:, 0])).predict(X, return_std=True)


def twenty_fits():
    small_fit(120, 6)
    return timed(lambda: [small_fit(120, 6) for _ in range(20)], 2)[1]


def growth():
    sizes = []
    for index in range(200):
        small_fit(20 + index % 50, 3)
        sizes.append(psutil.Process().memory_info().rss)
    return (sizes[-1] - sizes[49]) / 1e6


def main():
    folder = parser(__doc__).parse_args().data
    use_threads(0)
    print(f"Memory growth from fit 50 to fit 200: {growth():.1f} MB")
    default = twenty_fits()
    with threadpool_limits(1):
        print(f"Default threads over one thread: {default / twenty_fits():.2f}")
    cores = multiprocessing.cpu_count()
    with ProcessPoolExecutor(cores, multiprocessing.get_context("spawn")) as pool:
        together = max(job.result() for job in [pool.submit(twenty_fits) for _ in range(cores)])
    print(f"{cores} processes at once over one alone: {together / default:.2f}")

    data = split(folder, "kin8nm", 4000, 0)
    _, seconds = timed(lambda: GPRegressor().fit(data.X, data.y))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"4,000 rows: {seconds:.1f} s, and a peak of {peak:.2f} GB for the process")
    X, began = np.random.default_rng(0).random((200_000, 8)), time.perf_counter()
    try:
        GPRegressor(solver="dense").fit(X, X[:, 0])
    except MemoryError as error:
        print(f"Refused after {time.perf_counter() - began:.2f} s: {error}")


if __name__ == "__main__":
    main()
