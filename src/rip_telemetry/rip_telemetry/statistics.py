"""The one definition of each figure of a run, for the terminal, the live page and the report.

Memory is constant, and the answers do not depend on how the ticks are cut into batches. A figure
is None until there is something to work it out from.
"""

import math
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rip_common.signals import State
from rip_common.tick import Ticks

CATCH_S = 0.5  # after a swing-up, the pole is still on its way up
_OUTAGE_S = 0.15
_FALLEN_RAD = math.pi / 2
_DRIVEN = (State.PROBING, State.SWINGING_UP, State.BALANCING, State.COMMANDED)
_CARRIED = ("index", "time_s", "state")
_BLOCK_TICKS = 100_000


def is_driven(ticks: Ticks) -> NDArray[np.bool_]:
    return np.isin(ticks["state"], _DRIVEN)


def is_period(ticks: Ticks) -> NDArray[np.bool_]:
    """For each tick but the first: the time since the one before is a period of a working loop.

    It is not across lost telemetry or a fault. No tick carries the fault of a lost IMU, which
    shows as a long silence that ends with the arm stopped.
    """
    working = ticks["state"] != State.FAULT
    outage = (np.diff(ticks["time_s"]) > _OUTAGE_S) & ~is_driven(ticks)[1:]
    return np.asarray((np.diff(ticks["index"]) == 1) & working[1:] & working[:-1] & ~outage)


class Durations:
    """A histogram with three significant digits at any size."""

    def __init__(self) -> None:
        self._counts: Counter[float] = Counter()

    def add(self, durations_s: NDArray[Any]) -> None:
        nanoseconds = np.rint(1e9 * durations_s[np.isfinite(durations_s)].astype(float))
        step = 10 ** (np.floor(np.log10(np.maximum(nanoseconds, 100))) - 2)
        values_s, counts = np.unique(np.rint(nanoseconds / step) * step / 1e9, return_counts=True)
        self._counts.update(dict(zip(values_s.tolist(), counts.tolist(), strict=True)))

    def percentile_s(self, percent: float) -> float | None:
        """The least duration that this share of them does not exceed."""
        if not self._counts:
            return None
        values_s, counts = zip(*sorted(self._counts.items()), strict=True)
        return float(values_s[np.searchsorted(np.cumsum(counts), percent * sum(counts) / 100)])


