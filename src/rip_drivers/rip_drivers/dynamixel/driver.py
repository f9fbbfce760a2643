"""The servo's bytes for a goal, a stop and a reading, and the way back from a reboot or a trip."""

import logging
import math

from rip_common.errors import RipError
from rip_common.faults import Code
from rip_common.health import HOT_MARGIN_C, Health
from rip_common.ports import Host, Port, PortLostError, listen, pause
from rip_common.rig import ServoConfig
from rip_common.servo_model import SERVO_SPECS, W210
from rip_drivers.device import RETRY_S
from rip_drivers.dynamixel import configuration, packets
from rip_drivers.dynamixel import registers as reg
from rip_drivers.dynamixel.bus import Bus
from rip_drivers.dynamixel.configuration import STATUS_FORMAT, WATCHDOG_STEPS
from rip_drivers.dynamixel.current_drive import CurrentDrive, TorqueGoal
from rip_drivers.dynamixel.diagnosis import explain_silent_servo
from rip_drivers.dynamixel.pacing import needed_gap_s, wire_s, write_spaced
from rip_drivers.servo.base import STOPPED_ANSWERING, ArmServo
from rip_drivers.servo.travel import BLOCKED_TRAVEL_RAD

log = logging.getLogger(__name__)

_HALF_TURN = reg.COUNTS_PER_TURN // 2
_RAD_PER_COUNT = math.tau / reg.COUNTS_PER_TURN
_BRAKE_S = 0.1
_BYTES_PER_TICK, _REPLY_BYTES = 54, 21
_TURNAROUND_S = 0.00035  # allowed for the servo to begin its reply, and for a USB frame of jitter
_SUPPLY_ERROR, _POWER_ERROR = 0x01, 0x10  # of Hardware Error Status
_CHECK_SUPPLY = "Check its supply."


