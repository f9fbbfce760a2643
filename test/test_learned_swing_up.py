"""The swing-up's law, its search, and the one policy that swings up and balances."""

import math
import random

import numpy as np
import onnx
import pytest

from bench.one_policy import SetUpRig, random_world
from bench.swing_up import attempt
from lockstep_rig import lockstep_rig
from rip_bringup.assets import SHIPPED_POLICY
from rip_common.arm_range import Braking, arm_range_rad
from rip_common.identified import Measured
from rip_common.rig import Rig
from rip_common.signals import State
from rip_common.swing_scales import Scales, regime_of
from rip_control.motions import pmtg
from rip_control.motions.swing_up import shipped_vector
from rip_control.safety import swing_up_limit_s
from rip_lab.swing_up.joined import joined_model
from rip_policy.contract import Contract
from rip_policy.export import write_policy
from rip_policy.model import load_policy
from rip_sim.world import World, WorldSettings

WITH_STOPS = Rig(safety={"max_turns": 0.25, "arm_zero_deg": 180, "max_speed_rad_s": 7.75})
CONTRACT = Contract(swings_up=True, holds_arm=True, clip=None, hand="reference")


@pytest.fixture(scope="module")
def joined(tmp_path_factory):
    balancer, path = onnx.load(SHIPPED_POLICY), tmp_path_factory.mktemp("joined") / "both.onnx"
    del balancer.metadata_props[:]
    write_policy(
        joined_model(balancer, shipped_vector("stiff"), WITH_STOPS, CONTRACT), CONTRACT, path
    )
    return path


def law(vector, reading, state, rig=WITH_STOPS):
    return pmtg.step(pmtg.LawWeights.of(vector), Scales.of(rig), reading, state, 0.002)[0]


def test_with_no_weights_the_generator_rocks_the_arm_at_the_poles_frequency():
    state, hanging = pmtg.Generator(), pmtg.Reading(0, -1, 0, 0, 9, 9, 9, 9)
    for step in range(300):
        state = law(np.zeros(pmtg.PARAMETERS), hanging, state)
        assert state.action == pytest.approx(math.cos(7.177 * 0.002 * step), abs=0.01)


def test_a_mirrored_swing_gets_the_opposite_action():
    vector = np.random.default_rng(0).normal(0, 0.1, pmtg.PARAMETERS)
    one = law(
        vector, pmtg.Reading(0.6, -0.8, 3, 1, 0.5, 2, 3, 4), pmtg.Generator(1.4, 0.2, 0.1, 0.3)
    )
    other = law(
        vector,
        pmtg.Reading(-0.6, -0.8, -3, -1, 2, 0.5, 4, 3),
        pmtg.Generator(1.4 + math.pi, -0.2, 0.1, -0.3),
    )
    assert 0.01 < abs(one.action) < 1
    assert other == pytest.approx((one.phase_rad + math.pi, -one.action, one.loss, -one.owed_rad))


@pytest.mark.parametrize("model", ["XL430-W250", "XL330-M077", "XM540-W270"])
def test_slow_and_weak_servos_swing_up(model):
    rig = Rig(motor={"model": model})
    with lockstep_rig(rig=rig, world=World(WorldSettings.for_rig(rig))) as running:
        running.requests.swing_up()
        running.reach(State.BALANCING, 5)
        assert abs(running.world.plant.arm_rate_rad_s) < 4


@pytest.mark.parametrize("seed", [12002, 12019, 12036])
def test_a_pole_that_pushes_its_servo_about_is_swung_up_and_held_after_set_up_alone(seed):
    built = SetUpRig.of(random_world(seed))
    assert regime_of(built.rig) == "soft" != regime_of(Rig())
    policy = load_policy(SHIPPED_POLICY, rig=built.rig)
    assert attempt(policy, World(built.world), built.rig, hold_s=1.5).held


def test_set_up_does_not_take_a_soft_servo_that_ignores_a_gentle_sweep_for_blocked():
    world = random_world(20145)
    coupling = SetUpRig.of(world).rig.mechanics().coupling
    assert coupling == pytest.approx(world.mechanics.coupling, rel=0.1)


