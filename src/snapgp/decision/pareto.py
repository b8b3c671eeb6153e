"""Pareto fronts of objectives that are all minimised."""

import numpy as np


def non_dominated(Y: np.ndarray) -> np.ndarray:
    """The indices of the rows that no other row beats or equals in everything."""
    front, left = [], np.lexsort(Y.T[::-1])
    while len(left):
        front.append(left[0])
        left = left[(Y[left] < Y[left[0]]).any(axis=1)]
    return np.array(front, dtype=int)


def open_boxes(front: np.ndarray, reference: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lower and upper corners of disjoint boxes that fill what `front` leaves undominated."""
    lower, upper = np.full((1, len(reference)), -np.inf), reference[None].astype(float)
    for point in front[np.argsort(front[:, 0])]:
        hit = (upper > point).all(axis=1)
        lowers, uppers = [lower[~hit]], [upper[~hit]]
        lower, upper = lower[hit], upper[hit]
        for axis, limit in enumerate(point):  # peel off what lies below the point on each axis
            below = lower[:, axis] < limit
            lowers.append(lower[below])
            uppers.append(upper[below])
            uppers[-1][:, axis] = limit
            lower[:, axis] = np.maximum(lower[:, axis], limit)
        lower, upper = np.vstack(lowers), np.vstack(uppers)
    return lower, upper
