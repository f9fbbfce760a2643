"""A servo's driver in a process of its own: it obeys `rip_msgs/ArmCommand`, from anybody."""

import math
import secrets
from collections.abc import Callable, Iterator
from typing import Any

from rip_common.errors import RipError
from rip_common.faults import write_fault
from rip_common.ports import Poller, Subscription
from rip_common.request_queue import STALL_S, RequestQueue, Response
from rip_common.rig import SafetyConfig
from rip_common.signals import FASTEST_RAD_S
from rip_common.timing import IDLE_WAIT_MS
from rip_drivers.servo.base import STALE_COMMAND_S, ArmServo

_REPLY_WAIT_S = 0.0019  # a later reply must not hold up the next command


class ServoServer:
    """A command must echo the token of a recent reading, which only this clock can date."""

    def __init__(self, driver: ArmServo, safety: SafetyConfig) -> None:
        self._driver, self._safety = driver, safety
        self._epoch_us = secrets.randbits(62)  # so that no other driver's token fits
        self._stop_token = 0  # until a later command shows that it carries no older reset
        self.requests = RequestQueue(driver.host.now_s)
        self.refused = 0
        self._is_mode_chosen, self._mode_refusal = False, ""
        self.awaits_sensor = False  # until it has said whether it has a cable
        self._knows_of_cable = self._is_held = False
        driver.limit_travel(safety.turn_limit(has_cable=False))

    def note_sensor(self, *, has_cable: bool) -> None:
        self.awaits_sensor = False
        if has_cable and not self._knows_of_cable:
            self._knows_of_cable = True
            self._driver.limit_travel(self._safety.turn_limit(has_cable=True))

    def stop(self) -> Response:
        self._stop_token = self.token(self._driver.host.now_s())
        self._driver.stop()
        return Response(True, "Stopped until reset.")

    def reset(self) -> Response:
        self._driver.reset()
        return Response(True, "Reset. The arm moves again after a command with drive false.")

    def token(self, now_s: float) -> int:
        return self._epoch_us + int(now_s * 1e6)

    def admit(self, command: Any, now_s: float) -> None:
        """A stop always counts."""
        is_fresh = 0 <= self.token(now_s) - command.token < STALE_COMMAND_S * 1e6
        if command.is_logged:
            self._is_held = command.hold
            self.note_sensor(has_cable=command.pole_has_cable)
        elif command.pole_has_cable:
            self.note_sensor(has_cable=True)
        if is_fresh and not command.reset and command.token > self._stop_token:
            self._stop_token = 0
        elif is_fresh and command.reset and not self._stop_token:
            self._driver.reset()
        if not command.drive or self._is_held or self.awaits_sensor:
            self._driver.command(None, now_s)
            if is_fresh:
                self._choose_mode(command)
        elif is_fresh and abs(command.velocity_rad_s) <= FASTEST_RAD_S:
            cap_rad_s = self._safety.max_speed_rad_s or FASTEST_RAD_S
            self._driver.command(min(max(command.velocity_rad_s, -cap_rad_s), cap_rad_s), now_s)
        elif is_fresh and self._is_torque(command):
            bound_rad_s = min(command.max_speed_rad_s, self._safety.speed_cap_rad_s)
            self._driver.command_torque(command.torque_nm, bound_rad_s, now_s)
        else:
            self.refused += 1

    def steps(
        self, commands: Subscription, poller: Poller, message: Any, publish: Callable[[Any], None]
    ) -> Iterator[float]:
        """Each waits a few milliseconds at most, publishes a reading, and yields the time."""
        driver, requests, clock = self._driver, self.requests, self._driver.host.now_s
        message.round_trip_s, awake_s = driver.round_trip_s, clock()
        while True:
            poller.poll(IDLE_WAIT_MS)
            now_s = clock()
            if now_s - awake_s > STALL_S:
                requests.note_stall(awake_s, now_s)
            # A reply that came late must not pass as the answer to the next request.
            arm, asked = driver.arm, driver.requests
            driver.collect(now_s)
            if requests.pending:
                requests.serve(now_s)
            if (command := commands.take()) is not None:
                self.admit(command, now_s)
            driver.supervise(now_s)
            if driver.requests != asked:
                self._await_reply()
            awake_s, now_s = now_s, clock()
            if driver.arm is not arm or driver.fault:
                self._describe(message, now_s)
                publish(message)
            yield now_s

    def _await_reply(self) -> None:
        """The adapter may pass it on in two parts."""
        driver, host = self._driver, self._driver.host
        deadline_s = host.now_s() + _REPLY_WAIT_S
        while driver.port and (remaining_s := deadline_s - host.now_s()) > 0:
            host.poller([driver.port]).poll(remaining_s * 1000)
            if driver.collect(host.now_s()):
                return

    def _is_torque(self, command: Any) -> bool:
        is_sound = math.isfinite(command.torque_nm) and command.max_speed_rad_s > 0
        return is_sound and math.isnan(command.velocity_rad_s) and self._driver.in_current_mode

    def _choose_mode(self, command: Any) -> None:
        """The policy's word wins, so that two commanders do not wear the EEPROM out."""
        if command.is_logged or (command.current_mode and not self._is_mode_chosen):
            self._is_mode_chosen, self._mode_refusal = True, ""
            try:
                self._driver.set_current_mode(command.current_mode)
            except RipError as error:
                self._mode_refusal = str(error)

    def _describe(self, message: Any, now_s: float) -> None:
        driver = self._driver
        message.angle_rad, message.goal_velocity = driver.arm.angle_rad, driver.goal_velocity
        message.token = self.token(now_s)
        if self._is_mode_chosen:
            message.current_mode, message.mode_refusal = driver.in_current_mode, self._mode_refusal
        if driver.max_turns and message.low_rad == message.high_rad:
            message.low_rad, message.high_rad = driver.travel_rad
        if driver.fault or message.fault:
            write_fault(message, driver.fault)
            message.latched = bool(driver.fault and driver.fault.latched)
