"""What training draws at random for each episode. Plain data: reading it needs no JAX."""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

from rip_common import servo_model
from rip_common.identified import Estimate, Identified
from rip_common.mechanics import GRAVITY_M_S2, Mechanics
from rip_common.rig import Rig
from rip_policy.contract import Contract

Span = tuple[float, float]
Preset = Literal["default", "published", "wide"]

TOP_SPEED_RAD_S = Contract().max_speed_rad_s
_RECIPE_LAG_S = (0.0015, 0.005)
# Dead time plus lag, in the pole's time constants, that a policy is taught to stand.
_STRETCHED_DELAY = 1.2
_SPARE_DELAY = 0.25
# A 90 % interval misses one time in ten; twice its width hardly ever does.
_INTERVAL_WIDTHS = 2.0


@dataclass(frozen=True)
class Ranges:
    """The defaults are the published Isaac Lab recipe. A scale multiplies the nominal value."""

    mechanics: Mechanics
    holds_arm: bool = False
    varied_tasks: bool = False  # starts, pushes and targets in proportion to what the rig can do

    arm_start_rad: Span = (0, 0)

    frequency_scale: Span = (1, 1)  # the pole grows or shrinks, on the same arm
    arm_length_scale: Span = (1, 1)
    mass_scale: Span = (0.95, 1.05)  # of each link, not its inertia
    viscous_friction_per_s: Span | None = None  # None: the mechanics' own
    dry_friction_rad_s2: Span | None = None

    velocity_loop_share: float = 0.0  # the other episodes have an ideal drive behind a lag
    command_lag_s: Span = _RECIPE_LAG_S
    slow_drive_share: float = 0.0  # of those, this many have the slow lag instead
    slow_lag_s: Span = _RECIPE_LAG_S
    twitchy_share: float = 0.0  # of the rest, this many overshoot with hardly any delay
    loop_lag_s: Span = (servo_model.FACTORY_LAG_S, servo_model.FACTORY_LAG_S)
    loop_p_gain: Span = (servo_model.FACTORY_P_GAIN, servo_model.FACTORY_P_GAIN)
    servo_gain: Span = (1, 1)
    armature_scale: Span = (0.5, 1.6)
    servo_friction_nm: Span = (0.01, 0.135)
    backlash_rad: Span = (0.0, 2 * servo_model.BACKLASH_RAD)

    action_delay_s: Span = (0, 0.004)
    imu_delay_s: Span = (0, 0.004)
    encoder_delay_s: Span = (0, 0.004)
    stretched_delay_s: float = 0.0  # some episodes get more dead time, up to this with their lag
    attitude_skew_s: float = 0.0  # the angle is this much older or newer than the gyro
    lost_frame_share: Span = (0, 0)

    pole_bias_rad: float = 0.00435
    pole_rate_bias_rad_s: float = 0.1
    arm_bias_rad: float = 0.0085
    arm_rate_bias_rad_s: float = 0.15
    noise_scale: Span = (0.01, 0.01)


def ideal_reach_rad(pole: Any, xp: Any) -> Any:
    """The tilt that an arm at once at top speed just holds, against gravity and its own whirl.

    `pole` is a `Mechanics` or the twin's `Pole`, and `xp` is `numpy` or `jax.numpy`.
    """
    growth_per_s = xp.hypot(pole.natural_frequency_rad_s, TOP_SPEED_RAD_S)
    return xp.arctan(pole.coupling * TOP_SPEED_RAD_S / growth_per_s)


def ranges_for(rig: Rig, preset: Preset = "default") -> Ranges:
    """The default is centred on what was measured of the rig, or failing that on its URDF."""
    mechanics = replace(rig.mechanics(), hand="reference")
    if preset == "published":
        return Ranges(mechanics)
    ranges = _unmeasured(rig, mechanics)
    if preset == "wide":
        return _widened(ranges)
    return _measured(ranges, rig, rig.identified) if rig.identified else ranges


