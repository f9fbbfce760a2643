"""Changing a running policy: its parameters, or the policy itself."""

import math
import sys
from pathlib import Path

import numpy as np
import pytest
from rcl_interfaces.srv import ListParameters, SetParameters
from rclpy.parameter import Parameter
from rip_msgs.srv import SwitchPolicy

from live_stack import wait_until
from lockstep_rig import lockstep_rig
from rip_bringup.assets import SHIPPED_POLICY
from rip_common.errors import RipError
from rip_common.rig import Rig
from rip_common.signals import State
from rip_lab.recording import read_recording
from rip_policy.python_policy import NODE_PARAMETERS
from rip_policy.ready import PolicyRequest, ReadyPolicy
from rip_policy.switching.handover import hand_over
from rip_policy.switching.paths import PolicyFolders, require_controller
from rip_policy.switching.rehearsal import require_balancing, require_quick
from rip_policy.switching.switcher import CANCELLED
from running_stack import start

LQR = """PARAMETERS = {"kp": 26.3, "taps": 3}
def control(s):
    rest = 3.65 * s.pole_rate_rad_s + 0.85 * s.arm_rad + 2.0 * s.arm_rate_rad_s
    return PARAMETERS["kp"] * s.pole_rad + rest
"""


@pytest.fixture
def write(tmp_path):
    def write(text, name="lqr.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def request_for(path, *overrides):
    return PolicyRequest(path, list(overrides), Rig(), "reference")


def ready(path, *overrides):
    return ReadyPolicy.load(request_for(path, *overrides))


def test_the_pole_stays_up_through_switches_in_mid_recovery(write):
    with lockstep_rig(pole="lifted") as rig:
        rig.run(1.5)
        rig.controller.move_arm_to(0.5)
        for path, *overrides in [(write(LQR), "rate_hz=100"), (SHIPPED_POLICY,), (write(LQR),)]:
            rig.world.push()
            before = rig.run(0.06)
            hand_over(rig.loop, new := ready(path, *overrides))
            after = rig.run(0.7)
            assert after["observation"].shape[1] == new.contract.width
            assert after["index"][0] == before["index"][-1] + 1
            assert abs(before["arm_rate_rad_s"][-1]) > 0.5
            assert after["arm_rate_rad_s"][0] == pytest.approx(before["arm_rate_rad_s"][-1], 0.3)
            assert np.all(after["state"] == State.BALANCING)
        assert rig.controller.arm_target_rad == pytest.approx(0.5)
        rig.assert_balancing()


def test_a_policy_is_handed_the_history_that_it_would_have_had():
    observations = []
    for switches in (False, True):
        with lockstep_rig(pole="lifted") as rig:
            rig.run(1.0)
            rig.world.push()
            rig.run(0.1)
            if switches:
                hand_over(rig.loop, ready(SHIPPED_POLICY))
            observations.append(rig.run(0.004)["observation"][0])
    assert observations[1] == pytest.approx(observations[0], abs=0.005)


def test_a_switch_starts_no_motion_and_a_refused_one_changes_nothing(write):
    swinger = write("CONTRACT = {'swings_up': True}\ncontrol = lambda s: 3.0", "swinger.py")
    with lockstep_rig() as rig:
        rig.run(0.1)
        hand_over(rig.loop, new := ready(swinger))
        for overrides, words in [("rate_hz=1000", "too slow"), ("action=torque", "current mode")]:
            with pytest.raises(RipError, match=words):
                hand_over(rig.loop, ready(write(LQR), overrides))
        rig.run(0.4)
        assert (rig.controller.actor, rig.states, rig.is_stopped()) == (new.actor, [], True)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("return -26 * s.pole_rad", "The pole fell"),
        ("return 1 / (s.time_s < 0.1)", "line 2: ZeroDivisionError"),
        ("import time; time.sleep(0.003); return 0.0", "ms a step"),
    ],
)
def test_a_rehearsal_refuses(write, body, words):
    request = request_for(write(f"def control(s):\n    {body}\n"))
    policy = ReadyPolicy.load(request).policy
    with pytest.raises(RipError, match=words):
        require_quick(policy)
        require_balancing(policy, request)


