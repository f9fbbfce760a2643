"""From ticks to a measured rig: the pole first, then the servo, then what both leave out."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rip_common.errors import RipError
from rip_common.identified import LIMITS, Estimate, Identified
from rip_common.mechanics import Handedness
from rip_common.rig import Rig
from rip_common.tick import Ticks
from rip_lab.identification import pole_fit, servo_fit
from rip_lab.identification.forecast import Forecast, forecast
from rip_lab.identification.intervals import estimate
from rip_lab.identification.least_squares import Solution
from rip_lab.identification.residual import as_function, can_be_used
from rip_lab.identification.residual_fit import fit_residual
from rip_lab.identification.segments import TOO_LITTLE_MOTION, Segments, cut


class _SystematicError(NamedTuple):
    """What an interval allows for beyond its scatter. Each is a share plus a plain amount."""

    # What all segments get wrong alike, which no resampling can show: in a probe the twin's 2 ms
    # step and gears that bend, in balancing also the encoder's steps, which the policy feeds back.
    probing: tuple[float, float]
    balancing: tuple[float, float]
    settled_within: tuple[float, float]


# MEMS gyros are specified to within 1 to 3 % of scale, and nothing in a recording shows the error.
# It goes straight into the coupling and the dry friction, and a little of it into the frequency.
_GYRO_SCALE_ERROR = 0.027
_BY_GYRO_SCALE = {"natural_frequency_rad_s": 0.04, "coupling": 1.0, "dry_friction_rad_s2": 1.0}
_SYSTEMATIC_ERRORS = {
    "natural_frequency_rad_s": _SystematicError((2.8e-4, 0), (0.045, 0), (0.01, 0)),
    "coupling": _SystematicError((4e-4, 0), (0.035, 0), (0.1, 0)),
    "viscous_friction_per_s": _SystematicError((0, 0), (0, 0.6), (0.3, 0.03)),
    "dry_friction_rad_s2": _SystematicError((0, 0), (0, 0.02), (0.3, 0.03)),
    "imu_delay_s": _SystematicError((0, 0.0006), (0, 0.003), (0, 0.002)),
    "servo_gain": _SystematicError((1.5e-3, 0), (0.025, 0), (0.03, 0)),
    "servo_lag_s": _SystematicError((0, 0.001), (0, 0.005), (0.1, 0.002)),
    "servo_delay_s": _SystematicError((0, 0.001), (0, 0.012), (0, 0.002)),
    "servo_p_scale": _SystematicError((0.09, 0), (0, 0.4), (0.2, 0.1)),
    "servo_friction_nm": _SystematicError((0.08, 0), (0.2, 0), (0.3, 0.005)),
    "servo_backlash_rad": _SystematicError((0.25, 1e-4), (0.25, 1e-4), (0.3, 0.002)),
    "arm_inertia_kg_m2": _SystematicError((0.3, 1e-4), (0.3, 5e-4), (0.5, 3e-4)),
    "pole_inertia_kg_m2": _SystematicError((0.3, 0), (0.3, 5e-4), (0.5, 0)),
}
# Beyond these shares a measurement is no better than a ruler.
_USELESS = {"natural_frequency_rad_s": 0.15, "coupling": 0.2}
_MOST_UNEXPLAINED = 0.25
_TILT_SETTLED_RAD = math.radians(0.5)
_RESIDUAL_GAIN = 0.8  # the network must leave at most this share of the held-out error


@dataclass(frozen=True)
class RigFit:
    """A rig's fitted values, and how well they foretell the held-out motion."""

    identified: Identified
    handedness: Handedness  # of the ticks; everything else here is of the reference handedness
    base_tilt_rad: Estimate | None  # only a probe shows it
    segments: Segments
    dropped: int  # segments that fitted far worse than the others
    physics: Forecast
    with_residual: Forecast | None  # whether or not the network was kept

    @property
    def forecast(self) -> Forecast:
        return (
            self.with_residual if self.with_residual and self.identified.residual else self.physics
        )


