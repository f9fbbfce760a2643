"""A servo as it is found, at any ID, baud rate and protocol, and its way from there to 500 Hz."""

import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from rip_common.errors import RipError
from rip_common.ports import Host, Port, listen
from rip_common.rig import ServoConfig
from rip_common.servo_model import SERVO_SPECS, SPECS_BY_NUMBER
from rip_drivers.dynamixel import configuration
from rip_drivers.dynamixel import registers as reg
from rip_drivers.dynamixel.bus import BAUD_RATES, Bus, Identity
from rip_drivers.dynamixel.configuration import Change
from rip_drivers.dynamixel.diagnosis import explain_silent_servo, find_servo, has_stream
from rip_drivers.dynamixel.protocol1 import Protocol1Bus

log = logging.getLogger(__name__)

LEAST_FAST_BAUD = 1_000_000
_EEPROM_WRITE_S = 0.1
_BOOT_S = 0.25
_PROTOCOL_CHANGE = Change(reg.PROTOCOL_TYPE, 1, 2)


@dataclass(frozen=True)
class ServoSurvey:
    identity: Identity
    baud: int
    protocol: int
    changes: list[Change] | None  # None: it answers only pings, and to mend that is a write
    has_torque: bool = False
    alert: str = ""


def locate_servo(
    host: Host, port: Port, likely_id: int, checkpoint: Callable[[], None] = lambda: None
) -> tuple[Bus, Identity]:
    """Only pings, and not even that on a port where a sensor is heard."""
    baud, found = port.baud, None
    if not has_stream(host, port):
        found = find_servo(host, port, likely_id, thorough=True, checkpoint=checkpoint)
    if found is None:
        port.set_baud(baud)
        raise RipError(explain_silent_servo(host, port, likely_id))
    configuration.require_supported(found[1], port.path)
    return found


def survey_servo(bus: Bus, identity: Identity) -> ServoSurvey:
    """Only reads."""
    if not answers_reads(bus):
        return ServoSurvey(identity, bus.port.baud, bus.protocol, None)
    changes = [_PROTOCOL_CHANGE] * (bus.protocol == 1) + _register_changes(bus, identity)
    has_torque = bool(bus.read(reg.TORQUE_ENABLE))
    return ServoSurvey(identity, bus.port.baud, bus.protocol, changes, has_torque, read_alert(bus))


def answers_reads(bus: Bus) -> bool:
    try:
        bus.read(reg.STATUS_RETURN_LEVEL)
    except RipError:
        if bus.ping():
            return False
        raise
    return True


def read_alert(bus: Bus) -> str:
    """Its cause in words, or nothing."""
    return reg.hardware_errors_in_words(bus.read(reg.HARDWARE_ERROR_STATUS))


def fast_baud(settings: ServoConfig) -> int:
    fastest = SERVO_SPECS[settings.model].datasheet.family.fastest_baud
    return settings.baud if LEAST_FAST_BAUD <= settings.baud <= fastest else ServoConfig().baud


def prepare_servo(
    host: Host, port: Port, survey: ServoSurvey, baud: int, checkpoint: Callable[[], None]
) -> None:
    """Switches torque off, and makes the survey's changes. `checkpoint` may raise before each."""
    checkpoint()
    identity = survey.identity
    bus = Bus(host, port, identity.servo_id)
    if survey.protocol == 1:
        old_bus = Protocol1Bus(host, port, identity.servo_id)
        old_bus.write(reg.TORQUE_ENABLE, 0)
        _change_link(old_bus, _PROTOCOL_CHANGE, port.baud)
    configuration.release(bus)
    for change in _register_changes(bus, identity):
        checkpoint()
        configuration.apply_change(bus, change)
    if bus.port.baud != baud:
        checkpoint()
        codes = map(BAUD_RATES.index, (bus.port.baud, baud))
        _change_link(bus, Change(reg.BAUD_RATE, *codes), baud)
    _reboot_after_alert(bus)  # last: the alert may have come from a limit that is now changed


def clear_alert(host: Host, settings: ServoConfig) -> None:
    """For a command that the user has told to move the arm, just before it connects.

    An alert outlasts its cause until the servo reboots. Any other trouble is left for
    connecting to name, and another driver's servo is left alone.
    """
    if settings.has_default_driver and settings.port:
        with closing(host.open(settings.port, settings.baud, "servo")) as port:
            bus = Bus(host, port, settings.id)
            identity = bus.ping()
            if identity and identity.model in SPECS_BY_NUMBER and answers_reads(bus):
                _reboot_after_alert(bus)


def _register_changes(bus: Bus, identity: Identity) -> list[Change]:
    return configuration.needed_changes(bus, identity) + configuration.limit_changes(bus, identity)


def _reboot_after_alert(bus: Bus) -> None:
    if not (alert := read_alert(bus)):
        return
    bus.reboot()
    listen(bus.host, bus.port, _BOOT_S)
    bus.ping(attempts=20)
    configuration.release(bus)
    if lasting := read_alert(bus):
        raise RipError(
            f"The servo's alert is back after a reboot: {lasting}. "
            "Run rip doctor, put right what it finds, and run this again."
        )
    log.info("Servo: rebooted it to clear an earlier alert (%s).", alert)


def _change_link(bus: Bus, change: Change, baud: int) -> None:
    """Whether the reply comes the old way or the new is not documented, so a ping has to tell."""
    configuration.keep_old_value_of(bus, change)
    old_baud, changed = bus.port.baud, Bus(bus.host, bus.port, bus.servo_id)
    for _ in range(3):
        bus.port.set_baud(old_baud)
        bus.send_write(change.register, change.after)
        listen(bus.host, bus.port, _EEPROM_WRITE_S)
        bus.port.set_baud(baud)
        if changed.ping():
            log.info("Servo: changed %s.", change)
            return
    advice = (
        "Switch its power off and on"
        if baud == old_baud
        else "Use a U2D2 and a short cable, or set motor.baud to 1000000 in the rig file"
    )
    raise RipError(
        f"The servo on {bus.port.path} does not answer since the change of {change}. "
        f"{advice}, and run this again."
    )
