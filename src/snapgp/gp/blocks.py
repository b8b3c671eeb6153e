"""Predicting with every draw of a component, a block of rows at a time."""

from collections.abc import Callable

import numpy as np

from snapgp import backend
from snapgp.gp.setup import Component


def each_draw(component: Component, X: np.ndarray, predict: Callable, *trailing: int) -> np.ndarray:
    """`predict`'s results as (results, draws, rows, *trailing), in blocks that fit the cache."""
    Z = component.setup.scaling.inputs(X)
    n_train = len(component.model.y)
    batch = -(-len(component.draws) // len(component.posteriors))
    size = max(2 * backend.CACHE_ELEMENTS // (n_train * batch), min(n_train // 2, 512))
    size, blocks = len(Z) if component.model.solver.streams else size, []
    for start in range(0, len(Z), size):
        parts = [predict(posterior, Z[start : start + size]) for posterior in component.posteriors]
        shape = (len(parts[0]), -1, len(Z[start : start + size]), *trailing)
        blocks.append(_joined([np.array(part).reshape(shape) for part in parts], axis=1))
    return _joined(blocks, axis=2)


def _joined(parts: list[np.ndarray], axis: int) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=axis)
