"""A torque policy, through the real drivers: it balances, and every stop holds."""

import math

import numpy as np
import pytest
from rip_msgs.msg import ArmCommand

from lockstep_rig import is_stopped, lockstep_rig
from policy_samples import linear, save_bare
from rip_bringup.assets import SHIPPED_POLICY
from rip_common.errors import RipError
from rip_common.faults import Code
from rip_common.rig import Rig, SafetyConfig
from rip_common.signals import State
from rip_control.link import require_mode
from rip_drivers.servo.server import ServoServer
from rip_policy.ready import PolicyRequest, ReadyPolicy
from rip_policy.switching.handover import hand_over
from rip_sim.world import IDEAL_LINK, EbimuSettings, ServoSettings, World

GAINS = {"pole": 2.145, "pole_rate": 0.28, "arm": 0.175, "arm_rate": 0.116}  # an LQR's, in N·m
LQR = "2.145 * s.pole_rad + 0.28 * s.pole_rate_rad_s + 0.175 * s.arm_rad + 0.116 * s.arm_rate_rad_s"


@pytest.fixture(params=[False, True], ids=["composed", "split"])
def split(request):
    return request.param


@pytest.fixture
def controller(tmp_path):
    def write(law=LQR, **contract):
        contract["action"] = "torque"
        (tmp_path / "mine.py").write_text(f"CONTRACT = {contract}\ncontrol = lambda s: {law}")
        return tmp_path / "mine.py"

    return write


@pytest.fixture
def pushing(controller, split):
    """The arm is flat out under a constant torque."""
    with lockstep_rig(controller("0.5", swings_up=True), split=split) as rig:
        rig.requests.swing_up()
        rig.run(0.15)
        assert rig.world.plant.arm_rate_rad_s > 7
        assert not is_stopped(rig.world)
        yield rig


@pytest.mark.parametrize("rate_hz", [500, 60])
@pytest.mark.parametrize("kind", ["python", "onnx"])
def test_an_lqr_balances_after_a_swing_up(controller, tmp_path, kind, rate_hz, split):
    policy, contract = controller(rate_hz=rate_hz), []
    if kind == "onnx":
        weights = {index: gain / 2 for index, gain in enumerate(GAINS.values())}
        policy = save_bare(linear(weights, width=4), tmp_path / "lqr.onnx")
        contract = [f"observation={','.join(GAINS)}", f"rate_hz={rate_hz}"]
        contract += ["action=torque", "max_torque_nm=2"]
    with lockstep_rig(policy, contract=contract, split=split) as rig:
        rig.requests.swing_up()
        rig.reach(State.BALANCING, 4)
        rig.run(0.7)
        rig.world.push(0.5)
        ticks = rig.run(1)
        rig.assert_balancing()
        assert rig.states == [State.SWINGING_UP, State.BALANCING]
    assert np.array_equal(ticks["command_rad_s"], ticks["arm_rate_rad_s"])
    assert not ticks["goal_velocity"].any()
    assert not rig.world.plant.torque_on


def test_the_mode_is_changed_once_and_goes_back_on_the_next_ordinary_run(controller, split):
    world = World()
    with lockstep_rig(controller(), world=world, split=split) as rig:
        rig.run(0.3)
        require_mode(rig.controller.actor, rig.loop.servo)
        assert (rig.states, world.servo.torque_was_on) == ([], False)
    assert world.servo.eeprom_writes == [("operating_mode", 0)]
    with lockstep_rig(world=world, split=split) as ordinary:
        assert world.servo.table["operating_mode"] == 1
        with pytest.raises(RipError, match="began in velocity mode"):
            require_mode(rig.controller.actor, ordinary.loop.servo)


