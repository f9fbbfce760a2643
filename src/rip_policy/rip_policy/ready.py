"""From a policy's path to its actor for one rig."""

import logging
from pathlib import Path
from typing import NamedTuple

from rip_common.mechanics import Handedness
from rip_common.rig import Rig
from rip_policy.actor import PolicyActor
from rip_policy.contract import Contract
from rip_policy.handedness import contract_for_rig
from rip_policy.model import assumed_contract, load_policy
from rip_policy.policy import Policy

log = logging.getLogger(__name__)


class PolicyRequest(NamedTuple):
    """A policy to load, and the rig that it is for."""

    path: Path
    overrides: list[str]
    rig: Rig
    handedness: Handedness | None
    libraries: tuple[str, ...] = ()  # that earlier controllers have imported


class ReadyPolicy(NamedTuple):
    """A policy with the contract that it runs under on this rig."""

    policy: Policy
    contract: Contract
    actor: PolicyActor

    @classmethod
    def load(cls, request: PolicyRequest) -> "ReadyPolicy":
        policy = load_policy(request.path, request.overrides, request.rig)
        contract = contract_for_rig(policy, request.handedness)
        if assumption := assumed_contract(policy):
            log.info(assumption)
        return cls(policy, contract, PolicyActor(policy, contract, request.rig))

    @property
    def info(self) -> dict[str, str]:
        """Its fields of `rip_msgs/RunInfo`."""
        return {
            "policy_path": str(self.policy.path),
            "policy_sha256": self.policy.sha256,
            "policy_source": self.policy.source,
            "contract_json": self.contract.model_dump_json(),
        }


def split_overrides(text: str) -> list[str]:
    return list(filter(None, text.split(";")))
