"""The loop's `Actor` when the policy is in another process, and answers between samples."""

from rip_common.rig import Rig
from rip_common.signals import PoleSample
from rip_policy.actor import PolicyActor
from rip_policy.contract import Contract


class CallerActor(PolicyActor):
    """An actor that observes on time and never waits: the latest answer holds until the next."""

    def __init__(self, contract: Contract, rig: Rig) -> None:
        super().__init__(None, contract, rig)
        self.periods = 0  # since it took over
        self._goal_rad_s = 0.0
        self._first_action: float | None = None

    def prepare(self, first_action: float) -> None:
        """It acts on that as it takes over. Only now may the loop give it the pole."""
        self._first_action, self.can_balance, self.periods = first_action, True, 0

    def answer(self, action: float) -> float:
        """Returns the arm's speed."""
        self.action = action
        self._goal_rad_s = self._command(min(max(action, -1.0), 1.0))
        return self._goal_rad_s

    def step(
        self, pole: PoleSample, arm_rad: float, steps: int, arm_target_rad: float, acts: bool
    ) -> float:
        self.observe(pole.angle_rad, pole.rate_rad_s, arm_rad, self.action, steps, arm_target_rad)
        if acts and self._first_action is not None:
            self.answer(self._first_action)
            self._first_action = None
        else:
            self.periods += steps
        if not acts:
            self.action = 0.0
        return self._goal_rad_s if self.torque_nm is None else self.arm_rate_rad_s
