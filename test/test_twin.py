import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest

jax = pytest.importorskip("jax")

from rip_bringup.assets import SHIPPED_POLICY  # noqa: E402
from rip_common.rig import Rig  # noqa: E402
from rip_common.servo_model import ServoModel  # noqa: E402
from rip_common.timing import TICK_S  # noqa: E402
from rip_lab.evaluation.cases import varied  # noqa: E402
from rip_lab.training.lesson import Lesson  # noqa: E402
from rip_lab.twin import environment, physics  # noqa: E402
from rip_lab.twin.episodes import Chance, delay_weights, draw_episodes, servo_lag_s  # noqa: E402
from rip_lab.twin.physics import Drive, Motion, Physics, Servo  # noqa: E402
from rip_lab.twin.ranges import ranges_for  # noqa: E402
from rip_lab.twin.score import returns_and_falls  # noqa: E402
from rip_policy.model import load_policy  # noqa: E402
from rip_sim.plant import Plant  # noqa: E402

ROWS = np.genfromtxt(
    Path(__file__).parent / "data" / "training_step.csv", delimiter=",", names=True, dtype=None
)
QUIET = Chance(noise=np.zeros((3, 1)), frame=np.ones(1))
MECHANICS = Rig().mechanics()
FACTORY = Physics.of(MECHANICS, Servo.of(ServoModel(), 100, 1920))


def draw(rig, preset, count):
    return draw_episodes(ranges_for(rig, preset), np.random.default_rng(0), count)


def placed(state, **motion):
    values = {name: np.array([value]) for name, value in motion.items()}
    return state._replace(motion=state.motion._replace(**values))


@pytest.mark.parametrize("case", ["no_delay", "delays", "biases", "falls"])
def test_every_row_of_the_published_recipe_is_reproduced(case):
    rows = ROWS[ROWS["case"] == case]
    first = rows[:1]
    imu_delay = delay_weights(first["imu_delay"], 4)
    episodes = draw(Rig(), "published", 1)._replace(
        start=Motion(first["pole_angle"], first["pole_rate"], first["arm_angle"], np.zeros(1)),
        command_lag_s=first["tau_ms"] / 1000,
        action_delay=delay_weights(first["action_delay"], 4),
        attitude_delay=imu_delay,
        gyro_delay=imu_delay,
        encoder_delay=delay_weights(first["joint_delay"], 4),
        bias=Motion(*(first[f"{name}_bias"] for name in ("pole", "pole_rate", "arm", "arm_rate"))),
    )
    episodes = jax.tree.map(np.float32, episodes)
    observe, act = jax.jit(environment.observe), jax.jit(environment.act)
    state = environment.reset(episodes)
    assert len(rows) > 50
    for row in rows:
        state = placed(
            state,
            pole_rad=row["pole_angle"],
            pole_rate_rad_s=row["pole_rate"],
            arm_rad=row["arm_angle"],
        )
        state, observation = observe(episodes, state, QUIET)
        expected = [row[f"obs{index}"] for index in range(28)]
        # In float32 an arm near π is known to 2e-7 rad, and its rate feature to ten times that.
        np.testing.assert_allclose(observation[:, 0], expected, atol=3e-6)
        after = act(episodes, state, np.array([row["action"]]), QUIET)
        after = placed(
            after, pole_rad=row["next_pole_angle"], pole_rate_rad_s=row["next_pole_rate"]
        )
        assert after.velocity_target_rad_s.item() == pytest.approx(row["velocity_target"], abs=3e-6)
        assert environment.reward(state, after).item() == pytest.approx(row["reward"], abs=3e-6)
        assert environment.has_fallen(after).item() == row["terminated"]
        state = after


@jax.jit
def drive_twin(rig, pole_rad, goals_rad_s):
    def tick(carry, goal_rad_s):
        carry = physics.step(rig, *carry, goal_rad_s)
        return carry, carry[0]

    start = Motion(pole_rad, 0.0, 0.0, 0.0), Drive.cruising(rig.servo, 0.0)
    return jax.lax.scan(tick, start, goals_rad_s)[1]


