"""Least squares over segments, from several starts, with an interval for every value."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

from rip_common.estimation.clock import Floats
from rip_common.identified import LIMITS
from rip_lab.identification.intervals import jackknife_half_widths

# From values to errors in radians (tick, segment) and their derivatives (tick, segment, value).
Errors = Callable[[Floats], tuple[Floats, Floats]]

_ERROR_TICKS = 15  # how long an error lasts, which sets what it weighs against the priors
_LEAST_MISFIT_RAD = 1e-4
_OUTLIER_RATIO = 5.0
_TRIAL_EVALUATIONS, _EVALUATIONS = 7, 30


@dataclass(frozen=True)
class Prior:
    """A wide Gaussian prior on one value. It matters only where the data says nothing."""

    mean: float
    std: float


@dataclass(frozen=True)
class Solution:
    """Fitted values, and the half widths of their 90 % intervals."""

    values: Floats
    half_widths: Floats
    used: NDArray[np.bool_]  # the segments that were fitted
    inliers: NDArray[np.bool_]  # all that are no outliers, fitted or not


def solve(
    errors: Errors,
    priors: Mapping[str, Prior],
    starts: Sequence[Floats],
    used: NDArray[np.bool_],
    tolerance_rad: Floats,
) -> Solution:
    """Segments that fit far worse than the rest, such as those with a tap in them, are dropped.

    Each segment's `tolerance_rad` is an error that is never too much for it.
    """

    def judged_at(values: Floats) -> tuple[_Problem, NDArray[np.bool_]]:
        misfit_rad = np.sqrt(np.mean(errors(values)[0] ** 2, axis=0))
        usual_rad = max(float(np.median(misfit_rad[used])), _LEAST_MISFIT_RAD)
        inliers = misfit_rad < _OUTLIER_RATIO * usual_rad + tolerance_rad
        return _Problem(errors, priors, used & inliers, usual_rad), inliers

    problem, inliers = min(map(judged_at, starts), key=lambda each: each[0].misfit_rad)
    trials = [problem.descend(start, _TRIAL_EVALUATIONS) for start in starts]
    values = min(trials, key=lambda trial: trial[1])[0]
    problem, inliers = judged_at(values)
    for _ in range(4):
        values, before = problem.descend(values, _EVALUATIONS)[0], problem
        problem, inliers = judged_at(values)
        if (before.used == problem.used).all() and problem.misfit_rad > 0.8 * before.misfit_rad:
            break
    return Solution(values, problem.half_widths(values), problem.used, inliers)


class _Problem:
    def __init__(
        self,
        errors: Errors,
        priors: Mapping[str, Prior],
        used: NDArray[np.bool_],
        misfit_rad: float,
    ) -> None:
        self.used = used
        self.misfit_rad = misfit_rad
        self._errors = errors
        self._low, self._high = np.array([LIMITS.get(key, (-np.inf, np.inf)) for key in priors]).T
        self._mean = np.array([each.mean for each in priors.values()])
        self._std = np.array([each.std for each in priors.values()])
        self._latest: tuple[Floats, Floats, Floats] | None = None

    def descend(self, start: Floats, evaluations: int) -> tuple[Floats, float]:
        inset = 1e-4 * self._std
        result = least_squares(
            lambda values: np.append(self._at(values)[0], (values - self._mean) / self._std),
            np.clip(start, self._low + inset, self._high - inset),
            lambda values: np.vstack([*self._at(values)[1], np.diag(1 / self._std)]),
            bounds=(self._low, self._high),
            x_scale=self._std,
            ftol=1e-4,
            xtol=1e-7,
            max_nfev=evaluations,
        )
        return result.x, float(result.cost)

    def half_widths(self, values: Floats) -> Floats:
        """One Gauss-Newton step stands in for each fit with a segment left out."""
        errors, jacobian = self._at(values)
        jacobian = jacobian * self._std
        curvatures = jacobian.transpose(0, 2, 1) @ jacobian
        gradients = np.einsum("stv,st->sv", jacobian, errors)
        total = curvatures.sum(axis=0) + np.eye(len(values))
        others = gradients.mean(axis=0) - gradients
        left_out = np.linalg.solve(total - curvatures, others[..., None])[..., 0]
        from_priors = 1.645 * np.linalg.norm(np.linalg.inv(total), axis=1)
        half_widths = np.hypot(jackknife_half_widths(left_out), from_priors)
        return np.asarray(self._std * np.minimum(half_widths, 2.0))

    def _at(self, values: Floats) -> tuple[Floats, Floats]:
        """The segment is the first axis. The optimiser asks for errors and Jacobian in turn."""
        if self._latest is None or (self._latest[0] != values).any():
            errors, jacobian = (
                np.moveaxis(each[:, self.used], 1, 0) / (self.misfit_rad * _ERROR_TICKS**0.5)
                for each in self._errors(values)
            )
            self._latest = values.copy(), errors, jacobian
        return self._latest[1:]
