"""The task, defined once for every backend: its spaces, its reward and its endings."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box
from numpy.typing import NDArray

from rip_common.arm_range import Braking, arm_range_rad
from rip_common.errors import RipError
from rip_common.mechanics import Handedness
from rip_common.rig import Rig
from rip_common.timing import TICK_S
from rip_control.safety import POLICY_SWING_UP_LIMIT_S
from rip_lab.reward import EPISODE_STEPS, PUBLISHED_WEIGHTS, recipe_reward
from rip_policy.contract import Contract
from rip_policy.observation import input_cells, row_terms

Array = NDArray[np.float32]

FELL, ARM_LIMIT, TIME_LIMIT = "fell", "arm_limit", "time_limit"
TERMINAL = (FELL, ARM_LIMIT)  # any other ending truncates
CAUSES = {
    FELL: "The pole fell.",
    ARM_LIMIT: "The arm went too far from where it started.",
    TIME_LIMIT: "The episode's time is up.",
}

NO_EPISODE = "No episode is running. Call reset() before step()."
_SWING_UP_S = 10.0
# From one limit to the other at top speed takes twice this, which is too short for a runaway.
_TRAVEL_TIME_S = 0.8
_TRAVEL_SHARE = 0.8  # the rest is for braking, and for a start that is off centre
_ARM_WEIGHT, _SWING_RATE_WEIGHT, _SWING_ACTION_WEIGHT = 0.5, 0.01, 0.05
_BOUNDS = {"pole": math.pi, "pole_rate": 200.0, "arm": 1e5, "arm_rate": 200.0}  # the rest: 1


class Info(NamedTuple):
    """What every step and reset reports. On the twin the state is the true one."""

    pole_rad: Any
    pole_rate_rad_s: Any
    arm_rad: Any
    arm_rate_rad_s: Any
    arm_error_rad: Any  # from where the episode began
    time_s: Any
    lateness_s: Any  # how long after the end of its period the action came
    missed_steps: Any


class StepOutcome(NamedTuple):
    """A backend's answer to a step or a reset."""

    observation: Array
    reward: float
    info: Info
    ending: str = ""
    cause: str = ""


@dataclass(frozen=True)
class Task:
    """An episode's spaces, reward and endings. Its methods work on floats and on JAX arrays."""

    contract: Contract
    steps: int
    fall_rad: float
    arm_limit_rad: float

    @classmethod
    def of(cls, rig: Rig, contract: Contract, episode_s: float | None = None) -> "Task":
        """Its endings come before any stop of that rig that would latch."""
        episode_s = episode_s or (_SWING_UP_S if contract.swings_up else EPISODE_STEPS * TICK_S)
        if contract.swings_up and episode_s >= POLICY_SWING_UP_LIMIT_S:
            raise RipError(
                f"The rig ends a swing-up after {POLICY_SWING_UP_LIMIT_S:g} s. Lower episode_s."
            )
        top_rad_s = min(contract.max_speed_rad_s, rig.top_speed_rad_s)
        low_rad, high_rad = Braking.of(rig).rests_within_rad(arm_range_rad(rig, has_cable=True))
        return cls(
            contract,
            steps=math.ceil(episode_s * contract.rate_hz * (1 - 1e-9)),
            fall_rad=math.inf if contract.swings_up else math.radians(rig.safety.fall_angle_deg),
            arm_limit_rad=min(
                math.tau, _TRAVEL_TIME_S * top_rad_s, _TRAVEL_SHARE * (high_rad - low_rad) / 2
            ),
        )

    def contract_on(self, handedness: Handedness) -> Contract:
        return self.contract if self.contract.hand == handedness else self.contract.mirrored()

    def observation_space(self) -> "Box[np.float32]":
        terms, clip = row_terms(self.contract), self.contract.clip or math.inf
        bounds = [min(_BOUNDS.get(term.name, 1.0) / abs(term.divisor), clip) for term in terms]
        high = np.array([bounds[column] for _, column in input_cells(self.contract)], np.float32)
        return Box(-high, high)

    def action_space(self) -> "Box[np.float32]":
        return Box(-1, 1, (1,), np.float32)

    def is_out_of_reach(self, arm_error_rad: Any) -> Any:
        return abs(arm_error_rad) > self.arm_limit_rad

    def reward(self, info: Info, actions: tuple[Any, Any, Any], failed: Any, xp: Any) -> Any:
        """From the state after a step, and the latest three actions, newest first."""
        squared_rad2 = info.arm_error_rad**2
        # Bounded, or a distant arm would make ending the episode the better choice.
        arm_cost = self.contract.holds_arm * _ARM_WEIGHT * squared_rad2 / (1 + squared_rad2)
        if not self.contract.swings_up:
            return (
                recipe_reward(info.pole_rad, info.pole_rate_rad_s, *actions, failed, xp) - arm_cost
            )
        height = (1 + xp.cos(info.pole_rad)) / 2
        action_cost = _SWING_ACTION_WEIGHT * xp.clip(actions[0], -1.0, 1.0) ** 2
        stillness = 1 / (1 + _SWING_RATE_WEIGHT * info.pole_rate_rad_s**2)
        earned = height * stillness * (1 - arm_cost - action_cost)
        return xp.where(failed, -PUBLISHED_WEIGHTS.fall, earned)
