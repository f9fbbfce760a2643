"""Velocity gains for the load that was measured: the least lag that leaves the loop calm."""

from dataclasses import dataclass

import numpy as np

from rip_common.identified import SWING_KEYS
from rip_common.rig import Rig
from rip_common.velocity_pi import feedback_response

# Times the model's default P gain. A loaded XC430 was seen to resonate at 4 times, and not at 2.
_P_STEPS = (0.5, 0.75, 1.0, 1.25, 1.5, 1.75, 2.0)
_MOST_I_GAIN = 16383
_I_STEPS = (0.25, 0.35, 0.5, 0.7, 1.0, 1.25, 1.5, 2.0, 2.5, 3.0)  # times the measured I gain
# The peak of the sensitivity: at least 3 times gain margin and 39° phase margin.
MAX_SENSITIVITY = 1.5
_NEEDED = {*SWING_KEYS, "servo_lag_s", "servo_p_scale"}


@dataclass(frozen=True)
class Gains:
    """The servo's velocity gains, with the lag and the peak sensitivity that they give."""

    p: int
    i: int
    lag_s: float
    sensitivity: float


def advise_gains(rig: Rig) -> Gains | None:
    """None unless the values that the servo's loop depends on are settled."""
    measured = rig.identified
    if not measured or not measured.settled_values.keys() >= _NEEDED:
        return None
    usual_p = rig.servo_model.spec.default_gains["velocity_p_gain"]
    choices = [
        assess_gains(
            rig, round(p * usual_p), min(round(i * measured.velocity_i_gain), _MOST_I_GAIN)
        )
        for p in _P_STEPS
        for i in _I_STEPS
    ]
    calm = [each for each in choices if each.sensitivity <= MAX_SENSITIVITY]
    if not calm:
        return min(choices, key=lambda each: each.sensitivity)
    return min(calm, key=lambda each: (each.lag_s, abs(each.p - measured.velocity_p_gain)))


def assess_gains(rig: Rig, p_gain: int, i_gain: int) -> Gains:
    """The worse of the loaded servo and the bare one, which is what it drives in its backlash."""
    model, frequency_rad_s = rig.servo_model, np.geomspace(1, 1500, 400)
    controller = feedback_response(model.kp(p_gain), model.ki(i_gain), frequency_rad_s)
    fitted = rig.identified.estimates if rig.identified else {}
    # Even a rough measure of the load is nearer than the drawing's.
    load = rig.mechanics().matching({key: each.value for key, each in fitted.items()})
    loads_kg_m2 = np.array([[0.0], [load.loaded_arm_inertia_kg_m2]])
    inertia = (model.spec.armature_kg_m2 + loads_kg_m2) / model.spec.stall_torque_nm
    loop = controller / (1j * frequency_rad_s * inertia + 1 / model.spec.speed_per_duty_rad_s)
    stable = (np.abs(np.unwrap(np.angle(1 + loop))[:, -1]) < np.pi).all()
    sensitivity = float(np.max(1 / np.abs(1 + loop))) if stable else np.inf
    return Gains(p_gain, i_gain, model.lag_s_at(i_gain), sensitivity)
