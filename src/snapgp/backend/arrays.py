"""The array namespace, and the few operations that it lacks or makes slow."""

from collections.abc import Sequence
from functools import cache
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any  # a NumPy array or a PyTorch tensor

CACHE_ELEMENTS = 32_768  # a few temporaries of this size fit in a core's cache

_LEAST_EXPONENT = -120.0
_NUMPY: Any = (np.ndarray, np.generic, float)

# Freeing one large block, never touched, raises the size up to which glibc recycles memory.
# Otherwise each temporary matrix is paid for in page faults.
np.empty(4_000_000)


def is_numpy(x: Array) -> bool:
    return isinstance(x, _NUMPY)


def namespace(x: Array) -> Any:
    """The Array API functions for `x`. NumPy's own are quicker to call than their wrappers."""
    return np if isinstance(x, _NUMPY) else _torch_namespace()


@cache
def _torch_namespace() -> Any:
    import array_api_compat.torch
    import torch

    return SimpleNamespace(**vars(array_api_compat.torch) | {"vecdot": torch.linalg.vecdot})


def constant(values: Array, like: Array) -> Array:
    """NumPy `values` where `like` lives; floats take its precision."""
    if isinstance(like, _NUMPY):
        return values
    values = np.array(values)
    dtype = like.dtype if values.dtype.kind == "f" else None
    return namespace(like).asarray(values, dtype=dtype, device=like.device)


def detach(x: Array) -> Array:
    """`x` as a constant to autodiff."""
    return x if isinstance(x, _NUMPY) else x.detach()


def to_float32(x: Array) -> Array:
    return x.astype(np.float32) if isinstance(x, _NUMPY) else x.float()


def stack(arrays: Sequence[Array]) -> Array:
    """Arrays of one shape, along a new last axis."""
    first = arrays[0]
    if isinstance(first, _NUMPY) and np.ndim(first) <= 1:
        return np.array(arrays).T  # three times quicker than `stack`
    return namespace(first).stack(arrays, axis=-1)


def join(arrays: Sequence[Array]) -> Array:
    """Concatenate along the last axis, broadcasting the others."""
    xp = namespace(arrays[0])
    shapes = {tuple(array.shape[:-1]) for array in arrays}
    if len(shapes) > 1:
        shape = np.broadcast_shapes(*shapes)
        arrays = [xp.broadcast_to(array, (*shape, array.shape[-1])) for array in arrays]
    return xp.concat(arrays, axis=-1)


def add_into(x: Array, values: Array) -> Array:
    """`x` + `values`. May overwrite `x`."""
    return np.add(x, values, out=x) if isinstance(x, _NUMPY) else x + values


def decay(exponent: Array) -> Array:
    """exp(exponent), which it may overwrite.

    A lower limit keeps products of the results from going subnormal, where arithmetic crawls.
    """
    if not isinstance(exponent, _NUMPY):
        return exponent.clamp_min(_LEAST_EXPONENT).exp()
    if np.minimum.reduce(exponent, axis=None) < _LEAST_EXPONENT:
        np.maximum(exponent, _LEAST_EXPONENT, out=exponent)
    return np.exp(exponent, out=exponent)


def absolute(x: Array) -> Array:
    """May overwrite `x`."""
    return np.abs(x, out=x) if isinstance(x, _NUMPY) else x.abs()


def relu(x: Array) -> Array:
    """May overwrite `x`."""
    return np.maximum(x, 0.0, out=x) if isinstance(x, _NUMPY) else x.relu()


def softmax(x: Array) -> Array:
    """Along the last axis. May overwrite `x`."""
    if not isinstance(x, _NUMPY):
        return x.softmax(-1)
    x -= np.maximum.reduce(x, axis=-1, keepdims=True)
    np.exp(x, out=x)
    x /= np.add.reduce(x, axis=-1, keepdims=True)
    return x


def differences(a: Array, b: Array) -> Array:
    """aᵢ - bⱼ as (..., N, M). The matrix product is just as exact as broadcasting, and quicker."""
    xp = namespace(a)
    return stack([a, xp.ones_like(a)]) @ stack([xp.ones_like(b), -b]).mT


def squared_distances(A: Array, B: Array, exact: bool = False) -> Array:
    """Between the rows of `A` and those of `B`.

    One matrix product gives them to about 1e-16 |A|², so the rows should be centred. A kernel that
    is steep at zero asks for `exact` differences instead, and rows far from the centre get them.
    """
    xp = namespace(A)
    left = xp.vecdot(A, A)[..., None]
    if exact or A.shape[-1] == 1 or float(xp.vecdot(flat := detach(left).ravel(), flat)) > 1e13:
        total = differences(A[..., 0], B[..., 0]) ** 2
        for column in range(1, A.shape[-1]):
            total += differences(A[..., column], B[..., column]) ** 2
    elif B is A:
        ones = left**0  # a third of the time of `ones_like`
        total = xp.concat([-2.0 * A, left, ones], axis=-1) @ xp.concat([A, ones, left], axis=-1).mT
    else:
        right = xp.vecdot(B, B)[..., None]
        extended = xp.concat([B, right**0, right], axis=-1)
        total = xp.concat([-2.0 * A, left, left**0], axis=-1) @ extended.mT
    if xp is np:
        return np.abs(total, out=total)
    return total.clamp_min(1e-36)  # keeps the gradient of a square root finite
