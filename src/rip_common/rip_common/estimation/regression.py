"""Linear regression that a few wild rows do not sway, and the smoothing that comes before it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rip_common.estimation.clock import Floats
from rip_common.timing import TICK_S

_MIN_ROWS, _MAX_ROWS = 30, 3000  # smoothed neighbours say the same, so more add nothing
_OUTLIER_MEDIANS = 5.0  # an error of so many median errors counts half
_MAX_ITERATIONS, _SETTLED = 50, 1e-7  # the last is a share of the loss


@dataclass(frozen=True)
class Regression:
    weights: Floats  # one for each column
    explained: float  # share of the target's variance, with outliers weighted down
    spread: float  # the target's standard deviation, weighted likewise


def smooth(values: Floats, width_s: float, derivative: int = 0, step_s: float = TICK_S) -> Floats:
    """Shorter than `values` by the width. Smoothing every term leaves a linear equation true."""
    kernel = np.sin(np.linspace(0, np.pi, max(round(width_s / step_s), 2) + 1)) ** 4
    kernel /= kernel.sum()
    for _ in range(derivative):
        kernel = np.gradient(kernel, step_s)
    if derivative:
        kernel -= kernel.mean()
    return np.convolve(values, kernel, "valid") if len(values) >= len(kernel) else values[:0]


def regress(target: Floats, columns: Sequence[Floats]) -> Regression | None:
    """Least squares under a Cauchy loss. None if there are too few rows or nothing varies."""
    rows = slice(None, None, len(target) // _MAX_ROWS + 1)
    target, inputs = target[rows], np.column_stack([column[rows] for column in columns])
    if len(target) < _MIN_ROWS or not np.isfinite(inputs + target[:, None]).all():
        return None
    if np.ptp(target) < 1e-9:
        return None
    sizes = np.linalg.norm(inputs, axis=0) + 1e-12
    inputs = inputs / sizes
    weights = np.linalg.lstsq(inputs, target, rcond=None)[0]
    for _ in range(2):  # the first scale is still swollen by the outliers
        scale = _OUTLIER_MEDIANS * np.median(np.abs(inputs @ weights - target))
        scale = max(scale, 1e-6 * target.std())
        weights = _cauchy_fit(inputs, target, np.asarray(weights), scale)
    errors = inputs @ weights - target
    trust = 1 / (1 + (errors / scale) ** 2)
    variance = float(np.cov(target, aweights=trust, bias=True)) + 1e-24
    explained = 1 - float(np.average(errors**2, weights=trust)) / variance
    return Regression(weights / sizes, explained, variance**0.5)


def _cauchy_fit(inputs: Floats, target: Floats, weights: Floats, scale: float) -> Floats:
    """Iteratively reweighted least squares, from `weights` on."""
    last_loss = np.inf
    for _ in range(_MAX_ITERATIONS):
        squares = ((inputs @ weights - target) / scale) ** 2
        loss = np.log1p(squares).sum()
        if last_loss - loss <= _SETTLED * loss:
            break
        last_loss, rows = loss, (1 + squares) ** -0.5
        weights = np.asarray(np.linalg.lstsq(inputs * rows[:, None], target * rows, rcond=None)[0])
    return weights
