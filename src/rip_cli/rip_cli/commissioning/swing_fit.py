"""The hinge, its sign and the upright zero, from how the hanging pole answers the arm.

A hinge axis that points the wrong way gives a negative coupling. Dry friction can hold the pole
off the vertical, but it acts alike both ways, so the zero is the centre of the motion.
"""

import itertools
import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rip_cli.commissioning.base_tilt import BaseTilt, fit_base_tilt
from rip_cli.commissioning.trace import Trace, unit
from rip_common.estimation.clock import Floats, sample_times_s
from rip_common.estimation.numerics import integrate, moving_average
from rip_common.estimation.pole_equation import PoleEquation, fit_pole_equation
from rip_common.estimation.regression import regress, smooth
from rip_common.estimation.resampling import (
    Mask,
    Signals,
    even_clock,
    interpolate,
    is_measured,
    runs_of,
)
from rip_common.timing import TICK_S

_SMOOTHING_S = 0.12
_SHOWS_DRIFT_S = 4.0
_LEAST_GAP_S = 0.007  # beyond the usual period
_ENVELOPE_STEPS = round(0.25 / TICK_S)
_LEAST_ENVELOPE = 0.35  # of the largest swing; in smaller ones the hinge may stick


@dataclass(frozen=True)
class SwingFit:
    """The sensor's mounting and the pole's equation, with how well they fit."""

    hinge_axis: Floats
    up_axis: Floats
    gyro_bias_rad_s: float
    natural_frequency_rad_s: float  # 0 if gravity does not pull the pole back
    coupling: float
    base_tilt_rad: float
    base_tilt_azimuth_rad: float
    unexplained: float  # share of the pole's acceleration, RMS
    attitude_gain: float  # the attitude's swing over the gyro's; 1 if they agree
    off_axis_share: float  # turning that is neither the hinge's nor the arm's, over the hinge's


def yaw_gain(trace: Trace) -> float:
    """How far the sensor turns about the vertical for a turn of the arm: ±1 if it rides on it."""
    arm_rad_s = smooth(np.gradient(trace.arm_rad, trace.device_time_s), _SMOOTHING_S)
    yaw_rad_s = smooth(trace.yaw_rate_rad_s, _SMOOTHING_S)
    return float(np.polyfit(arm_rad_s, yaw_rad_s, 1)[0]) if np.ptp(arm_rad_s) else 0.0


def fit_swing(readings: Trace, resting_count: int, *, with_base_tilt: bool) -> SwingFit:
    """In the first `resting_count` readings the arm is at rest."""
    yaw_sign = math.copysign(1, yaw_gain(readings))
    resting_rad_s = readings.gyro_rad_s[:resting_count].mean(axis=0)
    trace, measured = on_even_clock(
        readings._replace(gyro_rad_s=readings.gyro_rad_s - resting_rad_s)
    )
    resting = measured & (trace.device_time_s <= readings.device_time_s[resting_count - 1])
    since_rest_s = trace.received_s - trace.received_s[resting].mean()

    level_hinge, _ = _hinge_axis(trace.gyro_rad_s[measured], trace.up[measured])
    centre = _across(readings.mean_up, level_hinge)
    attitude_rad = np.arctan2(trace.up @ np.cross(centre, level_hinge), trace.up @ centre)
    # Where the hinge is off level, part of its turning only keeps the pole plumb as the arm turns.
    swing_rad_s = trace.gyro_rad_s @ level_hinge - (trace.up @ level_hinge) * trace.yaw_rate_rad_s
    swing_rad, drift_rad_s = _gyro_angle(swing_rad_s, attitude_rad, runs_of(measured))
    swing_rad += np.mean((attitude_rad - swing_rad)[resting])
    lines = swing_rad, since_rest_s, np.ones_like(swing_rad)
    agreement = regress(attitude_rad[measured], [each[measured] for each in lines])
    # From here on, the vertical is the gyro's.
    correction = (swing_rad - attitude_rad)[:, None] * np.cross(trace.up, level_hinge)
    trace = trace._replace(up=trace.up + correction)

    base = BaseTilt()
    if with_base_tilt:
        base = fit_base_tilt(Trace(*(each[measured] for each in trace)), level_hinge, yaw_sign)
    servo_axis = base.servo_axis(trace, level_hinge)
    hinge, off_axis_share = _hinge_axis(trace.gyro_rad_s[measured], servo_axis[measured])
    hinge *= math.copysign(1, hinge @ level_hinge)

    # The gyro shows the arm's turning too, and without the encoder's delay and the horn's play.
    arm_rad_s = yaw_sign * np.sum(trace.gyro_rad_s * servo_axis, axis=1)
    signals = Signals(
        since_rest_s,
        pole_rad=math.pi + swing_rad,
        pole_rate_rad_s=trace.gyro_rad_s @ hinge - drift_rad_s,
        arm_rad=integrate(arm_rad_s, TICK_S),
        command_rad_s=np.zeros_like(swing_rad),
        measured=measured,
    )
    equation = fit_motion(signals)
    sign, zero_rad = math.copysign(1, equation.coupling), equation.zero_rad
    centre = _across(centre, hinge)
    return SwingFit(
        hinge_axis=sign * hinge,
        up_axis=-(centre * math.cos(zero_rad) + np.cross(centre, hinge) * math.sin(zero_rad)),
        gyro_bias_rad_s=sign * float(resting_rad_s @ hinge + drift_rad_s),
        natural_frequency_rad_s=equation.natural_frequency_rad_s,
        coupling=abs(equation.coupling),
        base_tilt_rad=base.tilt_rad,
        base_tilt_azimuth_rad=base.azimuth_rad(sign),
        unexplained=math.sqrt(max(1 - equation.explained, 0)),
        attitude_gain=float(agreement.weights[0]) if agreement else 0.0,
        off_axis_share=off_axis_share,
    )


