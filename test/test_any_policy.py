"""Other people's policies and controllers, through the real drivers."""

import numpy as np
import pytest

from lockstep_rig import lockstep_rig
from policy_samples import linear, save_bare
from rip_common.errors import RipError
from rip_common.faults import Code
from rip_common.rig import Rig
from rip_common.signals import State
from rip_policy.model import load_policy

LAW = "26.3 * s.pole_rad + 3.65 * s.pole_rate_rad_s + 0.85 * s.arm_rad + 2.0 * s.arm_rate_rad_s"
PUMP = f"""
import math
from rip_common.rig import Rig
from rip_common.signals import ArmSample, PoleSample
from rip_control.motions.swing_up import SwingUp
CONTRACT = dict(swings_up=True)
law, pump = SwingUp(Rig(), "reference"), None
def reset():
    global pump, start_s, centre_rad
    pump = None
    centre_rad = 0.0
def control(s):
    global pump, start_s, centre_rad
    if abs(s.pole_rad) > 0.8 and not pump:
        pump, start_s = law.within((-99, 99)), s.time_s
    if pump:
        pole = PoleSample(s.pole_rad, s.pole_rate_rad_s, 0, 0)
        if (speed := pump(s.time_s - start_s, pole, ArmSample(s.arm_rad, 0))) is not None:
            return speed
        pump, centre_rad = None, s.arm_rad
    return {LAW} - 0.85 * centre_rad
"""


@pytest.fixture
def controller(tmp_path):
    def write(text, name="mine.py"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def assert_recovers_from_a_tap(rig):
    rig.lift_and_balance()
    rig.world.push(0.5)
    ticks = rig.run(2)
    rig.assert_balancing()
    return ticks


@pytest.mark.parametrize("rate_hz", [500, 120, 50])
def test_named_terms_in_any_order_at_any_rate_with_ticks_at_the_sensors(tmp_path, rate_hz):
    terms = {"arm_rate/10": 20.0, "sin_pole": -26.3, "arm": 0.85, "pole_rate/-4": -14.6}
    weights = dict(enumerate(gain / 7.75 for gain in terms.values()))
    policy = save_bare(linear(weights, width=4), tmp_path / "four.onnx")
    contract = [f"observation={','.join(terms)}", "pole_zero=hanging", f"rate_hz={rate_hz}"]
    with lockstep_rig(policy, contract=contract, arm_rad=2.0) as rig:
        ticks = assert_recovers_from_a_tap(rig)
    assert 980 < len(ticks) <= 1002  # the radio loses a few
    assert ticks["steps"].sum() == pytest.approx(2 * rate_hz, abs=2)


@pytest.mark.parametrize("split", [False, True])
def test_the_smallest_controller_balances(controller, split):
    with lockstep_rig(controller(f"def control(s):\n    return {LAW}"), split=split) as rig:
        assert_recovers_from_a_tap(rig)


@pytest.mark.parametrize("rate_hz", [500, 50])
def test_an_acceleration_that_was_designed_with_no_servo_lag_balances(controller, rate_hz):
    law = "290 * s.pole_rad + 29 * s.pole_rate_rad_s + 3 * s.arm_rad + 4 * s.arm_rate_rad_s"
    text = f"CONTRACT = dict(action='acceleration', rate_hz={rate_hz})\ncontrol = lambda s: {law}"
    with lockstep_rig(controller(text)) as rig:
        assert_recovers_from_a_tap(rig)


def test_a_policy_that_swings_up_acts_at_any_angle_and_only_when_asked(controller):
    with lockstep_rig(controller(PUMP)) as rig:
        rig.run(0.5)
        assert not rig.world.servo.torque_was_on
        rig.requests.swing_up()
        rig.reach(State.BALANCING, 3)
        rig.run(1)
        rig.world.push(8)
        rig.reach(State.SWINGING_UP, 1)
        rig.reach(State.BALANCING, 6)
        assert State.WAITING not in rig.states
        assert rig.controller.falls >= 1


def test_a_policy_that_swings_up_is_held_to_the_runaway_limit(controller):
    with lockstep_rig(controller("CONTRACT = {'swings_up': True}\ncontrol = lambda s: 9")) as rig:
        rig.requests.swing_up()
        rig.reach(State.FAULT, 2.2)
        assert rig.controller.last_stop.code is Code.RUNAWAY


def test_the_rigs_cap_holds_for_any_policy_and_for_swing_up(controller):
    capped = Rig(safety={"max_speed_rad_s": 2})
    with lockstep_rig(controller("control = lambda s: 1e6"), capped, pole="lifted") as rig:
        ticks = [rig.run(1.5)]
        rig.requests.swing_up()
        ticks.append(rig.run(1))
    assert [np.abs(each["command_rad_s"]).max() for each in ticks] == [2, 2]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("return 1 / 0", "line 3: ZeroDivisionError"),
        ("return s.pole", "line 3: there is no reading 'pole'"),
        ("raise SystemExit", "line 3: SystemExit"),
        ("return None", "line 3 or 4: control(s) returned None"),
        ("return float('nan')", "line 3 or 4: control(s) returned nan"),
        ("return '1.0'", "returned '1.0'"),
        ("return [1.0, 2.0]", "not one finite number"),
        ("return sum(1 for _ in iter(int, 1))", "line 3: it had not returned"),
        ("__import__('time').sleep(60)", "line 3: it had not returned"),
    ],
)
def test_a_controller_that_fails_stops_the_arm_and_names_the_line(controller, line, words):
    text = f"def control(s):\n    if s.time_s > 0.2:\n        {line}\n    return {LAW}"
    with lockstep_rig(controller(text), pole="lifted") as rig:
        rig.reach(State.FAULT, 1)
        assert rig.is_stopped()
        assert rig.controller.cause.startswith("mine.py, ")
        assert words in rig.controller.cause
        assert (rig.controller.status["code"], rig.controller.latched) == ("policy_error", True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("def control(s)\n    return 0", "line 1: expected ':'"),
        ("import nowhere", "line 1: ModuleNotFoundError"),
        ("x = 1", r"no function control\(s\)"),
        ("def control():\n    return 0", "line 2: TypeError"),
        ("def control(s):\n    s.pole_rad", "line 2: control.* returned None"),
        ("control = abs\nCONTRACT = {'rate': 50}", "Did you mean 'rate_hz'"),
        ("control = abs\nCONTRACT = {'action': 'position'}", "'position'.*velocity"),
        ("control = abs\nCONTRACT = {'observation': 'pole'}", "takes no observation"),
        ("control = abs\nPARAMETERS = {'kp': 'high'}", "PARAMETERS"),
        ("control = abs\nPARAMETERS = {'seconds': 3}", "'seconds' in PARAMETERS .* Rename it"),
    ],
)
def test_a_mistake_in_a_controller_is_found_when_it_is_loaded(controller, text, words):
    with pytest.raises(RipError, match=words):
        load_policy(controller(text))


def test_loading_leaves_no_trace_in_a_controller_and_prints_stay_off_stdout(controller, capsys):
    controller("GAIN = 3", "gains_of_mine.py")
    policy = load_policy(
        controller(
            "import numpy\nfrom gains_of_mine import GAIN\ntimes = []\n"
            "def control(s):\n    times.append(s.time_s)\n    print('{}')\n"
            "    return numpy.array([GAIN * len(times) + s.time_s])"
        )
    )
    first = policy.infer()
    policy.skip(4)
    assert (first * 7.75, policy.infer() * 7.75) == pytest.approx((3, 6.01))
    assert capsys.readouterr().out == ""
