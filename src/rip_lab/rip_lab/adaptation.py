"""Searching a latent policy's offset from the scores of a few trials, and judging what it finds."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from rip_common.rig import Rig
from rip_common.tick import Ticks
from rip_lab.evaluation.on_rig.schedule import reach_of
from rip_lab.evaluation.statistics import mean_interval
from rip_lab.reward import CostWeights, holding_cost
from rip_lab.trial import MAX_RECOVERY_RAD
from rip_policy.latent import SPARE_DELAY, STANDARD_DELAY, known_delay

Offset = tuple[float, ...]

FALL_LOSS = 0.0  # a cost of 1, as of a pole that is always at the edge of reach
LEAST_GAIN = 0.08  # of the loss

# Shares of the arm's reach, and of the delay that the policy is trained to have to spare.
_DISTURBANCES = ((0.4, 0.0), (-0.15, 0.66), (-0.3, 0.33), (0.15, 0.0))
_CATCH_TIME, _URGENT_TIME = 9.0, 8.6  # in the pole's time constants
_NEGLIGIBLE_COST = 0.005
_CONFIDENCE = 0.8  # of the two-sided interval, so 90 % that there is a gain

# A sharper policy than these gains next to nothing more, and spends its delay margin.
_STEPS, _DELAY_STEPS = np.linspace(-1, 1, 17), np.linspace(-0.25, 1, 6)
_CANDIDATES = np.array([*itertools.product(_STEPS, _DELAY_STEPS, _STEPS)])

# The prior of the loss, fitted to its maps over flawed rigs in the twin. It is a bowl with an
# unknown slope and smooth bumps, along a valley in which more delay wants more friction.
_ALONG_VALLEY = np.array([[1, 0, 0], [0, 1, -0.27], [0, 0, 1]])
_USUAL_BOTTOM, _BOTTOM_AFTER_A_FALL = (0.1, -0.25, 0.2), (0.25, 0.6, 0.2)
_CURVATURES, _SLOPE_SPREADS = np.array((0.47, 0.89, 0.54)), np.array((0.44, 0.38, 0.08))
_BUMP, _BUMP_WIDTHS, _LEVEL_SPREAD = 0.22, np.array((0.31, 1.6, 0.23)), 1.0
_NOISE, _NOISE_SHARE = 0.046, 0.1  # the share is of a loss's excess over the best
_OPTIMISM, _CAUTION = 0.5, 0.44  # in standard deviations


@dataclass(frozen=True)
class Disturbance:
    """One catch of a trial."""

    tilt_rad: float
    delay_s: float
    seconds: float


class Scoring:
    """The loss that training minimises, from catches of the kind that it trains on.

    Half have added delay, which limits how much delay margin a sharper policy can spend.
    """

    def __init__(self, rig: Rig) -> None:
        self._reach_rad = min(reach_of(rig), MAX_RECOVERY_RAD)
        self._time_s = 1 / rig.mechanics().natural_frequency_rad_s
        spare_s = (max(STANDARD_DELAY - known_delay(rig), 0) + SPARE_DELAY) * self._time_s
        self.disturbances = [
            Disturbance(tilt * self._reach_rad, delay * spare_s, _CATCH_TIME * self._time_s)
            for tilt, delay in _DISTURBANCES
        ]

    def loss(self, ticks: Ticks) -> float:
        """Of a catch in which the pole stayed up. It is a logarithm, so all sizes count alike."""
        actions, times_s = ticks["action"].astype(float), ticks["time_s"] - ticks["time_s"][0]
        costs = holding_cost(
            ticks["pole_rad"] / self._reach_rad,
            actions,
            np.diff(actions, prepend=actions[0]) ** 2,
            ticks["arm_rad"] - ticks["arm_target_rad"],
            times_s / (_URGENT_TIME * self._time_s),
            np,
            CostWeights(),
        )
        return min(math.log(costs.mean() + _NEGLIGIBLE_COST), FALL_LOSS)


class OffsetSearch:
    """Bayesian optimisation with a Gaussian process. It first tries `start`."""

    def __init__(self, start: Offset) -> None:
        self._start = start
        self._bottom = start if any(start) else _USUAL_BOTTOM
        self._tried: list[Offset] = []
        self._losses: list[float] = []

    def add(self, offset: Offset, losses: Sequence[float]) -> None:
        """One trial's, catch by catch."""
        if not self._tried and _falls(losses):
            self._bottom = _BOTTOM_AFTER_A_FALL
        self._tried.append(offset)
        self._losses.append(float(np.mean(losses)))

    def next_offset(self) -> Offset:
        """One that has not been tried."""
        if not self._tried:
            return self._start
        return next(each for each in self._ranked(_OPTIMISM) if each not in self._tried)

    def best_offset(self) -> Offset:
        """It must be good for sure, rather than perhaps."""
        return next(self._ranked(-_CAUTION))

    def _ranked(self, optimism: float) -> Iterator[Offset]:
        """By a confidence bound on the change from the best offset that was tried."""
        count, offsets = len(self._tried), np.vstack([self._tried, _CANDIDATES])
        excess = np.subtract(self._losses, min(self._losses))
        prior = ((offsets - self._bottom) @ _ALONG_VALLEY) ** 2 @ _CURVATURES
        cross = _covariance(offsets[:count, None], offsets)
        noise = np.diag((_NOISE + _NOISE_SHARE * excess) ** 2)
        weights = np.linalg.inv(cross[:, :count] + noise) @ cross
        mean = prior + (excess - prior[:count]) @ weights

        best = mean[:count].argmin()
        own, shared = _covariance(offsets, offsets), _covariance(offsets[best], offsets)
        explained = ((cross - cross[:, [best]]) * (weights - weights[:, [best]])).sum(axis=0)
        deviation = np.sqrt((own + own[best] - 2 * shared - explained).clip(0))
        return (tuple(offsets[i].tolist()) for i in (mean - optimism * deviation).argsort())


def _covariance(first: NDArray[np.float64], second: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of the losses at offsets that lie along the last axis."""
    distances = (((first - second) @ _ALONG_VALLEY / _BUMP_WIDTHS) ** 2).sum(axis=-1)
    by_slope = (first * second) @ _SLOPE_SPREADS**2
    return np.asarray(_LEVEL_SPREAD**2 + by_slope + _BUMP**2 * np.exp(-distances / 2))


def _falls(losses: Sequence[float]) -> int:
    return sum(loss >= FALL_LOSS for loss in losses)


Conclusion = Literal["better", "nothing_to_gain", "unconfirmed", "falls"]


def judge(before: Sequence[Sequence[float]], after: Sequence[Sequence[float]]) -> Conclusion:
    """From the losses of pairs of fresh trials, catch by catch."""
    gains = [*np.subtract(before, after).flat]
    gain, low, _ = mean_interval(gains, _CONFIDENCE)
    falls_before, falls_after = ([*map(_falls, trials)] for trials in (before, after))
    if gain >= LEAST_GAIN and np.less(falls_after, falls_before).all():
        return "better"
    if any(falls_before) and any(falls_after):
        return "falls"
    if gain < LEAST_GAIN:
        return "nothing_to_gain"
    is_sure = low > 0 or min(gains) > 0  # one very large gain widens the interval
    return "better" if is_sure and not any(falls_after) else "unconfirmed"
