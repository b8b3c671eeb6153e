"""Independent pieces of work, on the cores or the cluster that joblib is set to use."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def run_all(tasks: Iterable[Callable[[], T]], n_jobs: int | None) -> list[T]:
    """Each task carries its own data, as a `partial` does.

    Arrays passed as arguments would be scattered by joblib to single Dask workers, and lost with
    them. Inside the task they stay with the scheduler, which gives it to another worker.
    """
    from joblib import Parallel, delayed

    return Parallel(n_jobs)(delayed(task)() for task in tasks)
