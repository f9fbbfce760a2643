"""Whether ticks are of the rig that a rig file describes, so that their values may go into it."""

import math

from rip_common.discovery import is_hardware
from rip_common.identified import Identified
from rip_common.rig import Rig

_UNNAMED = ("reference rig", "your rig")
_SAME_AXIS_RAD = math.radians(10)
_SAME_SHARE = 0.15


def is_practice(ran: Rig, described: Rig) -> bool:
    """The file is for real devices, and the run was on stand-ins such as those of `rip mock`."""
    own, used = described.motor.port, ran.motor.port
    return bool(own and used and is_hardware(own) and not is_hardware(used))


def difference(recorded: Rig, described: Rig) -> str | None:
    """Words for what shows that a recording is of another rig."""
    pairs: dict[str, tuple[object, object]] = {
        "name": (_own_name(recorded), _own_name(described)),
        "IMU's id": (recorded.imu.sensor_id, described.imu.sensor_id),
        "servo's port": (_serial_number(recorded), _serial_number(described)),
    }
    if described.calibrated:
        pairs["servo's model"] = recorded.motor.model, described.motor.model
        pairs["encoder's count a turn"] = (
            recorded.imu.counts_per_turn,
            described.imu.counts_per_turn,
        )
        pairs["servo's ID"] = recorded.motor.id, described.motor.id
    for what, (then, now) in pairs.items():
        if None not in (then, now) and then != now:
            return f"its {what} was {then!r}, not {now!r}"
    if recorded.calibrated and described.calibrated:
        for axis in ("hinge_axis", "up_axis"):
            axes = zip(getattr(recorded.imu, axis), getattr(described.imu, axis), strict=True)
            if sum(a * b for a, b in axes) < math.cos(_SAME_AXIS_RAD):
                return "its IMU was mounted in another way"
    return None


def contradiction(fitted: Identified, described: Rig) -> str | None:
    """Words for a fitted value that is far from what the file has measured."""
    for key, words in (("natural_frequency_rad_s", "natural frequency"), ("coupling", "coupling")):
        known, found = described.measured_values.get(key), fitted.estimates[key]
        if known and not found.low / (1 + _SAME_SHARE) < known < found.high * (1 + _SAME_SHARE):
            return f"its {words} is {found.value:.3g}, not {known:.3g}"
    return None


def _own_name(rig: Rig) -> str | None:
    return None if rig.name in _UNNAMED else rig.name


def _serial_number(rig: Rig) -> str | None:
    """Other names of ports change from one day to the next."""
    port = rig.motor.port
    return port if port and port.startswith("/dev/serial/by-id/") else None
