"""A rig that `rip setup` has not measured, with its pole hanging and nobody touching it."""

import math

import numpy as np
import pytest

from lockstep_rig import lockstep_rig
from rip_sim.world import SQUARE_MOUNTINGS, EbimuSettings

MOUNTINGS = [each.skewed(2, seed) for seed, each in enumerate(SQUARE_MOUNTINGS)]
UPSIDE_DOWN = [each for each in MOUNTINGS if each.up_axis[2] < -0.9]


@pytest.mark.parametrize("mounting", [each for each in MOUNTINGS if each not in UPSIDE_DOWN])
def test_nothing_moves(mounting):
    with lockstep_rig(imu=EbimuSettings(mounting=mounting)) as rig:
        rig.run(2)
    assert not rig.world.servo.torque_was_on


@pytest.mark.parametrize(
    "imu",
    [*(EbimuSettings(mounting=each) for each in UPSIDE_DOWN), EbimuSettings(fixed_to="table")],
)
def test_an_imu_that_reads_as_a_pole_held_upright_is_found_out_within_four_turns(imu):
    with lockstep_rig(imu=imu) as rig:
        ticks = rig.run(10, lambda: rig.controller.latched)
        assert rig.controller.latched
        assert "rip setup" in rig.controller.cause
        assert rig.controller.falls <= 1
    assert np.ptp(ticks["arm_rad"]) < 4 * math.tau
