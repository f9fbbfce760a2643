"""What set-up writes into the rig file."""

import logging
from typing import Any

from rip_cli.commissioning.angle_fit import upright_reading_rad
from rip_cli.commissioning.swing_fit import SwingFit
from rip_common.rig import ImuConfig, Rig

log = logging.getLogger(__name__)

# What the file has under these is not even checked, since it is about to be replaced.
MEASURED_KEYS = (
    *(
        f"imu.{key}"
        for key in ("hinge_axis", "up_axis", "gyro_bias_rad_s", "direction", "zero_rad")
    ),
    "measured",
)

_BASE_KEYS = ("base_tilt_rad", "base_tilt_azimuth_rad")
_SAME_POLE = {"natural_frequency_rad_s": 0.03, "coupling": 0.06}  # share by which they may differ


def rig_values(
    rig: Rig, sensor_id: int | None, fit: SwingFit, old_servo_model: str
) -> dict[str, Any]:
    swing = {key: _rounded(getattr(fit, key)) for key in _SAME_POLE}
    values = {
        "calibrated": True,
        "imu": {
            **rig.imu.model_dump(include={"port", "baud"}),
            "sensor_id": sensor_id,
            **_mounting(rig.imu, fit),
        },
        "motor": rig.motor.model_dump(include={"model", "port", "baud", "id", "direction"}),
        "measured": swing | {key: _rounded(getattr(fit, key)) for key in _BASE_KEYS},
    }
    if outdated := _outdated_estimates(rig, swing, old_servo_model):
        log.warning(
            "The rig has changed since rip identify measured it, so those values are now marked "
            "as not settled, and are not used. Run rip identify again."
        )
        values["identified"] = outdated
    return values


def _mounting(sensor: ImuConfig, fit: SwingFit) -> dict[str, Any]:
    """A sign or zero that is left from another kind of sensor is blanked."""
    if sensor.has_default_driver:
        return {
            "hinge_axis": list(map(_rounded, fit.hinge_axis)),
            "up_axis": list(map(_rounded, fit.up_axis)),
            "gyro_bias_rad_s": _rounded(fit.gyro_bias_rad_s),
            "direction": None,
            "zero_rad": None,
        }
    direction = sensor.direction * round(fit.hinge_axis[1])
    if sensor.is_quadrature:
        encoder = sensor.model_dump(include={"driver", "counts_per_turn"})
        return encoder | {"direction": direction, "zero_rad": None, "options": None}
    return {"direction": direction, "zero_rad": _rounded(upright_reading_rad(fit))}


def _outdated_estimates(rig: Rig, swing: dict[str, float], old_servo_model: str) -> dict[str, Any]:
    """Settled estimates win over set-up's values, so those of another pole or servo must go."""
    if not rig.identified:
        return {}
    settled = rig.identified.settled_values
    is_other_pole = any(
        abs(settled[key] / value - 1) > _SAME_POLE[key]
        for key, value in swing.items()
        if key in settled
    )
    is_other_servo = old_servo_model != rig.motor.model
    return {
        key: rig.identified.estimates[key].unsettled().model_dump()
        for key in settled
        if key != "imu_delay_s" and (is_other_servo if key.startswith("servo_") else is_other_pole)
    }


def _rounded(value: float) -> float:
    return round(float(value), 4) + 0.0  # adding 0 turns -0.0 into 0.0
