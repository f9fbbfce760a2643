"""What a rig file holds. The defaults are the reference rig."""

import datetime
import math
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from rip_common.device_settings import Baud, DeviceSettings, DriverName
from rip_common.identified import SWING_KEYS, Adapted, Identified, Measured
from rip_common.mechanics import REFERENCE_MECHANICS, Handedness, Mechanics
from rip_common.servo_model import SERVO_SPECS, ServoModel, ServoName
from rip_common.settings import Settings
from rip_common.signals import FASTEST_RAD_S
from rip_common.urdf import read_urdf
from rip_common.urdf_writer import to_urdf

_OWN_RIG_KEYS = ("urdf", "calibrated", "measured", "identified")

Vector = tuple[float, float, float]


def _normalised(vector: Vector) -> Vector:
    length = math.hypot(*vector)
    if not 0.9 < length < 1.1:
        raise ValueError("it must have length 1")
    return (vector[0] / length, vector[1] / length, vector[2] / length)


def _as_text(value: Any) -> Any:
    """YAML reads `name: 2` as a number, and `notes: 2027-01-31` as a date."""
    return str(value) if isinstance(value, int | float | datetime.date) else value


Text = Annotated[str, BeforeValidator(_as_text)]
Direction = Annotated[Vector, AfterValidator(_normalised)]


class ImuConfig(DeviceSettings):
    """The rig file's section `imu`: the pole's sensor."""

    baud_rates = (9600, 19200, 38400, 57600, 115200, 230400, 460800, 921600)
    built_in_drivers = ("ebimu", "quadrature")

    driver: DriverName = Field(
        default="ebimu", description="or quadrature, or your own file or module"
    )
    port: str | None = Field(default=None, description="serial port of the pole's sensor")
    baud: Baud | None = Field(default=None, description="unset: the driver's usual rates")
    counts_per_turn: int | None = Field(
        default=None, ge=200, le=10_000_000, description="of an encoder: four for each of its lines"
    )
    direction: Literal[1, -1] = Field(
        default=1, description="sign of the pole's tilt when the sensor's angle grows"
    )
    zero_rad: float = Field(
        default=0, ge=-7, le=7, description="what your own driver reads with the pole upright"
    )
    sensor_id: int | None = Field(
        default=None, ge=0, le=99, description="wireless sensor's id; unset: the only one heard"
    )
    encoding: Literal["binary", "ascii"] = Field(
        default="binary", description="only binary frames carry a checksum"
    )
    rate_hz: Literal[500, 1000] = Field(default=500, description="of the EBIMU's frames")
    hinge_axis: Direction = Field(
        default=(0, 1, 0), description="the gyro axis that reads positive as the tilt grows"
    )
    up_axis: Direction = Field(
        default=(0, 0, 1), description="the sensor axis that points up when the pole is balanced"
    )
    gyro_bias_rad_s: float = Field(
        default=0, ge=-0.5, le=0.5, description="what the gyro reads about the hinge at rest"
    )

    @model_validator(mode="after")
    def _axes_are_square(self) -> "ImuConfig":
        if abs(sum(a * b for a, b in zip(self.hinge_axis, self.up_axis, strict=True))) > 0.2:
            raise ValueError("hinge_axis and up_axis must be at right angles")
        return self

    @field_validator("counts_per_turn")
    @classmethod
    def _goes_with_an_encoder(cls, counts: int | None, info: ValidationInfo) -> int | None:
        driver = info.data.get("driver")
        if driver == "quadrature" and not counts:
            raise ValueError("the driver quadrature needs it: four counts for each encoder line")
        if driver == "ebimu" and counts:
            raise ValueError("it is for an encoder, which needs 'driver: quadrature' too")
        return counts

    @model_validator(mode="after")
    def _has_no_sign_or_zero_that_would_be_ignored(self) -> "ImuConfig":
        if self.has_default_driver and self.direction != 1:
            raise ValueError("direction is not for the EBIMU, whose sign is in hinge_axis")
        if self.zero_rad and not self.has_users_driver:
            raise ValueError("zero_rad is only for a driver of your own")
        return self

    @property
    def is_quadrature(self) -> bool:
        return self.driver == "quadrature"

    @property
    def resolution_rad(self) -> float | None:
        """One count of an encoder. None for an IMU."""
        return math.tau / self.counts_per_turn if self.counts_per_turn else None


def _default_gain(key: str, settings: dict[str, Any]) -> int:
    return SERVO_SPECS[settings["model"]].default_gains[key]


