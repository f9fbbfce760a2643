"""The reset that comes before each trial or episode, through the real drivers."""

import math
from dataclasses import replace

import pytest

from bench.identification_rigs import random_rig
from lockstep_rig import lockstep_rig
from rip_common.faults import Code
from rip_common.identified import Measured
from rip_common.rig import Rig
from rip_common.signals import State, shortest_angle
from rip_control.reset import Reset
from rip_control.stepping import MotionStoppedError, run_for
from rip_sim.world import World


@pytest.mark.slow
def test_the_pole_is_stood_up_tipped_handed_over_and_hung_again():
    with lockstep_rig(pole="swinging") as rig:
        loop, plant, policy, reset = rig.loop, rig.world.plant, rig.controller.actor, Reset(Rig())
        centre_rad = reset.centre_rad(loop)
        reset.stand(loop)
        assert 0.5 < reset.swing_up_s < 3
        assert abs(rig.servo.arm.angle_rad - centre_rad) < math.radians(10)
        rig.run(0.5)
        assert abs(shortest_angle(plant.pole_rad)) < math.radians(1.5)
        rig.run(0.5)  # it goes on centring the arm
        assert abs(shortest_angle(plant.pole_rad)) < math.radians(1.5)
        assert abs(rig.servo.arm.angle_rad - centre_rad) < math.radians(5)

        assert reset.topple(loop, -0.2) == pytest.approx(-0.2, abs=0.01)
        frequency = plant.mechanics.natural_frequency_rad_s
        as_at_rest_rad = shortest_angle(plant.pole_rad) + plant.pole_rate_rad_s / frequency
        assert as_at_rest_rad == pytest.approx(-0.2, abs=0.03)
        reset.hand_over(loop, policy)
        rig.run(1.0)
        assert rig.controller.state is State.BALANCING
        assert State.WAITING not in rig.states

        reset.hang(loop)
        rig.run(0.3)
        assert rig.is_stopped()
        assert abs(shortest_angle(plant.pole_rad - math.pi)) < math.radians(3)
        assert abs(rig.servo.arm.angle_rad - centre_rad) < math.radians(5)


@pytest.mark.slow
def test_a_pole_whose_hinge_sticks_is_held_calmly_and_still_tipped():
    pole = Rig().mechanics()
    weight_nm = pole.natural_frequency_rad_s**2 * pole.pole_inertia_kg_m2
    with lockstep_rig(mechanics=replace(pole, pole_friction_nm=0.02 * weight_nm)) as rig:
        reset = Reset(Rig())
        reset.stand(rig.loop)
        run_for(rig.loop, 4.7 - rig.world.time_s)  # the friction is learned from the first swing on
        assert abs(run_for(rig.loop, 1.5)["pole_rad"]).max() < math.radians(2.5)
        assert reset.topple(rig.loop, 0.05) > 0.04
        assert abs(rig.world.plant.pole_rad) < 0.15


@pytest.mark.slow
def test_a_servo_that_is_slower_than_the_rig_file_says_still_stands_the_pole_up():
    world = random_rig(12).world
    pole = world.mechanics
    set_up = Rig(
        measured=Measured(
            natural_frequency_rad_s=pole.natural_frequency_rad_s, coupling=pole.coupling
        )
    )
    with lockstep_rig(rig=set_up, world=World(world)) as rig:
        Reset(set_up).stand(rig.loop)
        rig.run(1.0)
        assert abs(shortest_angle(rig.world.plant.pole_rad)) < math.radians(5)


def test_a_fault_ends_a_reset_and_is_not_cleared():
    with lockstep_rig(pole="swinging") as rig:
        rig.world.inject("arm-blocked")
        reset = Reset(Rig())
        for _ in range(2):
            with pytest.raises(MotionStoppedError) as stopped:
                reset.stand(rig.loop)
            assert stopped.value.fault.code is Code.ARM_BLOCKED
        assert rig.is_stopped()


def test_an_interrupted_reset_stops_the_arm():
    with lockstep_rig(pole="swinging") as rig:
        end_s = rig.world.time_s + 0.3
        with pytest.raises(KeyboardInterrupt):
            Reset(Rig(), interrupted=lambda: rig.world.time_s > end_s).stand(rig.loop)
        rig.run(0.02)
        assert rig.is_stopped()