def test_a_bare_except_does_not_hide_an_endless_loop(write):
    loop = "while s.time_s > 1:\n        try:\n            time.sleep(9)\n        except: pass"
    policy = ready(write(f"import time\ndef control(s):\n    {loop}\n    return 0.0")).policy
    policy.skip(1000)
    assert math.isnan(policy.infer())
    assert "line 5: it had not returned" in policy.problem


def test_a_count_stays_whole_and_modules_beside_a_controller_are_read_afresh(write, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    for folder, gain in [("a", 1), ("b", 20), ("a", 300)]:
        write(f"GAIN = {gain}", f"{folder}/own_gains.py")
        text = "from own_gains import GAIN\nPARAMETERS = {'taps': 3}\n"
        text += "control = lambda s: GAIN * len(range(PARAMETERS['taps']))"
        policy = ready(write(text, f"{folder}/lqr.py")).policy
        policy.set_parameter("taps", 5.0)
        assert policy.infer() * policy.contract.action_scale == pytest.approx(5 * gain)


def test_on_a_network_only_two_folders_are_open(write, tmp_path, monkeypatch):
    first, mine, outside = (write(LQR, name) for name in ("a/first.py", "b/mine.py", "c/other.py"))
    script = write("print('no controller')", "b/script.py")
    (tmp_path / "b" / "link.py").symlink_to(outside)
    monkeypatch.chdir(mine.parent)
    folders = PolicyFolders(first, is_on_network=True)
    assert [folders.find(name) for name in folders.policies()] == [mine, first]
    for name in (str(outside), "../c/other.py", "../c/missing.py"):
        with pytest.raises(RipError, match=f"--network.* {mine.parent} or {first.parent}"):
            folders.find(name)
    assert folders.find("link.py").resolve() != outside
    with pytest.raises(RipError, match="no function control"):
        require_controller(script)
    assert PolicyFolders(first, is_on_network=False).find(str(outside)) == outside


@pytest.mark.realtime
def test_parameters_and_switches_of_a_running_stack_are_recorded(write, tmp_path):
    with start(tmp_path, "--policy", write(LQR), "--record", tmp_path / "run") as stack:

        def ask(kind, name, **fields):
            client = stack.node.create_client(kind, name)
            assert client.wait_for_service(30)
            return client.call_async(kind.Request(**fields))

        def answer(future):
            wait_until(future.done, lambda: stack.command.log, 90)
            return future.result()

        def set_kp(value):
            parameters = [Parameter("kp", value=value).to_parameter_msg()]
            return answer(ask(SetParameters, "policy/set_parameters", parameters=parameters))

        def switch(path):
            return ask(SwitchPolicy, "switch_policy", policy=str(path))

        stack.balance()
        tried = [set_kp(value).results[0].successful for value in (28, math.nan, "9", True, None)]
        assert tried == [True, False, False, False, False]
        assert "still lqr.py" in answer(switch("missing.onnx")).message
        assert answer(switch(SHIPPED_POLICY)).success, stack.command.log
        names = answer(ask(ListParameters, "policy/list_parameters")).result.names
        assert "kp" not in names
        assert set(names) <= NODE_PARAMETERS

        pending = switch(write(f"import time\ntime.sleep(99)\n{LQR}", "hangs.py"))
        wait_until(lambda: "rip_policy.switching.rehearsal" in stack.command.modules(), "a check")
        assert stack.call("stop").success
        assert CANCELLED in answer(pending).message
        stack.command.process.terminate()
        stack.command.finish()

    recording = read_recording(tmp_path / "run")
    assert not recording.damage
    assert np.all(np.diff(recording.ticks["index"]) == 1)
    before, after = recording.by_policy()
    assert [Path(part.info.policy_path).name for part in (before, after)] == [
        "lqr.py",
        "balance.onnx",
    ]
    assert [set(part.ticks["observation_width"]) for part in (before, after)] == [{4}, {28}]
    assert (before.info.policy_source, len(before.parameters)) == (LQR, 2)
    ticks = before.ticks[(before.ticks["state"] == State.BALANCING) & (before.ticks["steps"] > 0)]
    gains = np.tile([26.3, 3.65, 0.85, 2.0], (len(ticks), 1))
    gains[ticks["time_s"] > before.parameters[1].time_s, 0] = 28
    expected = (gains * ticks["observation"]).sum(axis=1) / 7.75
    assert ticks["action"] == pytest.approx(expected, abs=1e-5)
