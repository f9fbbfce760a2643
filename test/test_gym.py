"""The Gymnasium environment, with the mock's loop in lockstep."""

import math
from contextlib import contextmanager

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env

from lockstep_rig import is_stopped
from rip_common.errors import RipError
from rip_common.faults import STOP
from rip_common.rig import Rig
from rip_common.rig_file import load_rig
from rip_common.signals import State, shortest_angle
from rip_control.loop import connected_loop
from rip_drivers.registry import make_imu, make_servo
from rip_gym.channel import Channel, Request
from rip_gym.server import Server
from rip_gym.session import LoopSession
from rip_gym.task import Info, Task
from rip_policy.contract import Contract
from rip_sim.lockstep import LockstepHost, on_lockstep_ports
from rip_sim.world import World, WorldSettings

ID = "rip_gym:RotaryPendulum-v0"
SMALL = {"observation": "arm,pole,arm_rate,pole_rate", "rate_hz": 50}
SWINGING = {**SMALL, "swings_up": True, "max_speed_rad_s": 2}
GAINS = np.float32([0.85, 26.3, 2.0, 3.65]) / 7.75


def balance(observation):
    return (observation @ GAINS)[..., None]


@contextmanager
def on_mock(contract=SMALL, pending=lambda: "", **options):
    env = gymnasium.make(ID, backend="mock", contract=contract, **options).unwrapped
    rig = on_lockstep_ports(load_rig(options.get("rig_file")))
    env.world = World(WorldSettings.for_rig(rig))
    host, env.backend = LockstepHost(env.world), LoopSession(env.task, rig, "reference", pending)
    imu, servo = make_imu(host, rig.imu), make_servo(host, rig.motor)
    with connected_loop(imu, servo, env.backend.log, rig) as env.backend.loop:
        env.controller = env.backend.log.controller
        yield env


def on_twin(contract=SMALL, **options):
    pytest.importorskip("jax")
    return gymnasium.make(ID, contract=contract, randomisation_width=0, **options).unwrapped


def pause(env, seconds):
    end_s = env.world.time_s + seconds
    while env.world.time_s < end_s:
        env.backend.idle()


def episode(env, policy):
    """Its steps, each as `step` returns it."""
    observation, steps = env.reset(seed=0)[0], []
    while not (steps and any(steps[-1][2:4])):
        steps.append(env.step(policy(observation)))
        observation = steps[-1][0]
        assert observation in env.observation_space
    return steps


@pytest.mark.slow
@pytest.mark.filterwarnings("error::UserWarning")
def test_twin_and_mock_pass_the_checker_and_agree_on_spaces_rewards_and_endings():
    twin = on_twin(episode_s=1)
    with on_mock(episode_s=1) as mock:
        assert (twin.observation_space, twin.action_space) == (
            mock.observation_space,
            mock.action_space,
        )
        for policy, ending in ((balance, "time_limit"), (lambda _: [0.5], "fell")):
            on_each = episode(twin, policy), episode(mock, policy)
            for steps in on_each:
                *_, terminated, truncated, info = steps[-1]
                assert (info["ending"], terminated) == (ending, ending == "fell")
                assert truncated != terminated
                assert info["time_s"] == pytest.approx(len(steps) / 50)
            lengths, returns = zip(*((len(s), sum(e[1] for e in s)) for s in on_each), strict=True)
            assert abs(lengths[0] - lengths[1]) <= (ending == "fell")
            assert returns[0] == pytest.approx(returns[1], rel=0.2)
            assert on_each[0][-1][4].keys() == on_each[1][-1][4].keys()
        for env in (twin, mock):  # last, since its random actions change the mock's next start
            env.action_space.seed(0)
            check_env(env)


@pytest.mark.slow
def test_a_caller_who_is_late_is_told_and_one_who_pauses_is_cut_short_with_no_fault():
    with on_mock() as env:
        observation, info = env.reset()
        pause(env, 1.0)
        assert (
            abs(shortest_angle(env.world.plant.pole_rad)) < 0.04
        )  # it is held till the first step
        observation, *_, info = env.step(balance(observation))
        began_s = env.world.time_s
        assert (info["lateness_s"], info["missed_steps"]) == (0, 0)

        pause(env, 0.05)
        observation, _, _, truncated, info = env.step(balance(observation))
        assert not truncated and info["missed_steps"] == 2
        assert info["lateness_s"] == pytest.approx(0.03, abs=0.004)
        assert env.world.time_s - began_s == pytest.approx(0.06, abs=0.003)
        assert info["time_s"] == pytest.approx(0.08)

        before = env.step([1.0])[0]  # which throws the pole over during the pause
        pause(env, 0.19)
        assert is_stopped(env.world)
        pause(env, 1.0)
        observation, _, terminated, truncated, info = env.step([1.0])
        assert (terminated, truncated, info["ending"]) == (False, True, "caller_late")
        assert info["lateness_s"] > 1 and (observation == before).all()
        assert env.controller.faults == 0
        with pytest.raises(ResetNeeded):
            env.step([0.0])

        env.world.lift()  # nor does a hand start the last action again
        pause(env, 1.5)
        assert env.controller.state is State.WAITING


