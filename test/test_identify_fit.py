"""The fit finds the truth, on our plant and on one that it knows nothing of."""

import functools
import math
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("jax")

from identify_samples import balancing, probe, probe_of_another_model
from rip_common.errors import RipError
from rip_common.identified import Measured
from rip_common.rig import Rig
from rip_common.servo_model import ServoModel
from rip_lab.identification.gains import advise_gains
from rip_lab.identification.residual import residual_of
from rip_lab.identification.results import Results
from rip_lab.identification.rig_fit import fit_rig
from rip_sim.plant import Unmodelled
from rip_sim.world import IDEAL_LINK, NO_FLAWS, EbimuSettings, World, WorldSettings

pytestmark = pytest.mark.slow

TILTED = replace(Rig().mechanics(), base_tilt_rad=math.radians(2), base_tilt_azimuth_rad=0.4)


def test_the_network_halves_the_error_of_torques_that_the_equations_miss():
    torques = Unmodelled(cable_nm_rad=0.05, cogging_nm=0.04, forward_friction_nm=0.05)
    world = World(WorldSettings(unmodelled=torques, link=IDEAL_LINK, flaws=NO_FLAWS))
    fit = fit_rig(probe(world), Rig(), residual=True)
    assert residual_of(fit.identified)
    rough = fit.identified.servo_lag_s.model_copy(update={"settled": False})
    assert residual_of(fit.identified.model_copy(update={"servo_lag_s": rough})) is None
    assert fit.forecast.error_rad < fit.physics.error_rad / 2


@pytest.mark.parametrize("truth", [(13.5, 4.5, 0.08, 0.02, 0.02), (5.4, 0.18, 0.03, 0.006, 0.003)])
def test_another_servo_model_and_an_attitude_that_the_arm_tilts(truth):
    frequency, coupling, lag_s, delay_s, imu_delay_s = truth
    unknown_base = fit_rig(probe_of_another_model(*truth), Rig()).identified.coupling
    assert unknown_base.low < coupling < unknown_base.high
    fit = fit_rig(probe_of_another_model(*truth), Rig(measured=Measured(base_tilt_rad=0)))
    found = fit.identified
    assert found.natural_frequency_rad_s.value == pytest.approx(frequency, 0.001)
    assert found.coupling.value == pytest.approx(coupling, 0.005, abs=0.0015)  # set-up's tilt
    assert found.imu_delay_s.value == pytest.approx(imu_delay_s, abs=0.0005)
    assert found.servo_delay_s.value == pytest.approx(delay_s, abs=0.003)
    trail_s = found.servo_delay_s.value + found.servo_lag_s.value
    assert trail_s == pytest.approx(delay_s + lag_s, abs=0.0015)
    assert not found.pole_inertia_kg_m2.settled  # this servo feels no load
    assert fit.forecast.error_rad < 0.001


def assert_holds_the_truth(fit, mechanics, coupling_within):
    frequency, coupling = fit.identified.natural_frequency_rad_s, fit.identified.coupling
    assert frequency.low < mechanics.natural_frequency_rad_s < frequency.high
    assert coupling.low < mechanics.coupling < coupling.high
    assert coupling.value == pytest.approx(mechanics.coupling, coupling_within)
    assert frequency.settled
    assert coupling.settled


@functools.cache
def tilted_probe():
    return probe(World(WorldSettings(TILTED)))


def test_a_base_off_level_is_found_or_taken_from_set_up():
    fit = fit_rig(tilted_probe(), Rig())
    assert_holds_the_truth(fit, TILTED, 0.01)
    assert math.degrees(fit.base_tilt_rad.value) == pytest.approx(2, abs=0.3)
    assert "° off level" in Results(fit, Rig()).as_text()
    measured = Measured(base_tilt_rad=TILTED.base_tilt_rad, base_tilt_azimuth_rad=0.4)
    assert_holds_the_truth(fit_rig(tilted_probe(), Rig(measured=measured)), TILTED, 0.003)


@pytest.mark.parametrize(("clock_rate", "gyro_scale"), [(0.98, 1.02), (1.005, 0.98)])
def test_a_sensor_s_clock_and_scale_may_be_off(clock_rate, gyro_scale):
    ticks = tilted_probe().copy()
    ticks["device_time_s"] *= clock_rate
    ticks["imu_age_s"] = 0.004 * (ticks["time_s"] % 7)  # as a loop that trusts the clock logs it
    ticks["pole_rate_rad_s"] *= gyro_scale
    fit = fit_rig(ticks, Rig())
    assert_holds_the_truth(fit, TILTED, 0.03)
    assert fit.identified.imu_delay_s.value == pytest.approx(EbimuSettings().delay_s, abs=0.001)


