"""An encoder on the pole, through the real drivers and loop."""

import math
import re
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from lockstep_rig import lockstep_rig
from rip_bringup.assets import SHIPPED_POLICY
from rip_common.errors import RipError
from rip_common.faults import Code
from rip_common.rig import Rig
from rip_common.signals import PoleSample, State, shortest_angle
from rip_control.encoder_rules import EncoderRules
from rip_sim.world import World, WorldSettings

pytestmark = pytest.mark.slow
LQR = Path(__file__).parents[1] / "examples" / "lqr.py"
COUNT_RAD = math.tau / 1024
RIG = Rig(imu={"driver": "quadrature", "counts_per_turn": 1024})


def world_of(board=(), **changes):
    usual = WorldSettings.for_rig(RIG)
    return World(
        replace(usual, imu=replace(usual.imu, **{"boot_ms": 200, **dict(board)}), **changes)
    )


@contextmanager
def running(world=None, policy=SHIPPED_POLICY, rig=RIG, split=False):
    with lockstep_rig(policy, rig, world or world_of(), split) as run:
        yield run


def zero_error_rad(run):
    run.world.hang()
    return abs(shortest_angle(run.run(0.2)["pole_rad"][-1] - math.pi))


def stop_code(run, within_s):
    run.run(within_s, lambda: run.controller.last_stop)
    assert run.controller.last_stop, run.controller.cause
    run.run(0.01)
    assert run.is_stopped()
    return run.controller.last_stop.code


def test_a_hanging_pole_reads_as_hanging_and_is_swung_up_through_topics():
    with running(split=True) as run:
        ticks = run.run(0.5)
        assert np.abs(ticks["pole_rad"]).min() > math.pi - COUNT_RAD
        assert not run.world.plant.torque_on
        run.requests.swing_up()
        run.reach(State.BALANCING, 6)
        run.run(1)
        run.assert_balancing()


def test_an_xl430_swings_up_between_stops_a_quarter_turn_away():
    rig = Rig(imu=RIG.imu, safety={"max_turns": 0.25, "arm_zero_deg": 180}).with_servo("XL430")
    with running(World(WorldSettings.for_rig(rig, seed=1)), rig=rig) as run:
        run.requests.swing_up()
        run.reach(State.BALANCING, 6)
        run.run(2)
        run.assert_balancing()
        assert not run.world.plant.stop_touches


@pytest.mark.parametrize(("policy", "most_rad_s"), [(SHIPPED_POLICY, 0.6), (LQR, 0.35)])
def test_1024_counts_balance_quietly_and_take_a_tap(policy, most_rad_s):
    with running(world_of(seed=7), policy) as run:
        run.lift_and_balance(2)
        ticks = run.run(2)
        assert ticks["command_rad_s"].std() < most_rad_s
        assert ticks["pole_rate_rad_s"].std() < 0.15  # a plain difference jumps by 3
        run.world.push(1.5)
        run.run(2)
        run.assert_balancing()


def test_the_zero_is_found_while_the_pole_swings():
    with running(world_of(pole="swinging")) as run:
        assert abs(run.world.plant.pole_rate_rad_s) + abs(run.world.plant.pole_rad - math.pi) > 0.3
        assert zero_error_rad(run) < 1.5 * COUNT_RAD


@pytest.mark.parametrize(
    "board",
    [
        {"first_timestamp_us": 2**32 - 3_000_000},
        {"period_ms": 1, "direction": -1, "boot_ms": 2000},
    ],
    ids=["clock-wraps", "1-khz-backwards-slow-boot"],
)
def test_other_boards_balance(board):
    imu = RIG.imu.model_copy(update={"direction": board.get("direction", 1)})
    with running(world_of(board), rig=RIG.model_copy(update={"imu": imu})) as run:
        run.lift_and_balance(1.2)
        assert run.controller.faults == 0


