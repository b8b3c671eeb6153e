"""Test functions for optimisation, on the unit cube, with minima of zero away from its centre."""

import numpy as np

_HARTMANN_A = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
_HARTMANN_P = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)
_SHIFT = 0.25 * np.sin(2.4 * np.arange(1, 11))


def branin(u):
    a, b = 15 * u[0] - 5, 15 * u[1]
    bowl = (b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6) ** 2
    return bowl + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10 - 0.39788735772973816


def hartmann(u):
    return 3.32236801141551 - np.exp(-(_HARTMANN_A * (u - _HARTMANN_P) ** 2).sum(axis=1)) @ [
        1,
        1.2,
        3,
        3.2,
    ]


def ackley(u):
    x = 65.536 * (u - 0.5 - _SHIFT)
    return (
        20
        + np.e
        - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2)))
        - np.exp(np.mean(np.cos(2 * np.pi * x)))
    )


def levy(u):
    w = 1 + 5 * (u - 0.5 - _SHIFT)
    middle = ((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2)).sum()
    return (
        np.sin(np.pi * w[0]) ** 2 + middle + (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)
    )


def styblinski_tang(u):
    x = 10 * u - 5
    return (0.5 * (x**4 - 16 * x**2 + 5 * x) + 39.16616570377142).sum()


def mixed(point):
    """Of a rate on a log scale, a real, an integer from 0 to 12, and one of four choices."""
    rate, real, count, choice = point
    target, penalty = [(0.2, 0.6), (0.75, 0.0), (0.5, 1.0), (0.9, 0.3)][int(choice)]
    coupled = (np.log10(rate) + 3.3 - 0.1 * (count - 8)) ** 2
    return penalty + 0.4 * coupled + 3 * np.sin(2 * (real - target)) ** 2 + 0.03 * (count - 8) ** 2


def branin_currin(u):
    a, b = u
    ratio = (2300 * a**3 + 1900 * a**2 + 2092 * a + 60) / (100 * a**3 + 500 * a**2 + 4 * a + 20)
    return branin(u) + 0.39788735772973816, (1 - np.exp(-0.5 / max(b, 1e-12))) * ratio


# name: (function, dimensions, the standard deviation of the noise)
PROBLEMS = {
    "Branin": (branin, 2, 0),
    "Hartmann-6": (hartmann, 6, 0),
    "Ackley-10": (ackley, 10, 0),
    "Levy-10": (levy, 10, 0),
    "Styblinski-Tang-5": (styblinski_tang, 5, 0),
    "noisy Hartmann-6": (hartmann, 6, 0.1),
    "Branin in 30": (lambda u: branin(u[[7, 22]]), 30, 0),
    "mixed": (mixed, 4, 0),
}
