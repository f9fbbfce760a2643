"""The XM430-W210 at 12 V as plain numbers, shared by the MuJoCo plant and the twin.

    reference = gain * goal, after delay_s
    duty      = clip(kp * (reference - filtered speed) + ki * integral(reference - speed), -1, 1)
    torque    = stall torque * duty - back EMF * speed

Only the proportional term sees the speed through the feedback delay and filter. Everything is
at the output shaft. docs/simulation.md says where each number comes from.
"""

import math
from dataclasses import dataclass

from rip_common.identified import Identified

STALL_TORQUE_NM = 3.0
NO_LOAD_SPEED_RAD_S = 77 * math.tau / 60
ARMATURE_KG_M2 = 0.0022
DAMPING_NM_S_RAD = 0.0064
DRY_FRICTION_NM = 0.038
BACKLASH_RAD = math.radians(0.25)  # from one flank to the other
# Leaves the unloaded servo, with its friction, at the datasheet's speed.
BACK_EMF_NM_S_RAD = (STALL_TORQUE_NM - DRY_FRICTION_NM) / NO_LOAD_SPEED_RAD_S - DAMPING_NM_S_RAD

GOAL_STEP_RAD_S = 0.229 * math.tau / 60
ENCODER_STEP_RAD = math.tau / 4096
FACTORY_P_GAIN = 100
FACTORY_I_GAIN = 1920
DUTY_S_RAD_PER_P_GAIN = 4.0e-4
DUTY_RAD_PER_I_GAIN = 1.45e-3
FEEDBACK_DELAY_S = 0.004
FEEDBACK_FILTER_S = 0.012

SPEED_PER_DUTY_RAD_S = STALL_TORQUE_NM / (BACK_EMF_NM_S_RAD + DAMPING_NM_S_RAD)
FACTORY_LAG_S = 1 / (DUTY_RAD_PER_I_GAIN * FACTORY_I_GAIN * SPEED_PER_DUTY_RAD_S)


@dataclass(frozen=True)
class ServoModel:
    """What differs from one servo to the next."""

    gain: float = 1.0  # steady speed over commanded speed
    lag_s: float = FACTORY_LAG_S  # mean, at the factory's I gain, not counting the dead time
    delay_s: float = 0.002  # dead time from a goal to the loop's reference
    p_scale: float = 1.0  # on the proportional term
    friction_nm: float = DRY_FRICTION_NM
    backlash_rad: float = BACKLASH_RAD

    @classmethod
    def as_identified(cls, identified: Identified | None) -> "ServoModel":
        if identified is None:
            return cls()
        p_scale, friction = identified.servo_p_scale, identified.servo_friction_nm
        backlash = identified.servo_backlash_rad
        return cls(
            gain=identified.servo_gain.value,
            lag_s=identified.servo_lag_s.value * identified.velocity_i_gain / FACTORY_I_GAIN,
            delay_s=max(identified.servo_delay_s.value, 0.0),
            p_scale=p_scale.value if p_scale else cls.p_scale,
            friction_nm=friction.value if friction else cls.friction_nm,
            backlash_rad=backlash.value if backlash else cls.backlash_rad,
        )

    def kp(self, p_gain: int) -> float:
        """Duty per rad/s of speed error."""
        return DUTY_S_RAD_PER_P_GAIN * p_gain * self.p_scale

    def ki(self, i_gain: int) -> float:
        """Duty per radian of accumulated error."""
        return DUTY_RAD_PER_I_GAIN * i_gain * FACTORY_LAG_S / self.lag_s

    def lag_s_at(self, i_gain: int) -> float:
        return self.lag_s * FACTORY_I_GAIN / i_gain
