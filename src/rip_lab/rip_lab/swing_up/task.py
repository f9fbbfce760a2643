"""`rip train --task swing-up`: a balancing policy, and the swing-up refined for the same rig."""

import random
from collections.abc import Iterator, Sequence

import numpy as np
import onnx

from rip_common.errors import RipError
from rip_common.rig import Rig
from rip_common.swing_scales import regime_of
from rip_control.motions.swing_up import shipped_vector
from rip_lab.page import Plot, Series
from rip_lab.swing_up.cases import case_on, stacked
from rip_lab.swing_up.joined import joined_model
from rip_lab.swing_up.rollout import roll_out
from rip_lab.swing_up.search import Search
from rip_lab.training.config import TrainingConfig
from rip_lab.training.methods import Training
from rip_lab.training.network import PolicyNetwork
from rip_lab.training.problem import Checkpoint
from rip_policy.contract import Contract

_SEARCH = Search(iterations=24, cases_per_iteration=8, perturbation=0.02, learning_rate=0.01)
_CASES, _UNSEEN_CASES, _UNSEEN_S = 400, 200, 8.0
_FREE_KEYS = {"max_speed_rad_s", "holds_arm", "clip", "swings_up", "hand", "trained_delay_s"}


class SwingUpTraining(Training):
    """Its policy acts at any angle. The search starts from the shipped swing-up."""

    def __init__(self, rig: Rig, config: TrainingConfig | None = None) -> None:
        super().__init__(rig, config=config)
        _require_joinable(self.config, self.contract)
        # The pole passes the bottom faster than the recipe's inputs can show.
        self.contract = self.contract.model_copy(update={"swings_up": True, "clip": None})
        cap_rad_s = min(rig.safety.speed_cap_rad_s, self.contract.max_speed_rad_s)
        safety = rig.safety.model_copy(update={"max_speed_rad_s": cap_rad_s})
        self._capped_rig = rig.model_copy(update={"safety": safety})
        self._vector = shipped_vector(regime_of(rig)).astype(np.float32)
        self._costs_s: list[float] = []

    def __len__(self) -> int:
        return super().__len__() + _SEARCH.iterations

    def __iter__(self) -> Iterator[Checkpoint]:
        for checkpoint in super().__iter__():
            yield checkpoint
        rng = random.Random(self.config.seed)
        cases, unseen = (
            stacked([case_on(self._capped_rig, rng) for _ in range(count)])
            for count in (_CASES, _UNSEEN_CASES)
        )

        def keep_if_best(vector: np.ndarray) -> None:
            self._costs_s.append(float(roll_out(vector[:, None], unseen, _UNSEEN_S).cost_s.mean()))
            if self._costs_s[-1] == min(self._costs_s):
                self._vector = vector

        keep_if_best(self._vector)
        for vector in _SEARCH.steps(self._vector, cases, np.random.default_rng(self.config.seed)):
            keep_if_best(vector)
            yield Checkpoint("swing-up", checkpoint.network)

    def model_of(self, network: PolicyNetwork) -> onnx.ModelProto:
        balancer = super().model_of(network)
        return joined_model(balancer, self._vector, self._capped_rig, self.contract)

    def other_curves(self) -> Sequence[Plot]:
        series = [Series("swing-up", range(len(self._costs_s)), self._costs_s)]
        note = f"On the same {_UNSEEN_CASES} unseen starts. Iteration 0 is the shipped swing-up"
        caption = (
            "Good: drops a little, or stays level. It is the time to the catch, with penalties for "
            "a rough or cramped one. The best iteration is kept."
        )
        plot = Plot(
            "Swing-up", "iteration of the search", "cost (s)", series, note, caption=caption
        )
        return [plot] if self._costs_s else []


def _require_joinable(config: TrainingConfig, contract: Contract) -> None:
    usual = Contract()
    changed = [
        key for key, value in contract if key not in _FREE_KEYS and value != getattr(usual, key)
    ]
    if changed:
        raise RipError(
            f"The task swing-up keeps the recipe's inputs and action. Take contract.{changed[0]} "
            "out of the config; or train for balancing, and use rip run --swing-up."
        )
    if config.method == "mso" or not contract.holds_arm:
        raise RipError(
            "The task swing-up needs a policy for one rig that holds the arm. "
            "Use the method refined or dagger, and the preset default or wide."
        )
