"""What the motion says about the sensors and the servo: three small linear fits.

They need no model of the rig and no JAX. Each gives None where the motion does not settle it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from rip_common.mechanics import GRAVITY_M_S2
from rip_common.timing import TICK_S
from rip_lab.report.motion import Floats, Piece, smooth

_WIDTH_S = 0.3
_SHIFTS = range(-10, 76)  # of the IMU's readings against the arm's, in steps
_LEAST_EXPLAINED, _PLAINLY_EXPLAINED = 0.95, 0.99
_SHORTEST_M, _LONGEST_M = 0.03, 0.6
_LEAST_ROWS, _ENOUGH_ROWS = 30, 5000


@dataclass(frozen=True)
class Gyro:
    scale: float  # its reading over the rate at which the angle changes
    bias_rad_s: float


@dataclass(frozen=True)
class Swing:
    coupling: float  # negative on a rig that reads as the mirrored hand
    imu_delay_s: float  # how much later the IMU shows a motion than the encoder
    tilt_bias_rad: float  # what it reads where gravity does not tip the pole


@dataclass(frozen=True)
class Servo:
    gain: float
    lag_s: float  # mean, dead time included
    command_spread_rad_s: float  # gentle commands get lost in the backlash, and seem to lag more


@dataclass(frozen=True)
class _Fit:
    weights: Floats
    explained: float  # share of the variance
    spread: float  # the standard deviation of what is explained


def fit_gyro(pieces: Sequence[Piece]) -> Gyro | None:
    width_s = _width_s(pieces)

    def columns(piece: Piece) -> list[Floats]:
        rate = smooth(piece.pole_rate_rad_s, width_s)
        return [rate, smooth(piece.pole_rad, width_s, 1), np.ones_like(rate)]

    fit = _regress(map(columns, pieces))
    return Gyro(*map(float, fit.weights)) if fit.explained > _LEAST_EXPLAINED else None


def fit_swing(pieces: Sequence[Piece], gyro: Gyro) -> Swing | None:
    """coupling × arm'' = frequency² tan pole + arm'² sin pole - pole'' / cos pole.

    The arm is the side to be explained, since its encoder is by far the coarser sensor.
    """
    if not pieces:
        return None
    width_s = _width_s(pieces)
    terms = []
    for piece in pieces:
        sin, cos = np.sin(piece.pole_rad), np.cos(piece.pole_rad)
        whirl = smooth(np.gradient(piece.arm_rad, TICK_S) ** 2 * sin * cos, width_s)
        turning = smooth(piece.pole_rate_rad_s / gyro.scale, width_s, 1)
        arm = smooth(piece.arm_rad, width_s, 2)
        terms.append((arm, whirl - turning, smooth(sin, width_s), smooth(cos, width_s)))

    def columns(shift: int, arm: Floats, *pole: Floats) -> list[Floats]:
        count = max(len(arm) - abs(shift), 0)
        push, sin, cos = (each[max(shift, 0) :][:count] for each in pole)
        return [arm[max(-shift, 0) :][:count] * cos, push, sin, np.ones(count)]

    # A shift that leaves only a few rows would fit them well whatever the truth.
    shifts = [shift for shift in _SHIFTS if abs(shift) <= max(len(each[0]) for each in terms) / 2]
    fits = {shift: _regress(columns(shift, *each) for each in terms) for shift in shifts}
    shift = max(fits, key=lambda each: fits[each].explained)
    # A pole that falls at once traces an exponential, which looks the same at any shift.
    if width_s < _WIDTH_S and fits[0].explained > _PLAINLY_EXPLAINED:
        shift = 0
    if fits[shift].explained <= _LEAST_EXPLAINED:
        return None
    push, gravity, offset = map(float, fits[shift].weights)
    # A shove can be fitted too, but only by a pendulum that nobody has built.
    lengths_m = (GRAVITY_M_S2 / abs(gravity), GRAVITY_M_S2 * push / gravity)  # arm and pole
    if not all(_SHORTEST_M < length_m < _LONGEST_M for length_m in lengths_m):
        return None
    return Swing(1 / push, shift * TICK_S, -offset / gravity)


def fit_servo(pieces: Sequence[Piece]) -> Servo | None:
    """gain × command = speed + lag × speed' + a term for its ringing."""
    width_s = _width_s(pieces)

    def columns(piece: Piece) -> list[Floats]:
        motion = [smooth(piece.arm_rad, width_s, order) for order in (1, 2, 3)]
        return [smooth(piece.command_rad_s, width_s), *motion]

    fit = _regress(map(columns, pieces))
    if fit.explained <= _LEAST_EXPLAINED:
        return None
    speed, acceleration, _ = map(float, fit.weights)
    return Servo(1 / speed, acceleration / speed, fit.spread)


def _width_s(pieces: Sequence[Piece]) -> float:
    """Wide smoothing hides the encoder's steps, but a pole that falls at once leaves no room."""
    return min(_WIDTH_S, max(len(piece.arm_rad) for piece in pieces) * TICK_S / 3)


def _regress(blocks: Iterable[list[Floats]]) -> _Fit:
    """Each block's first column on its others. Pushes and a holding hand are weighted down."""
    table = np.hstack([np.array(block) for block in blocks])
    table = table[:, :: table.shape[1] // _ENOUGH_ROWS + 1]  # smoothed neighbours say the same
    target, inputs = table[0], table[1:]
    if len(target) < _LEAST_ROWS or not np.isfinite(table).all() or np.ptp(target) < 1e-6:
        return _Fit(np.ones(len(inputs)), 0.0, 0.0)
    trust = np.ones_like(target)
    for _ in range(5):
        trusted = inputs * trust
        weights = np.linalg.lstsq(trusted @ inputs.T, trusted @ target, rcond=None)[0]
        error = target - weights @ inputs
        trust = 1 / (1 + (error / (5 * np.median(np.abs(error)) + 1e-12)) ** 2)
    variance = float(np.cov(target, aweights=trust, bias=True)) + 1e-12
    return _Fit(weights, float(1 - np.average(error**2, weights=trust) / variance), variance**0.5)
