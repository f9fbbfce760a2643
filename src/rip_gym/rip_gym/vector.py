"""The vector form of the environment: many twins, stepped in one call."""

from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from rip_common.errors import RipError
from rip_gym.options import EnvOptions
from rip_gym.task import CAUSES, NO_EPISODE, TERMINAL, Array, Info
from rip_gym.twin import ENDING_ROW, ENDINGS, INFO_ROWS, OBSERVATION_ROWS, REWARD_ROW, Twins

MAX_ENVS = 65536

_Flags = NDArray[np.bool_]
_NAMES = np.array(ENDINGS, object)
_CAUSES = np.array([CAUSES.get(each, "") for each in ENDINGS], object)
_IS_TERMINAL = np.isin(ENDINGS, TERMINAL)


class RotaryPendulumVectorEnv(VectorEnv[Array, Array, NDArray[Any]]):
    """Many twins. An episode that has ended is reset by the next step, which ignores its action."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, num_envs: int = 1, **given: Any) -> None:
        options = EnvOptions.given(given)
        if options.backend != "twin":
            raise RipError(
                f"The vector form is the twin's. For the {options.backend}, use gymnasium.make, "
                "or pass vectorization_mode='sync'."
            )
        if not 1 <= num_envs <= MAX_ENVS:
            raise RipError(f"num_envs is {num_envs}. Give 1 to {MAX_ENVS}.")
        self.num_envs = num_envs
        self._twins = Twins(options, options.rig(), num_envs)
        self.task = self._twins.task
        self.contract = self.task.contract
        self.single_observation_space = self.task.observation_space()
        self.single_action_space = self.task.action_space()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._has_ended: _Flags | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Array, dict[str, Any]]:
        """`options` may hold a `reset_mask`, as for Gymnasium's own vector environments."""
        super().reset(seed=seed)
        self._twins.use(self.np_random)
        which = np.ones(self.num_envs, bool)
        if self._has_ended is None:
            self._has_ended = ~which
        else:
            which &= (options or {}).get("reset_mask", True)
        self._has_ended &= ~which
        self._twins.restart(which)
        rows = self._twins.outputs()
        return rows[OBSERVATION_ROWS].T.copy(), _info(rows)

    def step(self, actions: Array) -> tuple[Array, Array, _Flags, _Flags, dict[str, Any]]:
        if self._has_ended is None:
            raise ResetNeeded(NO_EPISODE)
        actions = np.asarray(actions, np.float32).ravel()
        if len(actions) != self.num_envs or not np.isfinite(actions).all():
            raise RipError(f"Give {self.num_envs} actions, each one finite number within ±1.")
        self._twins.advance(actions)
        if self._has_ended.any():
            self._twins.restart(self._has_ended)
        rows = self._twins.outputs()
        endings, info = rows[ENDING_ROW].astype(int), _info(rows)
        ended, terminated = endings > 0, _IS_TERMINAL[endings]
        self._has_ended = ended.copy()
        if ended.any():
            info |= {"ending": _NAMES[endings], "_ending": ended.copy()}
            info |= {"cause": _CAUSES[endings], "_cause": ended.copy()}
        observations = rows[OBSERVATION_ROWS].T.copy()
        return observations, rows[REWARD_ROW].copy(), terminated, ended & ~terminated, info


def _info(rows: Array) -> dict[str, Any]:
    """Each key has its mask, by Gymnasium's convention."""
    values = rows[INFO_ROWS].copy()
    masks = zip((f"_{name}" for name in Info._fields), np.ones_like(values, bool), strict=True)
    return {**Info(*values)._asdict(), **dict(masks)}
