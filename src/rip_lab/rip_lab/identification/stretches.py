"""Ticks, cut into short stretches on the twin's even clock."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.integrate import cumulative_trapezoid
from scipy.ndimage import gaussian_filter1d

from rip_common.errors import RipError
from rip_common.identified import LIMITS
from rip_common.servo_model import GOAL_STEP_RAD_S
from rip_common.signals import State, shortest_angle
from rip_common.tick import Ticks
from rip_common.timing import TICK_S
from rip_lab.identification.intervals import Floats

# Before each stretch, for the simulated servo to forget how it was started.
LEAD_TICKS = 300
MARGIN_TICKS = round(LIMITS["servo_delay_s"][1] / TICK_S) + 2  # either side, for the delays
_MIN_STRETCHES = 6
TOO_LITTLE_MOTION = (
    "There is too little motion to measure the rig. Probe it with rip identify --rig FILE, or "
    "record a run with a swing-up or many taps on the pole."
)
_MAX_STRETCHES = 80
_LONGEST_GAP_S = 0.03
_SMOOTHING_TICKS = 1.5
_HELD_OUT_SHARE = 0.2


@dataclass(frozen=True)
class Stretches:
    """Signals have one row a tick and one column a stretch, and include the lead and margins."""

    hanging: bool
    ticks: int  # of each stretch itself
    start_s: Floats
    held_out: NDArray[np.bool_]
    goal_rad_s: Floats  # the mean over the tick that follows
    arm_rad: Floats
    arm_rate_rad_s: Floats  # this and the pole's signals are smoothed alike
    gyro_rad_s: Floats
    gyro_turn_rad: Floats  # its integral
    attitude_rad: Floats  # the arm's acceleration tilts it, so it is only ever a first guess

    @property
    def leeway_rad(self) -> Floats:
        """A swing-up moves a hundred times as much as balancing, so it may fit less closely."""
        return np.asarray(0.02 * self.part(self.gyro_turn_rad).std(axis=0) * (not self.hanging))

    def part(self, signal: Floats, *, lead: bool = False, later_s: float = 0.0) -> Floats:
        """The stretch itself and the tick that ends it, from `later_s` on."""
        whole, fraction = divmod(later_s / TICK_S, 1)
        first = MARGIN_TICKS + int(whole) + (0 if lead else LEAD_TICKS)
        last = MARGIN_TICKS + int(whole) + LEAD_TICKS + self.ticks + 1
        return (1 - fraction) * signal[first:last] + fraction * signal[first + 1 : last + 1]


def cut(ticks: Ticks) -> Stretches:
    """Only where the servo was driven: at other times a hand may be on the pole."""
    hanging = bool((ticks["state"] == State.PROBING).any())
    states = [State.PROBING] if hanging else [State.SWINGING_UP, State.BALANCING]
    # Upright, any error grows e-fold within a few tenths of a second.
    length = 500 if hanging else 300
    offsets_s = TICK_S * np.arange(-MARGIN_TICKS - LEAD_TICKS, length + MARGIN_TICKS + 2)
    readings = ("time_s", "pole_rad", "pole_rate_rad_s", "arm_rad", "command_rad_s")
    sound = np.all([np.isfinite(ticks[name]) for name in readings], axis=0)
    ticks = ticks[sound & np.isin(ticks["state"], states) & (ticks["arm_age_s"] < _LONGEST_GAP_S)]

    breaks = np.flatnonzero(np.abs(np.diff(ticks["time_s"])) > _LONGEST_GAP_S) + 1
    pieces = []
    for run in np.split(ticks, breaks) if len(ticks) else []:
        time_s = run["time_s"].copy()
        # A swing-up starts from rest, so it needs no lead, and it has the most to tell.
        from_rest = run["state"][0] == State.SWINGING_UP and abs(run["arm_rate_rad_s"][0]) < 0.1
        first_s = time_s[0] + (0 if from_rest else LEAD_TICKS * TICK_S)
        for start_s in np.arange(first_s, time_s[-1] - (length + 10) * TICK_S, length * TICK_S):
            low, high = np.searchsorted(time_s, start_s + offsets_s[[0, -1]])
            pieces.append((start_s, run[max(low - 1, 0) : high + 1]))
    if len(pieces) < _MIN_STRETCHES and hanging and len(breaks):
        raise RipError("The readings have too many gaps to measure the rig. Run rip doctor.")
    if len(pieces) < _MIN_STRETCHES:
        raise RipError(TOO_LITTLE_MOTION)
    # Lively before as well as during, which favours the recovery from a tap over the tap itself.
    liveliness = [
        min(half.std() for half in np.array_split(piece["command_rad_s"], 2)) for _, piece in pieces
    ]
    pieces = [pieces[i] for i in np.sort(np.argsort(liveliness)[-_MAX_STRETCHES:])]

    signals = np.stack([_resample(piece, start_s + offsets_s) for start_s, piece in pieces], -1)
    # The twin's single precision cannot hold an arm that has drifted round for minutes.
    arm_rad, home_rad = signals[1], shortest_angle(ticks["arm_rad"][0])
    arm_rad -= math.tau * np.round((arm_rad.mean(axis=0) - home_rad) / math.tau)
    count = math.ceil(_HELD_OUT_SHARE * len(pieces))
    held_out = np.zeros(len(pieces), bool)
    held_out[len(pieces) * 2 // 5 :][:count] = True
    starts_s = np.array([start_s for start_s, _ in pieces]) - ticks["time_s"][0]
    return Stretches(hanging, length, starts_s, held_out, *signals)


def _resample(ticks: Ticks, grid_s: Floats) -> Floats:
    """Each signal has its own times: when it was read, or written."""
    time_s, grid_s = ticks["time_s"] - grid_s[0], grid_s - grid_s[0]
    imu_s = np.maximum.accumulate(time_s - ticks["imu_age_s"])
    arm_s = np.maximum.accumulate(time_s - ticks["arm_age_s"])
    goal_s = np.maximum.accumulate(time_s + ticks["latency_s"])

    goals = np.round(ticks["command_rad_s"] / GOAL_STEP_RAD_S).astype(float) * GOAL_STEP_RAD_S
    asked_rad = np.cumsum(np.insert(goals[:-1] * np.diff(goal_s), 0, 0))
    goal = np.diff(np.interp(np.append(grid_s, grid_s[-1] + TICK_S), goal_s, asked_rad)) / TICK_S
    arm = np.interp(grid_s, arm_s, ticks["arm_rad"])
    arm_rate = np.gradient(gaussian_filter1d(arm, _SMOOTHING_TICKS), TICK_S)
    gyro = gaussian_filter1d(np.interp(grid_s, imu_s, ticks["pole_rate_rad_s"]), _SMOOTHING_TICKS)
    turn = cumulative_trapezoid(gyro, dx=TICK_S, initial=0)
    attitude = np.interp(grid_s, imu_s, np.unwrap(ticks["pole_rad"]))
    return np.array([goal, arm, arm_rate, gyro, turn, attitude])