def test_the_cables_home_outlasts_a_change_of_mode(controller):
    world, wired = World(), Rig(safety={"max_turns": 2})
    with lockstep_rig(rig=wired, world=world) as rig:
        rig.controller.probe(lambda *_: 7.0)
        rig.run(1.2)
    with lockstep_rig(controller(), wired, world) as rig:
        rig.run(0.01)
        assert rig.servo.turns == pytest.approx(world.plant.arm_rad / math.tau, abs=0.01)
        assert rig.servo.turns > 1


def test_the_pole_stays_up_through_a_switch_to_a_speed_policy_and_back(controller, split):
    with lockstep_rig(controller(), pole="lifted", split=split) as rig:
        rig.run(1)
        for path in (SHIPPED_POLICY, controller()):
            rig.world.push()
            rig.run(0.06)
            hand_over(rig.loop, ReadyPolicy.load(PolicyRequest(path, [], Rig(), "reference")))
            rig.run(0.8)
            rig.assert_balancing()
        assert rig.world.servo.eeprom_writes == [("operating_mode", 0)]


def test_a_stiffly_tuned_velocity_loop_does_not_ring_in_current_mode(controller):
    stiff = Rig(motor={"velocity_p_gain": 400, "velocity_i_gain": 7680})
    with lockstep_rig(controller(), stiff) as rig:
        rig.controller.probe(lambda *_: 3.0)
        rig.run(0.3)
        assert np.diff(rig.run(0.3)["arm_rad"][::5]) / 0.01 == pytest.approx(3, abs=0.4)


@pytest.mark.parametrize(
    ("contract_rad_s", "rig_rad_s", "voltage_v"), [(2, None, 12), (7, 2, 12), (2, None, 14.8)]
)
def test_the_speed_is_bounded_and_a_runaway_stopped(
    controller, contract_rad_s, rig_rad_s, voltage_v, split
):
    policy = controller("3", max_speed_rad_s=contract_rad_s)
    devices = {"imu": EbimuSettings(fixed_to="arm"), "servo": ServoSettings(voltage_v=voltage_v)}
    capped = Rig(safety={"max_speed_rad_s": rig_rad_s})
    with lockstep_rig(policy, capped, split=split, **devices) as rig:
        rig.requests.start()
        rig.reach(State.BALANCING, 1)
        plant, path = rig.world.plant, []
        rig.run(2.2, lambda: path.append((plant.time_s, plant.arm_rad)) or rig.controller.fault)
        assert rig.controller.last_stop.code is Code.RUNAWAY
        assert rig.is_stopped()
    angles_rad = np.interp(np.arange(path[0][0], path[-1][0], 0.04), *np.transpose(path))
    assert 1.8 < np.abs(np.diff(angles_rad)).max() / 0.04 < 2.1


def test_a_servo_that_does_not_keep_the_bound_is_stopped(controller):
    with lockstep_rig(controller("1", max_speed_rad_s=2, swings_up=True)) as rig:
        rig.world.plant.supply_fraction = 3
        rig.requests.swing_up()
        rig.reach(State.FAULT, 0.17)
        assert "outran" in rig.controller.cause


def test_a_stop_brakes_and_then_lets_go(pushing):
    pushing.requests.stop()
    pushing.run(0.04)
    assert abs(pushing.world.plant.arm_rate_rad_s) < 1
    pushing.run(0.07)
    assert not pushing.world.plant.torque_on


