"""The two device interfaces of the control loop. Drivers implement them, and so do topics."""

from typing import Any, Protocol

from rip_common.faults import Fault
from rip_common.ports import Pollable, Scheduler
from rip_common.rig import Rig
from rip_common.signals import ArmSample, PoleSample


class LoopDevice(Protocol):
    """What the sensor and the servo have in common.

    Open it with `with`, then `connect`. After that no method raises: trouble sets `fault`.
    """

    fault: Fault | None

    @property
    def host(self) -> Scheduler: ...

    @property
    def port(self) -> Pollable | None: ...

    def __enter__(self) -> object: ...

    def __exit__(self, kind: Any, error: Any, traceback: Any, /) -> None:
        """Leaves the device safe."""

    def connect(self) -> None:
        """Finds and configures the device, or raises a `RipError` that says why not."""

    def supervise(self, now_s: float) -> None:
        """Call at least every few milliseconds. It may block only while `fault` is set."""


class Sensor(LoopDevice, Protocol):
    """The pole's sensor, as the loop sees it."""

    period_s: float  # between samples, as measured by `connect`
    has_cable: bool  # which would wind up round the arm

    def read(self, now_s: float) -> PoleSample | None:
        """Call when the port is readable. The newest sample, if a new one is complete."""


class Servo(LoopDevice, Protocol):
    """The arm's servo, as the loop sees it."""

    arm: ArmSample  # the latest reading
    round_trip_s: float  # as measured by `connect`
    goal_velocity: int  # for the record: the latest goal written, as a whole number of its units
    in_current_mode: bool  # it takes torques as well as speeds
    travel_rad: tuple[float, float]  # the angles between which the arm may be

    @property
    def is_driving(self) -> bool: ...

    def set_current_mode(self, on: bool) -> None:
        """Call before `connect`. One of the two raises a `RipError` if it has no such mode."""

    def fit_to(self, rig: Rig) -> None:
        """Takes the rig's end stops. Call before `connect`."""

    def limit_travel(self, max_turns: float | None) -> None:
        """Either way from the arm's zero."""

    def command(self, velocity_rad_s: float | None, now_s: float) -> None:
        """None stops the arm and switches torque off."""

    def command_torque(self, torque_nm: float, max_speed_rad_s: float, now_s: float) -> None:
        """In current mode."""

    def collect(self, now_s: float) -> bool:
        """Call when the port is readable. True if `arm` is new."""

    def hold(self, is_held: bool) -> None:
        """While it is held, no other commander moves the arm either."""

    def reset(self) -> None:
        """Clears a latched fault, if its cause has gone."""
