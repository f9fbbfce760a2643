"""The handedness of the rig that a policy balances, and mirroring it for the other."""

import logging
import math

import numpy as np

from rip_common.mechanics import Handedness
from rip_policy.contract import Contract
from rip_policy.observation import Observer
from rip_policy.policy import Policy

_FALL_RATE_PER_S = 7.0  # a falling pole's tilt grows as exp(rate × time); not critical
_FALL_S = 0.12
_FINAL_TILTS_RAD = (0.02, 0.05, 0.12)
_LEAST_ANSWER = 0.001

log = logging.getLogger(__name__)


def _handedness_from_tilt(policy: Policy, contract: Contract) -> Handedness | None:
    """Shows the policy a pole that falls freely while the arm stays still.

    Whatever its gains on single inputs, a linear law that balances must answer this by moving
    the hinge toward the fall. Falls either way are subtracted, which cancels any offset. None if
    it gives no answer, or contradicts itself.
    """
    answers = [
        _answer_to_fall(policy, contract, tilt) - _answer_to_fall(policy, contract, -tilt)
        for tilt in _FINAL_TILTS_RAD
    ]
    directions = {answer > 0 for answer in answers if abs(answer) > _LEAST_ANSWER}
    if len(directions) != 1:
        return None
    return "reference" if directions.pop() else "mirrored"


def contract_with_handedness(policy: Policy) -> Contract:
    """The policy's contract, with the handedness found out if it is not stated."""
    handedness = policy.contract.hand or _handedness_from_tilt(policy, policy.contract)
    return policy.contract.model_copy(update={"hand": handedness})


def contract_for_rig(policy: Policy, rig_handedness: Handedness | None) -> Contract:
    """The contract to run under. `rig_handedness` is None where nobody has measured the rig."""
    contract = contract_with_handedness(policy)
    name = policy.path.name
    evidence = "is for" if policy.contract.hand else "answers a tilt as if it were for"
    if contract.hand is None:
        log.warning(
            f"{name} does not answer a tilt clearly: its handedness is unknown. It runs as it is."
        )
    elif rig_handedness is None and contract.hand == "mirrored":
        log.warning(
            f"{name} {evidence} a mirrored rig, and this rig's handedness has not been measured. "
            "It runs as it is, and may drop the pole. After rip setup it is mirrored where needed."
        )
    elif rig_handedness not in (None, contract.hand):
        log.info(
            f"{name} {evidence} a rig of the other handedness, so it is mirrored for this one."
        )
        return contract.mirrored()
    return contract


def _answer_to_fall(policy: Policy, contract: Contract, final_tilt_rad: float) -> float:
    observation = np.zeros(contract.width, np.float32)
    observer = Observer(contract, observation)
    observations = []
    for steps_left in range(math.ceil(_FALL_S * contract.rate_hz), -1, -1):
        tilt_rad = final_tilt_rad * math.exp(-_FALL_RATE_PER_S * steps_left * contract.period_s)
        observer.observe(tilt_rad, _FALL_RATE_PER_S * tilt_rad, 0.0, 0.0)
        observations.append(observation.copy())
    return contract.action_sign * policy.answers(observations)[-1]
