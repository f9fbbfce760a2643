"""`rip demo` and `rip run` as a person uses them, in real time."""

import fcntl
import os
import termios
from functools import partial

import pytest
from rip_msgs import msg

from live_stack import Command, wait_until
from policy_samples import RSL_RL
from running_stack import start


@pytest.mark.parametrize("flags", [[], ["--split", "--policy", RSL_RL]], ids=["default", "split"])
def test_the_demo_swings_up_and_balances(flags):
    with Command("demo", "--seconds", 4, "--json", *flags) as demo:
        assert demo.finish() == 0, demo.log
    assert demo.summary["state"] == "balancing"
    assert demo.summary["ticks"] > 1000
    assert "tilt" in demo.log


def test_the_demo_fails_if_the_pole_falls():
    with Command("demo", "--lift", "--seconds", 2, "--fault", "pole-knocked@0.2", "--json") as demo:
        assert demo.finish() == 1
    assert demo.summary["falls"] == 1


def test_the_keys_stop_reset_and_quit(tmp_path):
    keyboard, terminal = os.openpty()
    own_it = partial(fcntl.ioctl, 0, termios.TIOCSCTTY, 0)
    with start(tmp_path, stdin=terminal, start_new_session=True, preexec_fn=own_it) as rig:
        rig.balance()
        wait_until(lambda: "tilt" in rig.command.log, "the status line")
        os.write(keyboard, b" ")
        rig.wait_for(msg.State.FAULT, "Emergency stop")
        rig.assert_released()
        os.write(keyboard, b"r")
        rig.balance()
        os.write(keyboard, b"q")
        assert rig.command.finish() == 0
    assert termios.tcgetattr(terminal)[3] & termios.ICANON


def test_an_unwritable_ros_log_folder_does_no_harm():
    with Command(
        "demo", "--seconds", 2, env={**os.environ, "ROS_LOG_DIR": "/dev/null/log"}
    ) as demo:
        assert demo.finish() == 0, demo.log
