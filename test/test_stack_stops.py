"""Every stop lands, whatever has become of the terminal, and no request outlives a freeze."""

import contextlib
import os
import shlex
import shutil
import signal
import termios
import time

import pytest
from rip_msgs import msg
from std_srvs.srv import Trigger

from live_stack import RIP, Command, mock_devices, wait_until
from running_stack import LAYOUTS, start

pytestmark = pytest.mark.realtime


def loop_process(rig, layout):
    return rig.command.child("rip_policy.node" if layout else "rip_bringup.composed")


@contextlib.contextmanager
def suspended(process):
    process.suspend()
    yield
    process.resume()


@LAYOUTS
def test_the_keys_and_a_stop_that_comes_with_a_reset_during_a_stall(tmp_path, layout):
    with start(tmp_path, *layout, typed="") as rig:
        rig.balance()
        rig.command.type(" ")
        rig.wait_for(msg.State.FAULT, "Emergency stop")
        rig.assert_released()
        rig.command.type("r")
        rig.balance()
        with suspended(loop_process(rig, layout)):
            for key in "r ":
                rig.command.type(key)
                time.sleep(0.01)
        rig.assert_released()
        time.sleep(0.5)
        assert (rig.states[-1].code, rig.states[-1].latched) == ("stop_requested", True)
        rig.command.type("q")
        assert rig.command.finish() == 1
    assert termios.tcgetattr(rig.command.terminal)[3] & termios.ICANON


@LAYOUTS
def test_a_swing_up_that_was_asked_of_a_frozen_stack_expires(tmp_path, layout):
    with start(tmp_path, *layout, typed="") as rig:
        rig.wait_for(msg.State.WAITING)
        client = rig.node.create_client(Trigger, "swing_up")
        assert client.wait_for_service(20)
        assert not rig.call("start").success
        with suspended(loop_process(rig, layout)):
            answer = client.call_async(Trigger.Request())
            rig.command.type("U")
            time.sleep(1.3)
        wait_until(answer.done, "an answer")
        assert not answer.result().success
        rig.command.wait_for_log("expired")
        assert not rig.world.servo.torque_was_on


@LAYOUTS
def test_a_space_that_is_typed_before_anything_runs_is_honoured(tmp_path, layout):
    (tmp_path / "rig.yaml").write_text("calibrated: true")
    with start(tmp_path, *layout, "--rig", tmp_path / "rig.yaml", "--swing-up", typed=" ") as rig:
        rig.wait_for(msg.State.FAULT, "Emergency stop")
        time.sleep(0.3)
        assert not rig.world.servo.torque_was_on


@LAYOUTS
def test_a_full_pipe_holds_up_neither_a_key_nor_a_signal(tmp_path, layout):
    _, pipe = os.pipe()
    os.set_blocking(pipe, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(pipe, b"x")
    os.set_blocking(pipe, True)
    with start(tmp_path, *layout, typed="", stderr=pipe) as rig:
        rig.balance()
        rig.command.type(" ")
        rig.assert_released()
        rig.wait_for(msg.State.FAULT)
        rig.call("reset")
        rig.balance()
        rig.command.process.send_signal(signal.SIGINT)
        rig.assert_released()
        rig.command.finish()


@contextlib.contextmanager
def shell(folder, after):
    """An interactive shell in which `rip run --swing-up` has been typed, and then `after`."""
    with mock_devices(folder) as live:
        words = ["run", *live.ports, "--assume-reference", "--swing-up", "--no-view"]
        line = shlex.join([*RIP, *words, "--namespace", f"test{os.getpid()}"])
        keyboard, terminal = os.openpty()
        os.set_blocking(keyboard, False)
        bash = ["setsid", "--ctty", "bash", "--norc", "-i"]
        files = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        screen = bytearray()

        def shows(words):
            with contextlib.suppress(BlockingIOError):
                screen.extend(os.read(keyboard, 65536))
            return words.encode() in screen

        with Command(program=bash, env={**os.environ, "TERM": "xterm"}, **files) as command:
            command.keyboard = keyboard
            command.type(f"{line} {after}\n")
            try:
                yield command, live.world, shows
            finally:
                print(screen.decode(errors="replace"))  # pytest shows it if the test fails


def test_a_background_job_says_that_keys_are_off_and_has_them_after_fg(tmp_path):
    with shell(tmp_path, "&") as (command, world, shows):
        wait_until(lambda: shows("Keys are off") and world.plant.torque_on, "a warning")
        command.type("fg\n")
        wait_until(lambda: shows("Keys: space"), "the keys")
        command.type(" ")
        wait_until(lambda: shows("Emergency stop") and not world.plant.torque_on, "a stop")


@pytest.mark.skipif(not shutil.which("less"), reason="needs less")
def test_under_a_pager_it_says_that_keys_are_off_and_what_to_use(tmp_path):
    with shell(tmp_path, "2>&1 | less") as (command, world, shows):
        wait_until(lambda: shows("Stop with Ctrl-C") and world.plant.torque_on, "a warning")
        command.type("\x03")
        wait_until(lambda: not world.plant.torque_on, "a stop")
