"""What one probe of an unusual rig gives: its values, gains, and models for other simulators."""

import functools
import json
import math
from collections import deque
from dataclasses import replace

import mujoco
import numpy as np
import pytest

pytest.importorskip("jax")

from identify_samples import probe
from rip_common.mechanics import Mechanics
from rip_common.rig import Rig
from rip_common.servo_model import ServoModel
from rip_lab.identification.gains import advise_gains
from rip_lab.identification.results import Results
from rip_lab.identification.rig_fit import fit_rig
from rip_lab.identification.segments import LEAD_TICKS
from rip_sim.mjcf import to_mjcf
from rip_sim.plant import Plant
from rip_sim.world import EbimuSettings, World, WorldSettings

pytestmark = pytest.mark.slow

SHORT = Mechanics(0.2, 0.0012, 0.09, 0.1, 0.12, 0.04, 0.07, 0.00024, 5e-5, 3e-5, "mirrored")
SERVO = ServoModel(gain=0.93, lag_s=0.07, delay_s=0.014, p_scale=1.2, friction_nm=0.06)
STRANGE = WorldSettings(SHORT, SERVO, imu=EbimuSettings(delay_s=0.009))


@functools.cache
def strange_fit():
    return fit_rig(probe(World(STRANGE)), Rig(), residual=True)


def answer(plant, goals_rad_s=(1.0, -1.0, 0.5, 0.0)):
    angles = []
    for goal in np.repeat(goals_rad_s, 40):
        plant.command(goal)
        plant.step(10)
        angles.append((plant.arm_rad, math.remainder(plant.pole_rad - math.pi, math.tau)))
    return np.array(angles)


def test_a_rig_unlike_the_reference():
    fit = strange_fit()
    found = {key: each.value for key, each in fit.identified.estimates.items()}
    assert fit.handedness == "mirrored"
    assert found["natural_frequency_rad_s"] == pytest.approx(SHORT.natural_frequency_rad_s, 0.001)
    assert found["coupling"] == pytest.approx(SHORT.coupling, 0.005)
    assert found["viscous_friction_per_s"] == pytest.approx(5e-5 / 0.00024, 0.15)
    assert found["dry_friction_rad_s2"] == pytest.approx(3e-5 / 0.00024, abs=0.05)
    assert found["servo_gain"] == pytest.approx(0.93, 0.005)
    for key, truth_s in (("servo_lag_s", 0.07), ("servo_delay_s", 0.014), ("imu_delay_s", 0.009)):
        assert found[key] == pytest.approx(truth_s, abs=0.002)
    assert min(fit.forecast.arm.explained, fit.forecast.pole.explained) > 0.995


def test_a_plant_made_from_the_fit_moves_like_the_rig():
    original = answer(Plant(replace(SHORT, handedness="reference"), SERVO))
    copy = answer(Plant.for_rig(Rig(identified=strange_fit().identified)))
    assert np.abs(copy - original).max() < 0.01
    assert np.abs(answer(Plant.for_rig(Rig())) - original).max() > 0.1


def test_the_advised_gains_cut_the_lag_without_ringing():
    identified = strange_fit().identified
    gains = advise_gains(Rig(identified=identified))
    slow, quick = Plant(SHORT, SERVO), Plant(SHORT, SERVO)
    quick.loop.set_gains(gains.p, gains.i)
    slow_rad, quick_rad = (answer(plant, [2.0])[:, 0] for plant in (slow, quick))
    lag_gained_s = (quick_rad[-1] - slow_rad[-1]) / (2 * SERVO.gain)
    assert lag_gained_s > 0.03
    assert np.diff(quick_rad).max() / 0.01 < 1.3 * 2 * SERVO.gain


def test_the_network_is_rejected_on_a_plain_plant():
    assert strange_fit().with_residual
    assert strange_fit().identified.residual is None


