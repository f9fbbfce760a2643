"""A policy on the MuJoCo plant, run by the robot's own controller: how well does it balance?"""

import itertools
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from rip_common.estimation.tracking import track
from rip_common.faults import Code
from rip_common.mechanics import Mechanics
from rip_common.rig import Rig
from rip_common.servo_model import GOAL_STEP_RAD_S
from rip_common.signals import ArmSample, PoleSample, State, shortest_angle
from rip_common.timing import TICK_S
from rip_control.safety import POLICY_SWING_UP_LIMIT_S
from rip_control.states import Controller
from rip_policy.actor import Network, PolicyActor
from rip_policy.contract import Contract
from rip_policy.model import OnnxPolicy
from rip_policy.observation import input_cells, row_terms
from rip_policy.policy import Policy
from rip_policy.terms import ARM_RATE
from rip_sim.plant import STEP_S, Plant

START_TILT_RAD = math.radians(5)
ANGLE_STEP_RAD = math.radians(0.5)
MAX_RECOVERY_RAD = math.radians(44)
MAX_DELAY_S = 0.25
HANGING_RAD = math.pi

_REST_TIME, _REST_RAD, _REST_RAD_S = 3.0, math.radians(2), 1.0  # the time is in time constants
_BIAS_PREVIEW_S, _BIAS_TEST_S = 1.5, 8.0
_BALANCING = State.BALANCING  # an enum's members are slow to look up

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Biases:
    """Constant errors added to the sensors' readings."""

    pole_rad: float = 0.0
    pole_rate_rad_s: float = 0.0
    arm_rad: float = 0.0
    arm_rate_rad_s: float = 0.0


RECIPE_BIASES = Biases(pole_rad=0.00435, pole_rate_rad_s=0.1, arm_rad=0.0085, arm_rate_rad_s=0.15)


@dataclass(frozen=True)
class Conditions:
    """One trial, in which the pole is let go at rest.

    Delays are rounded to ticks, and come on top of the rig's own.
    """

    tilt_rad: float = START_TILT_RAD
    duration_s: float = 5.0
    action_delay_s: float = 0.0
    sensor_delay_s: float = TICK_S
    biases: Biases = Biases()
    ends_at_rest: bool = False  # if only the outcome matters

    def other_way(self) -> "Conditions":
        return replace(self, tilt_rad=-self.tilt_rad)


@dataclass(frozen=True)
class TrialResult:
    """How a trial ended, and its steady state: the second half of the time that it lasted."""

    balanced: bool  # the controller was balancing at the end, and had never dropped the pole
    up_s: float
    non_finite: bool  # it ended because the policy's output was not a number
    ran_away: bool  # or because the arm kept to nearly its top speed
    tilt_rms_rad: float  # so, unlike a whole run's, without the recovery from the start
    drift_rad_s: float  # the arm's mean speed
    arm_error_rad: float  # the arm's mean distance from where it started
    fell: bool = False  # the pole was beyond the fall angle at some time
    got_up_s: float | None = None  # when the last spell of balancing began, if it lasted
    problem: str = ""  # what the policy says went wrong


