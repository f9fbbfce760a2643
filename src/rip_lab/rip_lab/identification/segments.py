"""Ticks, cut into short segments on the twin's even clock."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.ndimage import gaussian_filter1d

from rip_common.errors import RipError
from rip_common.estimation.clock import Floats
from rip_common.estimation.resampling import Mask, Signals, resample, runs_of
from rip_common.identified import LIMITS
from rip_common.signals import State, shortest_angle
from rip_common.tick import Ticks
from rip_common.timing import TICK_S

# Before each segment, for the simulated servo to forget how it was started.
LEAD_TICKS = 300
MARGIN_TICKS = round(LIMITS["servo_delay_s"][1] / TICK_S) + 2  # either side, for the delays
_MIN_SEGMENTS = 6
TOO_LITTLE_MOTION = (
    "There is too little motion to measure the rig. Probe it with rip identify --rig FILE, or "
    "record a run with a swing-up or many taps on the pole."
)
_MAX_SEGMENTS = 80
# Upright, any error grows e-fold within a few tenths of a second. Shorter ones fit between gaps.
_HANGING_TICKS, _UPRIGHT_TICKS = (500, 250), (300, 150)
_AFTER_GAP_TICKS, _BEFORE_GAP_TICKS = 75, 12  # for the servo to recover; for the IMU's delay
_SMOOTHING_TICKS = 1.5
_HELD_OUT_SHARE = 0.2


@dataclass(frozen=True)
class Segments:
    """Equal parts of a run, each fitted from a start of its own.

    Signals have one row a tick and one column a segment, and include the lead and margins.
    """

    hanging: bool
    ticks: int  # of each segment itself
    start_s: Floats
    held_out: Mask
    goal_rad_s: Floats  # the mean over the tick that follows
    arm_rad: Floats
    arm_rate_rad_s: Floats  # this and the pole's signals are smoothed alike
    gyro_rad_s: Floats
    gyro_turn_rad: Floats  # its integral
    attitude_rad: Floats  # the arm's acceleration tilts it, so it is only ever a first guess

    @property
    def tolerance_rad(self) -> Floats:
        """A swing-up moves a hundred times as much as balancing, so it may fit less closely."""
        return np.asarray(0.02 * self.part(self.gyro_turn_rad).std(axis=0) * (not self.hanging))

    def part(self, signal: Floats, *, lead: bool = False, later_s: float = 0.0) -> Floats:
        """The segment itself and the tick that ends it, from `later_s` on."""
        whole, fraction = divmod(later_s / TICK_S, 1)
        first = MARGIN_TICKS + int(whole) + (0 if lead else LEAD_TICKS)
        last = MARGIN_TICKS + int(whole) + LEAD_TICKS + self.ticks + 1
        return (1 - fraction) * signal[first:last] + fraction * signal[first + 1 : last + 1]

    def mirrored(self) -> "Segments":
        return replace(
            self,
            goal_rad_s=-self.goal_rad_s,
            arm_rad=-self.arm_rad,
            arm_rate_rad_s=-self.arm_rate_rad_s,
        )

    def spells(self) -> list[Signals]:
        """Each segment on its own, with the pole's angle from the gyro."""
        time_s = TICK_S * np.arange(self.ticks + 1.0)
        signals = self.attitude_rad, self.gyro_rad_s, self.arm_rad, self.goal_rad_s
        return [
            Signals(time_s, pole, rate, arm, goal, np.ones(len(time_s), bool)).with_gyro_angle()
            for pole, rate, arm, goal in zip(*(self.part(each).T for each in signals), strict=True)
        ]


class _Start(NamedTuple):
    spell: Signals
    tick: int


