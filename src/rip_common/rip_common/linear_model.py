"""The rig linearised about upright, as a state-space model."""

from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rip_common.errors import RipError
from rip_common.rig import Rig

Action = Literal["velocity", "acceleration", "torque"]
Matrix = NDArray[np.float64]

STATES = ("pole_rad", "pole_rate_rad_s", "arm_rad", "arm_rate_rad_s")
INPUTS: dict[Action, str] = {
    "velocity": "arm_speed_rad_s",
    "acceleration": "arm_acceleration_rad_s2",
    "torque": "arm_torque_nm",
}
_HALVINGS, _TAYLOR_TERMS = 10, 12


class LinearModel(NamedTuple):
    """A state-space model whose output is its state.

    In the order of python-control's arguments: `control.ss(*model)`.
    """

    A: Matrix
    B: Matrix
    C: Matrix
    D: Matrix
    dt: float  # the period in seconds, or 0 in continuous time


def linearize(rig: Rig, action: Action = "velocity", period_s: float = 0.0) -> LinearModel:
    """With the state in the order of `STATES`, and in the signs that a controller is given.

    With a period the model is discrete, and the input is held over each step. The servo's velocity
    loop and dead time are one first-order lag. Dry friction and backlash are left out.
    """
    if action not in INPUTS:
        raise RipError(f"There is no action {action!r}. Choose from {', '.join(INPUTS)}.")
    if not 0 <= period_s <= 1:
        raise RipError(f"A period of {period_s} s is not from 0 to 1. Give 1 / rate, in seconds.")
    mechanics, servo = rig.mechanics(), rig.servo_model
    # Each quantity is its row of coefficients on the state and the input.
    pole, pole_rate, _, arm_rate, command = np.eye(5)
    falling = mechanics.natural_frequency_rad_s**2 * pole
    falling = falling - mechanics.viscous_friction_per_s * pole_rate
    if action == "velocity":
        arm_acceleration = (servo.gain * command - arm_rate) / (rig.servo_lag_s + servo.delay_s)
    elif action == "acceleration":  # the loop's goals lead by the servo's lag
        arm_acceleration = servo.gain * command
    else:
        shared_kg_m2 = mechanics.coupling * mechanics.pole_inertia_kg_m2
        arm_kg_m2 = mechanics.loaded_arm_inertia_kg_m2 + servo.spec.armature_kg_m2
        torque = command - servo.spec.damping_nm_s_rad * arm_rate - shared_kg_m2 * falling
        arm_acceleration = torque / (arm_kg_m2 - mechanics.coupling * shared_kg_m2)
    pole_acceleration = falling - mechanics.coupling * arm_acceleration
    system = np.array([pole_rate, pole_acceleration, arm_rate, arm_acceleration, np.zeros(5)])
    if period_s:
        system = _exponential(system * period_s)
    return LinearModel(system[:4, :4], system[:4, 4:], np.eye(4), np.zeros((4, 1)), period_s)


def _exponential(matrix: Matrix) -> Matrix:
    """By scaling and squaring, since the control loop's process does without SciPy."""
    total = term = np.eye(len(matrix))
    for order in range(1, _TAYLOR_TERMS):
        term = term @ matrix / (order * 2**_HALVINGS)
        total = total + term
    return np.linalg.matrix_power(total, 2**_HALVINGS)