GOALS_RAD_S = np.random.default_rng(1).uniform(-6, 6, 10).repeat(75)


@pytest.mark.parametrize(
    ("pole_rad", "ticks", "servo"),
    [
        (math.pi, 750, ServoModel(delay_s=0)),
        (math.pi, 750, ServoModel(gain=0.9, lag_s=0.08, delay_s=0, friction_nm=0.12)),
        (0.1, 200, ServoModel(delay_s=0)),
    ],
)
def test_the_twin_moves_as_the_mujoco_plant_does(pole_rad, ticks, servo):
    plant, measured = Plant(MECHANICS, servo), []
    plant.reset(pole_rad)
    for goal_rad_s in GOALS_RAD_S[:ticks]:
        plant.command(goal_rad_s)
        plant.step(2)
        measured.append((plant.pole_rad, plant.arm_rad))
    pole, arm = np.unwrap(np.array(measured).T)
    twin = drive_twin(Physics.of(MECHANICS, Servo.of(servo, 100, 1920)), pole_rad, GOALS_RAD_S)

    assert np.ptp(pole) > 0.25
    assert np.abs(np.angle(np.exp(1j * (twin.pole_rad[:ticks] - pole)))).max() < 0.02 * np.ptp(pole)
    assert np.abs(twin.arm_rad[:ticks] - arm).max() < 0.01


def test_the_pole_alone_follows_a_given_arm_as_it_does_on_the_whole_rig():
    whole = drive_twin(FACTORY, math.pi, GOALS_RAD_S)
    alone = physics.follow_arm(FACTORY.pole, Motion(math.pi, 0.0, 0.0, 0.0), whole.arm_rate_rad_s)
    np.testing.assert_allclose(alone.pole_rad, whole.pole_rad, atol=1e-4)


def test_gradients_match_finite_differences():
    def final_pole_rad(coupling):
        rig = FACTORY._replace(pole=FACTORY.pole._replace(coupling=coupling))
        return drive_twin(rig, math.pi, GOALS_RAD_S).pole_rad[200]

    slope = (final_pole_rad(0.81) - final_pole_rad(0.79)) / 0.02
    assert abs(slope) > 0.05
    assert jax.jacfwd(final_pole_rad)(0.8) == pytest.approx(slope, rel=0.02)


def test_the_published_preset_draws_the_published_ranges():
    episodes = draw(Rig(), "published", 3000)
    limits = [math.radians(20), 0.5, 0, 0.5, 0.00435, 0.1, 0.0085, 0.15]
    drawn = np.array([*episodes.start, *episodes.bias])
    np.testing.assert_allclose(drawn.max(1), limits, rtol=0.01)
    np.testing.assert_allclose(-drawn.min(1), limits, rtol=0.01)
    lags_s = episodes.command_lag_s
    np.testing.assert_allclose([lags_s.min(), lags_s.max()], [0.0015, 0.005], rtol=0.01)
    for delay in (episodes.action_delay, episodes.gyro_delay, episodes.encoder_delay):
        np.testing.assert_allclose(delay.mean(1), [1 / 3, 1 / 3, 1 / 3, 0], atol=0.03)
    assert not np.any([episodes.lost_frame_share, episodes.push_rad_s, episodes.physics.servo.ki])


def test_the_default_preset_adds_what_a_real_rig_does():
    episodes = draw(Rig(), "default", 3000)
    servo, lags_s = episodes.physics.servo, servo_lag_s(episodes.physics, episodes.command_lag_s)
    assert lags_s.min() < 0.002 and 0.075 < lags_s.max() < 0.085
    assert episodes.action_delay_s.max() > 0.12
    assert np.ptp(episodes.start.arm_rad) > 6.2
    for added in (servo.ki, servo.dry_friction_nm, servo.backlash_rad, episodes.lost_frame_share):
        assert np.mean(added > 0) > 0.5
    assert 0.05 < np.mean(episodes.push_rad_s != 0) < 0.2