class DynamixelDriver(ArmServo):
    def __init__(self, host: Host, settings: ServoConfig) -> None:
        super().__init__(host, settings.port, settings.baud)
        self._settings = settings
        self._steps_per_rad_s = settings.direction / reg.VELOCITY_STEP_RAD_S
        self._parser = packets.StatusParser()
        self._spec = SERVO_SPECS[settings.model]  # until the servo says which it is
        self._status = reg.Register("its status", reg.INDIRECT_DATA_ADDRESS, STATUS_FORMAT.size)
        self._request = packets.read(settings.id, self._status.address, self._status.size)
        self._torque_on = packets.write_unanswered(settings.id, reg.TORQUE_ENABLE, 1)
        self._torque_off = packets.write_unanswered(settings.id, reg.TORQUE_ENABLE, 0)
        self._brake = self._goal_packet(0)
        self._current: CurrentDrive | None = None  # once it is configured for current mode
        self._ticks: dict[int, bytes] = {}  # goal -> its ready-made write and the request
        self._limits = configuration.Limits(0, 0, 0.0, 0.0, 0)
        self._counts = 0  # the position, unwrapped
        self._count_offset = 0  # Present Position less that: whole turns, after a reboot
        self._driven_s = self._configure_at_s = self._bus_free_s = -math.inf
        self._gap_s = 0.0  # between packets, for a servo that needs one
        self._torque_seen = False  # by the latest reply
        self._is_configured = False
        self._reboot_wanted = False
        self._voltage_v = self._temperature_c = 0.0
        self.replies = self.replies_late = 0

    @property
    def bus(self) -> Bus:
        assert self.port
        return Bus(self.host, self.port, self._settings.id)

    def connect(self) -> None:
        bus = self.bus
        if bus.ping() is None:
            explanation = explain_silent_servo(self.host, bus.port, self._settings.id)
            bus.port.set_baud(self.baud)
            if bus.ping(attempts=2) is None:  # unless it was still starting
                raise RipError(explanation)
        self._configure()
        self._gap_s = needed_gap_s(bus)
        if self._gap_s:
            log.info("Servo: it needs %g ms between packets.", self._gap_s * 1000)
        self.round_trip_s = max(bus.round_trip_s(), wire_s(_BYTES_PER_TICK, self.baud))
        self.round_trip_s += self._gap_s
        self._counts = bus.read(reg.PRESENT_POSITION)
        self._take(bus.read_block(self._status), self.host.now_s())
        self.replies = 0

    def set_current_mode(self, on: bool) -> None:
        if on != self.in_current_mode and self._has_read:
            self._need_configuring("The servo is changing its mode.", "", Code.SERVO_RESETTING)
        self.in_current_mode = on

    def command_torque(self, torque_nm: float, max_speed_rad_s: float, now_s: float) -> None:
        drive = self._current
        goal = TorqueGoal.of(torque_nm, max_speed_rad_s, drive.spec) if drive else None
        self.command(goal, now_s)

    def supervise(self, now_s: float) -> None:
        is_due = not self._is_configured and now_s >= self._configure_at_s
        if is_due and self.port and not (self._is_latched() or self._silence.is_too_long(now_s)):
            self._recover()
        else:
            super().supervise(now_s)

    def reset(self) -> None:
        if self._is_latched() and self._reboot_wanted:
            self._is_configured = False
        super().reset()

    def health(self) -> Health:
        warnings = []
        if self._temperature_c >= self._limits.temperature_c - HOT_MARGIN_C:
            warnings.append(
                f"The servo is hot: {self._temperature_c:.0f} °C, and it shuts down at "
                f"{self._limits.temperature_c} °C. Let it cool."
            )
        if self._voltage_v <= self._spec.low_voltage_v:
            low = f"The servo's voltage is low: {self._voltage_v:.1f} V."
            warnings.append(f"{low} {self._spec.supply_advice}")
        values = {
            "replies": self.replies,
            "replies_lost": max(0, self.requests - self.replies - 1),  # one may be on its way
            "replies_late": self.replies_late,
            "bus_junk_bytes": self._parser.junk_bytes,
            "bad_packets": self._parser.bad_packets,
            "round_trip_ms": self.round_trip_s * 1000,
            "packet_gap_ms": self._gap_s * 1000,
            "voltage_v": self._voltage_v,
            "temperature_c": self._temperature_c,
            "turns": self.turns,
        }
        return Health(f"{self._spec.name} on {self.path}", self.fault, warnings, values)

    def _goal_bytes(self, velocity_rad_s: float, now_s: float) -> bytes:
        limit = self._limits.velocity_steps  # the servo would refuse a larger goal, not clamp it
        steps = velocity_rad_s * self._steps_per_rad_s
        goal = limit if steps > limit else -limit if steps < -limit else round(steps)
        self.goal_velocity, self._driven_s = goal, now_s
        packet = self._ticks[goal]
        if self._velocity_rad_s is None:
            self._torque_seen = False
        return packet if self._torque_seen else self._switching_on(packet)

    def _current_mode_bytes(self, goal: float, now_s: float) -> bytes:
        assert self._current
        self._driven_s = now_s
        if self._velocity_rad_s is None:
            self._torque_seen = False
            self._current.restart(self.arm, now_s)
        goals = self._current.goals(goal, self.arm, self._voltage_v, now_s)
        if self._current.is_too_fast:
            cause, next_step = "The arm outran its speed bound.", "Use a speed action instead."
            self._set_fault(cause, next_step, Code.RUNAWAY, latched=True)
        packet = self._current_packet(goals) + self._request
        return packet if self._torque_seen else self._switching_on(packet)

    def _switching_on(self, packet: bytes) -> bytes:
        # Before, in case an old goal survives torque-off; after, because one is discarded.
        return packet.removesuffix(self._request) + self._torque_on + packet

    def _stop_bytes(self, now_s: float) -> bytes:
        just_driven = now_s - self._driven_s < _BRAKE_S
        if just_driven and self._travel.is_turning(now_s):
            return self._brake + self._request  # with torque off it would coast for half a second
        # After a reboot in current mode, the goal may be the full current.
        if just_driven or self._torque_seen or (self._current and self.fault):
            return self._brake + self._torque_off + self._request
        return self._request

    def _write(self, port: Port, data: bytes, now_s: float) -> None:
        if now_s < self._bus_free_s:  # it would collide with the last reply, and both be lost
            pause(self.host, self._bus_free_s - self.host.now_s())
        if self._gap_s:
            write_spaced(self.host, port, data, self._gap_s)
            busy_s = wire_s(len(self._request), self.baud) + max(self._gap_s - _TURNAROUND_S, 0.0)
        else:
            port.write(data)
            busy_s = wire_s(len(data), self.baud)
        busy_s += _TURNAROUND_S + wire_s(_REPLY_BYTES, self.baud)
        self._bus_free_s = self.host.now_s() + busy_s

    def _receive(self, data: bytes, now_s: float) -> None:
        statuses = self._parser.feed(data)
        if len(statuses) > 1:  # all but the last were overtaken by the next request
            self.replies_late += len(statuses) - 1
        for status in statuses:
            if len(status.data) == STATUS_FORMAT.size and status.servo_id == self._settings.id:
                self._take(status, now_s)

    def _take(self, status: packets.Status, now_s: float) -> None:
        position, decivolts, celsius, torque, watchdog, errors = STATUS_FORMAT.unpack(status.data)
        self.replies += 1
        torque_dropped = self._torque_seen and not torque and self._velocity_rad_s is not None
        self._torque_seen = bool(torque)
        # A reboot clears the mapping, so that all of the block reads 0.
        if watchdog not in (WATCHDOG_STEPS, reg.WATCHDOG_TRIPPED):
            self._silence.heard(now_s)
            self._need_configuring(
                "The servo rebooted, perhaps in a brown-out.", _CHECK_SUPPLY, Code.SERVO_REBOOTED
            )
            return
        # Steps are taken the short way, so no wrap or reboot makes the angle jump.
        self._counts += (position - self._counts + _HALF_TURN) % reg.COUNTS_PER_TURN - _HALF_TURN
        if position - self._counts != self._count_offset:
            self._count_offset = position - self._counts
            self._reported_offset_rad = (
                self._settings.direction * self._count_offset * _RAD_PER_COUNT
            )
            self._home.expire()
        self._take_angle(
            self._settings.direction * (self._counts * _RAD_PER_COUNT - math.pi), now_s
        )
        self._voltage_v, self._temperature_c = decivolts / 10, celsius
        if not self._is_configured:
            return
        if errors & _SUPPLY_ERROR and not errors & ~(_SUPPLY_ERROR | _POWER_ERROR):
            self._follow_supply()
        elif errors or status.error & packets.ALERT_BIT:
            self._reboot_wanted = True  # nothing else clears an alert
            cause = f"Servo alert: {reg.hardware_errors_in_words(errors) or 'no cause given'}."
            self._set_fault(cause, "Put that right.", Code.SERVO_ALERT, latched=True)
        elif watchdog == reg.WATCHDOG_TRIPPED:
            cause = "The servo's watchdog stopped it: the bus or the loop stalled."
            self._need_configuring(cause, "", Code.SERVO_WATCHDOG)
        elif torque_dropped:
            cause = "The servo switched its torque off."
            self._need_configuring(cause, _CHECK_SUPPLY, Code.SERVO_SUPPLY)

    def _follow_supply(self) -> None:
        """A sag ends as an instant cut does: with a reboot, once the voltage is back."""
        fault = "The servo's voltage went out of range.", _CHECK_SUPPLY, Code.SERVO_SUPPLY
        if self._limits.min_voltage_v <= self._voltage_v <= self._limits.max_voltage_v:
            self._reboot_wanted = True
            self._need_configuring(*fault)
        else:
            self._set_fault(*fault)

    def _need_configuring(self, cause: str, next_step: str, code: Code) -> None:
        if self._is_configured:
            # The delay lets the stop go out, and the cause be published, before we block.
            self._configure_at_s = self.host.now_s() + _BRAKE_S
        self._is_configured = False
        self._set_fault(cause, next_step, code)

    def _configure(self) -> None:
        bus = self.bus
        identity = bus.ping(attempts=20)  # allows for a reboot
        if identity is None:
            raise RipError(" ".join(STOPPED_ANSWERING))
        self._spec = configuration.require_supported(identity, self.path)
        if (status := configuration.status_block(identity)) != self._status:
            self._status, self._ticks = status, {}
            self._request = packets.read(self._settings.id, status.address, status.size)
        mode = reg.CURRENT_MODE if self.in_current_mode else reg.VELOCITY_MODE
        if not self._has_read:  # our mapping is in RAM, like the count of turns
            configuration.release(bus)
            self._kept_count = bus.read(reg.indirect_address(0)) == reg.PRESENT_POSITION.address
            self._kept_count &= bus.read(reg.OPERATING_MODE) == mode  # a change may lose it
        configuration.configure(bus, identity, self._settings, mode)
        self._limits = configuration.read_limits(bus, self._spec)
        # A faster servo's loop is softer, so that a swinging pole can hold its arm for longer.
        softness = max(1, self._spec.top_speed_rad_s / W210.top_speed_rad_s)
        self._blocked_rad = softness * BLOCKED_TRAVEL_RAD
        if self.in_current_mode:
            self._current = CurrentDrive(self._spec, self._settings, self._limits)
            # No current would coast. No duty leaves the back EMF to brake.
            self._encode_goal, self._brake = self._current_mode_bytes, self._current_packet(0)
        else:
            self._current = None
            self._encode_goal, self._brake = self._goal_bytes, self._goal_packet(0)
        for goal in range(-self._limits.velocity_steps, self._limits.velocity_steps + 1):
            if goal not in self._ticks:
                self._ticks[goal] = self._goal_packet(goal) + self._request
        self._is_configured = True

    def _recover(self) -> None:
        assert self.port
        try:
            listen(self.host, self.port, 0.03)  # replies still on their way
            if self._reboot_wanted:
                self.bus.reboot()
                self._reboot_wanted = False
                listen(self.host, self.port, RETRY_S)
            self._configure()
        except PortLostError:
            self._lose_port()
        except RipError as error:
            self._set_fault(str(error))
        self._configure_at_s = self.host.now_s() + RETRY_S
        self._silence.heard(self.host.now_s())

    def _shut_down(self) -> None:
        if not self._ticks:  # a device that never got as far as being configured is left alone
            return
        for _ in range(100):
            if not self.port:
                break
            self._send(None, self.host.now_s())
            pause(self.host, 0.002)
            if self.collect(self.host.now_s()) and not self._torque_seen:
                break
        try:
            if self.port:
                self._write(self.port, self._brake + self._torque_off, self.host.now_s())
                configuration.release(self.bus)
                return
        except RipError:
            pass
        log.warning("The servo did not confirm torque off. Its watchdog has stopped the arm.")

    def _goal_packet(self, goal: int) -> bytes:
        return packets.write_unanswered(self._settings.id, reg.GOAL_VELOCITY, goal)

    def _current_packet(self, goals: int) -> bytes:
        return packets.write_unanswered(self._settings.id, reg.GOAL_PWM_AND_CURRENT, goals)
