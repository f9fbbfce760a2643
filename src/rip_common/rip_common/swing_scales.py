"""A rig as the swing-up sees it: a few numbers, in the pole's own units.

Time is in units of one over the pole's natural frequency. An arm's speed is given as its push:
the rate that the pole would gain if the arm stopped dead.
"""

import math
from typing import Literal, NamedTuple

from rip_common.arm_range import Braking, Range, give_rad, inner_range_rad, mechanical_lag_s
from rip_common.rig import Rig
from rip_common.signals import FASTEST_RAD_S
from rip_common.velocity_pi import Value, clip_float

Regime = Literal["stiff", "springy", "soft"]

ARM_RATE_FILTER_S = 0.019  # as in a policy's observation

_TOP_SPEED_SHARE = 0.96
_MOST_PUSH, _MOST_SPEED = 1.3, 1.5  # more only throws the pole outward
_LINK_DELAY_S = 0.004
_CATCH_RAD, _CATCH_MISS_RAD, _CATCH_MISS_SHARE = 0.25, 0.1, 0.2
_CATCH_PUSH, _CATCH_PUSH_SHARE = 0.3, 0.4
_ROOM, _LEAST_ROOM_RAD = 2.2, 1.5  # either way: a time at top speed, and an angle
_SPRINGY, _RIGID, _SOFT, _SOFTEST = (
    0.07,
    0.1,
    0.6,
    2.5,
)  # inertia over the velocity loop's stiffness


def regime_of(rig: Rig) -> Regime:
    """A stiff servo sets the arm's speed, a springy one overshoots, and a soft one is pushed."""
    inertia = _ringing(rig) ** 2
    if inertia + give_rad(rig) > _SOFT:
        return "soft"
    return "springy" if inertia > _SPRINGY else "stiff"


def _ringing(rig: Rig) -> float:
    period_s = math.sqrt(rig.servo_lag_s * mechanical_lag_s(rig))
    return period_s * rig.mechanics().natural_frequency_rad_s


class Scales(NamedTuple):
    """All that the law is told of a rig."""

    frequency_rad_s: Value
    coupling: Value
    damping: Value
    top_push: Value
    top_goal_rad_s: Value  # the goal that gives it
    most_goal_rad_s: Value  # that may be sent
    horizon_s: Value  # of the arm's braking
    lag: Value  # of the servo's velocity loop
    give: Value  # from 0 to 1: how far the pole's weight can turn the arm against that loop
    ringing: Value  # from 0 to 1: one over the frequency at which the loaded loop rings
    softness: Value  # 0 if the loop is stiff enough for the arm
    delay: Value  # from the pole's reading to the servo's answer
    rate_lead: Value  # how far the filtered arm rate has yet to go toward the goal, as a share
    trail_s: Value  # how far the filtered arm rate is behind the goal
    catch_cosine: Value
    catch_miss_rad: Value
    catch_push: Value  # a policy starts with no history, and so takes the arm to be still

    @classmethod
    def of(cls, rig: Rig) -> "Scales":
        mechanics, servo, ringing = rig.mechanics(), rig.servo_model, _ringing(rig)
        frequency, coupling = mechanics.natural_frequency_rad_s, mechanics.coupling
        goal_rad_s = min(
            _TOP_SPEED_SHARE * servo.top_speed_rad_s,
            rig.safety.speed_cap_rad_s,
            frequency * min(_MOST_PUSH / coupling, _MOST_SPEED),
        )
        push = goal_rad_s * min(servo.gain, 1) * coupling / frequency
        spin_up_s = mechanical_lag_s(rig) * goal_rad_s / servo.top_speed_rad_s
        lag_s = math.hypot(rig.servo_lag_s, spin_up_s / 2)
        delay_s = rig.imu_delay_s + servo.delay_s + _LINK_DELAY_S
        catch_rad = min(_CATCH_RAD, push, math.radians(rig.safety.fall_angle_deg - 5))
        return cls(
            frequency_rad_s=frequency,
            coupling=coupling,
            damping=mechanics.viscous_friction_per_s / frequency,
            top_push=push,
            top_goal_rad_s=goal_rad_s / max(servo.gain, 1),
            most_goal_rad_s=min(rig.top_speed_rad_s, FASTEST_RAD_S),
            horizon_s=Braking.of(rig).horizon_s,
            lag=lag_s * frequency,
            give=math.tanh(give_rad(rig) / 2),
            ringing=math.tanh(ringing),
            softness=math.sqrt(clip_float(ringing**2 - _RIGID, 0.0, _SOFTEST)),
            delay=delay_s * frequency,
            rate_lead=(ARM_RATE_FILTER_S - rig.imu_delay_s) / (ARM_RATE_FILTER_S + lag_s + delay_s),
            trail_s=rig.servo_lag_s + servo.delay_s + _LINK_DELAY_S + ARM_RATE_FILTER_S,
            catch_cosine=math.cos(catch_rad),
            catch_miss_rad=min(_CATCH_MISS_RAD, _CATCH_MISS_SHARE * push),
            catch_push=min(_CATCH_PUSH, _CATCH_PUSH_SHARE * push),
        )

    def pumping_range_rad(self, range_rad: Range, arm_rad: float) -> Range:
        """As much of the range as is of any use, about where the arm starts."""
        room_rad = max(_ROOM * self.top_push / self.coupling, _LEAST_ROOM_RAD)
        middle_rad = clip_float(arm_rad, *inner_range_rad(range_rad, room_rad))
        return max(range_rad[0], middle_rad - room_rad), min(range_rad[1], middle_rad + room_rad)
