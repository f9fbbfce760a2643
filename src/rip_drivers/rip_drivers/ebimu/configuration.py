"""The settings that the loop needs. They are kept in flash, so only what differs is written."""

import logging
from collections.abc import Callable, Mapping

from rip_common.errors import RipError
from rip_common.rig import ImuConfig
from rip_drivers.ebimu.console import BAUD_RATES, Console, command_text
from rip_drivers.ebimu.frames import Layout
from rip_drivers.settings_history import keep_old_value

log = logging.getLogger(__name__)

FAST_BAUD = 921600
_MOST_WIRELESS_VALUES = 15
_UNUSED_GROUPS = ("sod", "som", "sot", "soa")  # dropped in this order, if a frame is too long
_OPTIONAL = ("soc", "sots", "sob")  # a device that refuses these is still usable
_MEANINGS = {
    "sb": "baud rate code",
    "sor": "period in ms",
    "soc": "format, 1 ASCII or 2 binary",
    "sof": "attitude, 1 Euler or 2 quaternion",
    "sog": "gyro output",
    "soa": "acceleration output",
    "som": "magnetometer output",
    "sod": "distance output",
    "sot": "temperature output",
    "sob": "battery output",
    "sots": "timestamp output",
    "mid": "highest sensor id",
    "sid": "sensor's id",
    "lpfg": "gyro's low-pass filter, 3 is 47 Hz and 6 is 230 Hz",
    "sem": "magnetometer in the fusion",
    "ssg": "gyro range, 5 is 2000 °/s",
    "raa_l": "level of the protection against acceleration",
    "raa_t": "how long that protection lasts, in ms",
    "sffa": "how fast the accelerometer corrects the attitude",
}


def is_wireless(settings: Mapping[str, float]) -> bool:
    return "sch" in settings or "mid" in settings


def needed_changes(
    settings: Mapping[str, float], baud: int, wanted: ImuConfig, sensor_id: int | None
) -> dict[str, int]:
    """In the order in which to make them. `mid` is left out while the sensor's id is unknown."""
    wireless = is_wireless(settings)
    needed = {"soc": 2 if wanted.encoding == "binary" else 1, "sog": 1, "sots": 1}
    if "sof" not in settings:
        needed["sof"] = 2
    if wireless:
        needed["sob"] = 1
        for group in _UNUSED_GROUPS:
            layout = Layout.from_settings({**settings, **needed}, wireless=True)
            if layout.value_count > _MOST_WIRELESS_VALUES:
                needed = {group: 0, **needed}
        if sensor_id is not None:
            needed["mid"] = sensor_id  # the receiver spends 0.8 ms on every id up to this
    needed["sor"] = 1000 // wanted.rate_hz
    changes = {name: value for name, value in needed.items() if settings.get(name) != value}
    return changes if baud == FAST_BAUD else {"sb": BAUD_RATES.index(FAST_BAUD) + 1, **changes}


def describe(name: str, settings: Mapping[str, float], value: float) -> str:
    """A change, in words."""
    return f"{name} ({_MEANINGS[name]}) from {_old_value(name, settings)} to {value:g}"


def keep_old_value_of(
    console: Console,
    name: str,
    settings: Mapping[str, float],
    value: float,
    sensor_id: int | None = None,
) -> None:
    """`sensor_id` is the one that a wireless sensor will answer to afterwards."""
    old = _old_value(name, settings)
    undo = command_text(f"{name}{old}" if name in settings else "lf", sensor_id)
    keep_old_value("IMU", console.port.path, name, old, f"{value:g}", f"send {undo}")


def _old_value(name: str, settings: Mapping[str, float]) -> str:
    return f"{settings[name]:.10g}" if name in settings else "unknown"


def apply_changes(
    console: Console,
    settings: dict[str, float],
    changes: Mapping[str, int],
    checkpoint: Callable[[], None] = lambda: None,
) -> None:
    """Keeps `settings` in step with the device. `checkpoint` may raise before each change."""
    for name, value in changes.items():
        checkpoint()
        keep_old_value_of(console, name, settings, value)
        if console.send(f"{name}{value}"):
            log.info("IMU: changed %s.", describe(name, settings, value))
            settings[name] = value
            if name == "sb":
                console.port.set_baud(FAST_BAUD)
        elif name in _OPTIONAL:
            log.warning("The IMU refused to change %s.", describe(name, settings, value))
        else:
            raise RipError(
                f"The IMU on {console.port.path} refused to change "
                f"{describe(name, settings, value)}. Send it <lf> to restore its factory settings."
            )
