"""Any servo: when the arm is driven, and every stop. A driver adds only its device's bytes."""

import logging
import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

from rip_common.arm_range import UNLIMITED, arm_range_rad, has_end_stops
from rip_common.errors import RipError
from rip_common.faults import STOP, Code
from rip_common.ports import Host, Port, PortLostError
from rip_common.rig import Rig
from rip_common.signals import ArmSample
from rip_common.timing import Silence
from rip_drivers.device import Device
from rip_drivers.servo.governor import Governor
from rip_drivers.servo.home import CableHome
from rip_drivers.servo.travel import BLOCKED_TRAVEL_RAD, Travel

log = logging.getLogger(__name__)

STALE_COMMAND_S = 0.052
STOPPED_ANSWERING = "The servo stopped answering.", "Check its power and its cable."
_AT_ZERO_RAD = math.radians(20)
_AT_STOP_RAD = math.radians(3)  # an arm that rests on its stop may read a little past it
_POLL_S = 0.0035  # between requests, while no commands come
_UNBLOCK = (
    "Free it. If it met an end stop, check safety.max_turns, put the arm at its zero, and run "
    "rip setup --home-here."
)


class ArmServo(Device):
    """The one owner of the servo's port: a goal out and a reading in per tick."""

    label, port_flag = "servo", "--motor-port"
    round_trip_s = 0.0  # as measured by `connect`
    goal_velocity = 0  # for the record: the latest goal written, as a whole number of its units
    error_code, unplugged_code = Code.SERVO_ERROR, Code.SERVO_UNPLUGGED
    max_turns: float | None = None  # the furthest from the arm's zero, if its travel is limited
    travel_rad = UNLIMITED
    in_current_mode = False
    keeps_home = True  # from one run to the next

    def __init__(self, host: Host, path: str | None, baud: int) -> None:
        super().__init__(host, path, baud)
        self.arm = ArmSample(0.0, 0.0)  # the latest reading
        self.requests = 0
        self._travel, self._blocked_rad = Travel(0.0), BLOCKED_TRAVEL_RAD
        self._home = CableHome(host, self.path)
        self._has_read = self._starts_at_home = self._is_held = False
        self._range_rad, self._governor = UNLIMITED, Governor(Rig())
        self._has_end_stops = self._catches = False  # the second: a dragged arm, before a stop
        self._stated_zero_rad: float | None = None
        # For the home. A driver that knows them sets these two before its first reading.
        self._kept_count = False  # the servo has counted turns ever since the last run
        self._reported_offset_rad = 0.0  # its own count, less `arm`
        self._silence = Silence()
        self._velocity_rad_s: float | None = None  # None unless we are driving
        self._encode_goal: Callable[[float, float], bytes] = self._goal_bytes  # as the mode needs
        self._commanded_s = self._sent_s = -math.inf
        self._is_configured = True  # a driver clears this while the device needs setting up again
        self._is_healthy = False  # by the latest reading: a fault that is not latched may clear

    @abstractmethod
    def _goal_bytes(self, velocity_rad_s: float, now_s: float) -> bytes:
        """What switches torque on, sets this speed and asks for a reading."""

    @abstractmethod
    def _stop_bytes(self, now_s: float) -> bytes:
        """What stops the arm, switches torque off and asks for a reading."""

    @abstractmethod
    def _receive(self, data: bytes, now_s: float) -> None:
        """Calls `_take_angle` for each reading that is complete."""

    @property
    def is_driving(self) -> bool:
        return self._velocity_rad_s is not None

    @property
    def turns(self) -> float:
        """From the arm's zero."""
        return abs(self.arm.angle_rad - self._home.angle_rad) / math.tau

    @property
    def zero_rad(self) -> float:
        """The arm's zero, as `arm` reads there. NaN until the first reading."""
        return self._home.angle_rad

    def set_home_here(self) -> None:
        """The arm is at its zero now, with any cable unwound. Call before connecting."""
        self._starts_at_home = True

    def fit_to(self, rig: Rig) -> None:
        """Takes the rig's end stops, and what it needs to brake in time. Call before connecting."""
        self._range_rad, self._governor = arm_range_rad(rig), Governor(rig)
        self._has_end_stops = self._catches = has_end_stops(rig)
        if self._has_end_stops and (zero_deg := rig.safety.arm_zero_deg) is not None:
            self._stated_zero_rad = rig.motor.direction * math.radians(zero_deg - 180)

    def limit_travel(self, max_turns: float | None) -> None:
        """Either way from the arm's zero. The rig's end stops hold in any case."""
        reach_rad = (max_turns or math.inf) * math.tau
        low_rad, high_rad = max(self._range_rad[0], -reach_rad), min(self._range_rad[1], reach_rad)
        self._range_rad = low_rad, high_rad
        self.max_turns = (
            None if self._range_rad == UNLIMITED else max(-low_rad, high_rad) / math.tau
        )
        if self.max_turns and self._has_read:
            self.travel_rad = (self.zero_rad + low_rad, self.zero_rad + high_rad)
            self._governor.keep_within(self.travel_rad)
            self._home.expire()
            self._watch_travel(self.arm.angle_rad)

    def stop(self) -> None:
        """Until `reset`, whoever commands."""
        self._set_fault(STOP.cause, code=STOP.code, latched=True)
        self._send(None, self.host.now_s())

    def command(self, velocity_rad_s: float | None, now_s: float) -> None:
        """None stops the arm and switches torque off."""
        self._commanded_s = now_s
        if velocity_rad_s is None:
            # A fault outlasts its cause until the commander lets go, so motion never just resumes.
            if self._is_healthy and not self._is_latched():
                self.fault = None
        elif not math.isfinite(velocity_rad_s):
            cause = f"The arm was commanded to {velocity_rad_s} rad/s."
            self._set_fault(cause, code=Code.NON_FINITE, latched=True)
        if self._governor.is_near and self._governor.is_pushed_against(velocity_rad_s, now_s):
            self._set_travel_fault("was driven against", "See what drives it.")
        self._send(None if self.fault else velocity_rad_s, now_s)

    def set_current_mode(self, on: bool) -> None:
        """A driver that takes torques overrides this and `command_torque`."""
        if on:
            raise RipError(
                f"The servo's driver {type(self).__name__} cannot command a torque. "
                "Give a policy whose action is a velocity or an acceleration."
            )

    def command_torque(self, torque_nm: float, max_speed_rad_s: float, now_s: float) -> None:
        """Outside current mode it is a stop."""
        self.command(None, now_s)

    def collect(self, now_s: float) -> bool:
        """Call when the port is readable. True if `arm` is new."""
        before = self.arm
        try:
            if self.port:
                self._receive(self.port.read(), now_s)
        except PortLostError:
            self._lose_port()
        return self.arm is not before

    def supervise(self, now_s: float) -> None:
        if not self.port:
            self._reopen(now_s)
        elif self._silence.is_too_long(now_s):
            self._set_fault(*STOPPED_ANSWERING, Code.SERVO_SILENT)
        if self._velocity_rad_s is not None:
            if now_s - self._commanded_s > STALE_COMMAND_S:
                cause = "Commands stopped reaching the servo."
                self._set_fault(cause, "Check the computer's load.", Code.STALE_COMMANDS)
            if self.fault:
                self._send(None, now_s)
        if now_s - self._sent_s > _POLL_S:
            self._send(self._velocity_rad_s, now_s)

    def hold(self, is_held: bool) -> None:
        """While it is held, torque stays off even if the pole drags the arm to an end stop."""
        self._is_held = is_held

    def reset(self) -> None:
        """Clears a latched fault, if its cause has gone."""
        if self._is_latched():
            self.fault = None
            cause = "The servo is being reset, which ends when its commander lets go."
            self._set_fault(cause, code=Code.SERVO_RESETTING)

    def _send(self, velocity_rad_s: float | None, now_s: float) -> None:
        if velocity_rad_s is not None:
            if self._governor.is_near:
                velocity_rad_s = self._governor.governed(velocity_rad_s, now_s)
            data = self._encode_goal(velocity_rad_s, now_s)
        elif self._catches and self._must_catch(now_s):
            data = self._encode_goal(0.0, now_s)
        else:
            data, self.goal_velocity = self._stop_bytes(now_s), 0
        self._velocity_rad_s = velocity_rad_s
        if self.port:
            try:
                self._write(self.port, data, now_s)
            except PortLostError:
                self._lose_port()
            self._sent_s = now_s
            self.requests += 1

    def _write(self, port: Port, data: bytes, now_s: float) -> None:
        """A driver whose bus is not always free waits for it here."""
        port.write(data)

    def _must_catch(self, now_s: float) -> bool:
        is_sound = not self.fault or self.fault.code is Code.TRAVEL_LIMIT
        return is_sound and not self._is_held and self._governor.must_catch(now_s)

    def _take_angle(self, angle_rad: float, now_s: float) -> None:
        """In the policy's frame, and continuous over whole turns."""
        elapsed_s, self.arm = now_s - self.arm.received_s, ArmSample(angle_rad, now_s)
        if not self._has_read:
            self._take_first_angle(angle_rad)
        self._silence.heard(now_s)
        self._is_healthy = self._is_configured
        self._travel.follow(angle_rad, now_s)
        if self.max_turns:
            self._governor.follow(angle_rad, now_s, is_driven=self.is_driving)
        if self._travel.is_blocked(self._velocity_rad_s, min(elapsed_s, 0.02), self._blocked_rad):
            self._set_fault("The arm is blocked.", _UNBLOCK, Code.ARM_BLOCKED, latched=True)
        elif self.max_turns:
            self._watch_travel(angle_rad)

    def _take_first_angle(self, angle_rad: float) -> None:
        self._has_read, self._travel = True, Travel(angle_rad)
        if self.keeps_home and not self._starts_at_home:
            reported_rad = angle_rad + self._reported_offset_rad
            self._home.find(angle_rad, reported_rad, kept_count=self._kept_count)
        else:
            self._home.angle_rad = angle_rad
        if self._stated_zero_rad is not None:
            self._home.fix(self._stated_zero_rad, angle_rad, self._range_rad)
        if self._starts_at_home and abs(self.zero_rad - angle_rad) > _AT_ZERO_RAD:
            raise RipError(
                "The arm is not at the zero that the rig file gives (safety.arm_zero_deg). "
                "Turn it there; or to move the zero, run rip setup --home-here."
            )
        is_guessed = self._stated_zero_rad is None and self.keeps_home and not self._starts_at_home
        if self._has_end_stops and is_guessed:
            log.warning(
                "The rig file has end stops but no zero, so the arm is taken to be %.0f° from it. "
                "If it is not, turn it to its zero and run rip setup.",
                math.degrees(abs(angle_rad - self.zero_rad)),
            )
        self.limit_travel(None)

    def _watch_travel(self, angle_rad: float) -> None:
        if self._home.is_stale(angle_rad):
            self._save_home()
        if not self.travel_rad[0] - _AT_STOP_RAD <= angle_rad <= self.travel_rad[1] + _AT_STOP_RAD:
            is_stated = self._stated_zero_rad is not None
            command = "rip setup --home-here" if is_stated else "rip run --home-here"
            self._set_travel_fault(
                "has passed", f"Turn it back by hand; or if it is at its zero, run {command}."
            )

    def _set_travel_fault(self, verb: str, next_step: str) -> None:
        turns = abs(self._range_rad[self.arm.angle_rad > sum(self.travel_rad) / 2]) / math.tau
        cause = f"The arm {verb} its limit of {turns:.3g} turns ({turns * 360:.0f}°)."
        self._set_fault(cause, next_step, Code.TRAVEL_LIMIT, latched=True)

    def _save_home(self) -> None:
        if self.keeps_home and self._has_read and (self.max_turns or self._starts_at_home):
            self._home.save(self.arm.angle_rad, self.arm.angle_rad + self._reported_offset_rad)

    def __exit__(self, *details: Any) -> None:
        self._catches = False
        super().__exit__(*details)

    def _shut_down(self) -> None:
        self._send(None, self.host.now_s())

    def _close_port(self) -> None:
        super()._close_port()
        self._save_home()

    def _set_fault(
        self, cause: str, next_step: str = "", code: Code | None = None, *, latched: bool = False
    ) -> None:
        self._is_healthy = False
        super()._set_fault(cause, next_step, code, latched=latched)
