"""Safety's rules for an encoder, which cannot feel the arm turn: its pole must answer the arm.

Upright, (s² - ω²) pole = -coupling s² arm. Over (s + ω)² both sides are stable filters: the pole
through an all-pass, and the arm through a high-pass. What is left of their sum is the zero's error.
"""

import math

from rip_common.faults import Code, Fault
from rip_common.rig import Rig
from rip_common.signals import PoleSample

_STANDS_STILL = Fault(
    Code.SENSOR_DETACHED,
    "The arm moved and the encoder's count did not: it is stuck, or has lost counts.",
    "See that the pole is free, the encoder's shaft turns with it, and both channels are wired.",
    latched=True,
)
_WRONG_WAY = Fault(
    Code.SENSOR_DETACHED,
    "The pole answers the arm the wrong way: it is not upright, imu.direction is wrong, or the "
    "counts come very late.",
    "Lift it and let it drop, so that its zero is found, or run rip setup and rip doctor.",
    latched=True,
)
ZERO_IN_DOUBT = (
    "The pole was not quite still when the encoder took its zero, so it may have been held. "
    "Lift it and let it drop, so that it swings freely."
)
_OFF_ZERO = Fault(
    Code.SENSOR_LOST_ZERO,
    "The pole balances away from the encoder's zero: counts were lost.",
    "Let it swing freely so that its zero is found. Check the encoder's coupling and wires, "
    "and that the base is level.",
    latched=True,
)


