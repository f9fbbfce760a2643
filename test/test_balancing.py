import math
from dataclasses import replace

import numpy as np
import pytest

from bench.identification_rigs import random_rig
from bench.swing_up import near_the_reference_rig
from lockstep_rig import lockstep_rig
from policy_samples import RSL_RL
from rip_bringup.assets import SHIPPED_POLICY
from rip_common.rig import Rig
from rip_common.signals import ArmSample, PoleSample, State, shortest_angle
from rip_control.motions.swing_up import SwingUp
from rip_policy.model import load_policy
from rip_sim.world import EbimuSettings, LinkSettings, World, WorldSettings

POLICIES = pytest.mark.parametrize("policy", [SHIPPED_POLICY, RSL_RL], ids=["shipped", "rsl_rl"])
CAUGHT = [State.SWINGING_UP, State.BALANCING]


@pytest.mark.slow
@POLICIES
def test_it_balances_for_a_minute_and_over_the_wrap_of_the_imus_clock(policy):
    with lockstep_rig(policy, imu=EbimuSettings(first_timestamp_ms=30_000)) as rig:
        rig.run(1)
        assert not rig.world.servo.torque_was_on
        rig.lift_and_balance()
        ticks = rig.run(60)
    assert set(ticks["state"]) == {State.BALANCING}
    assert 1 < ticks["steps"].max() <= 1 + LinkSettings().longest_radio_burst + 2
    assert int(ticks["steps"].sum()) == pytest.approx(30_000, abs=5)
    assert np.abs(ticks["pole_rad"]).max() < math.radians(3)


@pytest.mark.slow
def test_swing_up_hands_over_within_two_seconds_99_times_in_100():
    policies = [load_policy(SHIPPED_POLICY), load_policy(RSL_RL)]
    seeds = range(7000, 7100)  # the weights were chosen on others
    attempts = [near_the_reference_rig(policies[seed % 2], seed, 0.8) for seed in seeds]
    assert all(each.held for each in attempts)
    assert sum(each.caught_s < 2 for each in attempts) >= 99
    assert np.median([each.caught_s for each in attempts]) < 1


@pytest.mark.parametrize("seed", [7006, 7018, 7022])
def test_swing_up_allows_for_the_lag_and_delays_of_an_identified_rig(seed):
    slow = random_rig(seed)
    assert slow.world.servo_model.lag_s + slow.world.servo_model.delay_s > 0.07
    with lockstep_rig(world=World(slow.world), rig=slow.as_if_known) as rig:
        rig.requests.swing_up()
        rig.reach(State.BALANCING, 4)  # these are 85 to 105 ms late in all
        rig.run(1)
        assert rig.states == CAUGHT


def test_swing_up_asks_no_more_of_a_slower_servo_than_it_has():
    slower = Rig(motor={"model": "XM430-W350"})
    with lockstep_rig(rig=slower, world=World(WorldSettings.for_rig(slower))) as rig:
        rig.requests.swing_up()
        ticks = rig.run(6, lambda: rig.controller.state is not State.SWINGING_UP)
        assert rig.states == CAUGHT
    assert np.abs(ticks["command_rad_s"][:-1]).max() < 4.82


def test_swing_up_suits_a_rig_of_the_other_handedness():
    mirrored = replace(Rig().mechanics(), handedness="mirrored")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Rig, "mechanics", lambda _: mirrored)
        with lockstep_rig(mechanics=mirrored) as rig:
            rig.requests.swing_up()
            rig.reach(State.BALANCING, 2)


def test_swing_up_gives_up_on_a_blocked_pole_and_works_again_once_it_is_free():
    with lockstep_rig(pole="blocked") as rig:
        rig.requests.swing_up()
        rig.reach(State.WAITING, 7)
        rig.run(0.2)
        assert "gave up" in rig.controller.cause
        assert not rig.world.plant.torque_on
        assert abs(rig.world.plant.arm_rad) < math.pi
        rig.world.plant.block_pole(False)
        rig.requests.swing_up()
        rig.reach(State.BALANCING, 2)


@pytest.mark.parametrize(("wobble_rad", "most_turns"), [(0, 0.4), (0.05, 1.5)])
def test_swing_up_does_not_spin_the_arm_after_a_pole_that_is_held(wobble_rad, most_turns):
    swing_up, arm_rad = SwingUp(Rig(), "reference"), 0.0
    for time_s in np.arange(0, 6, 0.01):
        pole = PoleSample(0.4 + wobble_rad * math.sin(20 * time_s), 0.0, time_s, time_s)
        speed_rad_s = swing_up(time_s, pole, ArmSample(arm_rad, time_s))
        assert abs(speed_rad_s) < Rig().top_speed_rad_s
        arm_rad += 0.01 * speed_rad_s
        assert abs(arm_rad) < most_turns * math.tau + 0.08


def test_the_arm_stays_put_and_then_goes_to_its_target_with_the_pole_up():
    with lockstep_rig(arm_rad=2.0) as rig:
        rig.lift_and_balance(6)
        assert rig.world.plant.arm_rad == pytest.approx(2.0, abs=math.radians(5))
        rig.controller.move_arm_to(-2.0)
        rig.run(12)
        rig.assert_balancing()
        assert abs(shortest_angle(rig.world.plant.arm_rad + 2.0)) < math.radians(5)


def test_lifting_a_pole_that_is_being_balanced_does_not_hold_it():
    with lockstep_rig() as rig:
        rig.lift_and_balance()
        rig.lift_and_balance(3)