def test_a_poor_line_and_horn_stop_nothing():
    with running() as run:
        run.lift_and_balance(0.5)
        for fault in ("imu-junk", "imu-loss", "imu-gaps", "imu-bursts", "loose-horn"):
            run.world.inject(fault, 1)
            run.run(1)
        run.assert_balancing()
        assert run.controller.faults == 0


@pytest.mark.parametrize(
    ("fault", "code", "words"),
    [
        ("encoder-restart", Code.SENSOR_SILENT, "restarted"),
        ("encoder-jump", Code.SENSOR_LOST_ZERO, "jumped"),
        ("imu-unplugged", Code.SENSOR_UNPLUGGED, "unplugged, and lost its zero"),
    ],
)
def test_a_lost_zero_stops_the_arm_until_it_is_found_again(fault, code, words):
    with running() as run:
        run.lift_and_balance(0.5)
        run.world.inject(fault)
        assert stop_code(run, 0.16) is code
        run.run(3, lambda: words in run.controller.cause)
        assert words in run.controller.cause
        run.reach(State.WAITING, 8)
        assert not run.world.plant.torque_on
        assert zero_error_rad(run) < 2 * COUNT_RAD
        run.lift_and_balance(0.5)


def test_a_board_that_restarts_with_no_pause_is_noticed_at_once():
    with running(world_of({"boot_ms": 0})) as run:
        run.lift_and_balance(0.5)
        run.world.inject("encoder-restart")
        assert stop_code(run, 0.05) is Code.SENSOR_LOST_ZERO


@pytest.mark.parametrize(("fault", "code"), [("imu-silent", "silent"), ("imu-frozen", "frozen")])
def test_a_pause_stops_the_arm_and_keeps_the_zero(fault, code):
    with running() as run:
        run.lift_and_balance(0.5)
        run.world.inject(fault, 0.3)
        assert stop_code(run, 0.17) == f"sensor_{code}"
        run.reach(State.WAITING, 0.3)
        assert zero_error_rad(run) < 1.5 * COUNT_RAD


@pytest.mark.parametrize("policy", [SHIPPED_POLICY, LQR])
def test_counts_that_slip_while_balancing_stop_the_arm(policy):
    with running(policy=policy) as run:
        run.lift_and_balance(0.5)
        for _ in range(14):
            run.world.imu._count += 1
            run.run(0.1)
        stop_code(run, 3)
        assert re.search("lost counts|counts were lost", run.controller.cause)


def test_counts_that_slip_in_a_swing_are_noticed_and_the_zero_is_found_again():
    with running() as run:
        run.world.push(6)
        run.world.inject("encoder-slip", 0.5)
        assert stop_code(run, 5) is Code.SENSOR_LOST_ZERO
        run.reach(State.WAITING, 5)
        assert zero_error_rad(run) < 1.5 * COUNT_RAD
        assert "lost counts" in run.imu.health().warnings[0]


def test_a_whole_turn_shows_the_true_counts_if_the_rig_file_has_others():
    with running(rig=RIG.with_encoder(1000)) as run:
        run.world.hand.move_to(1.5, -1.0, -2.8, lets_go=False)  # over the top
        run.run(1.3)
        run.world.hand.holding = False
        assert stop_code(run, 8) is Code.SENSOR_LOST_ZERO
        assert re.search("102[345] counts on.*counts_per_turn", run.controller.cause)


@pytest.mark.parametrize(("policy", "flickers"), [(SHIPPED_POLICY, True), (LQR, False)])
def test_an_encoder_that_stops_counting_stops_the_arm(policy, flickers):
    with running(policy=policy) as run:
        run.lift_and_balance(0.3)
        board, arm_rad = run.world.imu, run.world.plant.arm_rad
        count = board._count
        board._counted = lambda _: count + flickers * (board._edge % 2) - board._count
        assert stop_code(run, 4) is Code.SENSOR_DETACHED
        assert abs(run.world.plant.arm_rad - arm_rad) < math.pi / 2


