"""Runs the checks of a rig. One device's trouble does not keep the other from being checked."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from rip_cli.doctor import ports
from rip_cli.doctor.encoder import check_encoder
from rip_cli.doctor.imu import check_imu
from rip_cli.doctor.result import CheckResult, failure, judge
from rip_cli.doctor.servo import check_servo
from rip_common.errors import RipError
from rip_common.ports import Host
from rip_common.program import command_line
from rip_common.rig import Rig
from rip_drivers import usb
from rip_drivers.dynamixel.driver import DynamixelDriver
from rip_drivers.ebimu.driver import EbimuDriver
from rip_drivers.port_users import require_unshared
from rip_drivers.quadrature.driver import QuadratureDriver


def setup_command(
    rig_path: Path | None, imu_port: str | None, motor_port: str | None, counts: int | None = None
) -> str:
    """As the user would type it, with the ports that were given."""
    words = ["setup", "--rig", str(rig_path or "rig.yaml")]
    words += ["--imu-port", imu_port] if imu_port else []
    words += ["--motor-port", motor_port] if motor_port else []
    words += ["--encoder", str(counts)] if counts else []
    return f"`{command_line(*words)}`"


def check_rig_file(rig: Rig, path: Path | None, setup: str) -> Iterator[CheckResult]:
    lack = "not measured" if path else "no rig file is given"
    found = "measured" if rig.calibrated else f"{lack}, so the reference rig's signs apply"
    fix = f"Run {setup}." if path else f"Pass --rig FILE. If you have none, run {setup}."
    yield judge("rig", found, fix, advice=not rig.calibrated)
    try:
        rig.mechanics()
    except RipError as error:
        yield failure("URDF", error)


def check_devices(host: Host, rig: Rig, setup: str) -> Iterator[CheckResult]:
    motor_port = rig.motor.port

    def servo() -> Iterator[CheckResult]:
        nonlocal motor_port
        motor_port = motor_port or usb.find_servo_port(rig.imu.port)
        yield from _check_access("servo", motor_port, usb.U2D2, setup)
        with DynamixelDriver(host, rig.with_ports(None, motor_port).motor) as driver:
            yield ports.check_latency_timer("servo", motor_port)
            yield from check_servo(host, driver.bus.port, rig.motor, setup)

    def imu() -> Iterator[CheckResult]:
        path = rig.imu.port or usb.find_imu_port(host, motor_port)
        yield from _check_access("IMU", path, usb.CP2102, setup)
        with EbimuDriver(host, rig.with_ports(path).imu) as driver:
            yield ports.check_latency_timer("IMU", path)
            yield from check_imu(driver, rig, setup)

    def encoder() -> Iterator[CheckResult]:
        path = rig.imu.port or usb.find_sensor_port(host, rig.imu, motor_port)
        yield from _check_access("encoder", path, usb.CH340, setup)
        with QuadratureDriver(host, rig.imu) as driver:
            yield ports.check_latency_timer("encoder", path)
            yield from check_encoder(driver, rig.imu)

    sensor = ("encoder", rig.imu, encoder) if rig.imu.is_quadrature else ("IMU", rig.imu, imu)
    for device, settings, checks in (("servo", rig.motor, servo), sensor):
        if not settings.has_users_driver:
            yield from _until_error(device, checks)
        else:
            found = f"not checked: doctor does not know the driver '{settings.driver}'"
            yield CheckResult(device, "advice", found, "Watch /diagnostics during a run.")


def _check_access(
    device: str, path: str, adapter: tuple[int, int], setup: str
) -> Iterator[CheckResult]:
    if os.path.exists(path):  # noqa: PTH110 (Path.exists raises in a closed folder)
        yield ports.check_name(device, path, setup)
        yield ports.check_permission(device, path)
        require_unshared(path, device)
    else:
        usb.require_serial_driver(adapter)  # otherwise opening it says that it is missing


def _until_error(device: str, checks: Callable[[], Iterator[CheckResult]]) -> Iterator[CheckResult]:
    try:
        for check in checks():
            yield check
            if check.name.endswith("permission") and check.status == "failed":
                return
    except RipError as error:
        yield failure(device, error)
