"""What passes between the drivers and the policy: SI values in the policy's frame."""

import math
from dataclasses import dataclass
from enum import IntEnum

FASTEST_RAD_S = 25.0  # of the arm, and beyond any Velocity Limit: a faster command is a mistake


class State(IntEnum):
    """The controller's state. Published and recorded, so a value never changes its meaning."""

    WAITING = 0
    PROBING = 1
    SWINGING_UP = 2
    BALANCING = 3
    FAULT = 4
    COMMANDED = 5  # by a node of the user's own

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(slots=True)
class PoleSample:
    """One reading of the pole's sensor."""

    angle_rad: float  # 0 upright, within ±π
    rate_rad_s: float
    device_time_s: float  # the sensor's clock, unwrapped
    received_s: float  # this computer's steady clock
    # No start may rest on the angle: an IMU is rolled far off the pole's plane, which an upright
    # pole cannot be, or an encoder's zero is in doubt.
    is_askew: bool = False
    yaw_rate_rad_s: float | None = None  # about the vertical, of either sign; None if not felt


@dataclass(slots=True)
class ArmSample:
    """One reading of the servo's encoder."""

    angle_rad: float  # continuous over whole turns and over reboots of the servo
    received_s: float


def shortest_angle(angle_rad: float) -> float:
    """The same direction, within ±π. Works on NumPy and JAX arrays too."""
    return (angle_rad + math.pi) % math.tau - math.pi
