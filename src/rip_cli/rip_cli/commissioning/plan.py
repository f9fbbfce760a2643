"""Finds both devices, says what will change for good, and then carries it out."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rip_bringup.wiring import require_two_ports
from rip_cli.commissioning.calibration import Calibration
from rip_cli.commissioning.permit import Permit
from rip_cli.commissioning.rig_values import rig_values
from rip_cli.commissioning.trace import ReadingLog
from rip_common.arm_range import keeps_zero, zero_values
from rip_common.errors import RipError
from rip_common.ports import Host
from rip_common.rig import Rig
from rip_common.servo_model import SPECS_BY_NUMBER
from rip_control.loop import connected_loop
from rip_control.states import Controller
from rip_drivers import usb
from rip_drivers.dynamixel.driver import DynamixelDriver
from rip_drivers.dynamixel.survey import (
    ServoSurvey,
    fast_baud,
    locate_servo,
    prepare_servo,
    survey_servo,
)
from rip_drivers.ebimu.configuration import FAST_BAUD
from rip_drivers.ebimu.driver import EbimuDriver
from rip_drivers.ebimu.survey import ImuSurvey, prepare_imu, survey_imu
from rip_drivers.port_users import require_unshared
from rip_drivers.registry import make_imu
from rip_policy.actor import PolicyActor

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SetupPlan:
    """The devices as they were found, and the rig that they are to become."""

    rig: Rig  # with the ports, rates, ids and servo model that the devices will have
    imu: ImuSurvey | None  # of an EBIMU; no other sensor has settings that we change
    has_cable: bool
    servo: ServoSurvey
    old_servo_model: str  # as the rig file had it

    def lasting_changes(self) -> list[str]:
        if self.servo.changes is None:
            servo = ["any mode or limit that is not as rip needs it (it does not list them now)"]
        else:
            servo = list(map(str, self.servo.changes))
        if self.servo.baud != self.rig.motor.baud:
            servo.append(f"Baud Rate from {self.servo.baud} to {self.rig.motor.baud}")
        survey = self.imu
        imu = survey.describe_fusion_changes() + survey.describe_output_changes() if survey else []
        return [f"Servo: {text}" for text in servo] + [f"IMU: {text}" for text in imu]


def choose_ports(host: Host, rig: Rig, imu_port: str | None, motor_port: str | None) -> Rig:
    """Those given, or else the file's if they are still there, or else by USB identity."""

    def if_present(port: str | None) -> str | None:
        return port if port and Path(port).exists() else None

    if rig.motor.has_users_driver:  # it must not be sent a Dynamixel's commands
        raise RipError(
            f"Set-up knows only Dynamixel servos, not the driver '{rig.motor.driver}'. "
            "Write the ports and signs into the rig file by hand."
        )
    imu_port = imu_port or if_present(rig.imu.port)
    motor_port = motor_port or if_present(rig.motor.port) or usb.find_servo_port(imu_port)
    imu_port = imu_port or usb.find_sensor_port(host, rig.imu, motor_port)
    require_two_ports(imu_port, motor_port)
    ports = ("servo", motor_port, usb.U2D2), ("sensor", imu_port, usb.CP2102)
    for device, path, adapter in ports:
        if not if_present(path):
            usb.require_serial_driver(adapter)
        require_unshared(path, device)
    return rig.with_ports(usb.stable_name(imu_port), usb.stable_name(motor_port))


def make_plan(host: Host, rig: Rig, checkpoint: Callable[[], None] = lambda: None) -> SetupPlan:
    """Only reads: not even torque is switched. `checkpoint` may raise to end the search."""
    log.info("[1/5] Looking for the servo and the pole's sensor.")
    with DynamixelDriver(host, rig.motor) as driver:
        servo = survey_servo(*locate_servo(host, driver.bus.port, rig.motor.id, checkpoint))
    servo_id, model = servo.identity.servo_id, SPECS_BY_NUMBER[servo.identity.model].name
    log.info("Servo: %s, ID %d at %d baud, on %s", model, servo_id, servo.baud, driver.path)
    checkpoint()
    sensor, survey = rig.imu, None
    with make_imu(host, sensor) as imu:
        if isinstance(imu, EbimuDriver) and sensor.has_default_driver:
            survey = survey_imu(imu, sensor)
            sensor = sensor.model_copy(update={"sensor_id": survey.wanted_id, "baud": FAST_BAUD})
            log.info("IMU: %s at %d baud, on %s", survey.kind, survey.baud, imu.path)
        else:
            imu.connect()
            log.info("Sensor: %s", imu.health().hardware_id)
    has_cable = survey.sensor_id is None if survey else imu.has_cable
    checkpoint()
    motor = rig.motor.with_model(model)
    motor = motor.model_copy(update={"id": servo_id, "baud": fast_baud(motor)})
    is_stated = "model" in rig.motor.model_fields_set  # an older file says nothing of it
    planned = rig.model_copy(update={"motor": motor, "imu": sensor})
    return SetupPlan(planned, survey, has_cable, servo, rig.motor.model if is_stated else model)


def carry_out(
    host: Host,
    plan: SetupPlan,
    stop_requested: Callable[[], object] = lambda: False,
    priority: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> dict[str, Any]:
    """Returns what belongs in the rig file. Call it as soon as the user has agreed.

    Once it has touched the servo, it ends with torque off, however it ends.
    `priority` is held while the loop runs, and not during the fits.
    """
    rig, permit = plan.rig, Permit(host, stop_requested)
    imu, servo = make_imu(permit, rig.imu), DynamixelDriver(permit, rig.motor)
    try:
        log.info("[2/5] Configuring both.")
        with closing(permit.open(servo.path, plan.servo.baud, servo.label)) as port:
            prepare_servo(permit, port, plan.servo, rig.motor.baud, permit.require)
        sensor_id = None
        if plan.imu and isinstance(imu, EbimuDriver):
            with imu:
                imu.console.port.set_baud(plan.imu.baud)
                imu.sensor_id = sensor_id = prepare_imu(imu.console, plan.imu, permit.require)
        permit.require()
        if not keeps_zero(rig):
            servo.set_home_here()
        ticks = ReadingLog(Controller(PolicyActor(), rig), imu, has_axes=bool(plan.imu))
        with connected_loop(imu, servo, ticks, rig) as loop:
            fit = Calibration(loop, ticks, permit, priority).measure()
    except (RipError, KeyboardInterrupt):
        permit.require_unexpired()  # a stall is the true cause of whatever followed it
        raise
    return rig_values(rig, sensor_id, fit, plan.old_servo_model) | zero_values(rig, servo.zero_rad)
