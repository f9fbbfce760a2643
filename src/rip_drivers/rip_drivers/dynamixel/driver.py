"""The one owner of the servo's port: a goal out and a reply in per tick, and every stop."""

import logging
import math
from types import TracebackType

from rip_common.errors import RipError
from rip_common.health import Health
from rip_common.rig import MotorSettings
from rip_common.signals import ArmSample
from rip_common.timing import Silence
from rip_drivers.device import RETRY_S, STALE_COMMAND_S, ArmServo
from rip_drivers.dynamixel import configuration, packets
from rip_drivers.dynamixel import registers as reg
from rip_drivers.dynamixel.bus import Bus
from rip_drivers.dynamixel.configuration import STATUS_BLOCK, STATUS_FORMAT, WATCHDOG_STEPS
from rip_drivers.dynamixel.travel import Travel
from rip_drivers.mixups import explain_silent_servo
from rip_drivers.port import Host, PortLostError, listen

log = logging.getLogger(__name__)

LOW_VOLTAGE_MARGIN_V = 1.0
HOT_MARGIN_C = 10
_POLL_S = 0.0035  # between requests, while no commands come
_BRAKE_S = 0.1
_BYTES_PER_TICK = 54


class DynamixelDriver(ArmServo):
    def __init__(self, host: Host, settings: MotorSettings) -> None:
        super().__init__(host, settings.port, settings.baud)
        self._settings = settings
        self._steps_per_rad_s = settings.direction / reg.VELOCITY_STEP_RAD_S
        self._parser = packets.StatusParser()
        self._silence = Silence()
        self._request = packets.read(settings.id, STATUS_BLOCK.address, STATUS_BLOCK.size)
        self._torque_on = packets.write_unanswered(settings.id, reg.TORQUE_ENABLE, 1)
        self._stop = self._goal_packet(0) + packets.write_unanswered(
            settings.id, reg.TORQUE_ENABLE, 0
        )
        self._ticks: dict[int, bytes] = {}  # goal -> its ready-made write and the request
        self._limits = configuration.Limits(0, 0, 0.0)
        self._travel = Travel(0, settings.direction)
        self.arm = ArmSample(0.0, 0.0)

        self._velocity_rad_s: float | None = None  # None unless we are driving
        self._commanded_s = self._sent_s = self._driven_s = self._configure_at_s = -math.inf
        self._torque_seen = False  # by the latest reply
        self._configured = False
        self._healthy = False  # by the latest reply: a fault that is not latched may clear
        self._reboot_wanted = False
        self._voltage_v = self._temperature_c = 0.0
        self.requests = self.replies = self.replies_late = 0

    @property
    def bus(self) -> Bus:
        assert self.port
        return Bus(self.host, self.port, self._settings.id)

    @property
    def is_driving(self) -> bool:
        return self._velocity_rad_s is not None

    def connect(self) -> None:
        bus = self.bus
        identity = bus.ping()
        if identity is None:
            raise RipError(explain_silent_servo(self.host, bus.port, self._settings.id))
        self._configure()
        self.round_trip_s = max(bus.round_trip_s(), _BYTES_PER_TICK * 10 / self.baud)
        self._travel = Travel(bus.read(reg.PRESENT_POSITION), self._settings.direction)
        self._take(bus.read_block(STATUS_BLOCK), self.host.now_s())
        self.replies = 0

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        try:
            if self._ticks:  # a device that never got as far as being configured is left alone
                self._shut_down()
        finally:
            super().__exit__(kind, error, traceback)

    def command(self, velocity_rad_s: float | None, now_s: float) -> None:
        self._commanded_s = now_s
        if velocity_rad_s is not None and not self.fault:
            self._drive(velocity_rad_s, now_s)
            return
        # A fault outlasts its cause until the commander lets go, so motion never just resumes.
        if velocity_rad_s is None and self._healthy and self.fault and not self.fault.latched:
            self.fault = None
        self._halt(now_s)

    def collect(self, now_s: float) -> bool:
        try:
            statuses = self._parser.feed(self.port.read()) if self.port else []
        except PortLostError:
            self._lose_port()
            return False
        before = self.arm
        if len(statuses) > 1:  # all but the last were overtaken by the next request
            self.replies_late += len(statuses) - 1
        for status in statuses:
            if len(status.data) == STATUS_BLOCK.size and status.servo_id == self._settings.id:
                self._take(status, now_s)
        return self.arm is not before

    def supervise(self, now_s: float) -> None:
        if not self.port:
            self._reopen(now_s)
        elif self._silence.is_too_long(now_s):
            self._set_fault("The servo stopped answering. Check its power and its cable.")
        elif not self._configured and now_s >= self._configure_at_s and not self._is_latched():
            self._recover()
            return
        if self._velocity_rad_s is not None:
            if now_s - self._commanded_s > STALE_COMMAND_S:
                self._set_fault("Commands stopped reaching the servo. Check the computer's load.")
            if self.fault:
                self._halt(now_s)
        if now_s - self._sent_s > _POLL_S:
            if self._velocity_rad_s is None:
                self._halt(now_s)
            else:
                self._drive(self._velocity_rad_s, now_s)

    def reset(self) -> None:
        if self._is_latched():
            self.fault = None
            self._set_fault("The servo is being reset.")
            self._configured = not self._reboot_wanted and self._configured

    def health(self) -> Health:
        warnings = []
        if self._temperature_c >= self._limits.temperature_c - HOT_MARGIN_C:
            warnings.append(
                f"The servo is hot: {self._temperature_c:.0f} °C, and it shuts down at "
                f"{self._limits.temperature_c} °C. Let it cool."
            )
        if self._voltage_v <= self._limits.min_voltage_v + LOW_VOLTAGE_MARGIN_V:
            warnings.append(f"The servo's voltage is low: {self._voltage_v:.1f} V. Give it 12 V.")
        values = {
            "replies": self.replies,
            "replies_lost": max(0, self.requests - self.replies - 1),  # one may be on its way
            "replies_late": self.replies_late,
            "bus_junk_bytes": self._parser.junk_bytes,
            "bad_packets": self._parser.bad_packets,
            "round_trip_ms": self.round_trip_s * 1000,
            "voltage_v": self._voltage_v,
            "temperature_c": self._temperature_c,
            "turns": self._travel.turns,
        }
        return Health(f"XM430 on {self.path}", self.fault, warnings, values)

    def _drive(self, velocity_rad_s: float, now_s: float) -> None:
        if not math.isfinite(velocity_rad_s):
            self._set_fault(f"The arm was commanded to {velocity_rad_s} rad/s.", latched=True)
            self._halt(now_s)
            return
        limit = self._limits.velocity_steps  # the servo would refuse a larger goal, not clamp it
        steps = velocity_rad_s * self._steps_per_rad_s
        goal = limit if steps > limit else -limit if steps < -limit else round(steps)
        packet = self._ticks[goal]
        if self._velocity_rad_s is None:
            self._torque_seen = False
        if not self._torque_seen:
            # Before, in case an old goal survives torque-off; after, because one is discarded.
            packet = packet.removesuffix(self._request) + self._torque_on + packet
        self._velocity_rad_s, self.goal_velocity, self._driven_s = velocity_rad_s, goal, now_s
        self._send(packet, now_s)

    def _halt(self, now_s: float) -> None:
        self._velocity_rad_s, self.goal_velocity = None, 0
        just_driven = now_s - self._driven_s < _BRAKE_S
        if just_driven and self._travel.is_turning(now_s):
            self._send(self._ticks[0], now_s)  # with torque off it would coast for half a second
        elif just_driven or self._torque_seen:
            self._send(self._stop + self._request, now_s)
        else:
            self._send(self._request, now_s)

    def _send(self, data: bytes, now_s: float) -> None:
        if self.port:
            try:
                self.port.write(data)
            except PortLostError:
                self._lose_port()
            self._sent_s = now_s
            self.requests += 1

    def _take(self, status: packets.Status, now_s: float) -> None:
        position, decivolts, celsius, torque, watchdog, errors = STATUS_FORMAT.unpack(status.data)
        self.replies += 1
        self._silence.heard(now_s)
        torque_dropped = self._torque_seen and not torque and self._velocity_rad_s is not None
        self._torque_seen = bool(torque)
        self._healthy = self._configured
        # A reboot clears the mapping, so that all of the block reads 0.
        if watchdog not in (WATCHDOG_STEPS, reg.WATCHDOG_TRIPPED):
            self._need_configuring("The servo rebooted, perhaps in a brown-out. Check its supply.")
            return
        elapsed_s = now_s - self.arm.received_s
        self.arm = ArmSample(self._travel.follow(position, now_s), now_s)
        self._voltage_v, self._temperature_c = decivolts / 10, celsius
        if not self._configured:
            return
        if errors or status.error & packets.ALERT_BIT:
            self._reboot_wanted = True  # nothing else clears an alert
            cause = reg.hardware_errors_in_words(errors) or "no cause given"
            self._set_fault(f"Servo alert: {cause}. Put that right, then reset.", latched=True)
        elif watchdog == reg.WATCHDOG_TRIPPED:
            self._need_configuring("The servo's watchdog stopped it: the bus or the loop stalled.")
        elif torque_dropped:
            self._need_configuring("The servo switched its torque off. Check its supply.")
        elif self._travel.is_blocked(self._velocity_rad_s, min(elapsed_s, 0.02)):
            self._set_fault("The arm is blocked. Free it, then reset.", latched=True)
        elif self.max_turns and self._travel.turns > self.max_turns:
            self._set_fault(
                f"The arm has passed its limit of {self.max_turns:g} turns (safety.max_turns). "
                "Turn it back by hand, then reset.",
                latched=True,
            )

    def _is_latched(self) -> bool:
        return bool(self.fault and self.fault.latched)

    def _set_fault(self, cause: str, *, latched: bool = False) -> None:
        self._healthy = False
        super()._set_fault(cause, latched=latched)

    def _need_configuring(self, cause: str) -> None:
        if self._configured:
            # The delay lets the stop go out, and the cause be published, before we block.
            self._configure_at_s = self.host.now_s() + _BRAKE_S
        self._configured = False
        self._set_fault(cause)

    def _configure(self) -> None:
        bus = self.bus
        identity = bus.ping(attempts=20)  # allows for a reboot
        if identity is None:
            raise RipError("The servo stopped answering. Check its power and its cable.")
        configuration.require_supported(identity, self.path)
        configuration.configure(bus, identity, self._settings)
        self._limits = configuration.read_limits(bus)
        for goal in range(-self._limits.velocity_steps, self._limits.velocity_steps + 1):
            if goal not in self._ticks:
                self._ticks[goal] = self._goal_packet(goal) + self._request
        self._configured = True

    def _recover(self) -> None:
        assert self.port
        try:
            if self._reboot_wanted:
                self.port.write(packets.reboot(self._settings.id))
                self._reboot_wanted = False
                listen(self.host, self.port, RETRY_S)
            listen(self.host, self.port, 0.03)  # replies still on their way
            self._configure()
        except PortLostError:
            self._lose_port()
        except RipError as error:
            self._set_fault(str(error))
        self._configure_at_s = self.host.now_s() + RETRY_S
        self._silence.heard(self.host.now_s())

    def _shut_down(self) -> None:
        for _ in range(100):
            if not self.port:
                break
            self._halt(self.host.now_s())
            self.host.poller([]).poll(2)
            if self.collect(self.host.now_s()) and not self._torque_seen:
                break
        try:
            if self.port:
                self.port.write(self._stop)
                configuration.release(self.bus)
                return
        except RipError:
            pass
        log.warning("The servo did not confirm torque off. Its watchdog has stopped the arm.")

    def _goal_packet(self, goal: int) -> bytes:
        return packets.write_unanswered(self._settings.id, reg.GOAL_VELOCITY, goal)
