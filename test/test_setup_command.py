"""`rip setup` and `rip doctor` as processes, on pseudo-terminals."""

import json
import os
import signal
import subprocess
import time

import numpy as np
import pytest

from live_stack import RIP, mock_devices
from rip_common.rig_file import load_rig
from rip_sim.world import SQUARE_MOUNTINGS, EbimuSettings, ServoSettings

MOUNTING = SQUARE_MOUNTINGS[17].skewed(3)
pytestmark = pytest.mark.realtime
CAPTURED = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture
def world(request, tmp_path):
    is_factory = getattr(request, "param", "factory") == "factory"
    imu = EbimuSettings(factory=is_factory, mounting=MOUNTING)
    with mock_devices(tmp_path, imu=imu, servo=ServoSettings(factory=is_factory)) as live:
        yield live.world


@pytest.fixture
def setup(tmp_path):
    ports = ["--imu-port", tmp_path / "imu", "--motor-port", tmp_path / "motor"]
    return [*RIP, "setup", *ports, "--rig", tmp_path / "rig.yaml"]


def answering(answer, command):
    keyboard, terminal = os.openpty()
    os.write(keyboard, answer)
    try:
        return subprocess.run(command, stdin=terminal, timeout=120, **CAPTURED)
    finally:
        os.close(keyboard)
        os.close(terminal)


def test_from_the_factory_to_a_clean_bill_of_health(world, setup, tmp_path):
    path = tmp_path / "rig.yaml"
    unasked = subprocess.run(setup, stdin=subprocess.DEVNULL, **CAPTURED)
    assert (unasked.returncode, "--yes" in unasked.stderr) == (2, True)
    declined = answering(b"\n", setup)
    assert declined.returncode == 2
    assert "Baud Rate from 57600 to 3000000" in declined.stderr.partition("[y/N]")[0]
    assert not (world.servo.eeprom_writes or world.imu.console.writes or world.servo.torque_was_on)
    assert not path.exists()

    done = answering(b"y\n", [*setup, "--json"])
    assert done.returncode == 0, done.stderr
    rig = load_rig(path)
    assert json.loads(done.stdout)["measured"] == rig.measured.model_dump()
    assert (rig.imu.port, rig.motor.port) == (str(tmp_path / "imu"), str(tmp_path / "motor"))
    assert np.allclose(rig.imu.hinge_axis, MOUNTING.hinge_axis, atol=0.02)
    assert np.allclose(rig.imu.up_axis, MOUNTING.up_axis, atol=0.02)
    assert not world.plant.torque_on

    doctor = subprocess.run([*RIP, "doctor", "--rig", path, "--json"], **CAPTURED)
    report = json.loads(doctor.stdout)
    assert doctor.returncode == (0 if report["ok"] else 1)
    statuses = {check["name"]: check["status"] for check in report["checks"]}
    untimed = ("ROS", "rig", "servo", "servo settings", "IMU settings", "IMU fusion", "calibration")
    assert {statuses[name] for name in untimed} == {"ok"}


@pytest.mark.parametrize("world", ["ready"], indirect=True)
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGTSTP, b" "], ids=str)
def test_a_signal_or_the_stop_key_while_the_arm_moves(world, setup, tmp_path, how):
    keyboard, terminal = os.openpty()
    command = ["setsid", "--ctty", *setup, "--yes"]
    with subprocess.Popen(command, stdin=terminal, **CAPTURED) as process:
        while not world.plant.torque_on and process.poll() is None:
            time.sleep(0.01)
        os.write(keyboard, how) if isinstance(how, bytes) else process.send_signal(how)
        assert "Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode == 130
    assert not world.plant.torque_on
    assert not (tmp_path / "rig.yaml").exists()


def test_space_typed_before_the_devices_are_found_changes_and_moves_nothing(world, setup):
    keyboard, terminal = os.openpty()
    os.write(keyboard, b" ")
    command = ["setsid", "--ctty", *setup, "--yes"]
    assert subprocess.run(command, stdin=terminal, timeout=60, **CAPTURED).returncode == 130
    assert not (world.servo.eeprom_writes or world.imu.console.writes or world.servo.torque_was_on)