def test_ranges_are_centred_on_the_fit_and_as_wide_as_its_intervals_or_the_floor():
    exact = varied(Rig(), natural_frequency_rad_s=11, coupling=2, servo_delay_s=0.016)
    episodes = draw(exact, "default", 3000)
    frequency = episodes.physics.pole.natural_frequency_rad_s
    assert frequency.mean() == pytest.approx(11, rel=0.002)
    assert 0.01 < frequency.max() / 11 - 1 < 0.03
    assert episodes.physics.pole.coupling.mean() == pytest.approx(2, rel=0.005)
    assert episodes.action_delay_s.min() == pytest.approx(0.016 - TICK_S)

    vague = exact.identified.coupling.model_copy(update={"low": 1.8, "high": 2.2})
    identified = exact.identified.model_copy(update={"coupling": vague})
    ranges = ranges_for(exact.model_copy(update={"identified": identified}))
    assert ranges.arm_length_scale == pytest.approx((0.8, 1.2))
    assert ranges == replace(ranges_for(exact), arm_length_scale=ranges.arm_length_scale)


def test_a_lost_frame_holds_the_last_goal_and_a_residual_turns_the_arm():
    episodes = draw(Rig(), "published", 1)._replace(lost_frame_share=np.full(1, 0.1))
    episodes = episodes._replace(
        physics=FACTORY._replace(servo=FACTORY.servo._replace(backlash_rad=0.0))
    )
    state, act = environment.reset(episodes), jax.jit(environment.act)
    lost = QUIET._replace(frame=np.zeros(1))
    assert act(episodes, state, np.ones(1), QUIET).goal_line_rad_s[0] > 7
    plain = act(episodes, state, np.ones(1), lost)
    assert plain.goal_line_rad_s[0] == 0
    pulled = act(episodes, state, np.ones(1), lost, jax.tree_util.Partial(lambda _: 0.5))
    assert pulled.motion.arm_rate_rad_s > plain.motion.arm_rate_rad_s + 0.1


def test_gymnasium_accepts_the_environment_and_the_shipped_policy_lasts_an_episode():
    import gymnasium
    from gymnasium.utils.env_checker import check_env

    env = gymnasium.make("rip_lab.twin.gym:RotaryPendulum-v0", preset="published")
    check_env(env.unwrapped, skip_render_check=True)

    def ending(act):
        observation, _ = env.reset(seed=3)
        for step in range(1, 3000):
            observation, reward, fell, timed_out, _ = env.step(np.float32([act(observation)]))
            if fell or timed_out:
                return step, fell, reward
        raise AssertionError("the episode did not end")

    policy = load_policy(SHIPPED_POLICY)
    steps, fell, reward = ending(lambda observation: policy.answers([observation])[0])
    assert (steps, fell) == (2499, False) and reward > 0.98
    steps, fell, reward = ending(lambda _: 0.0)
    assert steps < 500 and fell and reward < -10


def test_the_shipped_policy_does_not_chatter_on_an_ideal_drive_with_a_fifth_more_gain():
    def action(observation):
        first, _, second, offset, last, _ = weights
        hidden = jax.numpy.tanh(second @ jax.numpy.tanh(first @ observation) + offset[:, None])
        return last[0] @ hidden

    weights = [onnx.numpy_helper.to_array(t) for t in onnx.load(SHIPPED_POLICY).graph.initializer]
    ranges = replace(ranges_for(Rig(), "published"), servo_gain=(1.2, 1.2))
    episodes = Lesson(ranges, np.random.default_rng(0)).draw(1500, 64)
    returns, _ = returns_and_falls(jax.tree_util.Partial(action), *episodes)
    assert returns.min() > 1350
