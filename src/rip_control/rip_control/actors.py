"""The two things that can drive the arm: a policy, and a manoeuvre."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from rip_common.signals import ArmSample, PoleSample


class Actor(Protocol):
    """A policy as the loop sees it."""

    can_balance: bool  # if not, the rig is being measured, and only manoeuvres move the arm
    swings_up: bool  # it acts at any angle
    period_s: float
    max_speed_rad_s: float
    holds_arm: bool
    wants_estimate: bool  # of the pole's angle, in place of an IMU's own
    trained_delay_s: float
    torque_nm: float | None  # if that is its action; `step` then gives the measured speed
    # For the record, as of the latest step.
    observation: NDArray[np.float32]
    action: float
    arm_rate_rad_s: float

    @property
    def problem(self) -> str:
        """Why it gave NaN, if it can say."""

    def reset(self) -> None:
        """Forgets its history."""

    def step(
        self, pole: PoleSample, arm_rad: float, steps: int, arm_target_rad: float, acts: bool
    ) -> float:
        """Observes, `steps` periods on. If it `acts`, returns the arm's speed, or NaN."""


# Given the seconds since it began and the readings: an arm speed in rad/s, or None when done.
Manoeuvre = Callable[[float, PoleSample, ArmSample], float | None]
