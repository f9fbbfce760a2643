"""How far the arm may turn, and how it is braked so that it stays inside."""

import math
from dataclasses import dataclass
from typing import Any

from rip_common.errors import RipError
from rip_common.rig import Rig
from rip_common.urdf import read_arm_limits
from rip_common.velocity_pi import Value

Range = tuple[float, float]  # the lowest and the highest angle
UNLIMITED: Range = (-math.inf, math.inf)

_LEAST_MARGIN_RAD, _CLEAR_RAD = math.radians(4), math.radians(25)
_LEAST_LAG_S = 0.025  # a quicker velocity loop is bounded by its torque, or by the bus
_LAG_ALLOWANCE = 1.25  # for a weak supply, or a servo that was never identified
_BRISK_RAD_S = 8.0  # about the most that an arm reaches between end stops
_LINK_S = 0.012  # from a reading to the goal that answers it, with the speed's filter
_PEAK_PULL = 4.0  # of a pole that swings over the top, in coupled inertia times frequency squared


def arm_range_rad(rig: Rig, *, has_cable: bool = False) -> Range:
    """From the arm's zero, in the policy's frame: by `safety.max_turns` and the URDF's limits."""
    if rig.safety.max_turns == "unlimited":
        return UNLIMITED
    reach_rad = (rig.safety.turn_limit(has_cable=has_cable) or math.inf) * math.tau
    low_rad, high_rad = _urdf_range_rad(rig)
    return max(low_rad, -reach_rad), min(high_rad, reach_rad)


def has_end_stops(rig: Rig) -> bool:
    """Less than a turn one way is taken for a hard stop, and more for a cable's limit."""
    return min(map(abs, arm_range_rad(rig))) < math.tau


def keeps_zero(rig: Rig) -> bool:
    """The rig file says where the arm's zero is. Otherwise set-up takes the arm to be there."""
    return has_end_stops(rig) and rig.safety.arm_zero_deg is not None


def zero_values(rig: Rig, zero_rad: float) -> dict[str, Any]:
    """What the rig file needs to hold of a zero at which the servo's driver reads `zero_rad`."""
    zero_deg = round((180 + rig.motor.direction * math.degrees(zero_rad)) % 360, 1)
    return {"safety": {"arm_zero_deg": zero_deg}} if has_end_stops(rig) else {}


def inner_range_rad(range_rad: Range, room_rad: float) -> Range:
    """The angles with that much room on both sides; failing that, the middle."""
    low_rad, high_rad = range_rad
    room_rad = min(room_rad, (high_rad - low_rad) / 2)
    return low_rad + room_rad, high_rad - room_rad


def clear_range_rad(range_rad: Range) -> Range:
    """Where a gentle motion stays, so that it is never braked."""
    return inner_range_rad(range_rad, min(_CLEAR_RAD, (range_rad[1] - range_rad[0]) / 4))


def mechanical_lag_s(rig: Rig) -> float:
    """The time constant of the motor with its load, which no gain can shorten at full voltage."""
    servo = rig.servo_model
    inertia_kg_m2 = servo.spec.armature_kg_m2 + rig.mechanics().loaded_arm_inertia_kg_m2
    return inertia_kg_m2 * servo.top_speed_rad_s / servo.stall_torque_nm


def give_rad(rig: Rig) -> float:
    """The velocity loop's integral holds the arm like a spring: the pole's weight over its rate."""
    servo, mechanics = rig.servo_model, rig.mechanics()
    stiffness_nm_rad = servo.stall_torque_nm / (rig.servo_lag_s * servo.top_speed_rad_s)
    return mechanics.pole_inertia_kg_m2 * mechanics.natural_frequency_rad_s**2 / stiffness_nm_rad


def _urdf_range_rad(rig: Rig) -> Range:
    if not (rig.urdf and (limits_rad := read_arm_limits(rig.urdf))):
        return UNLIMITED
    low_rad, high_rad = limits_rad
    if all(abs(each) in range(15, 181, 15) for each in limits_rad if each):
        problem = "look like degrees. Write them in radians"
    elif low_rad > high_rad:
        problem = "have lower above upper. Swap them"
    elif not low_rad <= 0 <= high_rad:
        problem = "leave out 0. Move the joint's zero to a pose that the arm can take"
    else:
        # With the horn up, the servo counts anticlockwise from above.
        return limits_rad if rig.motor.direction > 0 else (-high_rad, -low_rad)
    raise RipError(f"{rig.urdf}: the limits of the arm's joint {problem}.")


@dataclass(frozen=True)
class Braking:
    """The speed limit near an end of the range, for floats, NumPy arrays and JAX arrays alike.

    Told to stop, the arm goes on by its speed times `horizon_s`. What room is left after that may
    be used up exponentially, so the arm comes to rest `margin_rad` inside, with no overshoot.
    """

    horizon_s: Value
    margin_rad: Value

    @classmethod
    def of(cls, rig: Rig) -> "Braking":
        servo, mechanics = rig.servo_model, rig.mechanics()
        loaded_s, loop_s = mechanical_lag_s(rig), rig.servo_lag_s
        # A heavy load makes the loop overshoot, and a weak motor takes long to stop it.
        stopping_s = loaded_s * min(_BRISK_RAD_S / servo.top_speed_rad_s, 1)
        lag_s = max(loop_s, _LEAST_LAG_S, math.sqrt(2 * loop_s * loaded_s), stopping_s)
        horizon_s = _LAG_ALLOWANCE * lag_s + servo.delay_s + _LINK_S
        return cls(horizon_s, _LEAST_MARGIN_RAD + _PEAK_PULL * mechanics.coupling * give_rad(rig))

    def rests_within_rad(self, range_rad: Range) -> Range:
        return inner_range_rad(range_rad, min(self.margin_rad, (range_rad[1] - range_rad[0]) / 4))

    def fastest_rad_s(self, room_rad: Value, speed_rad_s: Value) -> Value:
        """Toward a resting place that is `room_rad` ahead. Below 0 it brakes harder than a stop."""
        return (room_rad + abs(room_rad)) / 2 / self.horizon_s - speed_rad_s