def on_even_clock(readings: Trace) -> tuple[Trace, Mask]:
    """One row a tick of this computer's clock, and which of them lie outside the gaps.

    Even a short gap counts, since a clock that jumps looks the same, and then nothing has moved.
    """
    time_s = sample_times_s(readings.received_s, readings.device_time_s)
    grid_s = even_clock(time_s)
    on_grid = partial(interpolate, grid_s, time_s)
    trace = Trace(*(np.apply_along_axis(on_grid, 0, each) for each in readings))
    return trace._replace(received_s=grid_s), is_measured(grid_s, time_s, _LEAST_GAP_S)


def _across(direction: Floats, axis: Floats) -> Floats:
    return unit(direction - (direction @ axis) * axis)


def _hinge_axis(gyro_rad_s: Floats, servo_axis: Floats) -> tuple[Floats, float]:
    """Whatever turning is not about the servo's axis is about the hinge."""
    rates = gyro_rad_s - np.sum(gyro_rad_s * servo_axis, axis=1, keepdims=True) * servo_axis
    powers, axes = np.linalg.eigh(rates.T @ rates)
    return np.array(axes[:, 2], dtype=float), math.sqrt(abs(powers[1]) / (powers[2] or 1))


def _gyro_angle(
    rate_rad_s: Floats, attitude_rad: Floats, pieces: list[slice]
) -> tuple[Floats, float]:
    """The gyro's integral, up to a constant, and its bias: its drift against the attitude.

    Acceleration disturbs the attitude but not the gyro, so the attitude only bridges the gaps.
    """
    angle_rad = integrate(rate_rad_s, TICK_S)
    ahead_rad = angle_rad - attitude_rad
    for before, after in itertools.pairwise(pieces):
        angle_rad[after.start :] += ahead_rad[before.stop - 1] - ahead_rad[after.start]
    time_s = TICK_S * np.arange(len(angle_rad))
    rows = np.r_[tuple(pieces)]
    bias_rad_s = float(np.polyfit(time_s[rows], (angle_rad - attitude_rad)[rows], 1)[0])
    return angle_rad - bias_rad_s * time_s, bias_rad_s


def fit_motion(
    signals: Signals, delays_s: tuple[float, float] = (0.0, 0.0), *, drifts: bool = True
) -> PoleEquation:
    """Its zero is the one at time 0, whatever is left of the gyro's drift."""
    envelope = moving_average(np.abs(signals.pole_rate_rad_s), _ENVELOPE_STEPS)
    usable = signals.measured & (envelope > _LEAST_ENVELOPE * envelope.max())
    shows_drift = drifts and usable.any() and np.ptp(signals.time_s[usable]) > _SHOWS_DRIFT_S
    between_gaps_s = TICK_S * signals.measured.sum() / len(runs_of(signals.measured))
    equation = fit_pole_equation(
        [replace(signals, measured=usable)],
        min(_SMOOTHING_S, between_gaps_s / 2),
        delays_s=delays_s,
        friction=True,
        noisier="pole",
        extra_terms=lambda each: [np.cos(each.pole_rad) * each.time_s] if shows_drift else [],
    )
    return equation or PoleEquation(0.0, 0.0, 0.0, 0.0, 0.0, (), 0.0, explained=0.0)