@pytest.mark.parametrize("seed", [20026, 20254])
def test_a_late_imu_on_a_fast_servo_is_not_taken_for_detached(seed):
    built = SetUpRig.of(random_world(seed))
    policy = load_policy(SHIPPED_POLICY, rig=built.rig)
    assert attempt(policy, World(built.world), built.rig, hold_s=0.1).caught_s < math.inf


def test_a_soft_servo_is_braked_for_an_end_stop_as_early_as_any():
    rig = Rig(motor={"model": "XL330-M077"})
    weights, scales = pmtg.LawWeights.of(shipped_vector("soft")), Scales.of(rig)

    def highest_goal_rad_s(travel_above_rad):
        readings = (
            pmtg.Reading(math.sin(rad), math.cos(rad), 5, 1, 2, 0.5, 2, travel_above_rad)
            for rad in np.linspace(0, math.tau, 24)
        )
        return max(pmtg.step(weights, scales, x, pmtg.Generator(), 0.002)[1] for x in readings)

    assert highest_goal_rad_s(0.5) == pytest.approx(Braking.of(rig).fastest_rad_s(0.5, 1))
    assert highest_goal_rad_s(math.inf) > 3 * highest_goal_rad_s(0.5)


def test_a_rig_that_gains_little_from_each_swing_is_given_longer():
    measured = Measured(natural_frequency_rad_s=5.5, coupling=0.2)
    assert swing_up_limit_s(Rig()) == 6 < swing_up_limit_s(Rig(measured=measured)) <= 20


def test_the_onnx_file_holds_the_same_law(joined):
    policy, state = load_policy(joined), pmtg.Generator()
    policy.reset()
    weights = pmtg.LawWeights.of(shipped_vector("stiff"))
    room_rad = Braking.of(WITH_STOPS).rests_within_rad(arm_range_rad(WITH_STOPS))[1]
    for pole_rad in np.linspace(3, 0.9, 30):
        sin, cos = math.sin(pole_rad), math.cos(pole_rad)
        policy.observation[:6] = sin, cos, -9 / 20, 0, 1, 2 / 20
        reading = pmtg.Reading(sin, cos, -9, 2, *[room_rad] * 4)
        state, goal_rad_s, _ = pmtg.step(weights, Scales.of(WITH_STOPS), reading, state, 0.002)
        assert policy.infer() == pytest.approx(goal_rad_s / CONTRACT.max_speed_rad_s, abs=0.01)


def test_one_policy_swings_up_between_stops_and_again_after_a_knock(joined):
    world = World(WorldSettings.for_rig(WITH_STOPS, arm_rad=1.0))
    with lockstep_rig(joined, WITH_STOPS, world) as rig:
        rig.requests.swing_up()
        rig.reach(State.BALANCING, 4)
        rig.run(1)
        world.inject("pole-knocked")
        rig.reach(State.SWINGING_UP, 1)
        rig.reach(State.BALANCING, 8)
        rig.run(1)
        rig.assert_balancing()
    assert not world.plant.stop_touches


@pytest.mark.slow
def test_a_few_iterations_along_hadamard_directions_learn_to_catch_the_pole():
    pytest.importorskip("jax")
    from rip_lab.swing_up import cases, rollout, search

    generator, rng = np.random.default_rng(0), random.Random(0)
    directions = search.hadamard_directions(generator)
    assert directions @ directions.T == pytest.approx(256 * np.eye(pmtg.PARAMETERS))
    drawn = cases.stacked([cases.case_on(Rig(), rng) for _ in range(8)])
    first = search.initial_vector(generator)
    *_, last = search.Search(6, 8, learning_rate=0.08).steps(first, drawn, generator)
    both = np.repeat(np.array([first, last]).T, 256, axis=1)  # in the shape that is compiled
    before_s, after_s = np.asarray(rollout.roll_out(both, drawn).cost_s).mean(axis=0)[[0, -1]]
    assert after_s < 0.7 * before_s
