"""A linear-quadratic regulator, designed from the rig file each time that it is loaded."""

import numpy as np
from scipy.linalg import solve_discrete_are

from rip_common.linear_model import linearize
from rip_common.rig import Rig
from rip_policy.python_policy import Readings

CONTRACT = {"rate_hz": 500}
Q = np.diag([10.0, 0.0, 1.0, 0.0])  # the cost of the tilt, its rate, the arm's angle and its rate
R = np.array([[1.0]])  # the cost of the commanded speed

PARAMETERS: dict[str, float] = {}  # the designed gains, which are sliders on the live page


def prepare(rig: Rig) -> None:
    a, b, *_ = linearize(rig, "velocity", period_s=1 / CONTRACT["rate_hz"])
    cost = solve_discrete_are(a, b, Q, R)
    k1, k2, k3, k4 = (-np.linalg.solve(R + b.T @ cost @ b, b.T @ cost @ a))[0].tolist()
    PARAMETERS.update(k_pole=k1, k_pole_rate=k2, k_arm=k3, k_arm_rate=k4)


def control(s: Readings) -> float:
    k1, k2, k3, k4 = PARAMETERS.values()
    return k1 * s.pole_rad + k2 * s.pole_rate_rad_s + k3 * s.arm_rad + k4 * s.arm_rate_rad_s
