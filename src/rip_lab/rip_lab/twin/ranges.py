"""The ranges that suit a rig: about its URDF, narrowed by what was measured. It needs no JAX."""

import math
from dataclasses import replace
from typing import Any, Literal

from rip_common.identified import SWING_KEYS, Estimate
from rip_common.mechanics import GRAVITY_M_S2
from rip_common.rig import Rig
from rip_lab.twin.randomisation import RECIPE, RECIPE_LAG_S, Ranges, Span
from rip_policy.contract import Contract
from rip_policy.latent import SPARE_DELAY, STANDARD_DELAY

Preset = Literal["default", "published", "wide"]


# A 90 % interval misses one time in ten; twice its width hardly ever does.
_INTERVAL_WIDTHS = 2.0
_STICKING_RAD = math.radians(0.2)  # the tilt that dry friction holds, in a hinge never measured
_TORQUE_DELAY_SHARE = 0.5  # a torque policy closes the speed's loop too, and that stands less delay


def ideal_reach_rad(pole: Any, top_speed_rad_s: Any, xp: Any) -> Any:
    """The largest tilt that an arm could hold if it reached its top speed at once.

    `pole` is a `Mechanics` or the twin's `Pole`, and `xp` is `numpy` or `jax.numpy`.
    """
    growth_per_s = xp.hypot(pole.natural_frequency_rad_s, top_speed_rad_s)
    return xp.arctan(pole.coupling * top_speed_rad_s / growth_per_s)


def ranges_for(rig: Rig, preset: Preset = "default", contract: Contract = RECIPE) -> Ranges:
    """The default is centred on what was measured of the rig, or failing that on its URDF."""
    mechanics = replace(rig.mechanics(), handedness="reference")
    spec, cap_rad_s = rig.servo_model.spec, rig.safety.max_speed_rad_s
    if contract.action == "torque":
        spec.require_current_mode()
    ranges = Ranges(mechanics, spec, contract, cap_rad_s, rig.servo_lag_s)
    if preset == "published":
        return ranges
    ranges = _unidentified(ranges, rig)
    if preset == "wide":
        return _for_sensor(_widened(ranges), rig)
    ranges = _for_sensor(_allowing_for_base_tilt(_identified(ranges, rig)), rig)
    if contract.action == "torque":
        return replace(ranges, max_total_delay_s=_TORQUE_DELAY_SHARE * ranges.max_total_delay_s)
    return ranges


def _unidentified(published: Ranges, rig: Rig) -> Ranges:
    lag_s, spec, mechanics = rig.servo_lag_s, published.servo, published.mechanics
    sticking_rad_s2 = _STICKING_RAD * mechanics.natural_frequency_rad_s**2
    return replace(
        published,
        holds_arm=True,
        varied_tasks=True,
        arm_start_rad=(-math.pi, math.pi),
        frequency_scale=(0.96, 1.04),
        arm_length_scale=(0.9, 1.1),
        viscous_friction_per_s=(0, 2 * mechanics.viscous_friction_per_s + 0.2),
        dry_friction_rad_s2=(0, 2 * mechanics.dry_friction_rad_s2 + sticking_rad_s2),
        velocity_loop_share=0.6,
        slow_drive_share=0.4,
        high_gain_share=0.6,
        slow_lag_s=(RECIPE_LAG_S[1], 1.8 * lag_s),
        loop_lag_s=(lag_s / 1.8, lag_s * 1.8),
        loop_p_gain=(0.6 * rig.motor.velocity_p_gain, 2.5 * rig.motor.velocity_p_gain),
        servo_gain=(0.85, 1.15),
        supply_scale=(0.95, 1.03),
        servo_friction_nm=(0.26 * spec.dry_friction_nm, 3.55 * spec.dry_friction_nm),
        action_delay_s=(0, 0.008),
        imu_delay_s=(0, 0.02),
        encoder_delay_s=(0, 0.006),
        max_total_delay_s=STANDARD_DELAY / mechanics.natural_frequency_rad_s,
        attitude_skew_s=0.004,
        lost_frame_share=(0, 0.05),
        noise_scale=(0.01, 1.0),
    )


