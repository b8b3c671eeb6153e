"""Appending to an array in constant time on average, while the shorter array stays as it was."""

import numpy as np


class _Room(np.ndarray):
    """Memory with space to spare. Only the view that ends where it is filled may grow into it."""

    filled: dict[int, bool]


def appended(array: np.ndarray, more: np.ndarray) -> np.ndarray:
    if not len(array):
        return more
    room, length = array.base, len(array) + len(more)
    # One thread alone can pop the mark, so two models that grow from one never share a row.
    if not (isinstance(room, _Room) and length <= len(room) and room.filled.pop(len(array), False)):
        room = _Room((length + length // 2, *array.shape[1:]), array.dtype)
        room[: len(array)] = array
    room[len(array) : length] = more
    room.filled = {length: True}
    return np.ndarray((length, *array.shape[1:]), array.dtype, buffer=room)
