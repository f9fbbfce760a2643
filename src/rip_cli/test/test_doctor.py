"""`rip doctor` in lockstep: what it finds, and that it leaves everything as it was."""

import os
from types import SimpleNamespace

import pytest

from rip_cli.doctor import computer, ports
from rip_cli.doctor.checks import check_devices
from rip_cli.doctor.result import CheckResult, all_passed
from rip_cli.main import build_parser
from rip_common.rig import Rig
from rip_common.servo_model import W350, ServoModel
from rip_drivers import usb
from rip_sim.lockstep import SERVO_PORT, LockstepHost, on_lockstep_ports
from rip_sim.world import SQUARE_MOUNTINGS, EbimuSettings, ServoSettings, World, WorldSettings

SETUP = "`./rip setup`"
PING, READ = 1, 2
PROFILE_ACCELERATION = b"\x6c\x00"


def examine(imu=(), servo=(), fault=None, **changes):
    """The checks that are not ok."""
    world = World(
        WorldSettings(imu=EbimuSettings(**dict(imu)), servo=ServoSettings(**dict(servo)), **changes)
    )
    if fault:
        world.inject(fault, 60)
    receive, instructions = world.servo.receive, set()
    profile = world.servo.table["profile_acceleration"]

    def noting(data, baud):
        at = 7 if data.startswith(b"\xff\xff\xfd") else 4  # by the protocol
        if data[at + 1 : at + 3] != PROFILE_ACCELERATION:  # which the trial of a tick puts back
            instructions.add(data[at])
        receive(data, baud)

    world.servo.receive = noting
    rig = on_lockstep_ports(Rig(calibrated=True))
    checks = list(check_devices(LockstepHost(world), rig, SETUP))
    assert instructions <= {PING, READ}
    assert world.servo.table["profile_acceleration"] == profile
    assert all(command.endswith("cfg") for command in world.imu.console.commands)
    assert all(bool(check.fix) == (check.status != "ok") for check in checks)
    return {check.name: check for check in checks if check.status != "ok"}


@pytest.mark.parametrize("wired", [False, True])
def test_a_ready_rig_passes_everything(wired):
    assert examine({"wired": wired}) == {}


def test_factory_devices_are_sent_to_setup():
    found = examine({"factory": True, "wired": True}, {"factory": True})
    failed = {name for name, check in found.items() if check.status == "failed"}
    assert failed == {"servo", "servo round trip", "servo settings", "IMU settings", "IMU rate"}
    assert all(SETUP in check.fix for check in found.values())
    assert "57600" in found["servo"].found
    assert "100 Hz" in found["IMU rate"].found


FAILED = {
    "servo round trip": ({"servo": {"reply_latency_s": 0.016}}, "99-rip.rules"),
    "servo voltage": ({"servo": {"voltage_v": 9.7}}, "12 V"),
    "servo alerts": ({"fault": "servo-alert"}, "power off and on"),
    "servo settings": ({"servo": {"registers": {"drive_mode": 8}}}, SETUP),
    "servo loss": ({"fault": "bus-loss"}, "cable"),
    "servo": ({"servo": {"powered": False}}, "its supply"),
    "servo model": ({"servo_model": ServoModel.typical(W350)}, SETUP),
    "servo speed limit": ({"servo": {"registers": {"velocity_limit": 100}}}, SETUP),
    "IMU": ({"imu": {"switched_on": False}}, "Switch the sensor on"),
    "IMU loss": ({"fault": "imu-loss"}, "closer"),
    "IMU rate": ({"fault": "imu-frozen"}, "off and on"),
    "IMU battery": ({"fault": "low-battery"}, "Charge"),
    "IMU fusion": ({"imu": {"sensor": {"raa_t": 0}}}, SETUP),
    "calibration": ({"imu": {"mounting": SQUARE_MOUNTINGS[8]}}, SETUP),
}
ADVISED = {
    "servo temperature": ({"fault": "hot-servo"}, "cool"),
    "servo speed limit": ({"servo": {"registers": {"velocity_limit": 200}}}, SETUP),
    "servo settings": ({"servo": {"registers": {"status_return_level": 0}}}, "power"),
    "servo torque": ({"servo": {"registers": {"torque_enable": 1}}}, "power"),
    "servo protection": ({"servo": {"registers": {"shutdown": 0}}}, SETUP),
    "IMU bursts": ({"fault": "imu-bursts"}, "straight into"),
    "IMU settings": ({"imu": {"output": {"soc": 1, "sots": 0}}}, SETUP),
}


