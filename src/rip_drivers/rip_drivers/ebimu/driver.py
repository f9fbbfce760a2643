"""The EBIMU as a source of pole samples."""

import itertools
import math
import statistics

from rip_common.errors import RipError
from rip_common.faults import Code
from rip_common.health import LOW_BATTERY_PERCENT, Health
from rip_common.ports import Host, PortLostError, arrivals
from rip_common.rig import ImuConfig
from rip_common.signals import PoleSample
from rip_common.timing import Silence
from rip_drivers.ebimu import configuration
from rip_drivers.ebimu.attitude import SensorFrame, SensorMounting
from rip_drivers.ebimu.console import FACTORY_BAUD_RATES, Console
from rip_drivers.ebimu.diagnosis import explain_silent_imu
from rip_drivers.ebimu.frames import Frame, Layout
from rip_drivers.imu.base import ImuReading, PoleSensor

_CLOCK_WRAP_MS = 60_000
_RESUME_S = 1.2  # data pauses for about 0.5 s after a command
_RECONFIGURE_S = 3.0
_FROZEN = "The IMU is frozen on one timestamp.", "Switch the sensor off and on.", Code.SENSOR_FROZEN
_SILENT = "The IMU went silent.", "Check the sensor's battery, range and cable.", Code.SENSOR_SILENT


