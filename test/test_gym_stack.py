"""The Gymnasium environment as real processes, in real time."""

import sys

import gymnasium
import pytest

from live_stack import Command, mock_devices, wait_until
from rip_common.errors import RipError
from rip_common.signals import State
from rip_lab.recording import read_recording

pytestmark = pytest.mark.realtime

# With a hanging start, so that nothing has to be balanced on a busy computer.
CALLER = """
import os, sys, time, gymnasium
env = gymnasium.make(
    "rip_gym:RotaryPendulum-v0", backend="rig", assume_reference=True, record=sys.argv[1],
    imu_port=sys.argv[2], motor_port=sys.argv[3],
    contract={"observation": "pole,arm", "rate_hz": 50, "swings_up": True, "max_speed_rad_s": 2},
)
ending = None
while ending != "caller_late":
    env.reset()
    if not any(env.step([0.05])[2:4]):  # a stall of the computer may end an episode at any time
        time.sleep(0.5)
        ending = env.step([0.05])[4].get("ending")
assert "jax" not in sys.modules
if not os.fork():  # a worker that outlives it must not keep the rig
    print("worker", os.getpid(), file=sys.stderr, flush=True)
    time.sleep(60)
    os._exit(0)
while True:
    env.reset()
    print("driving", file=sys.stderr, flush=True)
    while not any(env.step([0.1])[2:4]):
        pass
"""


def test_a_caller_who_pauses_goes_on_and_one_who_is_killed_leaves_the_rig_off(tmp_path):
    program, run = [sys.executable, "-c", CALLER], tmp_path / "run"
    with (
        mock_devices(tmp_path) as live,
        Command(run, tmp_path / "imu", tmp_path / "motor", program=program) as caller,
    ):
        table = live.world.servo.table
        caller.wait_for_log("driving")
        wait_until(lambda: table["goal_velocity"], lambda: caller.log)
        assert "rip_gym.node" in caller.modules()
        caller.process.kill()
        wait_until(lambda: len(caller.children()) == 1, "the stack gone, and the worker left")
        assert (table["goal_velocity"], table["torque_enable"]) == (0, 0)
    recording = read_recording(run)
    assert (recording.ticks["state"] == State.SWINGING_UP).any()
    assert "caller_late" in [change.code for change in recording.states]
    assert not any(change.latched for change in recording.states)


def test_an_error_of_the_stack_is_raised_in_the_caller(tmp_path):
    ports = {"imu_port": tmp_path / "imu", "motor_port": tmp_path / "motor"}
    env = gymnasium.make("rip_gym:RotaryPendulum-v0", backend="rig", assume_reference=True, **ports)
    with env, pytest.raises(RipError, match=str(tmp_path)):
        env.reset()


def test_an_error_of_the_stack_names_arguments_and_no_flags(tmp_path):
    with mock_devices(tmp_path):
        swapped = {"imu_port": tmp_path / "motor", "motor_port": tmp_path / "imu"}
        options = {"backend": "rig", "assume_reference": True, **swapped}
        env = gymnasium.make("rip_gym:RotaryPendulum-v0", **options)
        with env, pytest.raises(RipError, match="exchange imu_port and motor_port"):
            env.reset()
