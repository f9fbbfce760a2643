"""From ticks to a measured rig: the pole first, then the servo, then what both leave out."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rip_common.errors import RipError
from rip_common.identified import LIMITS, Estimate, Identified, Residual
from rip_common.mechanics import Hand
from rip_common.rig import MotorSettings
from rip_common.tick import Ticks
from rip_lab.identification import pole_fit, servo_fit
from rip_lab.identification.forecast import Forecast, forecast
from rip_lab.identification.intervals import estimate
from rip_lab.identification.least_squares import Solution
from rip_lab.identification.residual import as_function
from rip_lab.identification.residual_fit import fit_residual
from rip_lab.identification.stretches import TOO_LITTLE_MOTION, Stretches, cut


class _Doubt(NamedTuple):
    """Each is a share of the value and a plain amount, which add up."""

    # What all stretches get wrong alike, which no resampling can show: in a probe the twin's 2 ms
    # step and gears that bend, in balancing also the encoder's steps, which the policy feeds back.
    probing: tuple[float, float]
    balancing: tuple[float, float]
    settled_within: tuple[float, float]


_DOUBTS = {
    "natural_frequency_rad_s": _Doubt((2.8e-4, 0), (0.045, 0), (0.01, 0)),
    "coupling": _Doubt((4e-4, 0), (0.035, 0), (0.05, 0)),
    "viscous_friction_per_s": _Doubt((0, 0), (0, 0.6), (0.3, 0.03)),
    "dry_friction_rad_s2": _Doubt((0, 0), (0, 0.02), (0.3, 0.03)),
    "imu_delay_s": _Doubt((0, 0.0006), (0, 0.003), (0, 0.002)),
    "servo_gain": _Doubt((1e-4, 0), (0.025, 0), (0.03, 0)),
    "servo_lag_s": _Doubt((0, 0.001), (0, 0.005), (0.1, 0.002)),
    "servo_delay_s": _Doubt((0, 0.001), (0, 0.012), (0, 0.002)),
    "servo_p_scale": _Doubt((0.09, 0), (0, 0.4), (0.2, 0.1)),
    "servo_friction_nm": _Doubt((0.03, 0), (0.2, 0), (0.3, 0.005)),
    "servo_backlash_rad": _Doubt((0.25, 1e-4), (0.25, 1e-4), (0.3, 0.002)),
    "arm_inertia_kg_m2": _Doubt((0.3, 1e-4), (0.3, 5e-4), (0.5, 3e-4)),
    "pole_inertia_kg_m2": _Doubt((0.3, 0), (0.3, 5e-4), (0.5, 0)),
}
# Beyond these shares a measurement is no better than a ruler.
_USELESS = {"natural_frequency_rad_s": 0.15, "coupling": 0.2}
_MOST_UNEXPLAINED = 0.25
_RESIDUAL_GAIN = 0.8  # the network must leave at most this share of the held-out error


@dataclass(frozen=True)
class RigFit:
    identified: Identified
    hand: Hand  # of the ticks; everything else here is of the reference hand
    stretches: Stretches
    dropped: int  # stretches that fitted far worse than the others
    physics: Forecast
    with_residual: Forecast | None  # whether or not the network was kept

    @property
    def forecast(self) -> Forecast:
        return (
            self.with_residual if self.with_residual and self.identified.residual else self.physics
        )


def fit_rig(ticks: Ticks, motor: MotorSettings, *, residual: bool = False) -> RigFit:
    """`motor` holds the gains at which the servo ran."""
    stretches, hand = _of_reference_hand(cut(ticks))
    pole = pole_fit.fit_pole(stretches, pole_fit.first_guesses(stretches))
    estimates = _estimates(pole_fit.UNKNOWNS, pole.solution, hanging=stretches.hanging)
    # A gyro of the wrong sign fits as well as a rig of the other hand; only the attitude tells.
    agrees = np.sum(np.gradient(stretches.attitude_rad, axis=0) * stretches.gyro_rad_s) > 0
    if stretches.hanging and (pole.unexplained > _MOST_UNEXPLAINED or not agrees):
        raise RipError(
            "The pole did not move as a free pendulum does. See that nothing holds or touches it "
            "and that the horn and the IMU are tight, or run rip setup again."
        )
    if any(
        estimates[key].high > (1 + most) * estimates[key].value for key, most in _USELESS.items()
    ):
        raise RipError(TOO_LITTLE_MOTION)

    # A tap is nothing that a model could foretell.
    if (scored := stretches.held_out & pole.solution.sound).any():
        stretches = replace(stretches, held_out=scored)
    replay = servo_fit.replay_of(stretches, pole, motor)

    def identified_with(servo: Solution, network: Residual | None) -> Identified:
        more = _estimates(servo_fit.UNKNOWNS, servo, hanging=stretches.hanging)
        return Identified.model_validate(estimates | more | motor.gains | {"residual": network})

    servo = servo_fit.fit_servo(replay, servo_fit.first_guesses(stretches), pole.solution.used)
    identified = identified_with(servo, None)
    physics, with_residual = forecast(stretches, replay, servo.values), None
    if stretches.hanging and not physics.arm.explained > 1 - _MOST_UNEXPLAINED**2:
        raise RipError(
            "The arm did not follow its goals as a free servo does. See that nothing holds it, "
            "and check the servo's supply."
        )
    if residual:
        network, refitted = fit_residual(replay, servo)
        with_residual = forecast(stretches, replay, refitted.values, as_function(network))
        # It acts on the arm, so a gain that only the pole shows is luck.
        shares = (
            with_residual.error_rad / physics.error_rad,
            with_residual.arm.error_rad / physics.arm.error_rad,
        )
        if max(shares) < _RESIDUAL_GAIN:
            identified = identified_with(refitted, network)
    dropped = int((~stretches.held_out & ~servo.used).sum())
    return RigFit(identified, hand, stretches, dropped, physics, with_residual)


def _of_reference_hand(stretches: Stretches) -> tuple[Stretches, Hand]:
    if pole_fit.first_guesses(stretches)[0][1] >= 0:
        return stretches, "reference"
    mirrored = replace(
        stretches,
        goal_rad_s=-stretches.goal_rad_s,
        arm_rad=-stretches.arm_rad,
        arm_rate_rad_s=-stretches.arm_rate_rad_s,
    )
    return mirrored, "mirrored"


def _estimates(keys: Iterable[str], solution: Solution, *, hanging: bool) -> dict[str, Estimate]:
    estimates = {}
    for key, value, scatter in zip(keys, solution.values, solution.half_widths, strict=True):
        if key in _DOUBTS:
            probing, balancing, widest = (share * value + plain for share, plain in _DOUBTS[key])
            half_width = math.hypot(scatter, probing if hanging else balancing)
            estimates[key] = estimate(value, half_width, tolerance=widest, least=LIMITS[key][0])
    return estimates