class Trials:
    """Trials of one policy on one rig.

    The policy runs under `contract` (default: its own) and is never mirrored here.
    `mechanics` replaces the rig's, and keeps its servo. The controller is told of `believed_rig`.
    """

    def __init__(
        self,
        policy: Policy,
        rig: Rig,
        contract: Contract | None = None,
        mechanics: Mechanics | None = None,
        believed_rig: Rig | None = None,
    ) -> None:
        self.contract = contract or policy.contract
        self._policy = policy
        self._rig, self._believed_rig = rig, believed_rig or rig
        self._tick_s = TICK_S if self.contract.period_s >= TICK_S else STEP_S
        self._plant = Plant.for_rig(rig, mechanics)
        # What has a state or a clock of its own may yet drop a pole that it has brought to rest.
        self._is_memoryless = isinstance(policy, OnnxPolicy) and not policy.signature.states

    def run(self, conditions: Conditions) -> TrialResult:
        plant, biases, tick_s = self._plant, conditions.biases, self._tick_s
        plant.reset(conditions.tilt_rad)
        network: Network = self._policy
        if biases.arm_rate_rad_s:
            network = _ArmRateBiased(network, self.contract, biases.arm_rate_rad_s)
        actor = PolicyActor(network, self.contract, self._believed_rig)
        controller = Controller(actor, self._believed_rig)
        controller.swing_up(lambda *_: None)  # the policy takes over at once, at any tilt

        pole_delay_s = conditions.sensor_delay_s + self._rig.imu_delay_s
        poles = _delay_line((conditions.tilt_rad, 0.0), pole_delay_s / tick_s)
        arms = _delay_line(0.0, conditions.sensor_delay_s / tick_s)
        goals = _delay_line(0.0, conditions.action_delay_s / tick_s)
        sense = _sensor(self._rig.imu.resolution_rad, conditions.tilt_rad, tick_s)
        steps_per_tick = round(tick_s / STEP_S)
        poles_rad: list[float] = []
        arms_rad: list[float] = []
        got_up_s, may_end = 0.0, conditions.ends_at_rest and self._is_memoryless
        half = round(_REST_TIME / plant.mechanics.natural_frequency_rad_s / tick_s / 2)
        for tick in range(max(round(conditions.duration_s / tick_s), 1)):
            time_s, pole_rad, arm_rad = tick * tick_s, plant.pole_rad, plant.encoder_rad
            poles_rad.append(pole_rad)
            arms_rad.append(arm_rad)
            poles.append((pole_rad, plant.pole_rate_rad_s))
            arms.append(arm_rad)
            angle_rad, rate_rad_s = sense(*poles[0])
            angle_rad = math.remainder(angle_rad + biases.pole_rad, math.tau)
            sample = PoleSample(angle_rad, rate_rad_s + biases.pole_rate_rad_s, time_s, time_s)
            encoder = ArmSample(arms[0] + biases.arm_rad, time_s)
            speed_rad_s = controller.step(sample, encoder)
            controller.review(sample, encoder)
            if speed_rad_s is None:
                break
            if controller.state is not _BALANCING:
                got_up_s = time_s + tick_s
            elif may_end and not tick % half and _is_at_rest(poles_rad, arms_rad, 2 * half, tick_s):
                break
            if actor.torque_nm is None:
                goals.append(round(speed_rad_s / GOAL_STEP_RAD_S) * GOAL_STEP_RAD_S)
                plant.command(goals[0])
            else:
                goals.append(actor.torque_nm)
                plant.command_torque(goals[0], actor.max_speed_rad_s)
            plant.step(steps_per_tick)

        pole, arm = (np.array(each[len(each) // 2 :]) for each in (poles_rad, arms_rad))
        code = controller.last_stop and controller.last_stop.code
        is_up = controller.state is _BALANCING
        fall_rad = math.radians(self._believed_rig.safety.fall_angle_deg)
        fell = max(poles_rad) > fall_rad or min(poles_rad) < -fall_rad
        # A policy that swings up may come back from a fall, which is no recovery.
        was_dropped = controller.falls > 0 or (fell and abs(conditions.tilt_rad) <= fall_rad)
        return TrialResult(
            balanced=is_up and not was_dropped,
            up_s=len(poles_rad) * tick_s,
            non_finite=code in (Code.NON_FINITE, Code.POLICY_ERROR),
            ran_away=code is Code.RUNAWAY,
            tilt_rms_rad=math.sqrt(np.mean(pole**2)),
            drift_rad_s=float(arm[-1] - arm[0]) / (len(arm) * tick_s),
            arm_error_rad=abs(shortest_angle(float(arm.mean()))),
            fell=fell or code is Code.FELL,
            got_up_s=got_up_s if is_up else None,
            problem=actor.problem,
        )

    def either_way(self, conditions: Conditions) -> TrialResult:
        """The worse of a start tilted one way and a start tilted the other."""
        first = self.run(conditions)
        if not first.balanced:
            return first
        second = self.run(conditions.other_way())
        return max(first, second, key=lambda each: (not each.balanced, each.tilt_rms_rad))

    def from_hanging(self) -> TrialResult:
        """For a policy that swings up: as long as it is allowed for that, and 2 s more."""
        return self.run(Conditions(HANGING_RAD, POLICY_SWING_UP_LIMIT_S + 2))

    def recovery_angle_rad(self) -> float:
        """The largest tilt, at rest and either way, from which it stays up for 3 s."""
        return self._margin(
            lambda tilt_rad: Conditions(tilt_rad, duration_s=3), ANGLE_STEP_RAD, MAX_RECOVERY_RAD
        )

    def delay_margin_s(self) -> float:
        """The longest added action delay with which it stays up for 5 s, from 5° either way."""
        return self._margin(lambda delay_s: Conditions(action_delay_s=delay_s), TICK_S, MAX_DELAY_S)

    def _margin(self, at: Callable[[float], Conditions], step: float, limit: float) -> float:
        """The two sides seldom differ, so the second is searched only if it falls short."""

        def holds(side: int, level: float) -> bool:
            conditions = at(level)
            tilt_rad = side * conditions.tilt_rad
            return self.run(replace(conditions, tilt_rad=tilt_rad, ends_at_rest=True)).balanced

        level = largest(partial(holds, 1), step, limit)
        for _ in range(2):
            if not level or holds(-1, level):
                return level
            level = (round(level / step) - 1) * step
        return largest(partial(holds, -1), step, level)

    def under_biases(self, biases: Biases = RECIPE_BIASES) -> TrialResult:
        """The worst of each figure over 8 s from upright, with the biases' signs at their worst.

        The arm's two biases share a sign. Short runs find the worst mix, which is tried both ways.
        """

        def run(signs: tuple[int, ...], duration_s: float) -> TrialResult:
            pole, rate, arm = signs
            mix = Biases(
                pole * biases.pole_rad,
                rate * biases.pole_rate_rad_s,
                arm * biases.arm_rad,
                arm * biases.arm_rate_rad_s,
            )
            return self.run(Conditions(0.0, duration_s, biases=mix))

        def harm(signs: tuple[int, ...]) -> tuple[bool, float]:
            preview = run(signs, _BIAS_PREVIEW_S)
            return not preview.balanced, preview.arm_error_rad

        worst = max(((1, *signs) for signs in itertools.product((1, -1), repeat=2)), key=harm)
        results = [run(tuple(side * sign for sign in worst), _BIAS_TEST_S) for side in (1, -1)]
        return TrialResult(
            balanced=all(each.balanced for each in results),
            up_s=min(each.up_s for each in results),
            non_finite=any(each.non_finite for each in results),
            ran_away=any(each.ran_away for each in results),
            tilt_rms_rad=max(each.tilt_rms_rad for each in results),
            drift_rad_s=max(abs(each.drift_rad_s) for each in results),
            arm_error_rad=max(each.arm_error_rad for each in results),
            fell=any(each.fell for each in results),
            problem=max(each.problem for each in results),
        )


class _ArmRateBiased:
    """The recipe biases the arm's rate after its filter, which no reading of the arm can do."""

    def __init__(self, network: Network, contract: Contract, bias_rad_s: float) -> None:
        self._network = network
        self.observation = np.zeros_like(network.observation)
        terms = [row_terms(contract)[column] for _, column in input_cells(contract)]
        gains = [(term.signal == ARM_RATE) * contract.arm_sign / term.divisor for term in terms]
        self._offset = (bias_rad_s * np.array(gains)).astype(np.float32)

    @property
    def problem(self) -> str:
        return self._network.problem

    def skip(self, steps: int) -> None:
        self._network.skip(steps)

    def infer(self) -> float:
        np.add(self.observation, self._offset, self._network.observation)
        return self._network.infer()

    def reset(self) -> None:
        self._network.reset()


def _is_at_rest(poles_rad: list[float], arms_rad: list[float], window: int, tick_s: float) -> bool:
    """The pole's swing has shrunk to almost nothing, and the arm is slow."""
    if len(poles_rad) < 2 * window:
        return False
    before_rad, lately_rad = poles_rad[-2 * window : -window], poles_rad[-window:]
    return (
        max(map(abs, lately_rad)) < _REST_RAD
        and _span(lately_rad) < _span(before_rad)
        and _span(arms_rad[-window:]) < _REST_RAD_S * window * tick_s
    )


def _span(values: list[float]) -> float:
    return max(values) - min(values)


def _sensor(
    resolution_rad: float | None, start_rad: float, tick_s: float
) -> Callable[[float, float], tuple[float, float]]:
    """From the pole's true angle and rate to those read: an encoder's are counted and tracked."""
    if not resolution_rad:
        return lambda angle_rad, rate_rad_s: (angle_rad, rate_rad_s)
    counted_rad = round(start_rad / resolution_rad) * resolution_rad
    state = (0.0, 0.0)

    def count(angle_rad: float, _: float) -> tuple[float, float]:
        nonlocal counted_rad, state
        turned_rad = (
            round(shortest_angle(angle_rad - counted_rad) / resolution_rad) * resolution_rad
        )
        counted_rad += turned_rad
        state = track(*state, turned_rad, tick_s, resolution_rad)
        return counted_rad, state[1]

    return count


def _delay_line(value: _Item, ticks: float) -> deque[_Item]:
    length = round(ticks) + 1
    return deque([value] * length, maxlen=length)


def largest(holds: Callable[[float], bool], step: float, limit: float) -> float:
    """By bisection, in whole steps up to `limit`; 0 if not even one step holds."""
    low, high = 0, round(limit / step) + 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if holds(middle * step) else (low, middle)
    return low * step
