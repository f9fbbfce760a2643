"""What passes between the drivers and the policy: SI values in the policy's frame."""

import math
from dataclasses import dataclass
from enum import IntEnum


class State(IntEnum):
    WAITING = 0
    PROBING = 1
    SWINGING_UP = 2
    BALANCING = 3
    FAULT = 4

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ")


@dataclass(slots=True)
class PoleSample:
    angle_rad: float  # 0 upright, within ±π
    rate_rad_s: float
    device_time_s: float  # the sensor's clock, unwrapped
    received_s: float  # this computer's steady clock
    is_askew: bool = False  # rolled far off the pole's plane, which an upright pole cannot be


@dataclass(slots=True)
class ArmSample:
    angle_rad: float  # continuous over whole turns and over reboots of the servo
    received_s: float


@dataclass(frozen=True)
class Fault:
    cause: str  # in words, with the next step
    latched: bool = False  # stays until a reset, even when the device is back


def shortest_angle(angle_rad: float) -> float:
    """The same direction, within ±π. Works on NumPy and JAX arrays too."""
    return (angle_rad + math.pi) % math.tau - math.pi
