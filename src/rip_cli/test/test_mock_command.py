import os
import subprocess
import sys
import termios

import pytest
import serial

from rip_cli.commands.mock import _world_settings
from rip_cli.main import build_parser
from rip_sim.world import World

MOCK = [sys.executable, "-m", "rip_cli", "mock"]


@pytest.mark.realtime
def test_keys_lift_the_pole_and_quit(tmp_path):
    keyboard, terminal = os.openpty()
    before = termios.tcgetattr(terminal)
    command = ["setsid", "--ctty", *MOCK, "--wired", "--dir", tmp_path]
    with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE, text=True) as mock:
        try:
            assert mock.stdout.readline().split()[-1] == str(tmp_path / "imu")
            with serial.Serial(str(tmp_path / "imu"), 115200, timeout=30) as imu:
                imu.readline()
                rolls = (abs(float(line[1:].split(b",")[0])) for line in imu)
                assert next(rolls) > 179
                os.write(keyboard, b"l")
                assert any(next(rolls) < 1 for _ in range(3000))
            os.write(keyboard, b"q")
            assert mock.wait(30) == 0
        finally:
            mock.kill()
    assert termios.tcgetattr(terminal) == before
    assert not list(tmp_path.iterdir())


def test_misspelt_fault(tmp_path):
    command = [*MOCK, "--dir", tmp_path, "--fault", "brownout@1"]
    result = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert result.returncode == 2
    assert "Did you mean 'brown-out'?" in result.stderr


def test_it_can_be_a_mirrored_w350_on_a_tilted_base():
    words = ["mock", "--servo", "XM430-W350", "--base-tilt", "2", "--hand", "mirrored"]
    world = World(_world_settings(build_parser()[0].parse_args(words)))
    assert world.plant.mechanics.handedness == "mirrored"
    assert world.servo.table["model_number"] == 1020
    assert world.plant.mechanics.base_tilt_rad == pytest.approx(0.0349, abs=1e-4)
