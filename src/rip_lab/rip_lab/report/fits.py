"""What the motion says about the sensors, the hinge and the servo.

The fits need no model of the rig. Each gives None where the motion does not settle it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import binary_opening, uniform_filter1d

from rip_common.estimation.clock import Floats
from rip_common.estimation.pole_equation import PoleEquation, fit_pole_equation
from rip_common.estimation.regression import Regression, regress, smooth
from rip_common.estimation.resampling import Signals
from rip_common.servo_model import BACKLASH_RAD
from rip_common.timing import TICK_S
from rip_lab.report.motion import arm_speed_rad_s, is_jolted, without

_WIDTH_S, _FAST_WIDTH_S = 0.2, 0.06
_DELAYS_S = (-0.01, 0.15)
_LEAST_EXPLAINED, _POLE_EXPLAINED = 0.95, 0.99
_FREQUENCIES_RAD_S, _COUPLINGS = (3.0, 20.0), (0.1, 6.0)
_OTHER_DELAY_S, _WORSE_FIT = 0.012, 4.0
_DRIVING_PER_S = -1.0
_LEAST_TURNING_S = 1.5
_STUCK_RAD_S, _STUCK_STEPS = 0.01, 25
_BIAS_WIDTH_S, _BIAS_UNCERTAINTY_RAD = 1.0, math.radians(0.25)
_RATTLE_WIDTH_S, _RATTLE_STEPS = 0.03, 125
_RATTLE_RAD_S2, _RATTLE_EXPLAINED = 20.0, 0.85


@dataclass(frozen=True)
class GyroFit:
    scale: float  # its reading over the rate at which the angle changes
    bias_rad_s: float

    @property
    def is_wrong(self) -> bool:
        return abs(self.scale - 1) > 0.25

    def corrected(self, spell: Signals) -> Signals:
        scale = self.scale if self.is_wrong else 1.0
        return replace(spell, pole_rate_rad_s=(spell.pole_rate_rad_s - self.bias_rad_s) / scale)


@dataclass(frozen=True)
class PoleFit:
    equation: PoleEquation
    delay_s: float | None  # the equation's, if no other would fit nearly as well


@dataclass(frozen=True)
class ServoFit:
    gain: float
    lag_s: float  # mean, dead time included


def fit_gyro(spells: Sequence[Signals]) -> GyroFit | None:
    """rate = scale × angle' + bias."""
    blocks = [
        [smooth(piece.pole_rate_rad_s, _WIDTH_S), smooth(piece.pole_rad, _WIDTH_S, 1)]
        for piece in _pieces(spells)
    ]
    found = _regress([[*block, np.ones_like(block[0])] for block in blocks])
    return GyroFit(*found.weights.tolist()) if found else None


def fit_servo(spells: Sequence[Signals]) -> ServoFit | None:
    """gain × command = speed + lag × speed' + a term for its ringing."""
    blocks = [
        [smooth(piece.command_rad_s, 1.5 * _WIDTH_S)]
        + [smooth(piece.arm_rad, 1.5 * _WIDTH_S, order) for order in (1, 2, 3)]
        for piece in _pieces(spells)
    ]
    found = _regress(blocks)
    if not found:
        return None
    speed, acceleration, _ = found.weights.tolist()
    return ServoFit(1 / speed, acceleration / speed)


def fit_pole(spells: Sequence[Signals]) -> PoleFit | None:
    """On the gyro's angle, away from pushes, and only while the hinge turns.

    Its `zero_rad` means nothing, since the terms for a base off level take up any offset.
    """
    turning = []
    for spell in spells:
        still = np.abs(uniform_filter1d(spell.pole_rate_rad_s, 10)) < _STUCK_RAD_S
        stuck = binary_opening(still, np.ones(_STUCK_STEPS))
        centred = replace(
            spell.with_gyro_angle(),
            time_s=spell.time_s - spell.time_s.mean(),
            arm_rad=spell.arm_rad - spell.arm_rad.mean(),
        )
        turning.append(without(centred, stuck | is_jolted(spell)))
    if sum(each.measured.sum() for each in turning) * TICK_S < _LEAST_TURNING_S:
        return None  # so many terms would fit any shorter motion
    return _settle(
        lambda delays_s: fit_pole_equation(
            turning,
            _WIDTH_S,
            delays_s=delays_s,
            friction=True,
            extra_terms=lambda piece: [piece.arm_rad, piece.time_s],
        ),
        _POLE_EXPLAINED,
    )