class ServoConfig(DeviceSettings):
    """The rig file's section `motor`: the servo."""

    baud_rates = (9600, 57600, 115200, 1000000, 2000000, 3000000, 4000000, 4500000)
    built_in_drivers = ("dynamixel",)

    driver: DriverName = Field(default="dynamixel", description="or your own file or module")
    model: ServoName = Field(default="XM430-W210", description="sets top speed and torque")
    port: str | None = Field(default=None, description="serial port of the U2D2")
    baud: Baud = Field(default=3000000, description="500 Hz needs 1000000 or more")
    id: int = Field(default=1, ge=0, le=252, description="the servo's ID")
    direction: Literal[1, -1] = Field(
        default=-1, description="sign of the arm's angle when the servo's position grows"
    )
    velocity_p_gain: int = Field(
        default_factory=partial(_default_gain, "velocity_p_gain"),
        ge=1,
        le=16383,
        description="the servo's Velocity P Gain; unset: to suit the model",
    )
    velocity_i_gain: int = Field(
        default_factory=partial(_default_gain, "velocity_i_gain"),
        ge=1,
        le=16383,
        description="the servo's Velocity I Gain; unset: to suit the model",
    )

    def with_model(self, model: str) -> "ServoConfig":
        """Gains that were left unset follow it."""
        return ServoConfig.model_validate(self.model_dump(exclude_unset=True) | {"model": model})

    @property
    def gains(self) -> dict[str, Any]:
        return self.model_dump(include={"velocity_p_gain", "velocity_i_gain"})


class SafetyConfig(Settings):
    """The rig file's section `safety`: the limits that stop or slow the arm."""

    fall_angle_deg: float = Field(
        default=45, ge=15, le=90, description="tilt at which balancing stops"
    )
    max_turns: Annotated[float, Field(gt=0)] | Literal["auto", "unlimited"] = Field(
        default="auto",
        description="turns of the arm either way from its zero, as 0.25 for end stops at 90°; "
        "auto: the URDF's limits, and 2 with a wired sensor",
    )
    arm_zero_deg: float | None = Field(
        default=None, ge=0, le=360, description="servo's position at the arm's zero, with end stops"
    )
    sensor_gap_s: float = Field(
        default=0.15, ge=0.02, le=0.25, description="longest gap in the pole's readings to ride out"
    )
    max_speed_rad_s: float | None = Field(
        default=None,
        ge=0.1,
        le=FASTEST_RAD_S,
        description="caps the arm's speed, whatever drives it",
    )

    @property
    def speed_cap_rad_s(self) -> float:
        """Infinite if there is none."""
        return self.max_speed_rad_s or math.inf

    def turn_limit(self, *, has_cable: bool) -> float | None:
        if self.max_turns == "auto":
            return 2.0 if has_cable else None
        return None if self.max_turns == "unlimited" else self.max_turns