def test_gaps_of_150_ms_every_second_and_a_half():
    world, gaps = World(), []

    def lose_frames(elapsed_s):
        if elapsed_s > 1.5 * (len(gaps) + 1):
            gaps.append(world.inject("imu-silent", 0.148))

    ticks = probe(world, interrupted=lose_frames)
    assert (np.diff(ticks["time_s"]) > 0.14).sum() == 13
    assert np.abs(ticks["arm_rad"]).max() < 1.2
    fit = fit_rig(ticks, Rig())
    assert_holds_the_truth(fit, Rig().mechanics(), 0.01)
    assert fit.identified.servo_lag_s.value == pytest.approx(ServoModel().lag_s, abs=0.003)


def test_a_fit_that_explains_little_settles_nothing_and_advises_no_gains(tmp_path):
    ticks = balancing(20, 4, flaws=NO_FLAWS).copy()
    ticks["command_rad_s"] = np.roll(ticks["command_rad_s"], 3000)
    results = Results(fit_rig(ticks, Rig()), Rig(), ("A <b>file</b> was cut short.",))
    assert not results.fit.identified.settled_values
    assert results.as_json()["advised_gains"] is None
    results.write(tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "explains too little" in results.warnings[1]
    for words in ("A &lt;b&gt;file", "explains too little", "does not fit", "No advice"):
        assert words in page
    assert "velocity_i_gain" not in page + results.as_text()
    set_up = Rig(measured=Measured(natural_frequency_rad_s=7.2, coupling=0.8))
    assert "from rip setup, not from this data" in Results(results.fit, set_up).as_text()


def test_a_touch_is_left_out():
    ticks = probe_of_another_model(7.0, 0.8, 0.04, 0.004, 0.002).copy()
    ticks["pole_rate_rad_s"][1500:1560] += 0.5
    fit = fit_rig(ticks, Rig())
    assert fit.dropped
    assert fit.identified.natural_frequency_rad_s.value == pytest.approx(7.0, 0.001)


def test_a_pole_that_a_hand_holds_is_refused():
    ticks = probe(World(WorldSettings(pole="held")))
    with pytest.raises(RipError, match="did not move as a free pendulum"):
        fit_rig(ticks, Rig())


@pytest.mark.parametrize(
    ("signal", "message"),
    [("pole_rate_rad_s", "run rip setup again"), ("command_rad_s", "did not follow its goals")],
)
def test_a_wrong_sign_is_refused(signal, message):
    ticks = probe_of_another_model(7.0, 0.8, 0.04, 0.004, 0.002).copy()
    ticks[signal] *= -1
    with pytest.raises(RipError, match=message):
        fit_rig(ticks, Rig())


def test_a_recording_of_balancing_gives_wider_intervals_that_hold():
    ticks = balancing(20, 4, flaws=NO_FLAWS).copy()  # a hinge that sticks would hide too much
    ticks["arm_rad"] += 3000  # as after drifting round for an hour
    found, rig = fit_rig(ticks, Rig()).identified, Rig().mechanics()
    for estimate, truth in (
        (found.natural_frequency_rad_s, rig.natural_frequency_rad_s),
        (found.coupling, rig.coupling),
        (found.servo_lag_s, ServoModel().lag_s),
    ):
        assert 0.75 * truth < estimate.low < truth < estimate.high < 1.25 * truth
    assert not found.viscous_friction_per_s.settled
    assert advise_gains(Rig(identified=found)) is None


@pytest.mark.parametrize("length", [0, 1500, None])  # four light taps, on a hinge that sticks
def test_too_short_a_recording(length):
    with pytest.raises(RipError, match="too little motion"):
        fit_rig(balancing(20, 4)[:length], Rig())


def test_a_recording_in_which_nothing_moves():
    ticks = balancing(20, 4).copy()
    ticks["arm_rad"] = ticks["command_rad_s"] = ticks["pole_rad"] = 0
    ticks["pole_rate_rad_s"] = np.random.default_rng(0).normal(0, 0.005, len(ticks))
    with pytest.raises(RipError, match="too little motion"):
        fit_rig(ticks, Rig())
