"""A rig's values and training ranges, as arguments of Isaac Lab's actuator and event configs.

A PI loop on the speed is a PD loop on the angle whose position target is the velocity target's
integral, so the I gain becomes `stiffness` and the P gain `damping`. The names are Isaac Lab 3.0's.
"""

import math
from typing import Any

from rip_common.rig import Rig
from rip_common.timing import TICK_S
from rip_lab.twin.randomisation import Ranges

_VERSION = 1


def isaac_lab_config(rig: Rig, ranges: Ranges) -> dict[str, Any]:
    return {
        "version": _VERSION,
        "sim": {"dt": TICK_S},
        "action": {
            "scale": ranges.top_speed_rad_s * rig.servo_model.gain,
            "note": "Set the arm's velocity target to scale times the action, and its position "
            "target to the integral of that, starting from the arm's angle at each reset.",
        },
        "actuators": _actuators(rig, ranges),
        "events": _events(rig, ranges),
    }


def _actuators(rig: Rig, ranges: Ranges) -> dict[str, Any]:
    servo, mechanics = rig.servo_model, rig.mechanics()
    # Isaac Lab's observations have no delay, so the sensor's is added to the command's.
    least_s, most_s = map(sum, zip(ranges.action_delay_s, ranges.imu_delay_s, strict=True))
    arm = {
        "joint_names_expr": ["arm"],
        "stiffness": servo.stall_torque_nm * servo.ki(rig.motor.velocity_i_gain),
        "damping": servo.stall_torque_nm * servo.kp(rig.motor.velocity_p_gain),
        "actuator_effort_limit": servo.stall_torque_nm,
        "actuator_velocity_limit": servo.top_speed_rad_s,
        "armature": servo.spec.armature_kg_m2,
        "friction": servo.friction_nm,
        "dynamic_friction": servo.friction_nm,
        "viscous_friction": servo.spec.damping_nm_s_rad + servo.spec.back_emf_nm_s_rad,
        "min_delay": math.floor(least_s / TICK_S),
        "max_delay": math.ceil(most_s / TICK_S),
    }
    hinge = {
        "joint_names_expr": ["pole"],
        "stiffness": 0.0,
        "damping": 0.0,
        "friction": mechanics.pole_friction_nm,
        "dynamic_friction": mechanics.pole_friction_nm,
        "viscous_friction": mechanics.pole_damping_nm_s_rad,
    }
    return {
        "arm": {"class": "DelayedPDActuatorCfg", "args": arm},
        "pole": {"class": "ImplicitActuatorCfg", "args": hinge},
    }


def _events(rig: Rig, ranges: Ranges) -> dict[str, Any]:
    servo = rig.servo_model
    quickest_s, slowest_s = ranges.loop_lag_s
    p_gain = rig.motor.velocity_p_gain * max(servo.p_scale, 0.01)
    arm, pole = {"joint_names": ["arm"]}, {"joint_names": ["pole"]}
    return {
        "servo_gains": _scaling(
            "randomize_actuator_gains",
            arm,
            stiffness_distribution_params=(
                rig.servo_lag_s / slowest_s,
                rig.servo_lag_s / quickest_s,
            ),
            damping_distribution_params=[each / p_gain for each in ranges.loop_p_gain],
        ),
        # The arm's friction is left alone: this event would scale its back EMF with it.
        "servo_armature": _scaling(
            "randomize_joint_parameters", arm, armature_distribution_params=ranges.armature_scale
        ),
        "hinge_friction": _scaling(
            "randomize_joint_parameters", pole, friction_distribution_params=_friction_scale(ranges)
        ),
        "link_masses": _scaling(
            "randomize_rigid_body_mass",
            {"body_names": ["arm_link", "pole_link"]},
            mass_distribution_params=ranges.mass_scale,
            recompute_inertia=False,
        ),
    }


def _friction_scale(ranges: Ranges) -> list[float]:
    """One factor serves dry and viscous friction alike, so it is the viscous one's."""
    nominal_per_s = ranges.mechanics.viscous_friction_per_s
    if not (nominal_per_s and ranges.viscous_friction_per_s):
        return [1.0, 1.0]
    return [min(each / nominal_per_s, 3.0) for each in ranges.viscous_friction_per_s]


def _scaling(function: str, asset: dict[str, list[str]], **params: Any) -> dict[str, Any]:
    asset_cfg = {"name": "robot", **asset}
    params = {"asset_cfg": asset_cfg, "operation": "scale", **params}
    return {"func": function, "mode": "reset", "params": params}
