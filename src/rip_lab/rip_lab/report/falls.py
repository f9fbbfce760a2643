"""What brought the pole down: a push from outside, or the policy's own commands."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.ndimage import binary_dilation, uniform_filter1d

from rip_common.estimation.clock import Floats
from rip_common.estimation.pole_equation import PoleEquation, terms
from rip_common.estimation.resampling import Mask, Signals
from rip_common.tick import Ticks
from rip_common.timing import TICK_S
from rip_lab.report import motion
from rip_lab.report.fits import PoleFit, fit_fast_motion

_RUN_UP_S, _AFTER_S = 1.2, 0.25  # the arm's braking after a fall shows the coupling best
_LEAST_EXPLAINED = 0.9
_PUSH_TO_FALL_S = 0.25
_PUSH_STEPS, _EDGE_STEPS = 75, 8
_MODEL_ERROR = 0.1
_SHARP_S = 0.03
_KNOCK_RAD = 0.3  # a push over the natural frequency is as hard to catch as a tilt of this
_TAP_RAD = 0.08
_LINEAR_RAD = math.radians(25)  # beyond this, a policy may do anything
_CLEAR_CORRELATION = 0.3

FallCause = Literal["knocked", "driven away", "not caught", "unknown"]


@dataclass(frozen=True)
class Push:
    """A sudden change of the pole's rate."""

    time_s: float
    duration_s: float
    rate_before_rad_s: float
    rate_after_rad_s: float
    size_rad_s: float  # the part of that change which neither gravity nor the arm explains


@dataclass(frozen=True)
class Fall:
    """One fall, and its cause."""

    time_s: float
    verdict: FallCause
    fit: PoleFit | None = None  # to the fall and the time before it, unless a push swayed it
    push: Push | None = None


def spell_round(ticks: Ticks, episode: slice) -> Signals | None:
    """Round the fall that ended the episode."""
    start_s, fall_s = ticks["time_s"][[episode.start, episode.stop]]
    spells = motion.signals_between(ticks, max(start_s, fall_s - _RUN_UP_S), fall_s + _AFTER_S)
    return next((each for each in spells if each.time_s[0] < fall_s < each.time_s[-1] + 0.01), None)