@pytest.mark.parametrize(
    ("name", "status"),
    [*((name, "failed") for name in FAILED), *((name, "advice") for name in ADVISED)],
)
def test_each_trouble_is_found_alone_with_its_fix(name, status):
    trouble, fix = (FAILED if status == "failed" else ADVISED)[name]
    found = examine(**trouble)
    assert list(found) == [name]
    assert found[name].status == status
    assert fix in found[name].fix
    assert all_passed(list(found.values())) == (status == "advice")


@pytest.mark.parametrize(
    ("trouble", "name", "words"),
    [
        ({"servo": {"registers": {"pwm_limit": 400}}}, "servo settings", "PWM Limit from 400"),
        ({"servo": {"registers": {"protocol_type": 1}}}, "servo", "speaks Protocol 1.0"),
        ({"imu": {"version": 5, "sensor": {"lpfg": 3}}}, "IMU fusion", "lpfg"),
    ],
)
def test_a_setting_is_blamed_and_not_the_hardware(trouble, name, words):
    found = examine(**trouble)
    assert list(found) == [name]
    assert (found[name].status, found[name].fix) == ("failed", f"Run {SETUP}.")
    assert words in found[name].found


def test_latency_timer_that_stays_high(tmp_path, monkeypatch):
    monkeypatch.setattr(usb, "USB_SERIAL_DEVICES", tmp_path)
    timer = tmp_path / SERVO_PORT / "latency_timer"
    timer.parent.mkdir()
    timer.write_text("16\n")
    check = examine()["servo USB latency"]
    assert check.status == "failed"
    assert f"echo 1 | sudo tee {timer}" in check.fix
    timer.write_text("1\n")
    assert ports.check_latency_timer("servo", SERVO_PORT).status == "ok"


def test_port_of_another_group(tmp_path, monkeypatch):
    port = tmp_path / "ttyUSB0"
    port.touch()
    port.chmod(0o660)
    group = SimpleNamespace(gr_name="uucp", gr_gid=port.stat().st_gid)
    monkeypatch.setattr(ports.grp, "getgrall", lambda: [group])
    monkeypatch.setattr(ports.os, "access", lambda *_: False)
    assert "usermod -aG uucp" in ports.check_permission("IMU", str(port)).fix
    port.chmod(0o600)
    assert ports.UDEV_RULES.is_file()
    assert str(ports.UDEV_RULES) in ports.check_permission("IMU", str(port)).fix


def test_an_invalid_ros_domain():
    check = computer.check_ros({**os.environ, "ROS_DOMAIN_ID": "300"})
    assert (check.status, "ROS_DOMAIN_ID" in check.fix) == ("failed", True)


def test_a_ros_without_fast_dds(tmp_path):
    index = tmp_path / "share/ament_index/resource_index/rmw_typesupport"
    index.mkdir(parents=True)
    (index / "rmw_cyclonedds_cpp").touch()
    check = computer.check_ros({"AMENT_PREFIX_PATH": str(tmp_path)})
    assert (check.status, "apt install" in check.fix) == ("failed", True)


def test_missing_ports_fail_and_missing_priority_is_advice(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(computer, "use_realtime_priority", lambda _: False)
    monkeypatch.setattr(computer, "check_ros", lambda _: CheckResult("ROS", "ok", ""))
    monkeypatch.setattr(usb, "USB_DEVICES", tmp_path)
    words = ["doctor", "--imu-port", str(tmp_path / "a"), "--motor-port", str(tmp_path / "b")]
    arguments = build_parser()[0].parse_args(words)
    assert arguments.run(arguments) == 1
    text = capsys.readouterr().out
    assert "advice  real-time priority" in text
    assert "rtprio 40" in text
    assert "no rig file is given" in text and "Pass --rig FILE" in text
    assert text.endswith("Failed: servo, IMU.\n")