def _identified(ranges: Ranges, rig: Rig) -> Ranges:
    """Narrowed to each settled estimate. One that is not settled changes nothing.

    Each floor is for what drifts between days: temperature, supply, a cable, a screw.
    """
    if not rig.identified:
        return ranges
    settled = {key: each for key, each in rig.identified.estimates.items() if each.settled}
    servo, lag_s = rig.servo_model, rig.servo_lag_s
    changes: dict[str, Any] = {
        field: width(settled[key], floor, ceiling)
        for key, field, width, floor, ceiling in (
            ("natural_frequency_rad_s", "frequency_scale", _scale, 0.015, 0.15),
            ("coupling", "arm_length_scale", _scale, 0.04, 0.3),
            ("viscous_friction_per_s", "viscous_friction_per_s", _span, 0.05, 1),
            ("dry_friction_rad_s2", "dry_friction_rad_s2", _span, 0.03, 0.5),
            ("servo_gain", "servo_gain", _span, 0.02, 0.15),
            ("servo_delay_s", "action_delay_s", _span, 0.002, 0.012),
            ("imu_delay_s", "imu_delay_s", _span, 0.002, 0.012),
        )
        if key in settled
    }
    if set(SWING_KEYS) <= settled.keys():
        changes["mass_scale"] = 0.98, 1.02
    if "servo_lag_s" in settled:
        low, high = _scale(settled["servo_lag_s"], floor=0.15, ceiling=0.6)
        changes |= {
            "velocity_loop_share": 0.85,
            "slow_drive_share": 1.0,
            "slow_lag_s": (0.8 * lag_s, lag_s),
            "loop_lag_s": (low * lag_s, high * lag_s),
        }
    if "servo_p_scale" in settled:
        p_gain = rig.motor.velocity_p_gain * max(servo.p_scale, 0.01)
        changes["loop_p_gain"] = p_gain / 1.25, p_gain * 1.25
    if "servo_friction_nm" in settled:
        changes["servo_friction_nm"] = servo.friction_nm / 2 + 0.001, servo.friction_nm * 2 + 0.01
    if "servo_backlash_rad" in settled:
        changes["backlash_rad"] = servo.backlash_rad / 2, servo.backlash_rad * 1.5 + 0.001
    if {"servo_lag_s", "servo_delay_s", "imu_delay_s"} <= settled.keys():
        time_constant_s = 1 / ranges.mechanics.natural_frequency_rad_s
        total_s = lag_s + changes["action_delay_s"][1] + changes["imu_delay_s"][1]
        changes["max_total_delay_s"] = min(total_s + SPARE_DELAY * time_constant_s, time_constant_s)
    if residual := rig.identified.residual:
        centre_rad, reach_rad = residual.centre_rad, residual.reach_rad
        changes["arm_start_rad"] = centre_rad - reach_rad, centre_rad + reach_rad
    return replace(ranges, **changes)


def _for_sensor(ranges: Ranges, rig: Rig) -> Ranges:
    """An encoder has none of a gyro's errors. Its zero is wherever the hanging pole stuck."""
    if not (resolution_rad := rig.imu.resolution_rad):
        return ranges
    _, friction_rad_s2 = ranges.dry_friction_rad_s2 or (0, 0)
    sticking_rad = friction_rad_s2 / ranges.mechanics.natural_frequency_rad_s**2
    return replace(
        ranges,
        pole_resolution_rad=resolution_rad,
        pole_bias_rad=min(max(ranges.pole_bias_rad, resolution_rad / 2 + sticking_rad), 0.2),
        pole_rate_bias_rad_s=0.0,
        attitude_skew_s=0.0,
        noise_scale=(0.01, 0.01),
    )


def _allowing_for_base_tilt(ranges: Ranges) -> Ranges:
    """The twin's base is level. One that is not adds up to its slope to the coupling."""
    share = math.tan(ranges.mechanics.base_tilt_rad) / ranges.mechanics.coupling
    low, high = ranges.arm_length_scale
    return replace(ranges, arm_length_scale=(max(low - share, low / 2), high + share))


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
        max_total_delay_s=0.0,
    )


def _span(estimate: Estimate, floor: float, ceiling: float) -> Span:
    """Round the estimate. The ceiling keeps a wide interval from swamping the rest."""
    below, above = (
        min(max(_INTERVAL_WIDTHS * distance, floor), ceiling)
        for distance in (estimate.value - estimate.low, estimate.high - estimate.value)
    )
    return max(estimate.value - below, 0.0), max(estimate.value, 0.0) + above


def _scale(estimate: Estimate, floor: float, ceiling: float) -> Span:
    low, high = _span(estimate, floor * estimate.value, ceiling * estimate.value)
    return low / estimate.value, high / estimate.value