class Rig(Settings):
    """One pendulum: its devices, their mounting, its limits and what was measured of it."""

    version: Literal[1] = Field(default=1, description="format of this file")
    name: Text = Field(default="reference rig", max_length=200, description="shown in reports")
    notes: Text = Field(default="", max_length=10_000, description="shown in reports")
    urdf: Path | None = Field(
        default=None, description="geometry and inertia; relative to this file"
    )
    calibrated: bool = Field(default=False, description="the axes below were measured by rip setup")
    imu: ImuConfig = ImuConfig()
    motor: ServoConfig = ServoConfig()
    safety: SafetyConfig = SafetyConfig()
    measured: Measured | None = Field(default=None, description="written by rip setup")
    identified: Identified | None = Field(default=None, description="written by rip identify")
    adapted: Adapted | None = Field(default=None, description="written by rip adapt")

    @model_validator(mode="before")
    @classmethod
    def _is_not_called_the_reference_rig_when_it_differs(cls, values: Any) -> Any:
        differs = isinstance(values, dict) and any(map(values.get, _OWN_RIG_KEYS))
        return {"name": "your rig", **values} if differs else values

    @property
    def measured_values(self) -> dict[str, float]:
        """By the keys of `Identified`: its settled values, and failing those set-up's."""
        of_setup = self.measured.model_dump(exclude_none=True) if self.measured else {}
        of_identify = self.identified.settled_values if self.identified else {}
        return {key: of_setup[key] for key in SWING_KEYS if key in of_setup} | of_identify

    @property
    def description(self) -> str:
        """Words for the rig that a simulation of this one really is, to follow "on" or "for"."""
        servo = self.motor.model
        with_servo = "" if servo == ServoConfig().model else f" with an {servo}"
        known = [key for key in SWING_KEYS if key in self.measured_values]
        if not known:
            drawn = f"{self.name}{with_servo}, from its URDF"
            words = drawn if self.urdf else f"the reference rig{with_servo}"
            return f"{words}, with some identified values" if self.measured_values else words
        identified = self.identified and set(known) <= self.identified.settled_values.keys()
        words = f"{self.name}{with_servo}, as {'identified' if identified else 'measured by setup'}"
        if len(known) == len(SWING_KEYS):
            return words
        missing = "natural frequency" if known == ["coupling"] else "coupling"
        return f"{words}, but with the {'URDF' if self.urdf else 'reference rig'}'s {missing}"

    def mechanics(self) -> Mechanics:
        """The URDF's mechanics, or their equivalent that moves as the rig was measured to."""
        mechanics = read_urdf(self.urdf) if self.urdf else REFERENCE_MECHANICS
        if self.measured or self.identified:
            # Measurements are in the signs that set-up chose, which are the reference's.
            base = self.measured or Measured()
            return replace(
                mechanics.matching(self.measured_values),
                handedness="reference",
                base_tilt_rad=base.base_tilt_rad,
                base_tilt_azimuth_rad=base.base_tilt_azimuth_rad,
            )
        return mechanics

    def robot_description(self, *, use_mock_hardware: bool) -> str:
        """A URDF whose joints and `imu_link` move as this rig's devices report."""
        mechanics = self.mechanics()
        imu = self.for_mock_hardware().imu if use_mock_hardware else self.imu
        handedness = self.handedness(use_mock_hardware=use_mock_hardware) or mechanics.handedness
        return to_urdf(replace(mechanics, handedness=handedness), imu.hinge_axis, imu.up_axis)

    @property
    def servo_model(self) -> ServoModel:
        return ServoModel.as_identified(self.identified, SERVO_SPECS[self.motor.model])

    @property
    def top_speed_rad_s(self) -> float:
        """The fastest that the arm can turn: the servo's own top speed, or the file's cap."""
        return min(self.servo_model.top_speed_rad_s, self.safety.speed_cap_rad_s)

    @property
    def servo_lag_s(self) -> float:
        """At this rig's gains, without the dead time."""
        return self.servo_model.lag_s_at(self.motor.velocity_i_gain)

    @property
    def imu_delay_s(self) -> float:
        """How much older the pole's reading is than the arm's; 0 until it has been measured."""
        return max(self.measured_values.get("imu_delay_s", 0.0), 0.0)

    def handedness(self, *, use_mock_hardware: bool) -> Handedness | None:
        """The handedness that a policy meets here, or None where nobody has measured it."""
        if use_mock_hardware:
            return self.mechanics().handedness
        return "reference" if self.calibrated else None

    def with_servo(self, model: str | None) -> "Rig":
        """A model that is given overrides the file's, and what was identified of that one."""
        if model is None or model == self.motor.model:
            return self
        identified = self.identified
        if identified:
            outdated = {
                key: estimate.unsettled()
                for key, estimate in identified.estimates.items()
                if key.startswith("servo_")
            }
            identified = identified.model_copy(update={**outdated, "residual": None})
        motor = self.motor.with_model(model)
        return self.model_copy(update={"motor": motor, "identified": identified})

    def with_ports(self, imu_port: str | None = None, motor_port: str | None = None) -> "Rig":
        """A port that is given overrides the file's."""
        imu = self.imu.model_copy(update={"port": imu_port or self.imu.port})
        motor = self.motor.model_copy(update={"port": motor_port or self.motor.port})
        return self.model_copy(update={"imu": imu, "motor": motor})

    def with_encoder(self, counts_per_turn: int | None) -> "Rig":
        """If that is given, with an encoder on the pole in place of the file's sensor."""
        if not counts_per_turn:
            return self
        kept = {"port", "baud", "direction"} if self.imu.is_quadrature else set()
        values = self.imu.model_dump(include=kept)
        imu = ImuConfig(driver="quadrature", counts_per_turn=counts_per_turn, **values)
        return self.model_copy(update={"imu": imu})

    def for_mock_hardware(self) -> "Rig":
        """The same rig with its devices mounted and addressed as the mock ones are."""
        imu = ImuConfig(encoding=self.imu.encoding, rate_hz=self.imu.rate_hz)
        if self.imu.is_quadrature:
            imu = ImuConfig(**self.imu.model_dump(include={"driver", "counts_per_turn"}))
        motor = ServoConfig(model=self.motor.model, **self.motor.gains)
        return self.model_copy(update={"imu": imu, "motor": motor})