def test_a_loose_encoder_ends_a_swing_up():
    with running() as run:
        run.world.inject("imu-detached")
        run.requests.swing_up()
        assert stop_code(run, 0.6) is Code.SENSOR_DETACHED


@pytest.mark.parametrize("last_speed_rad_s", [-7, -3, 3, 7])
def test_a_pole_that_coasts_up_to_a_still_arm_does_not_answer_it_the_wrong_way(last_speed_rad_s):
    rules, frequency_rad_s = EncoderRules(RIG, COUNT_RAD), RIG.mechanics().natural_frequency_rad_s
    for time_s in np.arange(-0.25, 2, 0.002):  # from the catch
        pole = PoleSample(0.25 * math.exp(-frequency_rad_s * time_s), 0.0, time_s, time_s)
        arm_rad = last_speed_rad_s * min(time_s + 0.02, 0)
        assert rules.check(pole, arm_rad, is_balancing=time_s > 0) is None


def test_a_steady_turn_of_the_arm_under_a_hanging_pole_is_no_fault():
    with running() as run:
        run.controller.probe(lambda elapsed_s, *_: min(0.2 * elapsed_s, 0.5))
        run.run(5)
        assert run.controller.state is State.PROBING


def test_a_pole_that_was_held_up_at_the_start_and_dropped_gets_its_true_zero():
    with running(world_of(pole="lifted")) as run:
        run.world.hand.holding = False
        assert stop_code(run, 8) is Code.SENSOR_LOST_ZERO
        run.reach(State.WAITING, 6)
        assert State.BALANCING not in run.states
        assert zero_error_rad(run) < 1.5 * COUNT_RAD


def test_a_pole_that_was_held_up_and_gently_lowered_starts_nothing_until_it_is_dropped():
    with running(world_of(pole="lifted")) as run:
        run.world.hand.move_to(math.pi, lets_go=True)
        run.run(2.5)
        assert set(run.states) == {State.WAITING}
        assert "let it drop" in run.controller.cause
        run.world.hand.move_to(0.3, lets_go=False)
        run.run(0.5)
        run.world.hand.holding = False
        assert stop_code(run, 8) is Code.SENSOR_LOST_ZERO
        run.reach(State.WAITING, 6)
        run.lift_and_balance(0.5)


@pytest.mark.parametrize(("policy", "off_rad"), [(SHIPPED_POLICY, 0.08), (LQR, 0.02)])
def test_a_pole_that_was_propped_up_and_lowered_stops_the_arm_at_once(policy, off_rad, monkeypatch):
    monkeypatch.setattr("rip_sim.hand._TREMOR_RAD", 0.0)
    with running(world_of(pole="lifted"), policy) as run:
        run.world.hand.move_to(math.pi + off_rad, lets_go=True)
        run.reach(State.BALANCING, 2)
        assert stop_code(run, 0.2) is Code.SENSOR_DETACHED
        run.run(0.3)
        assert abs(run.world.plant.arm_rad) < math.radians(25)


def test_a_pole_that_still_stirred_at_the_start_is_balanced_once_it_has_come_to_rest():
    world = world_of()
    world.plant.place_pole(math.pi + math.radians(1.2), 0.0)
    with running(world) as run:
        run.run(2)
        run.lift_and_balance(0.5)


@pytest.mark.parametrize(
    ("board", "fault", "words"),
    [
        ({}, "imu-silent", "No encoder is heard"),
        ({"baud": 115200}, "low-battery", "Set imu.baud"),
        ({"period_ms": 10}, "low-battery", "100 Hz, too slow"),
    ],
)
def test_a_board_that_cannot_serve_is_named(board, fault, words):
    world = world_of({**board, "restarts_on_open": False})
    world.inject(fault, 60)
    with pytest.raises(RipError, match=words), running(world):
        pass