def fit_rig(ticks: Ticks, rig: Rig, *, residual: bool = False) -> RigFit:
    """`rig` is as it was set when the ticks were taken."""
    has_encoder = rig.imu.resolution_rad is not None
    segments = cut(ticks, has_encoder=has_encoder)
    guess = pole_fit.first_guess(segments)
    handedness: Handedness = "reference" if guess[1] >= 0 else "mirrored"
    if handedness == "mirrored":
        segments, guess[1] = segments.mirrored(), -guess[1]
    pole = pole_fit.fit_pole(segments, guess, rig)
    estimates = _estimates(
        pole_fit.PRIORS, pole.solution, hanging=segments.hanging, has_gyro=not has_encoder
    )
    if not segments.hanging:
        estimates |= _allowing_for_sticking(estimates, segments, pole)
    # A gyro of the wrong sign fits as well as a mirrored rig; only the attitude tells.
    agrees = np.sum(np.gradient(segments.attitude_rad, axis=0) * segments.gyro_rad_s) > 0
    is_useless = any(
        estimates[key].high > (1 + most) * estimates[key].value for key, most in _USELESS.items()
    )
    if segments.hanging and (pole.unexplained > _MOST_UNEXPLAINED or is_useless or not agrees):
        raise RipError(
            "The pole did not move as a free pendulum does. See that nothing holds or touches it "
            "and that the horn and the sensor are tight, or run rip setup again."
        )
    if is_useless:
        raise RipError(TOO_LITTLE_MOTION)

    # A tap is nothing that a model could foretell.
    if (scored := segments.held_out & pole.solution.inliers).any():
        segments = replace(segments, held_out=scored)
    replay = servo_fit.replay_of(segments, pole, rig.motor)

    servo = servo_fit.fit_servo(replay, servo_fit.first_guesses(segments), pole.solution.used)
    physics, with_residual, network = forecast(segments, replay, servo.values), None, None
    if segments.hanging and not physics.arm.explained > 1 - _MOST_UNEXPLAINED**2:
        raise RipError(
            "The arm did not follow its goals as a free servo does. See that nothing holds it, "
            "and check the servo's supply."
        )
    dropped = int((~segments.held_out & ~servo.used).sum())
    if residual:
        trained, refitted = fit_residual(replay, servo)
        with_residual = forecast(segments, replay, refitted.values, as_function(trained))
        # It acts on the arm, so a gain that only the pole shows is luck.
        shares = (
            with_residual.error_rad / physics.error_rad,
            with_residual.arm.error_rad / physics.arm.error_rad,
        )
        with_it = _estimates(servo_fit.PRIORS, refitted, hanging=segments.hanging)
        if max(shares) < _RESIDUAL_GAIN and can_be_used(with_it):
            servo, network = refitted, trained
    estimates |= _estimates(servo_fit.PRIORS, servo, hanging=segments.hanging)
    if not physics.is_good:
        # A narrow interval is worth nothing round a model that fails on data that it never saw.
        estimates = {key: each.unsettled() for key, each in estimates.items()}
    identified = Identified.model_validate(estimates | rig.motor.gains | {"residual": network})
    tilt = estimate(*pole.base_tilt_rad, tolerance=_TILT_SETTLED_RAD) if segments.hanging else None
    return RigFit(identified, handedness, tilt, segments, dropped, physics, with_residual)


def _allowing_for_sticking(
    estimates: dict[str, Estimate], segments: Segments, pole: pole_fit.PoleSolution
) -> dict[str, Estimate]:
    """A balanced pole may sway little further than its hinge can stick, and both then fit badly."""
    sticking_rad = pole.pole.dry_friction_rad_s2 / pole.pole.natural_frequency_rad_s**2
    sway_rad = np.sqrt(segments.part(segments.gyro_turn_rad)[:, pole.solution.used].var(0).mean())
    widened = {}
    for key in _USELESS:
        value, (share, _) = estimates[key].value, _SYSTEMATIC_ERRORS[key].settled_within
        half_width = math.hypot(estimates[key].high - value, value * sticking_rad / sway_rad)
        widened[key] = estimate(value, half_width, tolerance=share * value, least=LIMITS[key][0])
    return widened


def _estimates(
    keys: Iterable[str], solution: Solution, *, hanging: bool, has_gyro: bool = False
) -> dict[str, Estimate]:
    estimates = {}
    for key, value, scatter in zip(keys, solution.values, solution.half_widths, strict=True):
        if key in _SYSTEMATIC_ERRORS:
            probing, balancing, widest = (
                share * value + plain for share, plain in _SYSTEMATIC_ERRORS[key]
            )
            from_gyro = has_gyro * _GYRO_SCALE_ERROR * _BY_GYRO_SCALE.get(key, 0.0) * value
            half_width = math.hypot(scatter, from_gyro, probing if hanging else balancing)
            estimates[key] = estimate(value, half_width, tolerance=widest, least=LIMITS[key][0])
    return estimates