class EbimuDriver(PoleSensor):
    def __init__(self, host: Host, settings: ImuConfig) -> None:
        super().__init__(host, settings.port, settings.baud or FACTORY_BAUD_RATES[0])
        self._settings = settings
        self._mounting = SensorMounting(settings)
        self._period_ms = 1000 / settings.rate_hz
        self._silence = Silence()
        self._reconfigure_at_s = 0.0
        self._stamp_ms: float | None = None
        self._device_ms = 0.0
        self._repeats = 0
        self.sensor_id = settings.sensor_id
        self.frame: Frame = ()
        self.received_s = 0.0
        self.frames = 0
        self.frames_lost = 0
        self.use_layout(Layout.from_settings({}, wireless=True))

    @property
    def console(self) -> Console:
        assert self.port
        return Console(self.host, self.port)

    def use_layout(self, layout: Layout) -> None:
        self.layout = layout
        self.sensor_frame = SensorFrame(layout)
        self.has_cable = not layout.wireless
        self._parser = layout.parser(self.sensor_id or 0)
        self._stamped = "sots" in layout.groups

    def find(self) -> dict[str, float]:
        """Settles the baud rate and, if it can, the sensor's id. Returns the device's settings."""
        console = self.console
        candidates = tuple(dict.fromkeys([self.baud, *FACTORY_BAUD_RATES]))
        for baud in candidates:
            console.port.set_baud(baud)
            if heard := console.sensors_heard():
                candidates = (baud,)
                break
        for baud in candidates:
            console.port.set_baud(baud)
            if settings := console.read_settings():
                self.baud = baud
                if configuration.is_wireless(settings):
                    self._choose_sensor(heard)
                return settings
        raise RipError(explain_silent_imu(self.host, console.port))

    def connect(self) -> None:
        settings = self.find()
        self._configure(settings)
        if self.layout.wireless and self.sensor_id is None:
            self._choose_sensor(self.console.sensors_heard(_RESUME_S))
            self._configure(settings)
        if not self.measure_period() and not (self.console.send("start") and self.measure_period()):
            sensor = "a sensor" if self.sensor_id is None else f"sensor {self.sensor_id}"
            raise RipError(
                f"The IMU on {self.path} answers commands, but sends no data from {sensor}. "
                "Switch the sensor on, and check its battery, id and radio channel."
            )
        self.frames = self.frames_lost = self._parser.junk_bytes = 0

    def measure_period(self) -> bool:
        """Waits for data and sets `period_s`. False if none comes."""
        assert self.port
        stamps_ms: list[float] = []
        for data in arrivals(self.host, self.port, _RESUME_S):
            now_s = self.host.now_s()
            frames = self._parser.feed(data)
            stamps_ms += [frame[-1] if self._stamped else now_s * 1000 for frame in frames]
            if frames:
                self._accept(frames, now_s)
            if len(stamps_ms) > 20:
                break
        gaps_ms = [later - earlier for earlier, later in itertools.pairwise(stamps_ms)]
        self.period_s = statistics.median(gaps_ms) / 1000 if gaps_ms else 0.0
        return bool(gaps_ms)

    def read(self, now_s: float) -> PoleSample | None:
        try:
            frames = self._parser.feed(self.port.read()) if self.port else None
        except PortLostError:
            self._lose_port()
            self._reconfigure_at_s = now_s + _RECONFIGURE_S
            return None
        return self._accept(frames, now_s) if frames else None

    def reading(self) -> ImuReading | None:
        frame, sensor = self.frame, self.sensor_frame
        if self.fault or not frame:
            return None
        return ImuReading(
            self.received_s,
            sensor.orientation_wxyz(frame),
            sensor.gyro_rad_s(frame),
            sensor.acceleration_m_s2(frame),
        )

    def supervise(self, now_s: float) -> None:
        if not self.port:
            self._reopen(now_s)
            self._reconfigure_at_s = now_s + _RESUME_S
        elif self.fault:
            if now_s >= self._reconfigure_at_s:
                self._reconfigure()
        elif self._silence.is_too_long(now_s):
            self._reconfigure_at_s = now_s + _RECONFIGURE_S
            self._set_fault(*(_FROZEN if self._repeats > 2 else _SILENT))

    def health(self) -> Health:
        values: dict[str, float] = {
            "frames": self.frames,
            "frames_lost": self.frames_lost,
            "junk_bytes": self._parser.junk_bytes,
        }
        warnings = []
        if "sob" in self.layout.groups and self.frame:
            battery = values["battery_percent"] = self.frame[self.layout.groups["sob"]]
            if battery < LOW_BATTERY_PERCENT:
                warnings.append(f"The IMU's battery is down to {battery:.0f} %. Charge it.")
        return Health(f"EBIMU on {self.path}", self.fault, warnings, values)

    def _accept(self, frames: list[Frame], now_s: float) -> PoleSample | None:
        frame, period_ms = frames[-1], self._period_ms
        elapsed_ms = (now_s - self.received_s) * 1000.0
        if self._stamped and self._stamp_ms is not None:
            advance_ms = (frame[-1] - self._stamp_ms) % _CLOCK_WRAP_MS
            if not advance_ms:
                self._repeats += len(frames)
                return None
            if advance_ms > elapsed_ms + 1000.0:  # the sensor's clock has started again
                advance_ms = period_ms * len(frames)
        else:
            advance_ms = period_ms * max(len(frames), int(elapsed_ms / period_ms + 0.25))
        self._stamp_ms = frame[-1]
        self._device_ms += advance_ms
        self.frames += len(frames)
        if advance_ms > 1.5 * period_ms:
            period_ms = max(self.period_s * 1000, period_ms)
            self.frames_lost += max(0, int(advance_ms / period_ms) - len(frames))
        self.frame, self.received_s, self.fault, self._repeats = frame, now_s, None, 0
        self._silence.heard(now_s)
        sensor = self.sensor_frame
        (x, y, z) = up = sensor.up(frame)
        (gyro_x, gyro_y, gyro_z) = gyro = sensor.gyro_rad_s(frame)
        angle_rad, rate_rad_s, is_askew = self._mounting.pole(up, gyro)
        yaw_rate_rad_s = (x * gyro_x + y * gyro_y + z * gyro_z) / (math.hypot(x, y, z) or 1.0)
        time_s = self._device_ms / 1000.0
        return PoleSample(angle_rad, rate_rad_s, time_s, now_s, is_askew, yaw_rate_rad_s)

    def _choose_sensor(self, heard: set[int]) -> None:
        if self.sensor_id is None and len(heard) > 1:
            raise RipError(
                f"The receiver on {self.path} hears sensors {sorted(heard)}. Set imu.sensor_id "
                "in the rig file to the one on the pole, or switch the others off."
            )
        if self.sensor_id is None and heard:
            (self.sensor_id,) = heard

    def _configure(self, settings: dict[str, float]) -> None:
        console = self.console
        changes = configuration.needed_changes(settings, self.baud, self._settings, self.sensor_id)
        configuration.apply_changes(console, settings, changes)
        self.baud = console.port.baud
        self.frame = ()
        self.use_layout(
            Layout.from_settings(settings, wireless=configuration.is_wireless(settings))
        )

    def _reconfigure(self) -> None:
        """In case the device that came back has other settings."""
        try:
            if settings := self.console.read_settings():
                self._configure(settings)
        except PortLostError:
            self._lose_port()
        except RipError as error:
            self._set_fault(str(error))
        self._reconfigure_at_s = self.host.now_s() + _RECONFIGURE_S
