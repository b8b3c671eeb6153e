"""The loops over rows, compiled by Numba. `form.py` explains the state and its features.

The filter tracks how far the state's covariance has fallen below its prior, which needs no process
noise and makes it a Cholesky factorisation. The smoother is Rauch, Tung and Striebel's in the form
of Bryson and Frazier, which inverts nothing.

Both work on one matrix: a covariance, then a column of means for each column of values. They go
through blocks of rows. With `save` they carry it from block to block and record it in `states`;
without, each block starts from its record there.
"""

import numpy as np
from numba import njit
from numpy import ndarray

compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


# Only here may sums be reordered. In a loop that writes, the order would depend on addresses.
@njit(cache=True, fastmath={"contract", "reassoc"})
def _dot(A: ndarray, a: int, B: ndarray, b: int) -> float:
    total = 0.0
    for j in range(B.shape[1]):
        total += A[a, j] * B[b, j]
    return total


@compiled
def _decay(rates: ndarray, twins: ndarray, gap: float, out: ndarray) -> None:
    for a in range(len(rates)):
        out[a] = np.exp(-rates[a] * gap) if twins[a] == a else out[twins[a]]


@compiled
def _exchange(state: ndarray, states: ndarray, block: int, save: bool) -> None:
    for a in range(states.shape[1]):
        for b in range(states.shape[2]):
            if save:
                states[block, a, b] = state[a, b]
            else:
                state[a, b] = states[block, a, b]


@compiled
def forward(
    rates: ndarray,
    twins: ndarray,
    shears: ndarray,
    gaps: ndarray,
    features: ndarray,
    bounds: ndarray,
    states: ndarray,
    save: bool,
    state: ndarray,
    coefficients: ndarray,
    values: ndarray,
    noise: ndarray,
    gains: ndarray,
    means: ndarray,
    variances: ndarray,
) -> None:
    """Fills the last three with each row's moments given the earlier rows.

    `gains` are the covariances of the function with the state. A `state` of means alone takes them,
    and the `variances`, from an earlier pass.
    """
    size, width = state.shape
    first = width - values.shape[1]  # the column where the means begin
    decay, columns, row, last = np.empty(size), np.ones(width), np.empty(width), -1.0
    for block in range(len(bounds) - 1):
        _exchange(state, states, block, save)
        for i in range(bounds[block], bounds[block + 1]):
            gap = gaps[i]
            if gap > 0:
                if gap != last:
                    _decay(rates, twins, gap, decay)
                    last = gap
                    for b in range(first):
                        columns[b] = decay[b]
                for s in range(len(shears)):
                    low, high, count = shears[s, 0], shears[s, 1], shears[s, 2]
                    for j in range(count):
                        for b in range(width):
                            state[low + j, b] += gap * state[high + j, b]
                for a in range(size):
                    for s in range(len(shears) if first else 0):
                        low, high, count = shears[s, 0], shears[s, 1], shears[s, 2]
                        for j in range(count):
                            state[a, low + j] += gap * state[a, high + j]
                    own = decay[a]
                    for b in range(width):
                        state[a, b] *= own * columns[b]

            for b in range(width):
                row[b] = 0.0
            for c in range(features.shape[1]):
                feature = features[i, c]
                if feature != 0:
                    for b in range(width):
                        row[b] += feature * (coefficients[c, b] - state[c, b])
            if first:
                variance = 0.0
                for c in range(features.shape[1]):
                    variance += features[i, c] * row[c]
                variances[i] = variance
                for a in range(size):
                    gains[i, a] = row[a]
            for b in range(width - first):
                means[i, b] = -row[first + b]
                row[first + b] += values[i, b]

            precision = 1.0 / (variances[i] + noise[i])
            for a in range(size):
                gain = gains[i, a] * precision
                for b in range(width):
                    state[a, b] += gain * row[b]