def examine(spell: Signals, fall_s: float, expected_frequency_rad_s: float) -> Fall:
    # Unwrapping may have left the angle whole turns away.
    spell = replace(spell, pole_rad=spell.pole_rad - math.tau * round(spell.pole_rad[0] / math.tau))
    count = int(np.searchsorted(spell.time_s, fall_s, "right"))
    fit = fit_fast_motion(spell, _LEAST_EXPLAINED)
    if not fit:  # a slow push may have spoilt it
        pushed = (fall_s - _PUSH_TO_FALL_S < spell.time_s) & (spell.time_s < fall_s)
        fit = fit_fast_motion(motion.without(spell, pushed))
    equation = fit.equation if fit else None
    if equation:
        # At first, the arm's motion that a late IMU is showing lies before the spell.
        skipped = min(round(max(equation.delay_s, 0) / TICK_S) + _EDGE_STEPS, count // 4)
        push = _largest_push(spell, equation, slice(skipped, count + motion.JOLT_STEPS))
    else:
        push = _largest_jolt(spell[: count + motion.JOLT_STEPS])
    frequency_rad_s = equation.natural_frequency_rad_s if equation else expected_frequency_rad_s
    push_rad = push.size_rad_s / frequency_rad_s
    # A slow push against the fall is a hand that holds the pole.
    is_along = push_rad * spell.pole_rad[count - 1] > 0 or push.duration_s < _SHARP_S
    verdict: FallCause = "unknown"
    if abs(push_rad) > _KNOCK_RAD and is_along:
        verdict = "knocked"
    elif equation:
        correlation = _command_toward_fall(spell[:count], equation)
        if correlation < -_CLEAR_CORRELATION:
            verdict = "driven away"
        elif correlation > _CLEAR_CORRELATION and abs(push_rad) < _KNOCK_RAD:
            verdict = "not caught"
    fit = None if verdict in ("knocked", "unknown") else fit
    return Fall(fall_s, verdict, fit, push if abs(push_rad) > _TAP_RAD else None)


def _largest_push(spell: Signals, equation: PoleEquation, part: slice) -> Push:
    """The largest change of rate that the equation leaves unexplained in this part."""
    arm_rad = np.interp(spell.time_s - equation.delay_s, spell.time_s, spell.arm_rad)
    own = terms(spell.pole_rad - equation.zero_rad, spell.pole_rate_rad_s, arm_rad)
    causes = equation.coupling * own.coupling + equation.stiffness_per_s2 * own.stiffness
    causes += np.gradient(spell.pole_rate_rad_s, TICK_S) - own.acceleration  # the arm's whirl
    explained_rad_s = uniform_filter1d(causes.cumsum() * TICK_S, 11)[part]
    left_rad_s = spell.pole_rate_rad_s[part] - explained_rad_s

    seen = _is_clear_of_gaps(spell)[part]

    def changes(values: Floats, steps: int) -> Floats:
        return np.asarray(values[steps:] - values[:-steps])

    def sure_sizes(steps: int) -> Floats:
        uncertainty_rad_s = _MODEL_ERROR * np.abs(changes(explained_rad_s, steps))
        sizes = np.abs(changes(left_rad_s, steps)) - uncertainty_rad_s
        return np.where(seen[steps:] & seen[:-steps], sizes, 0.0)

    sizes = np.array([sure_sizes(n).max() for n in range(1, min(_PUSH_STEPS, len(left_rad_s)))])
    steps = 1 + int(np.argmax(sizes >= 0.9 * sizes.max()))
    start = int(sure_sizes(steps).argmax())
    size_rad_s = float(changes(left_rad_s, steps)[start]) if sizes.max() > 0 else 0.0
    return _push(spell[part], start, steps, size_rad_s)


def _largest_jolt(spell: Signals) -> Push:
    jolts_rad_s = motion.jolts_rad_s(spell) * _is_clear_of_gaps(spell)
    start = int(jolts_rad_s.argmax())
    push = _push(spell, start, motion.JOLT_STEPS, max(float(jolts_rad_s[start]), 0.0))
    sign = math.copysign(1, push.rate_after_rad_s - push.rate_before_rad_s)
    return replace(push, size_rad_s=sign * push.size_rad_s)


def _is_clear_of_gaps(spell: Signals) -> Mask:
    """The straight line across a gap has corners, which look like pushes."""
    return np.asarray(~binary_dilation(~spell.measured, iterations=_EDGE_STEPS))


def _push(spell: Signals, start: int, steps: int, size_rad_s: float) -> Push:
    before, after = spell.pole_rate_rad_s[[start, min(start + steps, len(spell) - 1)]].tolist()
    return Push(float(spell.time_s[start]), steps * TICK_S, before, after, size_rad_s)


def _command_toward_fall(spell: Signals, equation: PoleEquation) -> float:
    """The correlation of the hinge's commanded speed with the divergent component of motion.

    That component obeys x' = frequency x - coupling × speed, so any policy that balances makes
    the correlation positive, and one with a sign wrong makes it negative.
    """
    coupling, frequency_rad_s = equation.coupling, equation.natural_frequency_rad_s
    momentum_rad_s = spell.pole_rate_rad_s + coupling * motion.arm_speed_rad_s(spell)
    near = np.abs(spell.pole_rad) < _LINEAR_RAD
    divergent_rad = (spell.pole_rad + momentum_rad_s / frequency_rad_s)[near]
    toward = coupling * spell.command_rad_s[near]
    return float(
        divergent_rad @ toward / (np.linalg.norm(divergent_rad) * np.linalg.norm(toward) + 1e-12)
    )
