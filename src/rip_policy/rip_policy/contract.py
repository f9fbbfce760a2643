"""What a policy was trained to be fed. The defaults are the published recipe's."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from rip_common.mechanics import Handedness
from rip_common.settings import Settings
from rip_common.signals import FASTEST_RAD_S
from rip_policy.terms import Term, parse_terms

Taps = tuple[Annotated[int, Field(ge=0, le=1000)], ...]
Sign = Literal[1, -1]
Positive = Annotated[float, Field(gt=0)]

_RECIPE_RATE_HZ, _RECIPE_FILTER = 500, 0.1
# What policies with an observation of their own usually have. Their handedness is not guessed at.
_STATED_DEFAULTS = {
    "taps": (0,),
    "action_taps": (),
    "clip": None,
    "holds_arm": True,
    "hand": "reference",
}
SCALE_KEYS = {
    "velocity": "max_speed_rad_s",
    "acceleration": "max_acceleration_rad_s2",
    "torque": "max_torque_nm",
}


class Contract(Settings):
    """A policy's rate, observation, action and signs."""

    version: Literal[2] = Field(default=2, description="format of the metadata")
    rate_hz: float = Field(
        default=500, ge=10, le=1000, description="steps of the policy per second"
    )
    observation: str | None = Field(
        default=None, description="the terms of one step, in order; unset: the recipe's"
    )
    pole_zero: Literal["upright", "hanging"] = Field(
        default="upright", description="where the pole's angle is 0"
    )
    pole_source: Literal["estimate", "sensor"] | None = Field(
        default=None,
        description="an IMU's own angle, or rip's estimate; unset: the sensor's for the recipe",
    )
    clip: Positive | None = Field(default=1.0, description="bound on every input")
    taps: Taps = Field(
        default=(0, 10, 20, 30),
        min_length=1,
        max_length=200,
        description="ages of the features in steps, in input order",
    )
    action_taps: Taps = Field(
        default=(0, 10, 20, 30), max_length=200, description="ages of past actions; 0 is the latest"
    )
    layout: Literal["time_major", "term_major"] = Field(
        default="time_major",
        description="all features of one age together, or all ages of one feature",
    )
    pole_rate_scale_rad_s: float = Field(default=20, gt=0, description="pole rate that reads as 1")
    arm_rate_scale_rad_s: float = Field(default=20, gt=0, description="arm rate that reads as 1")
    arm_rate_filter: Annotated[float, Field(gt=0, le=1)] | None = Field(
        default=None, description="weight of the newest difference; unset: the recipe's 19 ms"
    )
    action: Literal["velocity", "acceleration", "torque"] = Field(
        default="velocity", description="what the output, clipped to ±1, stands for"
    )
    max_speed_rad_s: float = Field(
        default=7.75,
        gt=0,
        le=FASTEST_RAD_S,
        description="arm speed of an action of 1; bounds any kind",
    )
    max_acceleration_rad_s2: Positive | None = Field(default=None, description="of an action of 1")
    max_torque_nm: Positive | None = Field(default=None, description="of an action of 1")
    swings_up: bool = Field(default=False, description="the policy acts at any angle")
    pole_sign: Sign = Field(default=1, description="-1 flips the tilt")
    pole_rate_sign: Sign = Field(default=1, description="-1 flips the tilt's rate")
    arm_sign: Sign = Field(default=1, description="-1 flips the arm's angle and rate")
    action_sign: Sign = Field(default=1, description="-1 flips the command")
    hand: Handedness | None = Field(
        default=None, description="handedness of the rig it was trained on; unset: found out"
    )
    holds_arm: bool = Field(default=False, description="the arm's angle is measured from a target")
    trained_delay_s: float = Field(
        default=0.004, ge=0, description="longest sensor delay in training"
    )

    @model_validator(mode="before")
    @classmethod
    def _with_defaults_of_a_stated_observation(cls, values: Any) -> Any:
        is_stated = isinstance(values, dict) and values.get("observation") is not None
        return _STATED_DEFAULTS | values if is_stated else values

    @field_validator("version", mode="before")
    @classmethod
    def _is_current(cls, version: Any) -> Any:
        return 2 if version == 1 else version  # version 2 only adds keys

    @field_validator("observation", mode="before")
    @classmethod
    def _names_known_terms(cls, given: Any) -> Any:
        text = ",".join(map(str, given)) if isinstance(given, list | tuple) else given
        return ",".join(map(str, parse_terms(text))) if isinstance(text, str) else text

    @model_validator(mode="after")
    def _has_the_size_of_its_action(self) -> "Contract":
        if getattr(self, key := SCALE_KEYS[self.action]) is None:
            raise ValueError(f"an action that is a {self.action} needs {key}, the size of a 1")
        return self

    @property
    def period_s(self) -> float:
        return 1 / self.rate_hz

    @property
    def wants_estimate(self) -> bool:
        """The recipe filters nothing, so a policy that just follows it gets the sensor's angle."""
        if self.pole_source:
            return self.pole_source == "estimate"
        return self.holds_arm or self.swings_up or self.observation is not None

    @property
    def terms(self) -> tuple[Term, ...]:
        return parse_terms(
            self.observation
            or f"sin_pole,cos_pole,pole_rate/{self.pole_rate_scale_rad_s},"
            f"sin_arm,cos_arm,arm_rate/{self.arm_rate_scale_rad_s}"
        )

    @property
    def width(self) -> int:
        return len(self.terms) * len(self.taps) + len(self.action_taps)

    @property
    def action_scale(self) -> float:
        """What an output of 1 stands for, in the SI unit of its kind."""
        scale: float = getattr(self, SCALE_KEYS[self.action])
        return scale

    @property
    def arm_rate_weight(self) -> float:
        return self.arm_rate_filter or weight_at(_RECIPE_FILTER, _RECIPE_RATE_HZ, self.rate_hz)

    def mirrored(self) -> "Contract":
        """The contract under which the policy balances a rig of the other handedness."""
        other_handedness = {"reference": "mirrored", "mirrored": "reference", None: None}[self.hand]
        signs = {"pole_sign": -self.pole_sign, "pole_rate_sign": -self.pole_rate_sign}
        return self.model_copy(update={**signs, "hand": other_handedness})


def weight_at(weight: float, rate_hz: float, other_rate_hz: float) -> float:
    """The weight that gives a filter the same time constant at another rate."""
    return (
        weight if other_rate_hz == rate_hz else 1 - float((1 - weight) ** (rate_hz / other_rate_hz))
    )
