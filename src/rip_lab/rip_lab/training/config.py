"""What `rip train --config` reads. It needs no JAX."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, create_model, field_validator

from rip_common.errors import RipError
from rip_common.rig import Rig
from rip_common.settings import Settings, validate
from rip_common.settings_file import read_settings
from rip_lab.reward import CostWeights, RewardWeights
from rip_lab.training.inputs import require_trainable, sees_arm
from rip_lab.twin.randomisation import RANGE_TYPES, RECIPE, Ranges
from rip_lab.twin.range_width import with_width
from rip_lab.twin.ranges import Preset, ranges_for
from rip_policy.contract import Contract
from rip_policy.latent import first_latent

MethodName = Literal["refined", "dagger", "ppo", "mso"]

DEFAULT_ITERATIONS = {"refined": 60, "dagger": 10, "ppo": 150, "mso": 15}
_Rate = Annotated[float, Field(ge=0, le=5)]
_OPTIONAL: dict[str, Any] = {
    key: (Annotated[kind, Field(validate_default=False)], None) for key, kind in RANGE_TYPES.items()
}
RangeOverrides: Any = create_model("RangeOverrides", __base__=Settings, **_OPTIONAL)


class NetworkSize(Settings):
    """The policy is a linear law, and one hidden layer beside it."""

    hidden_pairs: int = Field(default=24, ge=1, le=256, description="mirrored pairs of tanh units")


class ExpertRates(Settings):
    """Where the expert that is cloned places its closed-loop poles."""

    pole: _Rate | None = Field(
        default=None, description="the tilt's rate of decay, over the pole's natural frequency"
    )
    arm: _Rate | None = Field(default=None, description="that of the arm's distance from target")

    def rates(self, *, holds_arm: bool) -> tuple[float, float]:
        """The published reward prefers to let the arm run out slowly."""
        pole, arm = (0.6, 0.18) if holds_arm else (0.18, 0.0)
        return pole if self.pole is None else self.pole, arm if self.arm is None else self.arm


class TrainingConfig(Settings):
    """All that decides a policy, but for the rig."""

    version: Literal[1] = Field(default=1, description="format of this file")
    method: MethodName = Field(default="refined", description="refined, dagger, ppo or mso")
    preset: Preset = Field(
        default="default", description="where the ranges start from: default, published or wide"
    )
    iterations: int | None = Field(default=None, ge=1, le=100_000, description="how long to train")
    seed: int = Field(default=0, ge=0, le=2**64, description="of everything random")
    randomisation_width: float = Field(
        default=1.0,
        ge=0,
        le=3,
        description="scales every range about the rig's own value; 0 is that one rig",
    )
    network: NetworkSize = Field(default=NetworkSize(), description="the policy's size")
    cost: CostWeights = Field(default=CostWeights(), description="what training minimises")
    reward: RewardWeights = Field(
        default=RewardWeights(), description="training maximises 1 a step, less these"
    )
    expert: ExpertRates = Field(default=ExpertRates(), description="what is cloned at the start")
    contract: Contract = Field(default=RECIPE, description="what the policy is fed, and gives")
    ranges: RangeOverrides = Field(
        default=RangeOverrides(), description="drawn for each episode, from [low, high]"
    )

    @field_validator("contract", mode="wrap")
    @classmethod
    def _knows_what_was_stated(cls, given: Any, handler: Callable[[Any], Contract]) -> Contract:
        """An observation brings other values with it, which would otherwise count as stated."""
        contract = handler(given)
        if not isinstance(given, dict):
            return contract
        return Contract.model_construct(set(given), **dict(contract))

    @property
    def holds_arm(self) -> bool:
        """As the contract says, or else wherever the method, preset and inputs allow it."""
        if "holds_arm" in self.contract.model_fields_set:
            return self.contract.holds_arm
        return self.method != "ppo" and self.preset != "published" and sees_arm(self.contract)

    @property
    def objectives(self) -> tuple[str, ...]:
        """The sections that are in force, of `cost`, `reward` and `expert`."""
        own = "cost" if self.holds_arm else "reward"
        return {"dagger": ("expert",), "ppo": (own,)}.get(self.method, (own, "expert"))

    def changed(self, **values: Any) -> "TrainingConfig":
        """A value of None changes nothing."""
        given = {key: value for key, value in values.items() if value is not None}
        return validate(TrainingConfig, self.model_dump(exclude_unset=True) | given, "Training")

    def ranges_for(self, rig: Rig) -> Ranges:
        """Refuses what cannot be trained, and any weight that would have no effect."""
        self._require_consistent()
        if self.method == "mso":
            self._require_own_ranges(rig)
        # One contract for all that feed the network alike, so that they share a compilation.
        contract = self.contract.model_copy(update={"holds_arm": False, "hand": None})
        ranges = replace(
            ranges_for(rig, self.preset, contract),
            holds_arm=self.holds_arm,
            **self.ranges.model_dump(exclude_unset=True),
        )
        return with_width(ranges, rig, self.randomisation_width)

    def _require_own_ranges(self, rig: Rig) -> None:
        usual = ranges_for(Rig())
        if first_latent(rig).any() or self.changed(method="refined").ranges_for(rig) != usual:
            raise RipError(
                "The method mso trains one policy for all rigs, on ranges of its own. Leave out "
                "--rig, preset, ranges, randomisation_width and contract, or use another method."
            )

    def _require_consistent(self) -> None:
        require_trainable(self.contract)
        if self.holds_arm and self.method == "ppo":
            raise RipError(
                "contract.holds_arm is true, but ppo learns the published reward, which does not "
                "hold the arm. Take it out, or use the method refined."
            )
        if self.holds_arm and not sees_arm(self.contract):
            raise RipError(
                "contract.holds_arm is true, but the arm is not observed. Add arm or sin_arm."
            )
        for key in ("cost", "reward", "expert"):
            is_changed = getattr(self, key) != TrainingConfig.model_fields[key].default
            if is_changed and key not in self.objectives:
                holds = "holds" if self.holds_arm else "does not hold"
                raise RipError(
                    f"'{key}' would have no effect: {self.method}, for a policy that {holds} the "
                    f"arm, follows '{self.objectives[0]}'. Set that, as --print-config shows it."
                )


def load_config(path: Path | None) -> TrainingConfig:
    """With no path, the defaults."""
    return read_settings(TrainingConfig, path, "training config") if path else TrainingConfig()
