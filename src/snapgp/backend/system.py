"""Threads, memory, files and optional packages."""

import os
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from threadpoolctl import ThreadpoolController

_THREADED_ROWS = 500  # smaller factorisations lose more to waking threads than they gain
_thread_lock = threading.Lock()
_limited: dict[Any, list[int]] = {}  # pool -> [the caller's thread count, blocks that limit it]


class TooLargeError(MemoryError, ValueError):
    """A request that cannot fit in this machine's memory."""


def check_memory(n_floats: float, what: str, advice: str, copies: int = 1) -> None:
    """Refuse `what` unless there is room for as many `copies` of it as the work takes."""
    needed = 8 * n_floats
    if needed * copies < 2**28:
        return
    import psutil

    available = psutil.virtual_memory().available
    if needed * copies > available:
        work = f" ({needed * copies / 1e9:,.1f} GB while it is computed)" if copies > 1 else ""
        raise TooLargeError(
            f"{what} needs {needed / 1e9:,.1f} GB{work}, and {available / 1e9:,.1f} GB is free. "
            + advice
        )


@cache
def _pools(large: bool) -> list[Any]:
    """NumPy and SciPy each bring a BLAS, and idle threads of one spin on the other's cores.

    So large problems keep only SciPy's threads, which do the factorisations.
    """
    pools = ThreadpoolController().select(user_api="blas").lib_controllers
    return [pool for pool in pools if not large or "numpy" in Path(pool.filepath).parent.name]


@contextmanager
def blas_threads(n_rows: int) -> Iterator[None]:
    """Use threads only where they pay, and restore the caller's settings afterwards."""
    pools = _pools(n_rows >= _THREADED_ROWS)
    with _thread_lock:
        for pool in pools:
            if pool.filepath not in _limited:
                _limited[pool.filepath] = [pool.get_num_threads(), 0]
                pool.set_num_threads(1)
            _limited[pool.filepath][1] += 1
    try:
        yield
    finally:
        with _thread_lock:
            for pool in pools:
                _limited[pool.filepath][1] -= 1
                if not _limited[pool.filepath][1]:
                    pool.set_num_threads(_limited.pop(pool.filepath)[0])


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """An existing file stays whole unless the new one is complete."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: its folder does not exist.")
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            if target.exists():
                partial.chmod(target.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.filename:  # it is that of the partial file
            error.filename = os.fspath(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This needs {module}. In a clone of snapgp, run: pip install '.[{extra}]'"
        ) from error
