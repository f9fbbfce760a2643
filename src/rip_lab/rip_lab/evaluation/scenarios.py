"""The episodes of an evaluation. Every policy meets the same ones."""

import math
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np

from rip_common.identified import Estimate, Identified
from rip_common.rig import Rig
from rip_common.timing import TICK_S
from rip_control.safety import POLICY_SWING_UP_LIMIT_S
from rip_lab.trial import HANGING_RAD, RECIPE_BIASES, START_TILT_RAD, Biases, Conditions
from rip_lab.twin.randomisation import Span
from rip_lab.twin.ranges import ideal_reach_rad, ranges_for
from rip_policy.contract import Contract

DURATION_S = 3.0
SWING_UP_S = POLICY_SWING_UP_LIMIT_S + DURATION_S
_LEVELS = 8
_HANGING_WITHIN_RAD = math.radians(2)


@dataclass(frozen=True)
class TrialScenario:
    """One episode: a randomised rig, and how the pole is let go on it."""

    changes: dict[str, float]  # to the rig, for `varied`
    conditions: Conditions


@dataclass(frozen=True)
class Factor:
    """A quantity that is swept."""

    key: str
    title: str
    unit: str
    per_si_unit: float
    levels: list[float]  # in SI units
    of_velocity_loop: bool = False

    def applies_to(self, contract: Contract) -> bool:
        return not (self.of_velocity_loop and contract.action == "torque")

    @property
    def shown_levels(self) -> list[float]:
        return [level * self.per_si_unit for level in self.levels]


def varied(rig: Rig, **values: float) -> Rig:
    """The rig as if these fields of `Identified` had been measured, at its present gains."""
    mechanics, servo = rig.mechanics(), rig.servo_model
    nominal = {
        "natural_frequency_rad_s": mechanics.natural_frequency_rad_s,
        "coupling": mechanics.coupling,
        "viscous_friction_per_s": mechanics.viscous_friction_per_s,
        "dry_friction_rad_s2": mechanics.dry_friction_rad_s2,
        "servo_gain": servo.gain,
        "servo_lag_s": rig.servo_lag_s,
        "servo_delay_s": servo.delay_s,
        "imu_delay_s": rig.imu_delay_s,
    }
    fields: dict[str, Any] = dict(rig.identified or {}) | {
        key: Estimate(value=value, low=value, high=value)
        for key, value in (nominal | values).items()
    }
    fields |= rig.motor.gains
    # A sweep may go beyond what a rig file is allowed to hold.
    return rig.model_copy(update={"identified": Identified.model_construct(**fields)})


class ScenarioSampler:
    """Draws scenarios. What is not fixed comes from the ranges that `rip train` uses."""

    def __init__(self, rig: Rig, seed: int) -> None:
        self._mechanics, self._ranges = rig.mechanics(), ranges_for(rig)
        self._random = np.random.default_rng(seed)
        # Tilts and delays are in proportion to what any policy could do on this rig.
        reach_rad = ideal_reach_rad(self._mechanics, self._ranges.top_speed_rad_s, np)
        reach_rad = min(reach_rad, math.radians(40))
        time_constant_s = 1 / self._mechanics.natural_frequency_rad_s
        self.small_tilt_rad = min(START_TILT_RAD, reach_rad / 4)
        self.mixes: dict[str, dict[str, Span]] = {
            "everyday": {"tilt_rad": (0, reach_rad / 2), "delay_s": (0, 0.05 * time_constant_s)},
            "hard": {"tilt_rad": (0, 0.75 * reach_rad), "delay_s": (0, 0.5 * time_constant_s)},
        }
        steps = np.linspace(0, 1, _LEVELS)
        delays_s = TICK_S * np.round(time_constant_s * steps / TICK_S)
        self.factors = [
            Factor(
                "tilt_rad", "Start angle", "°", 180 / math.pi, [*reach_rad * (0.3 + 0.7 * steps)]
            ),
            Factor("delay_s", "Added delay", "ms", 1000, [*delays_s]),
            Factor(
                "lag_s",
                "Servo lag",
                "ms",
                1000,
                [*0.01 + 1.5 * time_constant_s * steps],
                of_velocity_loop=True,
            ),
            Factor(
                "gain",
                "Servo gain",
                "×",
                1,
                [0.3, 0.45, 0.6, 0.8, 1.0, 1.5, 2.0, 3.0],
                of_velocity_loop=True,
            ),
        ]

    def from_mix(self, name: str) -> TrialScenario:
        return self.sample(**{key: self._uniform(span) for key, span in self.mixes[name].items()})

    def from_hanging(self) -> TrialScenario:
        """An everyday episode, in which the pole hangs all but still."""
        scenario = self.from_mix("everyday")
        tilt_rad = HANGING_RAD - self._uniform((0, _HANGING_WITHIN_RAD))
        tilt_rad = math.copysign(tilt_rad, scenario.conditions.tilt_rad)
        conditions = replace(
            scenario.conditions, tilt_rad=tilt_rad, duration_s=SWING_UP_S, ends_at_rest=False
        )
        return TrialScenario(scenario.changes, conditions)

    def ladder(self, factor: Factor, **fixed: float) -> list[TrialScenario]:
        """One randomised rig at each of the factor's levels."""
        before, scenarios = self._random.bit_generator.state, []
        for level in factor.levels:
            self._random.bit_generator.state = before
            scenarios.append(self.sample(**fixed, **{factor.key: level}))
        return scenarios

    def sample(self, **fixed: float) -> TrialScenario:
        """`fixed` has keys of the factors."""
        ranges, nominal = self._ranges, self._mechanics
        values = {
            "tilt_rad": self.small_tilt_rad,
            "delay_s": 0.0,
            "lag_s": math.exp(self._random.uniform(*np.log(ranges.loop_lag_s))),
            "gain": self._uniform(ranges.servo_gain),
        } | {key: float(level) for key, level in fixed.items()}  # NumPy's are slow to step with
        frequency_scale = self._uniform(ranges.frequency_scale)
        coupling_scale = self._uniform(ranges.arm_length_scale) * frequency_scale**2
        changes = {
            "natural_frequency_rad_s": nominal.natural_frequency_rad_s * frequency_scale,
            "coupling": nominal.coupling * coupling_scale,
            "servo_gain": values["gain"],
            "servo_lag_s": values["lag_s"],
            "servo_friction_nm": self._uniform(ranges.servo_friction_nm),
            "servo_backlash_rad": self._uniform(ranges.backlash_rad),
        }
        conditions = Conditions(
            tilt_rad=math.copysign(values["tilt_rad"], self._uniform((-1, 1))),
            duration_s=DURATION_S,
            action_delay_s=values["delay_s"],
            biases=Biases(*(self._uniform((-most, most)) for most in astuple(RECIPE_BIASES))),
            ends_at_rest=True,
        )
        return TrialScenario(changes, conditions)

    def _uniform(self, span: Span) -> float:
        return self._random.uniform(*span)