class EncoderRules:
    _FLICKER_COUNTS = 1.5  # with one channel cut, the count still goes to and fro by one
    _STILL_TIME_CONSTANTS = 3  # by then the filters have forgotten a tap
    _STICKING_RAD = math.radians(2)  # the hinge's friction and the horn's play
    _RESTING_S, _RESTING_RAD = 1.0, math.radians(20)
    _WRONG_S, _CLEAR_RAD = 0.5, math.radians(1)
    _OFF_S, _OFF_RAD = 1.5, math.radians(3)
    _TRIAL_S, _TRIAL_RAD, _STIRRED_RAD = 0.4, math.radians(5), math.radians(1)
    _MEAN_S = 0.3
    _LONGEST_STEP_S = 0.025

    def __init__(self, rig: Rig, resolution_rad: float) -> None:
        mechanics = rig.mechanics()
        self._frequency_rad_s = mechanics.natural_frequency_rad_s
        self._coupling = mechanics.coupling
        self._flicker_rad = self._FLICKER_COUNTS * resolution_rad
        self._unmissable_rad = self._STICKING_RAD + 2 * self._flicker_rad
        # Taken at one side of a tilted base, the zero is out by twice the tilt at the other.
        self._off_rad = self._OFF_RAD + resolution_rad + 2 * mechanics.base_tilt_rad
        self._time_s = -math.inf
        self._slow_arm_rad = self._lead_rad = self._slow_pole_rad = 0.0  # the filters
        self._still_at_rad = self._still_s = 0.0  # to within the flicker
        self._count_rad = self._counted_s = self._counted_arm_rad = 0.0  # at the last new count
        self._agreement = self._error_rad = self._wrong_s = self._off_s = 0.0
        self._start: tuple[float, float] | None = None  # the tilt and the arm, if it is on trial
        self._forgetting_s = 0.0  # until the filters are rid of a swing-up, which is not linear
        self._trial_s = 0.0  # since the arm first stirred
        self.has_balanced = False  # on this zero

    def check(self, pole: PoleSample, arm_rad: float, *, is_balancing: bool) -> Fault | None:
        """Call for every sample while the arm is driven."""
        angle_rad, step_s = pole.angle_rad, pole.received_s - self._time_s
        self._time_s = pole.received_s
        if step_s > self._LONGEST_STEP_S:
            self._begin(angle_rad, arm_rad)
            if is_balancing and not self.has_balanced:
                self._start = abs(angle_rad), arm_rad
            return None
        weight = step_s * self._frequency_rad_s
        self._slow_arm_rad += weight * (arm_rad - self._slow_arm_rad)
        self._lead_rad += weight * (arm_rad - self._slow_arm_rad - self._lead_rad)
        push_rad = self._coupling * (arm_rad - self._slow_arm_rad - self._lead_rad)

        if abs(math.remainder(angle_rad - self._still_at_rad, math.tau)) > self._flicker_rad:
            self._still_at_rad, self._still_s = angle_rad, 0.0
        self._still_s += step_s
        if self._still_s * self._frequency_rad_s > self._STILL_TIME_CONSTANTS:
            # A pole may keep its angle under a push that just balances its weight.
            across_rad = push_rad * math.cos(angle_rad)
            if min(abs(across_rad), abs(across_rad - math.sin(angle_rad))) > self._unmissable_rad:
                return _STANDS_STILL
        if not is_balancing:
            self._begin_balancing(angle_rad, arm_rad)
            self._forgetting_s = self._STILL_TIME_CONSTANTS / self._frequency_rad_s
            return None
        if self._fails_trial(angle_rad, arm_rad, step_s):
            return _WRONG_WAY
        return self._check_upright(angle_rad, arm_rad, push_rad, step_s)

    def _fails_trial(self, angle_rad: float, arm_rad: float, step_s: float) -> bool:
        """A pole that was propped upright for the zero, and then lowered, reads as lifted.

        The arm's first move rights a standing pole, and throws a hanging one further out.
        """
        if self._start is None or self._trial_s > self._TRIAL_S:
            self.has_balanced = True
            return False
        tilt_rad, moved_rad = self._start[0], abs(arm_rad - self._start[1])
        if self._trial_s or moved_rad > self._STIRRED_RAD:
            self._trial_s += step_s
        return min(abs(angle_rad) - tilt_rad, moved_rad) > self._TRIAL_RAD

    def _check_upright(
        self, angle_rad: float, arm_rad: float, push_rad: float, step_s: float
    ) -> Fault | None:
        if angle_rad != self._count_rad:
            self._count_rad, self._counted_s, self._counted_arm_rad = angle_rad, 0.0, arm_rad
        self._counted_s += step_s
        is_far = abs(arm_rad - self._counted_arm_rad) > self._RESTING_RAD
        if is_far and self._counted_s > self._RESTING_S:
            return _STANDS_STILL

        self._slow_pole_rad += step_s * self._frequency_rad_s * (angle_rad - self._slow_pole_rad)
        if self._forgetting_s > 0:
            self._forgetting_s -= step_s
            return None
        answer_rad = 2 * self._slow_pole_rad - angle_rad  # equal to the push, if all is well
        weight = step_s / self._MEAN_S
        self._error_rad += weight * (answer_rad - push_rad - self._error_rad)
        self._agreement += weight * ((answer_rad - self._error_rad) * push_rad - self._agreement)
        self._wrong_s = self._wrong_s + step_s if self._agreement < -(self._CLEAR_RAD**2) else 0.0
        self._off_s = self._off_s + step_s if abs(self._error_rad) > self._off_rad else 0.0
        if self._wrong_s > self._WRONG_S:
            return _WRONG_WAY
        return _OFF_ZERO if self._off_s > self._OFF_S else None

    def _begin(self, angle_rad: float, arm_rad: float) -> None:
        self._slow_arm_rad, self._lead_rad, self._forgetting_s = arm_rad, 0.0, 0.0
        self._still_at_rad, self._still_s = angle_rad, 0.0
        self._begin_balancing(angle_rad, arm_rad)

    def _begin_balancing(self, angle_rad: float, arm_rad: float) -> None:
        self._count_rad, self._counted_s, self._counted_arm_rad = angle_rad, 0.0, arm_rad
        self._slow_pole_rad = self._agreement = self._error_rad = 0.0
        self._wrong_s = self._off_s = self._trial_s = 0.0
        self._start = None
