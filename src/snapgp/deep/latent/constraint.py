"""A back-constraint: the latents are a smooth function of the data, so neighbours stay close."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics.pairwise import nan_euclidean_distances

from snapgp.storage.codec import register_deep

_ANCHORS = 100


@register_deep
class Encoder(NamedTuple):
    """A weighted sum of bells around some of the training rows."""

    anchors: np.ndarray
    width: float
    weights: np.ndarray

    @classmethod
    def spanning(cls, Y: np.ndarray, rng: np.random.Generator) -> "Encoder":
        """With outputs that are orthonormal on the rows `Y`."""
        anchors = Y[rng.permutation(len(Y))[:_ANCHORS]]
        distances = squared_distances(Y, anchors)
        width = float(np.median(distances[np.isfinite(distances)])) or 1.0
        _, sizes, axes = np.linalg.svd(np.exp(-distances / width), full_matrices=False)
        keep = sizes > 1e-4 * sizes[0]
        return cls(anchors, width, axes[keep].T / sizes[keep])

    def __call__(self, Y: np.ndarray) -> np.ndarray:
        return np.exp(-squared_distances(Y, self.anchors) / self.width) @ self.weights


def squared_distances(A: np.ndarray, B: np.ndarray) -> np.ndarray:
    """Judged from the columns that both rows have, and infinite if there are none."""
    return np.nan_to_num(nan_euclidean_distances(A, B, squared=True), nan=np.inf)
