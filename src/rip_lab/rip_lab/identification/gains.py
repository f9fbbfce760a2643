"""Velocity gains for the load that was measured: the least lag that leaves the loop calm."""

from dataclasses import dataclass

import numpy as np

from rip_common import servo_model
from rip_common.identified import Identified
from rip_common.mechanics import Mechanics
from rip_common.servo_model import ServoModel

# A loaded servo of this family was seen to resonate at P 400 and not at 200.
_P_GAINS = range(50, 201, 25)
_MOST_I_GAIN = 16383
_I_STEPS = (0.25, 0.35, 0.5, 0.7, 1.0, 1.25, 1.5, 2.0, 2.5, 3.0)  # times the measured I gain
# The peak of the sensitivity: at least 3 times gain margin and 39° phase margin.
MAX_SENSITIVITY = 1.5


@dataclass(frozen=True)
class Gains:
    p: int
    i: int
    lag_s: float
    sensitivity: float


def advise_gains(identified: Identified, mechanics: Mechanics) -> Gains:
    choices = [
        rate_gains(
            identified, mechanics, p, min(round(i * identified.velocity_i_gain), _MOST_I_GAIN)
        )
        for p in _P_GAINS
        for i in _I_STEPS
    ]
    calm = [each for each in choices if each.sensitivity <= MAX_SENSITIVITY]
    if not calm:
        return min(choices, key=lambda each: each.sensitivity)
    return min(calm, key=lambda each: (each.lag_s, abs(each.p - identified.velocity_p_gain)))


def rate_gains(identified: Identified, mechanics: Mechanics, p_gain: int, i_gain: int) -> Gains:
    """The worse of the loaded servo and the bare one, which is what it drives in its backlash."""
    model = ServoModel.as_identified(identified)
    s = 1j * np.geomspace(1, 1500, 400)
    feedback = np.exp(-s * servo_model.FEEDBACK_DELAY_S) / (1 + s * servo_model.FEEDBACK_FILTER_S)
    controller = model.kp(p_gain) * feedback + model.ki(i_gain) / s
    loads_kg_m2 = np.array([[0.0], [mechanics.loaded_arm_inertia_kg_m2]])
    inertia = (servo_model.ARMATURE_KG_M2 + loads_kg_m2) / servo_model.STALL_TORQUE_NM
    loop = controller / (inertia * s + 1 / servo_model.SPEED_PER_DUTY_RAD_S)
    stable = (np.abs(np.unwrap(np.angle(1 + loop))[:, -1]) < np.pi).all()
    sensitivity = float(np.max(1 / np.abs(1 + loop))) if stable else np.inf
    return Gains(p_gain, i_gain, model.lag_s_at(i_gain), sensitivity)
