"""What set-up and the monitor would take from SciPy, which a robot does not install."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_GAUSSIAN_REACH = 4  # standard deviations
_GOLDEN = (math.sqrt(5) - 1) / 2


def integrate(rates: Floats, step: float) -> Floats:
    """The running integral from 0, by the trapezoidal rule."""
    return np.append(0.0, np.cumsum(rates[1:] + rates[:-1]) * step / 2)


def gaussian_filter(values: Floats, sigma: float) -> Floats:
    """`sigma` is in samples. The ends are mirrored."""
    radius = round(_GAUSSIAN_REACH * sigma)
    return _weighted_mean(values, np.exp(-((np.arange(-radius, radius + 1) / sigma) ** 2) / 2))


def moving_average(values: Floats, width: int) -> Floats:
    """Centred. The ends are mirrored."""
    return _weighted_mean(values, np.ones(width))


def opening(values: Floats, width: int) -> Floats:
    """The moving maximum of the moving minimum, over an odd `width`."""
    return -_moving_minimum(-_moving_minimum(values, width), width)


def minimize_between(
    cost: Callable[[float], float], low: float, high: float, tolerance: float
) -> float:
    """A golden-section search for the place of the minimum."""
    left, right = high - _GOLDEN * (high - low), low + _GOLDEN * (high - low)
    at_left, at_right = cost(left), cost(right)
    while right - low > tolerance:
        if at_left < at_right:
            high, right, at_right = right, left, at_left
            left = high - _GOLDEN * (high - low)
            at_left = cost(left)
        else:
            low, left, at_left = left, right, at_right
            right = low + _GOLDEN * (high - low)
            at_right = cost(right)
    return left if at_left < at_right else right


def _weighted_mean(values: Floats, weights: Floats) -> Floats:
    if not len(values):
        return values
    padded = np.pad(values, (len(weights) // 2, (len(weights) - 1) // 2), "symmetric")
    return np.asarray(np.convolve(padded, weights / weights.sum(), "valid"), float)


def _moving_minimum(values: Floats, width: int) -> Floats:
    lowest, span = np.pad(values, width // 2, "edge"), 1
    while span < width:  # each pass joins two windows into one of up to twice the span
        shift = min(span, width - span)
        lowest, span = np.minimum(lowest[:-shift], lowest[shift:]), span + shift
    return lowest
