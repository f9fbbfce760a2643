"""The pole's frequency, friction and coupling from a log in which the arm moves.

This is a regression on the pole's equation, so the arm may be free, pulsed or stepped. An arm that
only follows the pole cannot be told from a change of frequency. Noise then pulls the answer one
way when the pole's term is explained and the other way when the arm's is, so both are fitted, and
the interval spans the two.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d, uniform_filter1d
from scipy.signal import detrend

from rip_common.estimation.clock import Floats
from rip_common.estimation.pole_equation import PoleEquation, fit_pole_equation
from rip_common.estimation.resampling import Signals
from rip_common.timing import TICK_S
from rip_lab.identification.intervals import jackknife_half_widths
from rip_lab.identification.swing_logs.columns import (
    ANGLE_UNITS_RAD,
    CART_WORDS,
    LEAST_SWING_DEG,
    Track,
    says,
)
from rip_lab.identification.swing_logs.sampling import local_swing, main_period, on_grid

_PERIOD_TICKS = 240  # the log's time is scaled so that one swing takes this many
_WIDTH_S = 0.8 * _PERIOD_TICKS * TICK_S
_MOST_PERIODS = 120
_COUPLINGS = (0.05, 8.0)  # of any rig that can be built
_LEAST_EXPLAINED = 0.95
_BLOCKS = 8
_WHIRL_UNCERTAINTY = 0.05  # no pole is quite a thin rod
# Of the frequency and the coupling: a base a little off level, columns read at different times.
_SYSTEMATIC_SHARES = np.array([0.003, 0.0, 0.0, 0.02])
_MOST_FREQUENCY_ERROR, _MOST_COUPLING_ERROR = 0.08, 0.3
_CART_SCALE = 1e-3  # makes the whirl vanish, which a cart does not have


@dataclass(frozen=True)
class MovingArmFit:
    """The fit of a pole on a moving arm.

    In the log's own unit of time. The arrays hold frequency, viscous, dry and coupling.
    """

    pole: Track
    arm: Track
    pole_unit: str
    arm_unit: str
    values: Floats
    half_widths: Floats
    explained: float
    largest_rad: float
    duration: float


@dataclass(frozen=True)
class _Reading:
    """One way to read the two columns, and how well the equation fits it."""

    units: tuple[str, str]
    signals: Signals
    period: float
    equation: PoleEquation


def fit_moving_arm(pairs: Sequence[tuple[Track, Track]]) -> MovingArmFit | None:
    """Of the pole and the arm that fit best. None unless they settle the frequency."""
    readings = [(reading, *pair) for pair in pairs if (reading := _best_reading(*pair))]
    if not readings:
        return None
    best, pole, arm = max(readings, key=lambda each: each[0].equation.explained)
    is_cart = says(arm.name, CART_WORDS)
    found = _values_and_half_widths(best.signals, best.equation)
    if not found:
        return None
    (values, half_widths), signals = found, best.signals
    used = np.flatnonzero(signals.measured)
    if any(each.name == arm.name for each, _ in pairs) and _may_be_shaken(signals, values[0]):
        return None
    speed = _PERIOD_TICKS * TICK_S / best.period
    scale = np.array([speed, speed, speed**2, 1.0])[: 3 if is_cart else 4]
    return MovingArmFit(
        pole,
        arm,
        *best.units,
        values[: len(scale)] * scale,
        half_widths[: len(scale)] * scale,
        best.equation.explained,
        largest_rad=float(np.arccos(-np.cos(signals.pole_rad[used])).max()),
        duration=len(used) * TICK_S / speed,
    )


def _may_be_shaken(signals: Signals, frequency: float) -> bool:
    """An arm that is shaken steadily looks like a pole that swings at the beat of the drive."""
    thirds = [np.diff(each).std() for each in np.array_split(signals.pole_rad, 3)]
    is_at_beat = abs(frequency * _PERIOD_TICKS * TICK_S / math.tau - 1) < 0.2
    in_step = abs(np.corrcoef(signals.pole_rad, detrend(signals.arm_rad))[0, 1]) > 0.7
    return bool(is_at_beat and in_step and thirds[2] > 0.8 * thirds[1])


def _best_reading(pole: Track, arm: Track) -> _Reading | None:
    readings = [_read(pole, arm, units) for units in _unit_pairs(pole, arm)]
    low, high = (0.0, math.inf) if says(arm.name, CART_WORDS) else _COUPLINGS
    plausible = [each for each in readings if each and low < abs(each.equation.coupling) < high]

    def misfit(reading: _Reading) -> float:
        """Small motions fit alike in any unit, so the likeliest has the benefit of the doubt."""
        return (1 - reading.equation.explained) * (1 if reading is plausible[0] else 1.5)

    return min(plausible, key=misfit, default=None)


def _values_and_half_widths(signals: Signals, usual: PoleEquation) -> tuple[Floats, Floats] | None:
    # A thin rod feels all of the arm's whirl. Where that plainly does not fit, its share is fitted.
    freed = _fit(signals, free_whirl=True)
    free_whirl = bool(freed and 1 - freed.explained < (1 - usual.explained) / 10)
    fit = functools.partial(_fit, free_whirl=free_whirl)
    fits = [fit(signals), fit(signals, noisier="arm"), fit(signals, width_s=_WIDTH_S / 2)]
    for block in np.array_split(np.flatnonzero(signals.measured), _BLOCKS):
        measured = signals.measured.copy()
        measured[block] = False
        fits.append(fit(replace(signals, measured=measured)))
    if not all(fits) or usual.explained < _LEAST_EXPLAINED:
        return None
    one, other, sharper, *left_out = (_values(each) for each in fits if each)
    values = (one + other) / 2
    whirl = np.mean(np.gradient(signals.arm_rad, TICK_S)[signals.measured] ** 2)
    systematic = _SYSTEMATIC_SHARES * values
    systematic[0] += _WHIRL_UNCERTAINTY * whirl / (2 * values[0] + 1e-9)
    spreads = jackknife_half_widths(np.array(left_out)), (one - other) / 2, (one - sharper) / 2
    half_widths = np.linalg.norm([*spreads, systematic], axis=0)
    # One step of the arm shows the coupling, though not how sure that is.
    sees_coupling = abs(one[3] - other[3]) / 2 < _MOST_COUPLING_ERROR * values[3]
    sees_frequency = half_widths[0] < _MOST_FREQUENCY_ERROR * values[0]
    return (values, half_widths) if sees_coupling and sees_frequency else None


def _unit_pairs(pole: Track, arm: Track) -> list[tuple[str, str]]:
    """The likeliest first: as named, or else the same for both."""
    options = [
        [each.named_unit] if each.named_unit and not each.unit else list(each.possible_units())
        for each in (pole, arm)
    ]
    if "rad" in options[0] and np.ptp(pole.values) < LEAST_SWING_DEG:
        options[0] = ["rad"]
    if says(arm.name, CART_WORDS):
        return [(unit, "length") for unit in options[0]]
    pairs = [(own, other) for own in options[0] for other in options[1]]
    return sorted((p for p in pairs if p.count("turns") != 1), key=lambda p: p[0] != p[1])


def _read(pole: Track, arm: Track, units: tuple[str, str]) -> _Reading | None:
    pole, arm = (_in_radians(each, unit) for each, unit in zip((pole, arm), units, strict=True))
    if abs(pole.values[-1] - pole.values[0]) > 0.8 * np.abs(np.diff(pole.values)).sum():
        return None  # it goes round and round, as only an arm does
    period, best = main_period(pole), None
    # A log may begin with the pole at rest, and otherwise it swings about its rest.
    mean_rad = float(np.angle(np.exp(1j * pole.values).mean()))
    for hanging_rad in (mean_rad, pole.values[0]):
        reading = None
        for _ in range(3):
            signals = _signals(pole, arm, period, hanging_rad)
            if not (equation := _fit(signals)):
                break
            reading = _Reading(units, signals, period, equation)
            hanging_rad += equation.zero_rad + math.pi * (equation.stiffness_per_s2 < 0)
            if abs(equation.zero_rad) < 0.003 and equation.stiffness_per_s2 > 0:
                break
        if reading and reading.equation.stiffness_per_s2 > 0:
            if not best or reading.equation.explained > best.equation.explained:
                best = reading
            if best.equation.explained > 0.995:
                break
    return best


def _in_radians(track: Track, unit: str) -> Track:
    if unit == "length":
        return replace(track, values=track.values * _CART_SCALE / np.ptp(track.values))
    size_rad = track.unit[1] if track.unit else ANGLE_UNITS_RAD[unit]
    return replace(track, values=np.asarray(np.unwrap(track.values * size_rad), float))


def _signals(pole: Track, arm: Track, period: float, hanging_rad: float) -> Signals:
    """Of a long log, the part in which the arm moves most. A pole at rest is left out."""
    start = max(pole.time[0], arm.time[0])
    if arm.time[-1] - start > _MOST_PERIODS * period:
        samples = _MOST_PERIODS * period / np.median(np.diff(arm.time))
        motion = uniform_filter1d(
            local_swing(arm, arm.time, period), min(int(samples), len(arm.time))
        )
        start = max(start, arm.time[np.argmax(motion)] - _MOST_PERIODS * period / 2)
    count = min((pole.time[-1] - start) / period, _MOST_PERIODS) * _PERIOD_TICKS
    ticks = np.arange(max(count, 3.0))
    grid = start + ticks * period / _PERIOD_TICKS
    (pole_rad, has_pole), (arm_rad, has_arm) = (
        on_grid(grid, each.time, each.values, period) for each in (pole, arm)
    )
    swing_rad = maximum_filter1d(local_swing(pole, grid, period), _PERIOD_TICKS)
    swings = swing_rad > max(4 * pole.step, 0.01 * min(swing_rad.max(), math.tau))
    rate = np.gradient(pole_rad, TICK_S)
    upright_rad = pole_rad - hanging_rad + math.pi
    return Signals(
        ticks * TICK_S, upright_rad, rate, arm_rad, 0 * rate, has_pole & has_arm & swings
    )


def _fit(
    signals: Signals,
    *,
    noisier: Literal["pole", "arm"] = "pole",
    width_s: float = _WIDTH_S,
    free_whirl: bool = False,
) -> PoleEquation | None:
    def extra_terms(piece: Signals) -> list[Floats]:
        # A rate from an encoder's steps has no sign until it is smoothed.
        steady = gaussian_filter1d(piece.pole_rate_rad_s, _PERIOD_TICKS / 30)
        whirl = np.sin(2 * piece.pole_rad) * np.gradient(piece.arm_rad, TICK_S) ** 2
        return [-piece.pole_rate_rad_s, -np.sign(steady), whirl][: 2 + free_whirl]

    return fit_pole_equation([signals], width_s, noisier=noisier, extra_terms=extra_terms)


def _values(equation: PoleEquation) -> Floats:
    return np.array([equation.natural_frequency_rad_s, *equation.extra[:2], abs(equation.coupling)])