def held_out_explained(model, drive):
    """Of the arm's and the pole's motion, from the goals alone and each segment's first state."""
    fit, data = strange_fit(), mujoco.MjData(model)
    segments, late_s = fit.segments, fit.identified.imu_delay_s.value
    turn_rad, rate_rad_s, attitude_rad = (
        segments.part(signal, later_s=late_s)
        for signal in (segments.gyro_turn_rad, segments.gyro_rad_s, segments.attitude_rad)
    )
    pole_rad = turn_rad + np.mean(attitude_rad - turn_rad, axis=0)
    motion = []
    for index in np.flatnonzero(segments.held_out):
        for tick, goal in enumerate(segments.part(segments.goal_rad_s, lead=True)[:, index]):
            if tick <= LEAD_TICKS:
                data.qpos[1], data.qvel[1] = pole_rad[0, index], rate_rad_s[0, index]
            motion.append(data.qpos.copy())
            drive(data, goal)
            mujoco.mj_step(model, data, round(0.002 / model.opt.timestep))
    ours = np.reshape(motion, (segments.held_out.sum(), -1, 2))[:, LEAD_TICKS:].T
    real = np.array([segments.part(segments.arm_rad), pole_rad])[..., segments.held_out]
    return 1 - (real - ours).var(axis=1).mean(axis=1) / real.var(axis=1).mean(axis=1)


@pytest.fixture(scope="module")
def handed_over(tmp_path_factory):
    folder = tmp_path_factory.mktemp("identified")
    Results(strange_fit(), Rig()).write(folder)
    return folder


def give_goal(data, goal):
    data.ctrl[:] = goal


def test_the_mjcf_alone_predicts_the_motion_that_the_fit_never_saw(handed_over):
    model = mujoco.MjModel.from_xml_path(str(handed_over / "model.xml"))
    assert min(held_out_explained(model, give_goal)) > 0.98
    assert not model.jnt_limited.any()
    unmeasured = mujoco.MjModel.from_xml_string(to_mjcf(Rig()))
    assert min(held_out_explained(unmeasured, give_goal)) < 0.5


def test_the_mjcf_has_the_end_stops_and_the_top_speed():
    model = mujoco.MjModel.from_xml_string(to_mjcf(Rig(safety={"max_turns": 0.25})))
    data, peaks = mujoco.MjData(model), np.zeros(2)
    data.qpos[1], data.ctrl[:] = math.pi, 100
    for _ in range(500):
        mujoco.mj_step(model, data)
        peaks = np.maximum(peaks, (data.qpos[0], data.qvel[0]))
    assert peaks == pytest.approx((math.pi / 2, Rig().servo_model.top_speed_rad_s), rel=0.03)


def test_every_range_is_explained(handed_over):
    content = json.loads((handed_over / "ranges.json").read_text())
    assert content["descriptions"].keys() == content["ranges"].keys()


def test_the_urdf_under_isaac_labs_pd_law_predicts_it_too(handed_over):
    config = json.loads((handed_over / "isaac_lab.json").read_text())
    model = mujoco.MjModel.from_xml_path(str(handed_over / "model.urdf"))
    model.opt.timestep = step_s = config["sim"]["dt"]
    model.dof_solimp[:, :2] = 0.9999
    arm, pole = (config["actuators"][joint]["args"] for joint in ("arm", "pole"))
    model.dof_armature[0] = arm["armature"]
    model.dof_damping[:] = arm["viscous_friction"], pole["viscous_friction"]
    model.dof_frictionloss[:] = arm["friction"], pole["friction"]
    assert arm["min_delay"] < (0.014 + 0.009) / step_s < arm["max_delay"]
    delay = round(strange_fit().identified.servo_delay_s.value / step_s)
    targets = deque([np.zeros(2)] * (delay + 1), delay + 1)

    def drive(data, goal):
        speed = config["action"]["scale"] * goal / 7.75
        targets.append(np.array([targets[-1][0] + step_s * speed, speed]))
        errors = targets[0] - (data.qpos[0], data.qvel[0])
        data.qfrc_applied[0] = errors @ (arm["stiffness"], arm["damping"])

    assert min(held_out_explained(model, drive)) > 0.98
    for event in config["events"].values():
        spans = [span for key, span in event["params"].items() if key.endswith("_params")]
        assert all(low < 1 < high for low, high in spans)
