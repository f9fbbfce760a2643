"""Whether a servo can keep up with a pole, whatever the policy.

The arm is sent flat out after a pole that is let go at a tilt. The largest tilt from which that
brings the pole back upright is the servo's reach. A policy can hope for about as much.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

from rip_common.arm_range import arm_range_rad
from rip_common.identified import Measured
from rip_common.mechanics import Mechanics
from rip_common.rig import Rig
from rip_common.servo_model import SERVO_SPECS
from rip_common.signals import ArmSample, PoleSample
from rip_common.timing import TICK_S
from rip_control.motions.swing_up import SwingUp
from rip_control.safety import swing_up_limit_s
from rip_lab.trial import ANGLE_STEP_RAD, MAX_RECOVERY_RAD, START_TILT_RAD, largest
from rip_sim.plant import STEP_S, Plant

LEAST_REACH_RAD = START_TILT_RAD
AMPLE_REACH_RAD = 2 * START_TILT_RAD

_SPEED_SHARES = (1.0, 0.5, 0.25)  # a fast arm flings a tilted pole outward, so less may do more
_FALL_TIMES = 6  # in units of one over the natural frequency
_FEATHER_SHARE = 0.01
_PEAK_PULL = 2.7  # the peak of sin(tilt) (3 cos(tilt) - 2), for a pole that falls from upright

Shortfall = Literal["too slow", "too weak"]


@dataclass(frozen=True)
class ServoReach:
    """What a rig's servo can do for its pole."""

    tilt_rad: float
    swing_up_s: float | None  # None: rip's own swing-up does not get the pole to the top
    shortfall: Shortfall | None = None  # why the reach is less than ample
    better_servos: tuple[str, ...] = ()  # only where there is a shortfall

    @property
    def is_hopeless(self) -> bool:
        return self.tilt_rad < LEAST_REACH_RAD

    @classmethod
    def measure(cls, rig: Rig, mechanics: Mechanics) -> "ServoReach":
        tilt_rad, swing_up_s = reach_rad(rig, mechanics), _swing_up_s(rig, mechanics)
        if tilt_rad >= AMPLE_REACH_RAD:
            return cls(tilt_rad, swing_up_s)
        is_weak = reach_rad(rig, _featherweight(mechanics)) >= max(2 * tilt_rad, LEAST_REACH_RAD)
        shortfall: Shortfall = "too weak" if is_weak else "too slow"
        return cls(tilt_rad, swing_up_s, shortfall, _better_servos(rig, mechanics))


def reach_rad(rig: Rig, mechanics: Mechanics) -> float:
    return largest(_Chase(rig, mechanics).catches, ANGLE_STEP_RAD, MAX_RECOVERY_RAD)


class _Chase:
    def __init__(self, rig: Rig, mechanics: Mechanics) -> None:
        self._plant = Plant.for_rig(rig, replace(mechanics, handedness="reference"))
        self._top_rad_s = rig.top_speed_rad_s
        self._steps = round(_FALL_TIMES / mechanics.natural_frequency_rad_s / STEP_S)

    def catches(self, tilt_rad: float) -> bool:
        return any(self._catches_at(tilt_rad, each * self._top_rad_s) for each in _SPEED_SHARES)

    def _catches_at(self, tilt_rad: float, speed_rad_s: float) -> bool:
        plant = self._plant
        plant.reset(tilt_rad)
        plant.command(speed_rad_s)
        for _ in range(self._steps):
            plant.step()
            if not 0 < plant.pole_rad < math.pi / 2:
                break
        return plant.pole_rad <= 0


def _better_servos(rig: Rig, mechanics: Mechanics) -> tuple[str, ...]:
    """Those with ample reach that can also hold the arm against a falling pole."""
    coupled_kg_m2 = mechanics.coupling * mechanics.pole_inertia_kg_m2
    pull_nm = _PEAK_PULL * coupled_kg_m2 * mechanics.natural_frequency_rad_s**2
    return tuple(
        name
        for name, spec in SERVO_SPECS.items()
        if spec.stall_torque_nm > pull_nm
        and _Chase(rig.with_servo(name), mechanics).catches(AMPLE_REACH_RAD)
    )


def _swing_up_s(rig: Rig, mechanics: Mechanics) -> float | None:
    as_set_up = Measured.model_construct(
        natural_frequency_rad_s=mechanics.natural_frequency_rad_s, coupling=mechanics.coupling
    )
    believed = rig.model_copy(update={"measured": as_set_up})
    swing_up, limit_s = SwingUp(believed, mechanics.handedness), swing_up_limit_s(believed)
    swing_up, plant = swing_up.within(arm_range_rad(rig)), Plant.for_rig(rig, mechanics)
    while (time_s := plant.time_s) < limit_s:
        pole = PoleSample(plant.pole_rad, plant.pole_rate_rad_s, time_s, time_s)
        goal_rad_s = swing_up(time_s, pole, ArmSample(plant.encoder_rad, time_s))
        if goal_rad_s is None:
            return time_s
        plant.command(goal_rad_s)
        plant.step(round(TICK_S / STEP_S))
    return None


def _featherweight(mechanics: Mechanics) -> Mechanics:
    """The same motion for a given arm speed, but next to no load on the servo."""
    loads = [key for key in vars(mechanics) if "_kg" in key or "_nm" in key]
    return replace(mechanics, **{key: _FEATHER_SHARE * getattr(mechanics, key) for key in loads})
