"""Narrows or widens all the ranges together, about the rig's own values."""

from dataclasses import replace
from typing import Any

import numpy as np

from rip_common.rig import Rig
from rip_lab.twin.randomisation import Ranges

_IN_PROPORTION = (
    "max_total_delay_s",
    "attitude_skew_s",
    "pole_bias_rad",
    "pole_rate_bias_rad_s",
    "arm_bias_rad",
    "arm_rate_bias_rad_s",
)


def with_width(ranges: Ranges, rig: Rig, width: float) -> Ranges:
    """A width of 1 changes nothing, and 0 leaves one rig. Starts and tasks stay as they are.

    A span that is all above 0 scales by ratios, and so stays there.
    """
    if width == 1:
        return ranges
    changes: dict[str, Any] = {key: width * getattr(ranges, key) for key in _IN_PROPORTION}
    for key, own in _own_values(ranges, rig).items():
        if span := getattr(ranges, key):
            ends, centre = np.array(span), np.clip(own, *span)
            if ends[0] > 0:
                ends = centre * (ends / centre) ** width
            else:
                ends = (centre + width * (ends - centre)).clip(0)
            changes[key] = tuple(ends.tolist())
    if share := ranges.velocity_loop_share:  # the other drives stand for doubt about the servo
        changes["velocity_loop_share"] = 1 - min(width, 1) * (1 - share)
    return replace(ranges, **changes)


def _own_values(ranges: Ranges, rig: Rig) -> dict[str, float]:
    mechanics, servo = ranges.mechanics, rig.servo_model
    return {
        **dict.fromkeys(("frequency_scale", "arm_length_scale", "mass_scale", "armature_scale"), 1),
        **dict.fromkeys(("encoder_delay_s", "lost_frame_share", "noise_scale"), 0),
        **dict.fromkeys(("slow_lag_s", "loop_lag_s"), rig.servo_lag_s),
        "command_lag_s": sum(ranges.command_lag_s) / 2,
        "viscous_friction_per_s": mechanics.viscous_friction_per_s,
        "dry_friction_rad_s2": mechanics.dry_friction_rad_s2,
        "loop_p_gain": rig.motor.velocity_p_gain * servo.p_scale,
        "servo_gain": servo.gain,
        "supply_scale": 1,
        "servo_friction_nm": servo.friction_nm,
        "backlash_rad": servo.backlash_rad,
        "action_delay_s": servo.delay_s,
        "imu_delay_s": rig.imu_delay_s,
    }
