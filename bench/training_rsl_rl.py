"""rsl_rl's own PPO, with Isaac Lab's cartpole settings, on the twin's published recipe."""

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch  # type: ignore[import-not-found]
from jax.tree_util import Partial
from rsl_rl.runners import OnPolicyRunner  # type: ignore[import-not-found]
from tensordict import TensorDict  # type: ignore[import-not-found]

from rip_lab.reward import EPISODE_STEPS
from rip_lab.twin import environment
from rip_lab.twin.environment import EnvState
from rip_lab.twin.episodes import Episodes, StepNoise, draw_episodes, draw_step_noise
from rip_lab.twin.physics import Value
from rip_lab.twin.randomisation import Ranges

_STEPS_PER_ITERATION = 256
_REDRAW_TICKS = 64  # no episode is shorter, so none is used twice
_MLP = {"class_name": "MLPModel", "hidden_dims": [32, 32], "activation": "elu"}


def _settings() -> dict[str, Any]:
    distribution = {"class_name": "GaussianDistribution", "init_std": 1.0}
    return {
        "num_steps_per_env": _STEPS_PER_ITERATION,
        "check_for_nan": False,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "actor": {**_MLP, "distribution_cfg": distribution},
        "critic": {**_MLP},
        "algorithm": {
            "class_name": "PPO",
            "learning_rate": 1e-3,
            "schedule": "adaptive",
            "desired_kl": 0.01,
            "gamma": 0.99,
            "lam": 0.95,
            "clip_param": 0.2,
            "use_clipped_value_loss": True,
            "entropy_coef": 0.005,
            "value_loss_coef": 1.0,
            "num_learning_epochs": 5,
            "num_mini_batches": 4,
            "max_grad_norm": 1.0,
        },
    }


class TwinVecEnv:
    """rsl_rl's `VecEnv`: one compiled call a step, resets included."""

    num_envs, num_actions, max_episode_length, device = 2048, 1, EPISODE_STEPS, "cpu"

    def __init__(self, ranges: Ranges, seed: int) -> None:
        self.cfg: dict[str, Any] = {}
        self.episode_length_buf = torch.zeros(self.num_envs, dtype=torch.long)
        self.busy_s = 0.0
        self._ranges, self._random, self._ticks = ranges, np.random.default_rng(seed), 0
        self._episodes = self._draw()
        self._state, self._observation = _begin(self._episodes, self._noise())

    def get_observations(self) -> Any:
        observation = torch.from_numpy(np.array(self._observation))
        return TensorDict({"policy": observation}, batch_size=[self.num_envs])

    def step(self, actions: Any) -> tuple[Any, Any, Any, dict[str, Any]]:
        began_s = time.perf_counter()
        if self._ticks % _REDRAW_TICKS == 0:
            self._spare = self._draw()
        self._ticks += 1
        self.episode_length_buf += 1
        timed_out = self.episode_length_buf >= EPISODE_STEPS
        self._episodes, self._state, self._observation, reward, done = _step(
            *(self._episodes, self._state, self._spare),
            *(actions.numpy()[:, 0], timed_out.numpy(), self._noise()),
        )
        rewards, dones = (torch.from_numpy(np.array(each)) for each in (reward, done))
        self.episode_length_buf[dones] = 0
        observations = self.get_observations()
        self.busy_s += time.perf_counter() - began_s
        return observations, rewards, dones.long(), {"time_outs": timed_out}

    def _draw(self) -> Any:
        return jax.device_put(draw_episodes(self._ranges, self._random, self.num_envs))

    def _noise(self) -> StepNoise:
        return StepNoise(*(each[0] for each in draw_step_noise(self._random, 1, self.num_envs)))


@jax.jit
def _begin(episodes: Episodes, noise: StepNoise) -> tuple[EnvState, Value]:
    state, observation = environment.observe(episodes, environment.reset(episodes), noise)
    return state, observation.T


@jax.jit
def _step(
    episodes: Episodes,
    state: EnvState,
    spare: Episodes,
    action: Value,
    timed_out: Value,
    noise: StepNoise,
) -> tuple[Value, ...]:
    after = environment.act(episodes, state, action, noise)
    reward, done = environment.reward(state, after), environment.has_fallen(after) | timed_out
    episodes, after = jax.tree.map(
        lambda new, old: jnp.where(done, new, old),
        (spare, environment.reset(spare)),
        (episodes, after),
    )
    after, observation = environment.observe(episodes, after, noise)
    return episodes, after, observation.T, reward, done


def _mean_action(parameters: list[Value], observation: Value) -> Value:
    *hidden, (weight, bias) = zip(parameters[::2], parameters[1::2], strict=True)
    for inner, offset in hidden:
        observation = jax.nn.elu(inner @ observation + offset[:, None])
    return weight[0] @ observation + bias


def train(ranges: Ranges, seed: int, should_stop: Callable[[Partial], bool]) -> float:
    """Shows the policy after each iteration. Returns the seconds spent in the environment."""
    torch.manual_seed(seed)
    env = TwinVecEnv(ranges, seed)
    runner = OnPolicyRunner(env, _settings())
    runner.learn(1, init_at_random_ep_len=True)
    actor = runner.alg.get_policy().mlp
    while not should_stop(Partial(_mean_action, [p.detach().numpy() for p in actor.parameters()])):
        runner.learn(1)
    return env.busy_s
