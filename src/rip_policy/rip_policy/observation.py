"""The observation and the action, defined once: for the robot's floats and the twin's arrays.

The history is a flat list of rows, newest first. A row holds one step's terms and the action made
on the step before it. The observation picks its inputs out of that list.
"""

import math
import struct
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rip_common.signals import shortest_angle
from rip_policy.contract import Contract
from rip_policy.straight_line import straight_line
from rip_policy.terms import FLOAT_MATH, Term


def row_terms(contract: Contract) -> tuple[Term, ...]:
    return *contract.terms, Term("action")


def history_row(
    contract: Contract, pole: Any, pole_rate: Any, arm: Any, arm_rate: Any, action: Any, *, xp: Any
) -> list[Any]:
    """The terms, in the policy's own signs and zero. `action` is the previous one."""
    pole, bound = contract.pole_sign * pole, contract.clip
    signals = (
        shortest_angle(pole + math.pi) if contract.pole_zero == "hanging" else pole,
        contract.pole_rate_sign * pole_rate,
        contract.arm_sign * arm,
        contract.arm_sign * arm_rate,
        xp.clip(action, -1.0, 1.0),
    )
    row = [term.function(xp)(signals[term.signal]) / term.divisor for term in row_terms(contract)]
    return [xp.clip(value, -bound, bound) for value in row] if bound else row


def filtered_arm_rate(contract: Contract, rate_rad_s: Any, arm_step_rad: Any) -> Any:
    weight = contract.arm_rate_weight
    return weight * shortest_angle(arm_step_rad) * contract.rate_hz + (1 - weight) * rate_rad_s


def scaled_action(contract: Contract, action: Any, xp: Any = FLOAT_MATH) -> Any:
    """In the SI unit of the contract's kind of action."""
    return contract.action_sign * xp.clip(action, -1.0, 1.0) * contract.action_scale


def accelerated(
    speed_rad_s: Any, rad_s2: Any, step_s: Any, lag_s: Any, top_rad_s: Any, xp: Any = FLOAT_MATH
) -> tuple[Any, Any]:
    """The arm's speed after a step, and the goal with which a lagging servo gets there."""
    after_rad_s = xp.clip(speed_rad_s + rad_s2 * step_s, -top_rad_s, top_rad_s)
    goal_rad_s = speed_rad_s + rad_s2 * (step_s / 2 + lag_s)
    return after_rad_s, xp.clip(goal_rad_s, -top_rad_s, top_rad_s)


def history_depth(contract: Contract) -> int:
    return max(contract.taps + contract.action_taps) + 1


def input_cells(contract: Contract) -> list[tuple[int, int]]:
    """The age and the column in the history of each of the policy's inputs."""
    columns = range(len(contract.terms))
    if contract.layout == "time_major":
        cells = [(age, column) for age in contract.taps for column in columns]
    else:
        cells = [(age, column) for column in columns for age in contract.taps]
    return cells + [(age, len(columns)) for age in contract.action_taps]


def _arm_rate_and_row(contract: Contract, *readings: Any, xp: Any) -> list[Any]:
    pole, pole_rate, arm, arm_before, rate_before, arm_target, action = readings
    rate = filtered_arm_rate(contract, rate_before, arm - arm_before)
    return [rate, *history_row(contract, pole, pole_rate, arm - arm_target, rate, action, xp=xp)]


class Observer:
    """Keeps the history on the robot, and writes each observation into the policy's input."""

    def __init__(self, contract: Contract, observation: NDArray[np.float32]) -> None:
        self._depth = history_depth(contract)
        self._next_row = straight_line(partial(_arm_rate_and_row, contract), arity=7)
        terms = row_terms(contract)
        self._oldest_row = slice(-len(terms), None)
        indices = [age * len(terms) + column for age, column in input_cells(contract)]
        self._pick: Callable[[list[float]], Any] = (
            itemgetter(*indices)
            if len(indices) > 1
            else itemgetter(slice(indices[0], indices[0] + 1))
        )
        self._pack_into = struct.Struct(f"{contract.width}f").pack_into
        self._output = observation.data
        self._history: list[float] = []
        self._previous = (0.0, 0.0, 0.0)
        self.arm_rate_rad_s = 0.0

    def reset(self) -> None:
        """The next sample fills the whole history."""
        self._history.clear()

    def observe(
        self,
        pole_rad: float,
        pole_rate_rad_s: float,
        arm_rad: float,
        previous_action: float,
        steps: int = 1,
        arm_target_rad: float = 0.0,
    ) -> None:
        """`steps` counts policy periods since the last sample, so that taps keep their age."""
        history = self._history
        if history:
            if steps > 1:
                self._fill_gap(
                    pole_rad, pole_rate_rad_s, arm_rad, previous_action, steps, arm_target_rad
                )
            arm_before_rad, rate = self._previous[2], self.arm_rate_rad_s
        else:
            arm_before_rad, rate, previous_action = arm_rad, 0.0, 0.0
        self.arm_rate_rad_s, *row = self._next_row(
            pole_rad,
            pole_rate_rad_s,
            arm_rad,
            arm_before_rad,
            rate,
            arm_target_rad,
            previous_action,
        )
        if history:
            history[:0] = row
            del history[self._oldest_row]
        else:
            history += self._depth * row
        self._pack_into(self._output, 0, *self._pick(history))
        self._previous = (pole_rad, pole_rate_rad_s, arm_rad)

    def _fill_gap(
        self,
        pole_rad: float,
        pole_rate_rad_s: float,
        arm_rad: float,
        held_action: float,
        steps: int,
        arm_target_rad: float,
    ) -> None:
        """Interpolates the samples that never came; the servo held the last action meanwhile."""
        pole_before, rate_before, arm_before = self._previous
        steps = min(steps, max(self._depth, 100))
        for step in range(1, steps):
            share = step / steps
            self.observe(
                pole_before + share * shortest_angle(pole_rad - pole_before),
                rate_before + share * (pole_rate_rad_s - rate_before),
                arm_before + share * shortest_angle(arm_rad - arm_before),
                held_action,
                arm_target_rad=arm_target_rad,
            )
