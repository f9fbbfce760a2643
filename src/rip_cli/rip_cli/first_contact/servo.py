"""What a Dynamixel does where its manual is silent, and whether its watchdog stops the arm."""

from collections.abc import Iterator
from contextlib import closing

from rip_cli.first_contact.record import Figure
from rip_cli.first_contact.session import Session, StepSkippedError, watch
from rip_common.errors import RipError
from rip_common.ports import listen
from rip_common.signals import State
from rip_control.stepping import MotionStoppedError
from rip_drivers.dynamixel import configuration, packets
from rip_drivers.dynamixel import registers as reg
from rip_drivers.dynamixel.bus import REPLY_TIMEOUT_S, Bus
from rip_drivers.dynamixel.driver import DynamixelDriver
from rip_drivers.dynamixel.survey import locate_servo
from rip_sim.world import ServoSettings

_UNLISTED = reg.Register("an unlisted address", 14, 2)
_DATA_LIMIT_ERROR = 6
_PING_S, _LONGEST_BOOT_S = 0.02, 5.0
_CREEP_RAD_S, _CREEP_S = 0.3, 0.3
_SILENCE_STEPS, _SILENCE_STEP_S = 20, 0.01


def registers(session: Session) -> Iterator[Figure]:
    """With torque off. Only RAM is written, and the reboot at the end puts that back."""
    _require_dynamixel(session)
    motor = session.rig.motor
    assert motor.port
    with session.permit() as permit, closing(permit.open(motor.port, motor.baud, "servo")) as port:
        bus, identity = locate_servo(permit, port, motor.id, permit.require)
        configuration.release(bus)
        if configuration.needed_changes(bus, identity):  # a goal might switch torque on
            raise RipError("The servo's settings are not as rip needs them. Run rip setup.")
        figures = [*_odd_requests(bus), Figure("boot_s", _boot_s(bus), ServoSettings.boot_s)]
        figures.append(Figure("boots_with_torque", bool(bus.read(reg.TORQUE_ENABLE)), False))
        configuration.release(bus)
    yield from figures


def watchdog(session: Session) -> Iterator[Figure]:
    _require_dynamixel(session)
    session.ask(
        "Three times, the arm will creep up to 10° while rip falls silent for 0.2 s, to see that "
        "the servo stops by itself. Keep clear of it. Space stops it."
    )
    servo_id = session.rig.motor.id
    stops, goal = _stops_while_sending(session, b"")
    yield Figure("watchdog_stops_the_arm", stops, assumed=True)
    if not stops:
        raise RipError(
            "The servo's watchdog did not stop the arm, so a pulled cable would not either. "
            "Update its firmware before you balance."
        )
    yield Figure("goal_after_a_trip", goal, 0)
    ping = packets.ping(servo_id)
    others = {
        "another_id": packets.ping(servo_id ^ 1),
        "a_bad_checksum": ping[:-1] + bytes([ping[-1] ^ 1]),
    }
    for name, packet in others.items():
        yield Figure(f"fed_by_{name}", not _stops_while_sending(session, packet)[0], assumed=False)


def _require_dynamixel(session: Session) -> None:
    if session.rig.motor.has_users_driver:
        raise StepSkippedError("The servo is no Dynamixel.")


def _odd_requests(bus: Bus) -> Iterator[Figure]:
    def reply_to(packet: bytes) -> packets.Status | None:
        bus.port.write(packet)
        replies = packets.StatusParser().feed(listen(bus.host, bus.port, REPLY_TIMEOUT_S))
        return replies[-1] if replies else None

    def write(register: reg.Register, value: int) -> packets.Status | None:
        return reply_to(packets.write(bus.servo_id, register, value))

    bus.write(reg.BUS_WATCHDOG, 0)
    write(reg.BUS_WATCHDOG, configuration.WATCHDOG_STEPS)  # which waits for longer than that
    is_tripped = bus.read(reg.BUS_WATCHDOG) == reg.WATCHDOG_TRIPPED
    yield Figure("watchdog_trips_with_torque_off", is_tripped, assumed=False)
    bus.write(reg.BUS_WATCHDOG, 0)
    reply = write(reg.GOAL_VELOCITY, bus.read(reg.VELOCITY_LIMIT) + 1)
    error = reply.error & ~packets.ALERT_BIT if reply else None
    yield Figure("error_for_a_goal_over_the_limit", error, _DATA_LIMIT_ERROR)
    write(reg.GOAL_VELOCITY, 1)
    yield Figure("keeps_a_goal_with_torque_off", bool(bus.read(reg.GOAL_VELOCITY)), assumed=False)
    bus.write(reg.GOAL_VELOCITY, 0)
    reply = reply_to(packets.read(bus.servo_id, _UNLISTED.address, _UNLISTED.size))
    is_zero = reply.data == bytes(_UNLISTED.size) if reply else None
    yield Figure("unlisted_address_reads_0", is_zero, assumed=True)
    is_answered = write(reg.STATUS_RETURN_LEVEL, 1) is not None
    configuration.release(bus)
    yield Figure("answers_under_the_old_return_level", is_answered, assumed=True)


def _boot_s(bus: Bus) -> float:
    bus.reboot()
    started_s = bus.host.now_s()
    listen(bus.host, bus.port, _PING_S)
    while (boot_s := bus.host.now_s() - started_s) < _LONGEST_BOOT_S:
        if bus.ping(attempts=1, timeout_s=_PING_S):
            return boot_s
    raise RipError("The servo did not come back from a reboot. Switch its power off and on.")


def _stops_while_sending(session: Session, packet: bytes) -> tuple[bool, int]:
    """Whether the watchdog trips and the arm stops when only `packet` comes; and the goal then."""
    with session.loop() as (loop, permit):
        controller, servo = loop.controller, loop.servo
        assert isinstance(servo, DynamixelDriver)
        low_rad, high_rad = servo.travel_rad
        is_high = servo.arm.angle_rad - low_rad > high_rad - servo.arm.angle_rad
        watch(loop, permit, 0.05)
        controller.probe(lambda *_: -_CREEP_RAD_S if is_high else _CREEP_RAD_S)
        watch(loop, permit, _CREEP_S, lambda: controller.state is not State.PROBING)
        if fault := controller.fault or controller.last_stop:
            raise MotionStoppedError(fault)
        bus, before_rad = servo.bus, servo.arm.angle_rad
        for _ in range(_SILENCE_STEPS):
            listen(permit, bus.port, _SILENCE_STEP_S)
            permit.require()
            bus.port.write(packet)
        controller.end_manoeuvre()
        listen(permit, bus.port, _SILENCE_STEP_S)
        is_tripped = bus.read(reg.BUS_WATCHDOG) == reg.WATCHDOG_TRIPPED
        goal = bus.read(reg.GOAL_VELOCITY)
        watch(loop, permit, _SILENCE_STEP_S)
        unstopped_rad = _CREEP_RAD_S * _SILENCE_STEPS * _SILENCE_STEP_S
        return is_tripped and abs(servo.arm.angle_rad - before_rad) < 0.9 * unstopped_rad, goal