@pytest.mark.parametrize(
    ("fault", "code", "within_s"),
    [
        ("imu-silent", Code.SENSOR_SILENT, 0.165),
        ("imu-frozen", Code.SENSOR_FROZEN, 0.165),
        ("imu-unplugged", Code.SENSOR_UNPLUGGED, 0.01),
        ("servo-silent", Code.SERVO_SILENT, 0.058),
        ("bus-cut", Code.SERVO_SILENT, 0.058),
        ("servo-unplugged", Code.SERVO_UNPLUGGED, 0.058),
        ("servo-reboot", Code.SERVO_SILENT, 0.058),
        ("brown-out", Code.SERVO_SILENT, 0.058),
        ("supply-sag", Code.SERVO_SUPPLY, 0.01),
        ("servo-alert", Code.SERVO_ALERT, 0.01),
        ("arm-blocked", Code.ARM_BLOCKED, 0.3),
    ],
)
def test_a_fault_stops_the_arm_and_the_torque_comes_back_only_when_asked(
    pushing, fault, code, within_s
):
    plant = pushing.world.plant
    pushing.world.inject(fault, 0.3)
    pushing.run(within_s)
    assert (pushing.controller.state, pushing.controller.last_stop.code) == (State.FAULT, code)
    assert pushing.is_stopped()
    pushing.run(0.3)
    pushing.requests.reset()
    pushing.reach(State.WAITING, 2)
    assert not plant.torque_on
    pushing.requests.swing_up()
    pushing.run(0.15)
    assert plant.arm_rate_rad_s > 7


def test_a_frozen_computer_leaves_the_watchdog_to_end_the_torque(pushing):
    if pushing.drivers:
        pushing.drivers.host.frozen.update(pushing.drivers.processes.values())
    pushing.stall(0.055)
    assert pushing.world.plant.current_loop.torque_nm == pytest.approx(0, abs=0.01)


def test_a_torque_goes_stale(pushing):
    world, servo = pushing.world, pushing.servo
    for _ in range(28):
        world.advance_to(world.time_s + 0.002)
        servo.supervise(world.time_s)
        servo.collect(world.time_s)
    assert (servo.fault.code, world.servo.table["goal_pwm"]) == (Code.STALE_COMMANDS, 0)


def test_the_travel_limit_holds(controller, split):
    limited = Rig(safety={"max_turns": 0.5})
    with lockstep_rig(controller("-1", swings_up=True), limited, split=split) as rig:
        rig.requests.swing_up()
        rig.run(2)
        assert rig.controller.last_stop.code is Code.TRAVEL_LIMIT
        assert -0.5 < rig.world.plant.arm_rad / math.tau < -0.46


def test_a_detached_imu_stops_the_arm_within_30_degrees(controller, split):
    with lockstep_rig(controller("3"), imu=EbimuSettings(fixed_to="table"), split=split) as rig:
        rig.requests.start()
        rig.reach(State.FAULT, 1)
        rig.run(0.2)
        assert rig.controller.last_stop.code is Code.SENSOR_DETACHED
        assert abs(rig.world.plant.arm_rad) < math.radians(30)


def test_a_torque_is_not_held_through_a_gap(controller, split):
    with lockstep_rig(controller("0.12", swings_up=True), split=split) as rig:
        rig.requests.swing_up()
        rig.run(0.03)
        rig.world.inject("imu-silent", 0.14)
        rig.run(0.135)
        assert rig.controller.state is State.SWINGING_UP
        assert abs(rig.world.plant.arm_rate_rad_s) < 1.5  # it would be 3


@pytest.mark.parametrize(("torque_nm", "bound_rad_s"), [(math.nan, 2), (1, 0), (1, math.nan)])
def test_an_unsound_torque_command_never_reaches_the_servo(controller, torque_nm, bound_rad_s):
    with lockstep_rig(controller(), link=IDEAL_LINK) as rig:
        server, now_s = ServoServer(rig.servo, SafetyConfig(max_speed_rad_s=2)), rig.world.time_s
        fields = {"drive": True, "velocity_rad_s": math.nan, "token": server.token(now_s - 0.01)}
        unsound = {"torque_nm": float(torque_nm), "max_speed_rad_s": float(bound_rad_s)}
        server.admit(ArmCommand(**fields, **unsound), now_s)
        assert (server.refused, rig.world.servo.torque_was_on) == (1, False)
        server.admit(ArmCommand(**fields, torque_nm=1.0, max_speed_rad_s=9.0), now_s)
        table = rig.world.servo.table
        assert (table["goal_current"], table["goal_pwm"]) == (-285, 220)
