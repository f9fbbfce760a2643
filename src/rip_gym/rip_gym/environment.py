"""The Gymnasium environment, over any backend."""

import math
from dataclasses import replace
from typing import Any, Protocol

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from rip_common.errors import RipError
from rip_gym.options import EnvOptions
from rip_gym.task import TERMINAL, Array, StepOutcome


class Backend(Protocol):
    """What runs the episodes: the twin, or the control loop."""

    def reset(self, random: np.random.Generator | None = None, /) -> StepOutcome:
        """It is given the generator when that is new."""

    def step(self, action: float, /) -> StepOutcome: ...

    def close(self) -> None: ...


class RotaryPendulumEnv(gymnasium.Env[Array, Array]):
    """`RotaryPendulum-v0`.

    Its arguments are the fields of `EnvOptions`. Export a policy with its `contract`.
    """

    _spec: EnvSpec | None = None

    def __init__(self, **given: Any) -> None:
        options = EnvOptions.given(given)
        rig = options.rig()
        self.task = options.task(rig)
        self.contract = self.task.contract
        self.observation_space = self.task.observation_space()
        self.action_space = self.task.action_space()
        self._is_twin = options.backend == "twin"
        self._random: np.random.Generator | None = None
        self.backend: Backend
        if self._is_twin:
            from rip_gym.twin import TwinBackend  # only this one needs JAX

            self.backend = TwinBackend(options, rig)
        else:
            from rip_gym.remote import RemoteBackend

            self.backend = RemoteBackend(options, rig)

    @property
    def spec(self) -> EnvSpec | None:
        """One id serves every backend, and only the twin repeats with a seed."""
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = spec and replace(spec, nondeterministic=not self._is_twin)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        super().reset(seed=seed)
        is_new, self._random = self.np_random is not self._random, self.np_random
        outcome = self.backend.reset(self._random if is_new else None)
        return outcome.observation, outcome.info._asdict()

    def step(self, action: Array) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        observation, reward, state, ending, cause = self.backend.step(_as_number(action))
        info = state._asdict()
        if not ending:
            return observation, reward, False, False, info
        info |= {"ending": ending, "cause": cause}
        return observation, reward, ending in TERMINAL, ending not in TERMINAL, info

    def close(self) -> None:
        self.backend.close()


def _as_number(action: Any) -> float:
    try:
        number = np.asarray(action, np.float32).item()
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise RipError(f"The action is {action!r:.80}. Give one finite number, within ±1.")
    return float(number)
