"""How sure a number of episodes lets one be.

The formulas are written out, since importing `scipy.stats` takes longer than many episodes do.
So does `scipy.special`, which one policy's evaluation can do without.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import NormalDist

import numpy as np

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Success:
    """A success rate with its confidence interval."""

    balanced: int
    episodes: int
    rate: float
    low: float
    high: float

    @classmethod
    def of(cls, outcomes: Sequence[bool]) -> "Success":
        """Wilson's interval, which stays honest at 0 and at 100 %."""
        balanced, episodes = sum(outcomes), len(outcomes)
        rate, prior = balanced / episodes, NormalDist().inv_cdf((1 + CONFIDENCE) / 2) ** 2
        middle = (balanced + prior / 2) / (episodes + prior)
        half = math.sqrt(prior * (balanced * (1 - rate) + prior / 4)) / (episodes + prior)
        low, high = middle - half if balanced else 0.0, middle + half if rate < 1 else 1.0
        return cls(balanced, episodes, rate, low, high)

    def __str__(self) -> str:
        return f"{100 * self.rate:.0f} % ({100 * self.low:.0f} to {100 * self.high:.0f})"


@dataclass(frozen=True)
class SwingUps:
    """Starts from hanging. The times are of those that got up; None if none did."""

    success: Success
    times_s: list[float]  # shortest first
    median_s: float | None
    longest_s: float | None

    @classmethod
    def of(cls, got_up_s: Sequence[float | None]) -> "SwingUps":
        times_s = sorted(each for each in got_up_s if each is not None)
        median_s = float(np.median(times_s)) if times_s else None
        success = Success.of([each is not None for each in got_up_s])
        return cls(success, times_s, median_s, max(times_s, default=None))


@dataclass(frozen=True)
class Difference:
    """A paired comparison of two policies."""

    only_first: int  # episodes in which only the first policy succeeded
    only_second: int
    p_value: float
    real: bool

    @classmethod
    def of(cls, first: Sequence[bool], second: Sequence[bool]) -> "Difference":
        """McNemar's exact test, on the same episodes: only those that they disagree on count."""
        from scipy.special import bdtr

        pairs = list(zip(first, second, strict=True))
        only_first, only_second = pairs.count((True, False)), pairs.count((False, True))
        fewer, split = min(only_first, only_second), only_first + only_second
        p_value = min(2 * float(bdtr(fewer, split, 0.5)), 1.0)
        return cls(only_first, only_second, p_value, p_value < 1 - CONFIDENCE)

    @classmethod
    def of_all_pairs(cls, outcomes: Mapping[str, Sequence[bool]]) -> "Differences":
        """By the labels of the two. The p-values allow for the number of pairs."""
        pairs = {(a, b): cls.of(outcomes[a], outcomes[b]) for a, b in combinations(outcomes, 2)}
        adjusted = holm([each.p_value for each in pairs.values()])
        return {
            pair: replace(each, p_value=p_value, real=p_value < 1 - CONFIDENCE)
            for (pair, each), p_value in zip(pairs.items(), adjusted, strict=True)
        }


Differences = dict[tuple[str, str], Difference]


def mean_interval(
    values: Sequence[float], confidence: float = CONFIDENCE
) -> tuple[float, float, float]:
    """The mean of two or more values, and Student's interval."""
    from scipy.special import stdtrit

    mean, error = float(np.mean(values)), math.sqrt(_variance_of_mean(values))
    half = float(stdtrit(len(values) - 1, (1 + confidence) / 2)) * error
    return mean, mean - half, mean + half


def welch_p_value(first: Sequence[float], second: Sequence[float]) -> float:
    """Of a difference between two means, each of two or more values."""
    from scipy.special import stdtr

    one, other = _variance_of_mean(first), _variance_of_mean(second)
    if not one + other:  # values that never vary give no scale for chance
        return 1.0
    freedom = (one + other) ** 2 / (one**2 / (len(first) - 1) + other**2 / (len(second) - 1))
    t = abs(np.mean(first) - np.mean(second)) / math.sqrt(one + other)
    return 2 * float(stdtr(freedom, -t))


def fisher_p_value(first: Sequence[float], second: Sequence[float]) -> float:
    """Fisher's exact test of a difference between two rates of success, from ones and zeros."""
    successes = round(sum(first) + sum(second))
    ways = [
        math.comb(len(first), count) * math.comb(len(second), successes - count)
        for count in range(successes + 1)
    ]
    seen = ways[round(sum(first))]
    return sum(each for each in ways if each <= seen) / sum(ways)


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjustment, so that many comparisons are wrong no more often than one."""
    adjusted, highest = list(p_values), 0.0
    for rank, index in enumerate(np.argsort(p_values)):
        highest = max(highest, (len(p_values) - rank) * p_values[index])
        adjusted[index] = min(highest, 1.0)
    return adjusted


def _variance_of_mean(values: Sequence[float]) -> float:
    return float(np.var(values, ddof=1)) / len(values)
