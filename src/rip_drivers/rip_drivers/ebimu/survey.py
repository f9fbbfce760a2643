"""An EBIMU as it is found, at any baud rate and id, and its way from there to 500 Hz."""

import contextlib
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace

from rip_common.errors import RipError
from rip_common.rig import ImuConfig
from rip_drivers.ebimu import configuration, fusion
from rip_drivers.ebimu.console import ANY_SENSOR, BAUD_RATES, FACTORY_BAUD_RATES, Console
from rip_drivers.ebimu.driver import EbimuDriver

log = logging.getLogger(__name__)

LIKELIEST_BAUD_RATES = tuple(dict.fromkeys([*FACTORY_BAUD_RATES, *reversed(BAUD_RATES)]))
FAST_IDS = (0, 1)  # the receiver spends 0.8 ms on every id up to the sensor's
_PAUSE_S = 1.2


@dataclass(frozen=True)
class ImuSurvey:
    baud: int
    output: dict[str, float]  # the settings of the receiver, or of the wired module
    sensor: dict[str, float]  # empty if a wireless sensor does not report its own
    sensor_id: int | None  # None if wired
    wanted_id: int | None
    wanted: ImuConfig

    @property
    def kind(self) -> str:
        return "wired" if self.sensor_id is None else f"wireless, sensor {self.sensor_id}"

    @property
    def output_changes(self) -> dict[str, int]:
        return configuration.needed_changes(self.output, self.baud, self.wanted, self.wanted_id)

    def describe_output_changes(self) -> list[str]:
        changes = self.output_changes.items()
        texts = [configuration.describe(name, self.output, value) for name, value in changes]
        if self.wanted_id != self.sensor_id:
            texts.insert(0, f"sid (sensor's id) from {self.sensor_id} to {self.wanted_id}")
        return texts

    def describe_fusion_changes(self) -> list[str]:
        changes = fusion.needed_changes(self.sensor).items()
        return [configuration.describe(name, self.sensor, value) for name, value in changes]


def survey_imu(imu: EbimuDriver, wanted: ImuConfig) -> ImuSurvey:
    """Changes no setting. `imu` is open, and is left at the baud rate and id that were found."""
    console = imu.console
    imu.baud = console.streaming_baud(LIKELIEST_BAUD_RATES) or _answering_baud(console) or imu.baud
    output = imu.find()
    if not configuration.is_wireless(output):
        return ImuSurvey(imu.baud, output, output, None, None, wanted)
    heard = console.sensors_heard(_PAUSE_S)
    if len(heard) == 1:  # whatever an old rig file says
        (imu.sensor_id,) = heard
    # A sensor above the receiver's highest id is not heard, but may answer to the wildcard.
    sensor = _read_sensor(console, imu.sensor_id if heard else ANY_SENSOR)
    imu.sensor_id = sensor_id = int(sensor.get("sid", imu.sensor_id or 0))
    free_ids = [each for each in FAST_IDS if each not in heard]
    wanted_id = free_ids[0] if free_ids and sensor_id not in FAST_IDS else sensor_id
    return ImuSurvey(imu.baud, output, sensor, sensor_id, wanted_id, wanted)


def prepare_imu(
    console: Console, survey: ImuSurvey, checkpoint: Callable[[], None] = lambda: None
) -> int | None:
    """Makes the survey's changes, and returns the id that the sensor then has.

    `checkpoint` may raise before each change.
    """
    fusion.apply_changes(console, survey.sensor_id, survey.sensor, checkpoint)
    old_id, new_id = survey.sensor_id, survey.wanted_id
    if old_id is not None and new_id is not None and old_id != new_id:
        checkpoint()
        configuration.keep_old_value_of(console, "sid", {"sid": old_id}, new_id, new_id)
        # Under which id the reply comes is not documented, so the data have to show that it took.
        with contextlib.suppress(RipError):
            console.send(f"sid{survey.wanted_id}", survey.sensor_id)
        is_heard = survey.wanted_id in console.sensors_heard(_PAUSE_S)
        if is_heard or _read_sensor(console, survey.wanted_id):
            log.info("IMU: changed sid from %s to %s.", survey.sensor_id, survey.wanted_id)
        else:
            log.warning("The sensor keeps its id %s, which may slow it down.", survey.sensor_id)
            survey = replace(survey, wanted_id=survey.sensor_id)
    configuration.apply_changes(console, dict(survey.output), survey.output_changes, checkpoint)
    return survey.wanted_id


def _answering_baud(console: Console) -> int | None:
    """For a device that is halted, or hears no sensor."""
    for baud in LIKELIEST_BAUD_RATES:
        console.port.set_baud(baud)
        if console.read_settings():
            return baud
    return None


def _read_sensor(console: Console, sensor_id: int | None) -> dict[str, float]:
    settings = console.read_settings(sensor_id)
    if settings is None:
        console.port.write(b">")  # a listing that we did not recognise would leave it halted
        console.sensors_heard(_PAUSE_S)
    return settings or {}
