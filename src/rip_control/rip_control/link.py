"""Whether the devices can serve a policy."""

from rip_common.devices import Servo
from rip_common.errors import RipError
from rip_common.timing import TICK_S
from rip_control.actors import Actor

LONGEST_IMU_PERIODS = 1.6
LONGEST_ROUND_TRIP_PERIODS = 2
_ALWAYS_ENOUGH_S = 0.0051  # 200 Hz: the samples between are interpolated


def longest_sensor_period_s(policy_period_s: float) -> float:
    longest_s = LONGEST_IMU_PERIODS * policy_period_s
    return max(longest_s, _ALWAYS_ENOUGH_S) if policy_period_s >= TICK_S else longest_s


def require_mode(actor: Actor, servo: Servo) -> None:
    """For a switch of policy: the servo's mode changes only on connecting."""
    if actor.torque_nm is not None and not servo.in_current_mode:
        raise RipError(
            "A torque action needs the servo's current mode, and this run began in velocity mode. "
            "Start a new run with that policy."
        )


def require_fast_link(policy_period_s: float, sensor_period_s: float, round_trip_s: float) -> None:
    too_slow = f"too slow for a policy at {1 / policy_period_s:g} Hz."
    fix = "Run rip doctor for the fix."
    if sensor_period_s > longest_sensor_period_s(policy_period_s):
        if policy_period_s < TICK_S:
            fix = "Make it send at 1000 Hz; for an EBIMU, set imu.rate_hz in the rig file."
        raise RipError(f"The sensor sends at {1 / sensor_period_s:.0f} Hz, {too_slow} {fix}")
    if round_trip_s > LONGEST_ROUND_TRIP_PERIODS * policy_period_s:
        raise RipError(f"The servo takes {round_trip_s * 1000:.1f} ms to reply, {too_slow} {fix}")
