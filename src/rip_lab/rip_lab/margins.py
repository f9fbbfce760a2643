"""Whether a policy balances a rig, and by what margins. Every command means the same by them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from rip_lab.trial import MAX_DELAY_S, Conditions, TrialResult, Trials

# A policy balances a rig if `Trials.either_way` of these conditions keeps the pole up.
BALANCE_TEST = Conditions(duration_s=10)

RETRAINING_ADVICE = (
    "It was trained for another rig. Measure this one with rip identify, then make a policy for "
    "it with rip train --rig FILE."
)

_NOT_MEASURED = "not measured: it is too slow to simulate in the time"


@dataclass(frozen=True)
class Margins:
    """How much a policy withstands on the MuJoCo plant. None where it was not measured."""

    recovery_rad: float | None = None
    delay_margin_s: float | None = None
    under_biases: TrialResult | None = None
    holds_arm: bool = False

    @classmethod
    def measure(cls, trials: Trials) -> "Margins":
        return cls.of(trials, (job() for job in cls.jobs(trials)))

    @staticmethod
    def jobs(trials: Trials) -> list[Callable[[], Any]]:
        """One for each figure."""
        return [trials.recovery_angle_rad, trials.delay_margin_s, trials.under_biases]

    @classmethod
    def of(cls, trials: Trials, figures: Iterable[Any]) -> "Margins":
        """From what the `jobs` gave."""
        recovery_rad, delay_margin_s, under_biases = figures
        return cls(recovery_rad, delay_margin_s, under_biases, trials.contract.holds_arm)

    def as_object(self) -> dict[str, Any]:
        biased = self.under_biases
        up = biased if biased and biased.balanced else None
        return {
            "recovery_rad": self.recovery_rad,
            "delay_margin_s": self.delay_margin_s,
            "balances_under_biases": biased and biased.balanced,
            "drift_rad_s": up and up.drift_rad_s,
            "arm_error_rad": up.arm_error_rad if up and self.holds_arm else None,
        }

    def in_words(self) -> dict[str, str]:
        """Label, then figure."""
        recovery = delay = drift = _NOT_MEASURED
        if self.recovery_rad is not None:
            recovery = f"{math.degrees(self.recovery_rad):.1f}°"
        if self.delay_margin_s is not None:
            at_least = "at least " if self.delay_margin_s >= MAX_DELAY_S else ""
            delay = f"{at_least}{self.delay_margin_s * 1e3:.0f} ms"
        if result := self.under_biases:
            drift = (
                f"{result.drift_rad_s:.2f} rad/s" if result.balanced else failure_in_words(result)
            )
        words = {"Recovery angle": recovery, "Delay margin": delay, "Drift under biases": drift}
        if result and result.balanced and self.holds_arm:
            words["Arm off target"] = f"{math.degrees(result.arm_error_rad):.1f}°"
        return words


def failure_in_words(result: TrialResult) -> str:
    if result.problem:
        return f"it fails ({result.problem.rstrip('.')})"
    if result.non_finite:
        return "its output is non-finite"
    return "the arm runs away" if result.ran_away else "the pole falls"