def cut(ticks: Ticks, *, has_encoder: bool = False) -> Segments:
    """Only where the servo was driven: at other times a hand may be on the pole."""
    hanging = bool((ticks["state"] == State.PROBING).any())
    states = [State.PROBING] if hanging else [State.SWINGING_UP, State.BALANCING]
    spells = resample(ticks, np.isin(ticks["state"], states))
    if has_encoder:
        spells = [spell.with_counted_rate() for spell in spells]
    long, short = _HANGING_TICKS if hanging else _UPRIGHT_TICKS
    tilings = {length: _tile(spells, length, hanging=hanging) for length in (long, short)}
    has_gaps = len(spells) > 1 or not all(spell.measured.all() for spell in spells)
    is_wasteful = len(tilings[long]) < max(_MIN_SEGMENTS, len(tilings[short]) / 3)
    length = short if has_gaps and is_wasteful else long
    starts = tilings[length]
    if len(starts) < _MIN_SEGMENTS and hanging and has_gaps:
        raise RipError("The readings have too many gaps to measure the rig. Run rip doctor.")
    if len(starts) < _MIN_SEGMENTS:
        raise RipError(TOO_LITTLE_MOTION)

    def excitation(start: _Start) -> float:
        """Before as well as during, which favours the recovery from a tap over the tap itself."""
        goals = start.spell.command_rad_s[max(start.tick - LEAD_TICKS, 0) : start.tick + length]
        return min(float(half.std()) for half in np.array_split(goals, 2))

    starts = [
        starts[i] for i in np.sort(np.argsort(list(map(excitation, starts)))[-_MAX_SEGMENTS:])
    ]
    signals = np.stack([_signals(start, length) for start in starts], -1)
    # The twin's single precision cannot hold an arm that has drifted round for minutes.
    arm_rad, home_rad = signals[1], shortest_angle(spells[0].arm_rad[0])
    arm_rad -= math.tau * np.round((arm_rad.mean(axis=0) - home_rad) / math.tau)
    held_out = np.zeros(len(starts), bool)
    held_out[len(starts) * 2 // 5 :][: math.ceil(_HELD_OUT_SHARE * len(starts))] = True
    starts_s = np.array([spell.time_s[tick] for spell, tick in starts]) - spells[0].time_s[0]
    return Segments(hanging, length, starts_s, held_out, *signals)


def _tile(spells: list[Signals], length: int, *, hanging: bool) -> list[_Start]:
    """No segment holds a gap, though its lead may."""
    starts = []
    for spell in spells:
        # A swing-up starts from rest, so it needs no lead, and it has the most to tell.
        swings_up = not hanging and math.cos(spell.pole_rad[0]) < 0
        lead = 0 if swings_up and np.ptp(spell.arm_rad[:3]) < 0.002 else LEAD_TICKS
        for run in runs_of(spell.measured):
            first = max(run.start and run.start + _AFTER_GAP_TICKS, lead)
            ticks = range(first, run.stop - length - _BEFORE_GAP_TICKS, length)
            starts += [_Start(spell, tick) for tick in ticks]
    return starts


def _signals(start: _Start, length: int) -> Floats:
    spell = start.spell
    rows = start.tick + np.arange(-MARGIN_TICKS - LEAD_TICKS, length + MARGIN_TICKS + 2)
    goal = np.where(rows < 0, 0.0, spell.command_rad_s.take(rows, mode="clip"))
    arm, attitude, gyro = (
        each.take(rows, mode="clip")
        for each in (spell.arm_rad, spell.pole_rad, spell.pole_rate_rad_s)
    )
    arm_rate = np.gradient(gaussian_filter1d(arm, _SMOOTHING_TICKS), TICK_S)
    gyro = gaussian_filter1d(gyro, _SMOOTHING_TICKS)
    turn = cumulative_trapezoid(gyro, dx=TICK_S, initial=0)
    # The attitude knows how far the pole turned in a gap.
    in_gap = ~spell.measured.take(rows, mode="clip")
    turn += np.cumsum(np.diff(attitude - turn, prepend=attitude[0]) * in_gap)
    return np.array([goal, arm, arm_rate, gyro, turn, attitude])