class RunStatistics:
    """The figures of the ticks added so far, in SI units."""

    def __init__(self, ticks: Ticks | None = None) -> None:
        self.ticks = 0
        self.missed_ticks = 0  # periods of a working loop in which no frame came in time
        self.duration_s = self.balancing_s = 0.0
        self.came_down = False  # at any time after it was balanced, also after a stop
        self.latencies = Durations()
        self.periods = Durations()
        self.period_count = self._steady_ticks = 0
        self.periods_s = self._tilt_squares = self._tilt_max_rad = 0.0
        self._swung_s = -math.inf
        self._has_balanced = False
        self._last: Ticks | None = None
        if ticks is not None:
            self.add(ticks)

    @property
    def rate_hz(self) -> float | None:
        return self.period_count / self.periods_s if self.periods_s > 0 else None

    @property
    def tilt_rms_rad(self) -> float | None:
        """While balancing, without the first `CATCH_S` after a swing-up."""
        return math.sqrt(self._tilt_squares / self._steady_ticks) if self._steady_ticks else None

    @property
    def tilt_max_rad(self) -> float | None:
        """Over the same ticks as `tilt_rms_rad`."""
        return self._tilt_max_rad if self._steady_ticks else None

    def add(self, ticks: Ticks) -> None:
        for start in range(0, len(ticks), _BLOCK_TICKS):
            block = ticks[start : start + _BLOCK_TICKS]
            self._add_timing(block)
            self._add_tilt(block)

    def _add_timing(self, ticks: Ticks) -> None:
        joined = ticks[list(_CARRIED)].astype([(name, ticks.dtype[name]) for name in _CARRIED])
        if self._last is not None:
            joined = np.concatenate([self._last, joined])
        self._last = joined[-1:].copy()
        intervals_s, periods = np.diff(joined["time_s"]).clip(0), is_period(joined)
        balancing = joined["state"] == State.BALANCING
        steps = ticks["steps"][len(ticks) - len(periods) :][periods]
        self.ticks += len(ticks)
        self.missed_ticks += int(steps.clip(1).sum()) - len(steps)
        self.duration_s += float(intervals_s.sum())
        self.balancing_s += float(intervals_s[balancing[1:] & balancing[:-1]].sum())
        self.period_count += len(steps)
        self.periods_s += float(intervals_s[periods].sum())
        self.periods.add(intervals_s[periods])
        self.latencies.add(ticks["latency_s"])

    def _add_tilt(self, ticks: Ticks) -> None:
        time_s, state, tilt_rad = ticks["time_s"], ticks["state"], np.abs(ticks["pole_rad"])
        balancing = state == State.BALANCING
        swung_s = np.maximum.accumulate(np.where(state == State.SWINGING_UP, time_s, self._swung_s))
        steady_rad = tilt_rad[balancing & (time_s > swung_s + CATCH_S) & np.isfinite(tilt_rad)]
        has_balanced = np.logical_or.accumulate(balancing) | self._has_balanced
        self._steady_ticks += len(steady_rad)
        self._tilt_squares += float(np.square(steady_rad).sum())
        self._tilt_max_rad = float(steady_rad.max(initial=self._tilt_max_rad))
        self.came_down |= bool((has_balanced & (tilt_rad > _FALLEN_RAD)).any())
        self._swung_s, self._has_balanced = float(swung_s[-1]), bool(has_balanced[-1])


class Summary:
    """A live run as the terminal shows it and as `--json` prints it."""

    def __init__(self) -> None:
        self.state, self.cause = State.WAITING, ""
        self.falls = self.faults = 0
        self.counters: dict[str, float] = {}  # the drivers', from their diagnostics
        self._run = RunStatistics()
        self._shown = (0, 0.0)  # the run's periods and their time, at the last `figures`
        self._tilt_rad: float | None = None
        self._arm_speed_rad_s: float | None = None

    def add(self, ticks: Ticks) -> None:
        self._run.add(ticks)
        self._tilt_rad = float(ticks["pole_rad"][-1])
        self._arm_speed_rad_s = float(ticks["arm_rate_rad_s"][-1])

    def figures(self) -> dict[str, Any]:
        """`current_rate_hz` is of the ticks added since the last call, and 0 without any."""
        run, (periods, periods_s) = self._run, self._shown
        self._shown = run.period_count, run.periods_s
        recent_s = run.periods_s - periods_s
        figures = {
            "state": self.state.label,
            "cause": self.cause,
            "fell": self.falls > 0 or run.came_down,
            "falls": self.falls,
            "faults": self.faults,
            "seconds": run.duration_s,
            "balanced_s": run.balancing_s,
            "ticks": run.ticks,
            "missed_ticks": run.missed_ticks,
            "rate_hz": run.rate_hz,
            "tilt_rms_deg": _scaled(run.tilt_rms_rad, math.degrees(1)),
            "tilt_max_deg": _scaled(run.tilt_max_rad, math.degrees(1)),
            "latency_p50_ms": _scaled(run.latencies.percentile_s(50), 1000),
            "latency_p99_ms": _scaled(run.latencies.percentile_s(99), 1000),
            "tilt_deg": _scaled(self._tilt_rad, math.degrees(1)),
            "arm_speed_rad_s": self._arm_speed_rad_s,
            "current_rate_hz": (run.period_count - periods) / recent_s if recent_s else 0.0,
            **self.counters,
        }
        return {key: round(v, 3) if isinstance(v, float) else v for key, v in figures.items()}


def _scaled(value: float | None, factor: float) -> float | None:
    return None if value is None else value * factor
