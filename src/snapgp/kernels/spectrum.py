"""Where the spectrum of y along one column peaks: the start for periods and frequencies."""

import numpy as np

N_PEAKS = 32
_PADDING = 16  # frequencies per cycle over the range
_MIN_CYCLES = 1.5  # anything slower is trend
_MAX_BINS = 2**16


def spectral_peaks(x: np.ndarray, y: np.ndarray, harmonics: bool = False) -> np.ndarray:
    """The frequencies, powers and prominences (3, N_PEAKS) of the peaks, the strongest first.

    Prominence is power over the median power at nearby frequencies.

    With `harmonics`, a frequency also gets credit for its multiples, as a period's would.
    """
    distinct = np.unique(x)
    span = distinct[-1] - distinct[0]
    peaks = np.stack([(2.0 + np.arange(N_PEAKS)) / (span or 1.0), *np.zeros((2, N_PEAKS))])
    if len(distinct) < 8:
        return peaks
    position = (x - distinct[0]) / span
    residual = y - np.polynomial.Legendre.fit(position, y, min(3, len(distinct) // 8))(position)
    nyquist = min(0.5 * span / np.median(np.diff(distinct)), _MAX_BINS / 8)
    bins = 2 ** int(np.ceil(np.log2(8 * nyquist)))
    signal = np.bincount(np.rint(position * bins).astype(int), residual)
    power = abs(np.fft.rfft(signal, _PADDING * bins)) ** 2 / len(x)
    index = np.arange(int(_MIN_CYCLES * _PADDING), int(nyquist * _PADDING))
    index = index[(power[index] > power[index - 1]) & (power[index] >= power[index + 1])]
    score = power[index]
    if harmonics:
        for multiple in (2, 3):
            overtone = np.where(multiple * index < nyquist * _PADDING, power[multiple * index], 0)
            score = score + np.minimum(overtone, 4 * power[index])
    best = np.argsort(-score)[:N_PEAKS]
    reach = np.maximum(index[best] // 2, 6 * _PADDING)
    around = (power[max(i - r, 0) : i + r] for i, r in zip(index[best], reach, strict=True))
    floors = np.array([np.median(near) for near in around]) + 1e-300
    peaks[:, : len(best)] = index[best] / _PADDING / span, score[best], power[index[best]] / floors
    return peaks
