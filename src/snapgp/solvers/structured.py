"""What the solvers that exploit a kernel's structure share."""

import copy
from collections.abc import Sequence
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from snapgp.solvers.base import Solver

AnySolver = TypeVar("AnySolver", bound=Solver)


def bound(solver: AnySolver, **fields: Any) -> AnySolver:
    """A copy with the fields that are not settings filled in."""
    solver = copy.copy(solver)
    vars(solver).update(fields)
    return solver


def row_products(matrices: Sequence[np.ndarray]) -> np.ndarray:
    """The Kronecker product of each row."""
    return reduce(lambda a, b: (a[:, :, None] * b[:, None, :]).reshape(len(a), -1), matrices)
