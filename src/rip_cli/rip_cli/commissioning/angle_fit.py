"""The sign and zero of a sensor that gives only the pole's angle, from how that answers the arm."""

import math

import numpy as np

from rip_cli.commissioning.swing_fit import SwingFit, fit_motion, on_even_clock
from rip_cli.commissioning.trace import Trace
from rip_common.estimation.numerics import gaussian_filter
from rip_common.estimation.resampling import Signals
from rip_common.timing import TICK_S

_SMOOTHING_TICKS = 4
_DELAYS_S = (-0.008, 0.04)


def fit_angle_swing(readings: Trace) -> SwingFit:
    """The driver's rate may lag, so it is only compared with the angle's own."""
    trace, measured = on_even_clock(readings)
    read_rad = np.unwrap(np.arctan2(-trace.up[:, 0], trace.up[:, 2]))
    centre_rad = float(np.median(read_rad))
    swing_rad, arm_rad = (
        gaussian_filter(each, _SMOOTHING_TICKS) for each in (read_rad - centre_rad, trace.arm_rad)
    )
    rate_rad_s, no_commands = np.gradient(swing_rad, TICK_S), np.zeros_like(arm_rad)
    signals = Signals(
        trace.received_s, math.pi + swing_rad, rate_rad_s, arm_rad, no_commands, measured
    )
    equation = fit_motion(signals, _DELAYS_S, drifts=False)
    upright_rad = centre_rad + equation.zero_rad + math.pi
    reported_rad_s = trace.gyro_rad_s[measured, 1]
    agreement = rate_rad_s[measured] @ reported_rad_s / (reported_rad_s @ reported_rad_s or 1)
    return SwingFit(
        hinge_axis=np.array([0, math.copysign(1, equation.coupling), 0]),
        up_axis=np.array([-math.sin(upright_rad), 0, math.cos(upright_rad)]),
        gyro_bias_rad_s=0.0,
        natural_frequency_rad_s=equation.natural_frequency_rad_s,
        coupling=abs(equation.coupling),
        base_tilt_rad=0.0,
        base_tilt_azimuth_rad=0.0,
        unexplained=math.sqrt(max(1 - equation.explained, 0)),
        attitude_gain=float(agreement),
        off_axis_share=0.0,
    )


def upright_reading_rad(fit: SwingFit) -> float:
    return math.atan2(-fit.up_axis[0], fit.up_axis[2])
