"""A policy in the loop: samples to an observation, and its action to a command for the arm."""

import math
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from rip_common.rig import Rig
from rip_common.signals import PoleSample
from rip_policy.contract import Contract
from rip_policy.observation import Observer, accelerated


class Network(Protocol):
    """What the loop needs of a `Policy`."""

    observation: NDArray[np.float32]  # its input, written in place

    @property
    def problem(self) -> str: ...

    def infer(self) -> float: ...

    def reset(self) -> None: ...

    def skip(self, steps: int) -> None: ...


class PolicyActor(Observer):
    """A `rip_control.states.Actor`. With no network it never balances, which suits measuring."""

    def __init__(
        self,
        network: Network | None = None,
        contract: Contract | None = None,
        rig: Rig | None = None,
    ) -> None:
        contract, rig = contract or Contract(), rig or Rig()
        self.observation = network.observation if network else np.zeros(contract.width, np.float32)
        super().__init__(contract, self.observation)
        self._network = network
        self.can_balance, self.swings_up = network is not None, contract.swings_up
        self.period_s, self.holds_arm = contract.period_s, contract.holds_arm
        self.wants_estimate = contract.wants_estimate
        self.max_speed_rad_s = min(contract.max_speed_rad_s, rig.safety.speed_cap_rad_s)
        self.trained_delay_s = contract.trained_delay_s
        self.action = self._speed_rad_s = 0.0
        self._scale = contract.action_sign * contract.action_scale
        self.torque_nm = 0.0 if contract.action == "torque" else None
        if self.torque_nm is not None and rig.motor.has_default_driver:
            rig.servo_model.spec.require_current_mode()
        self._gives_speed, self._lag_s = contract.action == "velocity", rig.servo_lag_s
        self._top_rad_s = min(self.max_speed_rad_s, rig.servo_model.top_speed_rad_s)

    @property
    def problem(self) -> str:
        return self._network.problem if self._network else ""

    def reset(self) -> None:
        super().reset()
        self._speed_rad_s = self.arm_rate_rad_s  # an acceleration goes on from how the arm moves
        if self._network:
            self._network.reset()

    def step(
        self, pole: PoleSample, arm_rad: float, steps: int, arm_target_rad: float, acts: bool
    ) -> float:
        network = self._network
        previous_action = self.action if acts else 0.0
        self.observe(
            pole.angle_rad, pole.rate_rad_s, arm_rad, previous_action, steps, arm_target_rad
        )
        if not (acts and network):
            self.action = 0.0
            return 0.0
        if steps > 1:
            network.skip(steps - 1)
        self.action = action = network.infer()
        if not -1.0 <= action <= 1.0:
            action = math.copysign(1.0, action) if math.isfinite(action) else math.nan
        return self._command(action)

    def _command(self, action: float) -> float:
        """The arm's speed for an action within ±1."""
        if self._gives_speed:
            return action * self._scale
        if self.torque_nm is not None:
            self.torque_nm = action * self._scale
            return self.arm_rate_rad_s if math.isfinite(action) else action
        self._speed_rad_s, goal_rad_s = accelerated(
            self._speed_rad_s, action * self._scale, self.period_s, self._lag_s, self._top_rad_s
        )
        return float(goal_rad_s)