def _unmeasured(rig: Rig, mechanics: Mechanics) -> Ranges:
    lag_s = rig.servo_lag_s
    return Ranges(
        mechanics,
        holds_arm=True,
        varied_tasks=True,
        arm_start_rad=(-math.pi, math.pi),
        frequency_scale=(0.96, 1.04),
        arm_length_scale=(0.9, 1.1),
        viscous_friction_per_s=(0, 2 * mechanics.viscous_friction_per_s + 0.2),
        dry_friction_rad_s2=(0, 2 * mechanics.dry_friction_rad_s2 + 0.05),
        velocity_loop_share=0.6,
        slow_drive_share=0.4,
        twitchy_share=0.6,
        slow_lag_s=(_RECIPE_LAG_S[1], 1.8 * lag_s),
        loop_lag_s=(lag_s / 1.8, lag_s * 1.8),
        loop_p_gain=(0.6 * rig.motor.velocity_p_gain, 2.5 * rig.motor.velocity_p_gain),
        servo_gain=(0.85, 1.15),
        action_delay_s=(0, 0.008),
        imu_delay_s=(0, 0.02),
        stretched_delay_s=_STRETCHED_DELAY / mechanics.natural_frequency_rad_s,
        attitude_skew_s=0.004,
        lost_frame_share=(0, 0.05),
        noise_scale=(0.01, 1.0),
    )


def _measured(ranges: Ranges, rig: Rig, identified: Identified) -> Ranges:
    """Each floor is for what drifts between days: temperature, supply, a cable, a screw."""
    frequency, coupling = identified.natural_frequency_rad_s, identified.coupling
    lag_scale = _scale(identified.servo_lag_s, floor=0.15, ceiling=0.6)
    lag_s = rig.servo_lag_s
    action_delay_s = _span(identified.servo_delay_s, floor=0.002, ceiling=0.012)
    imu_delay_s = _span(identified.imu_delay_s, floor=0.002, ceiling=0.012)
    latest_s = lag_s + action_delay_s[1] + imu_delay_s[1]
    servo, residual = rig.servo_model, identified.residual
    p_gain = rig.motor.velocity_p_gain * max(servo.p_scale, 0.01)
    if residual:
        seen_rad = (
            residual.centre_rad - residual.reach_rad,
            residual.centre_rad + residual.reach_rad,
        )
        ranges = replace(ranges, arm_start_rad=seen_rad)
    return replace(
        ranges,
        frequency_scale=_scale(frequency, floor=0.015, ceiling=0.15),
        arm_length_scale=_scale(coupling, floor=0.04, ceiling=0.3),
        mass_scale=(0.98, 1.02),
        viscous_friction_per_s=_span(identified.viscous_friction_per_s, floor=0.05, ceiling=1),
        dry_friction_rad_s2=_span(identified.dry_friction_rad_s2, floor=0.03, ceiling=0.5),
        velocity_loop_share=0.85,
        slow_drive_share=1.0,
        slow_lag_s=(0.8 * lag_s, lag_s),
        loop_lag_s=(lag_s * lag_scale[0], lag_s * lag_scale[1]),
        loop_p_gain=(p_gain / 1.25, p_gain * 1.25),
        servo_friction_nm=(servo.friction_nm / 2 + 0.001, servo.friction_nm * 2 + 0.01),
        backlash_rad=(servo.backlash_rad / 2, servo.backlash_rad * 1.5 + 0.001),
        servo_gain=_span(identified.servo_gain, floor=0.02, ceiling=0.15),
        action_delay_s=action_delay_s,
        imu_delay_s=imu_delay_s,
        stretched_delay_s=min(latest_s + _SPARE_DELAY / frequency.value, 1 / frequency.value),
    )


def _widened(ranges: Ranges) -> Ranges:
    """Poles of 0.08 to 0.5 m, arms of 0.06 to 0.25 m, and up to 20 ms of each delay."""
    mechanics = ranges.mechanics
    slowest, fastest = (
        math.sqrt(1.5 * GRAVITY_M_S2 / length_m) / mechanics.natural_frequency_rad_s
        for length_m in (0.5, 0.08)
    )
    return replace(
        ranges,
        frequency_scale=(slowest, fastest),
        arm_length_scale=(0.06 / mechanics.arm_length_m, 0.25 / mechanics.arm_length_m),
        action_delay_s=(0, 0.02),
        stretched_delay_s=0.0,
    )


def _span(estimate: Estimate, floor: float, ceiling: float) -> Span:
    """The ceiling keeps a value that the data left open from swamping the rest."""
    below, above = (
        min(max(_INTERVAL_WIDTHS * distance, floor), ceiling)
        for distance in (estimate.value - estimate.low, estimate.high - estimate.value)
    )
    return max(estimate.value - below, 0.0), max(estimate.value, 0.0) + above


def _scale(estimate: Estimate, floor: float, ceiling: float) -> Span:
    low, high = _span(estimate, floor * estimate.value, ceiling * estimate.value)
    return low / estimate.value, high / estimate.value