def fit_fast_motion(spell: Signals, least_explained: float = _POLE_EXPLAINED) -> PoleFit | None:
    """For the second in which a pole is lost: too short for wide smoothing, but far above noise."""
    unpushed = [without(spell, is_jolted(spell))]
    return _settle(
        lambda delays_s: fit_pole_equation(
            unpushed, _FAST_WIDTH_S, delays_s=delays_s, noisier="pole"
        ),
        least_explained,
    )


def _settle(
    fit: Callable[[tuple[float, float]], PoleEquation | None], least_explained: float
) -> PoleFit | None:
    """Motion of a single mode, such as the recovery from one tap, fits at any delay. The delay is
    then taken to be small, as it usually is."""
    best, delay_s = fit(_DELAYS_S), None
    if best:
        steps_s = (-_OTHER_DELAY_S, _OTHER_DELAY_S)
        others = [fit((best.delay_s + step_s,) * 2) for step_s in steps_s]
        misfit = min(1 - other.explained if other else 0.0 for other in others)
        # Too short a delay passes for a hinge that drives the pole, and no hinge does.
        is_no_shorter = others[0] and others[0].viscous_friction_per_s < _DRIVING_PER_S
        if misfit > (_WORSE_FIT / 2 if is_no_shorter else _WORSE_FIT) * (1 - best.explained):
            delay_s = best.delay_s
        else:
            best = fit((TICK_S, TICK_S))
    is_good = best and _is_plausible(best) and best.explained > least_explained
    return PoleFit(best, delay_s) if best and is_good else None


def _is_plausible(equation: PoleEquation) -> bool:
    """A push can be fitted too, but only by a pendulum that nobody has built."""
    return (
        _FREQUENCIES_RAD_S[0] < equation.natural_frequency_rad_s < _FREQUENCIES_RAD_S[1]
        and _COUPLINGS[0] < abs(equation.coupling) < _COUPLINGS[1]
    )


def tilt_bias_rad(spells: Sequence[Signals]) -> float | None:
    """A pole that stays up is upright on average, whatever its sensor reads."""
    means_rad = np.concatenate([[], *(smooth(each.pole_rad, _BIAS_WIDTH_S) for each in spells)])
    if len(means_rad) * TICK_S < _BIAS_WIDTH_S:
        return None
    low, middle, high = np.percentile(means_rad, [25, 50, 75]).tolist()
    uncertainty_rad = (high - low) / math.sqrt(len(means_rad) * TICK_S / _BIAS_WIDTH_S)
    return middle if uncertainty_rad < max(_BIAS_UNCERTAINTY_RAD, abs(middle) / 2) else None


def backlash_time_s(spells: Sequence[Signals]) -> float:
    """The time in which the arm crosses half a usual backlash, which passes for delay or lag."""
    speeds_rad_s = np.concatenate([[0.0], *map(arm_speed_rad_s, spells)])
    return BACKLASH_RAD / 2 / max(float(speeds_rad_s.std()), 1e-6)


def rattle_rad_s2(spells: Sequence[Signals]) -> float | None:
    """The pole's usual RMS acceleration, if it is large and the encoder does not explain it."""
    sizes: list[float] = []
    for spell in spells:
        acceleration = smooth(spell.pole_rate_rad_s, _RATTLE_WIDTH_S, 1)
        whole = len(acceleration) // _RATTLE_STEPS * _RATTLE_STEPS
        sizes += acceleration[:whole].reshape(-1, _RATTLE_STEPS).std(axis=1).tolist()
    if len(sizes) < 3 or (size := float(np.percentile(sizes, 70))) < _RATTLE_RAD_S2:
        return None
    rigid = fit_pole_equation(spells, _RATTLE_WIDTH_S, delays_s=_DELAYS_S, noisier="pole")
    return size if rigid and rigid.explained < _RATTLE_EXPLAINED else None


def _pieces(spells: Sequence[Signals]) -> list[Signals]:
    return [piece for spell in spells for piece in spell.between_gaps()]


def _regress(blocks: Sequence[Sequence[Floats]]) -> Regression | None:
    """Each block's first row on its others."""
    if not blocks:
        return None
    target, *columns = np.hstack([np.array(block) for block in blocks])
    found = regress(target, columns)
    return found if found and found.explained > _LEAST_EXPLAINED else None
