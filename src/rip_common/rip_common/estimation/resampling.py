"""Readings on an even clock of one sample a tick, with one rule for what a gap is."""

import math
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from rip_common.estimation.clock import Floats, sample_times_s
from rip_common.estimation.numerics import gaussian_filter, integrate
from rip_common.servo_model import GOAL_STEP_RAD_S
from rip_common.tick import Ticks
from rip_common.timing import TICK_S

Mask = NDArray[np.bool_]

MAX_GAP_S = 0.03  # of missing readings, beyond their usual period, that a straight line can bridge
_MAX_PERIOD_S = 0.11  # of the slowest policy
_MAX_OUTAGE_S = 0.25  # the loop rides through less, so after this the arm was stopped
_READINGS = ("time_s", "pole_rad", "pole_rate_rad_s", "arm_rad", "command_rad_s")


@dataclass(frozen=True)
class Signals:
    """A spell of motion, one sample every `TICK_S`. It can be sliced."""

    time_s: Floats
    pole_rad: Floats  # 0 upright, unwrapped
    pole_rate_rad_s: Floats
    arm_rad: Floats
    command_rad_s: Floats  # the servo's goal, as a mean over the tick that follows
    measured: Mask  # false inside a gap, where the values are only a straight line

    def __len__(self) -> int:
        return len(self.time_s)

    def __getitem__(self, part: slice) -> "Signals":
        return Signals(*(getattr(self, field.name)[part] for field in fields(self)))

    def between_gaps(self) -> list["Signals"]:
        return [self[part] for part in runs_of(self.measured)]

    def without_delay(self, delay_s: float) -> "Signals":
        """With the pole's readings, which are `delay_s` late, moved to the time of the arm's."""
        steps = math.ceil(abs(delay_s) / TICK_S)
        kept = self[steps:] if delay_s < 0 else self[: max(len(self) - steps, 0)]
        pole_rad, rate_rad_s = (
            interpolate(kept.time_s + delay_s, self.time_s, each)
            for each in (self.pole_rad, self.pole_rate_rad_s)
        )
        return replace(kept, pole_rad=pole_rad, pole_rate_rad_s=rate_rad_s)

    def with_counted_rate(self, smoothing_ticks: float = 0.5) -> "Signals":
        """For an encoder: the angle's own slope, which does not lag as the driver's rate does."""
        rate_rad_s = np.gradient(self.pole_rad, TICK_S) if len(self) > 1 else self.pole_rate_rad_s
        return replace(self, pole_rate_rad_s=gaussian_filter(rate_rad_s, smoothing_ticks))

    def with_gyro_angle(self) -> "Signals":
        """The pole's angle from the gyro, which acceleration does not disturb as it does the
        attitude. The attitude gives its mean and its drift, anew after each gap."""
        angle_rad = self.pole_rad.copy()
        for part in runs_of(self.measured):
            turn_rad = integrate(self.pole_rate_rad_s[part], TICK_S)
            line = np.vander(np.linspace(-1, 1, len(turn_rad)), 2)
            drift = np.linalg.lstsq(line, angle_rad[part] - turn_rad, rcond=None)[0]
            angle_rad[part] = turn_rad + line @ drift
        return replace(self, pole_rad=angle_rad)


def runs_of(chosen: Mask) -> list[slice]:
    """The unbroken runs of true values."""
    edges = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
    return [slice(start, end) for start, end in edges.reshape(-1, 2).tolist()]


def even_clock(time_s: Floats) -> Floats:
    return np.asarray(time_s[0] + TICK_S * np.arange(int((time_s[-1] - time_s[0]) / TICK_S) + 1))


def interpolate(grid_s: Floats, time_s: Floats, values: Floats) -> Floats:
    return np.asarray(np.interp(grid_s, np.maximum.accumulate(time_s), values))


def is_measured(grid_s: Floats, time_s: Floats, max_gap_s: float = MAX_GAP_S) -> Mask:
    """False where `grid_s` lies in a gap between readings taken at `time_s`."""
    time_s = np.maximum.accumulate(time_s)
    steps_s = np.diff(time_s, prepend=time_s[0], append=time_s[-1])
    period_s = min(float(np.median(steps_s)), _MAX_PERIOD_S)
    return np.asarray(steps_s[np.searchsorted(time_s, grid_s)] <= period_s + max_gap_s)


def resample(ticks: Ticks, chosen: Mask | None = None) -> list[Signals]:
    """One `Signals` for each run of chosen ticks.

    Give it all the ticks that there are: the sensor's clock is judged from the whole of them.
    """
    usable = np.all([np.isfinite(ticks[name]) for name in _READINGS], axis=0)
    chosen = usable[usable] if chosen is None else chosen[usable]
    ticks = ticks if usable.all() else ticks[usable]
    imu_s = sample_times_s(ticks["time_s"], ticks["device_time_s"])
    spells = []
    for run in runs_of(chosen):
        steps_s = np.diff(ticks["time_s"][run])
        ends = run.start + 1 + np.flatnonzero((steps_s < 0) | (steps_s > _MAX_OUTAGE_S))
        for start, end in zip([run.start, *ends], [*ends, run.stop], strict=True):
            if end - start > 1:
                spells.append(_resample(ticks[start:end], imu_s[start:end]))
    return spells


def _resample(ticks: Ticks, imu_s: Floats) -> Signals:
    """Each signal has its own times: when it was read, or written."""
    time_s = ticks["time_s"]
    grid_s, arm_s = even_clock(time_s), time_s - ticks["arm_age_s"]
    written_s = np.maximum.accumulate(time_s + ticks["latency_s"])
    written_s = np.concatenate([[written_s[0] - 1], written_s, [written_s[-1] + 1]])
    goals = np.round(ticks["command_rad_s"] / GOAL_STEP_RAD_S).astype(float) * GOAL_STEP_RAD_S
    # A goal holds until the next, so it is its integral that is a straight line between them.
    asked_rad = np.cumsum(np.insert(np.insert(goals, 0, goals[0]) * np.diff(written_s), 0, 0))
    asked_rad = interpolate(np.append(grid_s, grid_s[-1] + TICK_S), written_s, asked_rad)
    return Signals(
        grid_s,
        pole_rad=interpolate(grid_s, imu_s, np.asarray(np.unwrap(ticks["pole_rad"]), float)),
        pole_rate_rad_s=interpolate(grid_s, imu_s, ticks["pole_rate_rad_s"]),
        arm_rad=interpolate(grid_s, arm_s, ticks["arm_rad"]),
        command_rad_s=np.diff(asked_rad) / TICK_S,
        measured=is_measured(grid_s, imu_s) & is_measured(grid_s, arm_s),
    )