@compiled
def backward(
    rates: ndarray,
    twins: ndarray,
    shears: ndarray,
    gaps: ndarray,
    features: ndarray,
    bounds: ndarray,
    states: ndarray,
    save: bool,
    state: ndarray,
    innovations: ndarray,
    precisions: ndarray,
    gains: ndarray,
    shifts: ndarray,
    falls: ndarray,
    readings: ndarray,
    traces: ndarray,
) -> None:
    """Fills `shifts` and `falls` with what the later rows do to each row's mean and variance.

    Unless they are empty, `readings` gets the `gains` times those rows' information on the state,
    and `traces` gets ½ ∂log|K| / ∂coefficients. For that, `state` has more rows: the higher powers.
    """
    extended, width = state.shape
    size, n_features = gains.shape[1], features.shape[1]
    decay, columns, last = np.empty(extended), np.ones(width), -1.0
    row, pull = np.empty(width), np.empty(extended)
    for block in range(len(bounds) - 2, -1, -1):
        _exchange(state, states, block, save)
        for i in range(bounds[block + 1] - 1, bounds[block] - 1, -1):
            precision = precisions[i]
            for b in range(width):
                row[b] = 0.0
            for a in range(size):
                gain = gains[i, a]
                for b in range(width):
                    row[b] += gain * state[a, b]
            for a in range(size, extended):
                pull[a] = -precision * _dot(state, a, gains, i)
            fall = 0.0
            for a in range(size):
                fall += gains[i, a] * row[a]
                pull[a] = -precision * row[a]
            falls[i] = fall
            for a in range(readings.shape[1]):
                readings[i, a] = row[a]
            for b in range(width - size):
                shifts[i, b] = row[size + b]
                row[size + b] = precision * (innovations[i, b] - row[size + b])

            half = 0.5 * precision * (1.0 + precision * fall)
            for c in range(n_features):
                pull[c] += half * features[i, c]
            for a in range(size):
                row[a] = pull[a]
            for c in range(n_features):
                feature = features[i, c]
                if feature != 0:
                    for b in range(width):
                        state[c, b] += feature * row[b]
                    for a in range(traces.shape[1]):
                        traces[c, a] += feature * pull[a]

            gap = gaps[i]
            if gap > 0 and gap != last:
                _decay(rates, twins, gap, decay)
                last = gap
                for b in range(size):
                    columns[b] = decay[b]
            for a in range(extended):
                own = pull[a]
                for c in range(n_features):
                    state[a, c] += own * features[i, c]
                if gap > 0:
                    own = decay[a]
                    for b in range(width):
                        state[a, b] *= own * columns[b]
                    for s in range(len(shears) - 1, -1, -1):
                        low, high, count = shears[s, 0], shears[s, 1], shears[s, 2]
                        if high < size:
                            for j in range(count):
                                state[a, high + j] += gap * state[a, low + j]
            if gap > 0:
                for s in range(len(shears) - 1, -1, -1):
                    low, high, count = shears[s, 0], shears[s, 1], shears[s, 2]
                    for j in range(count):
                        for b in range(width):
                            state[high + j, b] += gap * state[low + j, b]


@compiled
def multiply(
    rates: ndarray,
    twins: ndarray,
    shears: ndarray,
    gaps: ndarray,
    features: ndarray,
    later: bool,
    starts: ndarray,
    entries: ndarray,
    slopes: ndarray,
    alpha: ndarray,
    out: ndarray,
) -> None:
    """Adds (∂K/∂θₚ) α to each column p of `out`, from the `later` rows or the earlier ones.

    `slopes` are the nonzero derivatives of the coefficients. Those of each feature begin at
    `starts`, and `entries` holds their states and parameters.
    """
    n_rows, n_features = features.shape
    decay, sums, last = np.empty(len(rates)), np.zeros(len(rates)), -1.0
    for step in range(n_rows):
        i = n_rows - 1 - step if later else step
        gap = gaps[i + later] if step else 0.0
        if gap != last:
            _decay(rates, twins, gap, decay)
            last = gap
        for a in range(len(sums)):
            sums[a] *= decay[a]
        for s in range(len(shears) - 1, -1, -1):
            for j in range(shears[s, 2]):
                sums[shears[s, 1] + j] += gap * sums[shears[s, 0] + j]
        half = 0.5 * alpha[i]  # each triangle takes half of the diagonal
        for c in range(n_features):
            sums[c] += half * features[i, c]
        for c in range(n_features):
            feature = features[i, c]
            if feature != 0:
                for e in range(starts[c], starts[c + 1]):
                    out[i, entries[e, 1]] += feature * slopes[e] * sums[entries[e, 0]]
        for c in range(n_features):
            sums[c] += half * features[i, c]