@pytest.mark.slow
def test_a_pole_that_outlasts_its_episode_is_kept_for_a_prompt_reset_only():
    with on_mock(episode_s=0.2) as env:
        episode(env, balance)
        pause(env, 0.3)
        began_s = env.world.time_s
        episode(env, balance)
        assert env.world.time_s - began_s < 1
        pause(env, 1.2)
        assert is_stopped(env.world) and env.controller.faults == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "action",
    [{}, {"action": "torque", "max_torque_nm": 0.5, "rate_hz": 60}],
    ids=["speed", "torque"],
)
def test_an_arm_driven_flat_out_ends_its_episode_before_any_fault_and_is_unwound(action, tmp_path):
    (rig_file := tmp_path / "rig.yaml").write_text("safety: {max_turns: 0.5}")
    twin = on_twin(SWINGING | action, rig_file=rig_file)
    *_, last = expected = episode(twin, lambda _: [1.0])
    assert last[2] and last[4]["ending"] == "arm_limit"
    with on_mock(SWINGING | action, rig_file=rig_file) as env:
        for _ in range(2):  # together they are more than the cable allows
            steps = episode(env, lambda _: [1.0])
            assert steps[-1][2] and steps[-1][4]["ending"] == "arm_limit"
            assert len(steps) == pytest.approx(len(expected), rel=0.1)
            assert abs(steps[0][4]["pole_rad"]) > math.radians(170)
            assert abs(steps[0][4]["arm_rad"]) < math.radians(10)
        assert env.controller.faults == 0


@pytest.mark.slow
def test_a_passing_fault_cuts_an_episode_short_and_a_stop_holds():
    with on_mock(SWINGING) as env:
        env.reset()
        env.step([0.0])
        env.world.inject("imu-unplugged", 0.5)
        *_, truncated, info = env.step([0.0])
        assert truncated and info["ending"] == "sensor_unplugged"
        env.reset()
        env.controller.stop(STOP)
        *_, truncated, info = env.step([1.0])
        assert truncated and info["ending"] == "stop_requested"
        with pytest.raises(RipError, match="Emergency stop"):
            env.reset()
        assert is_stopped(env.world)


@pytest.mark.parametrize("gone_s", [0.0, 0.6])
def test_a_caller_who_is_gone_ends_the_reset_that_it_asked_for(gone_s):
    ours, theirs = Channel.pair()

    def close_when_due():
        if env.world.time_s >= began_s + gone_s:
            ours.close()
        return False

    server = Server(theirs, close_when_due)
    with on_mock(pending=server.pending) as env:
        began_s = env.world.time_s
        ours.send(Request("reset", 1))
        server.serve(env.backend)
        assert env.world.time_s < began_s + gone_s + 0.01
        assert env.controller.velocity_rad_s is None
        assert (abs(env.world.plant.arm_rad) > 0.01) == (gone_s > 0)
    theirs.close()


@pytest.mark.slow
def test_the_vector_form_resets_each_twin_after_its_own_ending_and_repeats_with_a_seed():
    pytest.importorskip("jax")
    envs = gymnasium.make_vec(ID, 96, contract=SMALL, episode_s=1, randomisation_width=0)
    thrown = np.arange(96) % 2 == 1

    def run():
        observations, history, ended = envs.reset(seed=1)[0], [], np.zeros(96, bool)
        for _ in range(50):
            actions = np.where(thrown[:, None], 1.0, balance(observations))
            observations, rewards, terminated, truncated, info = envs.step(actions)
            assert observations in envs.observation_space
            assert not (info["time_s"][ended].any() or rewards[ended].any())
            assert not terminated[~thrown].any()
            ended = terminated | truncated
            history.append((rewards, terminated))
        assert (truncated == ~thrown).all()
        assert set(info["ending"][truncated]) == {"time_limit"}
        return np.array(history)

    first = run()
    assert (first[:, 1, thrown].sum(0) >= 2).all()
    assert (run() == first).all()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"backend": "rig", "imu_port": "imu", "motor_port": "motor"}, "never set up"),
        ({"backend": "rig", "assume_reference": True}, "give imu_port and motor_port"),
        ({"backend": "real"}, "'twin', 'mock' or 'rig'"),
        ({"rigfile": "rig.yaml"}, "Did you mean 'rig_file'"),
        ({"contract": {"observation": "pol"}}, "Did you mean 'pole'"),
        ({"contract": SWINGING, "episode_s": 30}, "Lower episode_s"),
        ({"record": "run"}, "need the control loop"),
        ({"backend": "mock", "preset": "published"}, "only the twin"),
    ],
)
def test_what_cannot_work_is_refused_when_the_environment_is_made(options, words):
    with pytest.raises(RipError, match=words):
        gymnasium.make(ID, **options)


@pytest.mark.parametrize("action", [[math.nan], [math.inf], [0.1, 0.2], None, "left"])
def test_an_action_that_is_not_one_number_reaches_no_backend(action):
    env = gymnasium.make(ID, backend="mock").unwrapped
    with pytest.raises(RipError, match="one finite number"):
        env.step(action)


@pytest.mark.slow
def test_the_twin_takes_no_step_outside_an_episode():
    env = on_twin()
    with pytest.raises(ResetNeeded):
        env.step([0.0])
    assert episode(env, lambda _: [1.0])[-1][2]
    with pytest.raises(ResetNeeded):
        env.step([0.0])
    env.reset()
    assert not any(env.step([0.0])[2:4])


def test_the_swing_up_reward_never_makes_an_early_end_the_better_choice():
    task = Task.of(Rig(), Contract(**SWINGING))
    pole_rad = np.linspace(0, math.pi, 9)
    worst = task.reward(Info(pole_rad, 20.0, 0, 0, 6.0, 0, 0, 0), (9.0, 0, 0), False, np)
    assert (worst >= 0).all() and (np.diff(worst) < 0).all()
    assert task.reward(Info(0.0, *[0] * 7), (0.0, 0, 0), False, np) == 1
