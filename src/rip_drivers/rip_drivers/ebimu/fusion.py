"""The sensor's own attitude filter, set for a pole that is shaken about beside a motor."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

from rip_common.errors import RipError
from rip_drivers.ebimu.configuration import describe
from rip_drivers.ebimu.console import Console

log = logging.getLogger(__name__)


class _Need(NamedTuple):
    value: float
    least: float  # of what is left as it is
    most: float


_NEEDS = {
    "sem": _Need(0, 0, 0),
    "ssg": _Need(5, 5, 5),
    # The vendor gives the level no unit and no meaning, so any but 0 may be the owner's tuning.
    "raa_l": _Need(0.1, 0.001, 100),
    "raa_t": _Need(20000, 20000, 2e9),
    "sffa": _Need(10, 1, 10),
}


def needed_changes(settings: Mapping[str, float]) -> dict[str, float]:
    """A setting that the sensor did not report is set to be sure."""
    return {
        name: need.value
        for name, need in _NEEDS.items()
        if not need.least <= settings.get(name, -1) <= need.most
    }


def is_unprotected(settings: Mapping[str, float]) -> bool:
    return 0 in (settings.get("raa_l"), settings.get("raa_t"))


def apply_changes(console: Console, sensor_id: int | None, settings: Mapping[str, float]) -> None:
    """Only warns of what is not taken: models differ, and the factory's fusion can balance."""
    for name, value in needed_changes(settings).items():
        change = describe(name, settings, value)
        try:
            if console.send(f"{name}{value:g}", sensor_id):
                log.info("IMU: changed %s.", change)
            else:
                log.warning("The sensor refused to change %s.", change)
        except RipError:
            log.warning("The sensor did not answer, so its fusion stays as it is from %s on.", name)
            return
