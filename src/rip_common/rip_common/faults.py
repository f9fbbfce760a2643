"""Why the arm was stopped: a code for programs, and words for people."""

from dataclasses import dataclass
from enum import Enum
from typing import Any


class Code(str, Enum):
    """The kind of a stop.

    Published in `State` and stored in recordings, so a value never changes its meaning.
    """

    # Back to waiting, with no fault.
    FELL = "fell"
    SWING_UP_TIMEOUT = "swing_up_timeout"
    CALLER_LATE = "caller_late"  # of the Gymnasium environment

    STOP_REQUESTED = "stop_requested"  # by the user, so it is not counted as a fault
    NON_FINITE = "non_finite"
    POLICY_ERROR = "policy_error"  # a controller in Python failed
    RUNAWAY = "runaway"
    LOOP_STALLED = "loop_stalled"
    DRIVER_SILENT = "driver_silent"  # a driver in another process

    SENSOR_SILENT = "sensor_silent"
    SENSOR_FROZEN = "sensor_frozen"
    SENSOR_UNPLUGGED = "sensor_unplugged"
    SENSOR_ASKEW = "sensor_askew"
    SENSOR_DETACHED = "sensor_detached"  # it does not feel the arm turn
    SENSOR_LOST_ZERO = "sensor_lost_zero"  # an encoder lost counts, or its board restarted
    SENSOR_ERROR = "sensor_error"  # any other that its driver reports

    SERVO_SILENT = "servo_silent"
    SERVO_UNPLUGGED = "servo_unplugged"
    SERVO_REBOOTED = "servo_rebooted"
    SERVO_WATCHDOG = "servo_watchdog"
    SERVO_SUPPLY = "servo_supply"  # it sagged or faded
    SERVO_ALERT = "servo_alert"
    SERVO_RESETTING = "servo_resetting"
    SERVO_ERROR = "servo_error"  # any other that its driver reports

    ARM_BLOCKED = "arm_blocked"
    TRAVEL_LIMIT = "travel_limit"
    STALE_COMMANDS = "stale_commands"


@dataclass(frozen=True)
class Fault:
    """One stop: its code, its cause and the next step."""

    code: Code
    cause: str
    next_step: str = ""
    latched: bool = False  # stays until a reset, even when the device is back

    @property
    def message(self) -> str:
        """For a running stack, which can be reset."""
        after = ("Then reset." if self.next_step else "Reset to go on.") if self.latched else ""
        return " ".join(filter(None, (self.cause, self.next_step, after)))


def write_fault(message: Any, fault: Fault | None) -> None:
    """Into a `PoleSample` or `ArmSample` message."""
    message.code, message.fault = (fault.code.value, fault.cause) if fault else ("", "")
    message.next_step = fault.next_step if fault else ""


def read_fault(message: Any, default: Code, *, latched: bool = False) -> Fault | None:
    """The reverse. `default` is for a node of the user's own, which may give words alone."""
    if not message.fault:
        return None
    code = next((each for each in Code if each == message.code), default)
    return Fault(code, message.fault, message.next_step, latched)


STOP = Fault(Code.STOP_REQUESTED, "Emergency stop.", latched=True)
