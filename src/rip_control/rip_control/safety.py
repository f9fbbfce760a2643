"""Every rule on the controller's side: when the policy may start, and what stops the arm.

They hold for any sensor and any policy, and are timed by this computer's clock, never the sensor's.
The servo's driver keeps those that must hold when the controller itself is gone.
"""

import math

from rip_common.arm_range import Range, arm_range_rad, inner_range_rad
from rip_common.faults import Code, Fault
from rip_common.request_queue import EXPIRY_S
from rip_common.rig import Rig, SafetyConfig
from rip_common.signals import PoleSample, shortest_angle
from rip_common.swing_scales import Scales
from rip_common.timing import Silence
from rip_control.encoder_rules import EncoderRules

FELL = Fault(Code.FELL, "The pole fell.")
FELL_AT_LIMIT = Fault(Code.FELL, "The pole fell, as the arm ran out of travel.")
POLICY_SWING_UP_LIMIT_S = 20.0  # for a policy that swings up by itself
ASKEW = Fault(
    Code.SENSOR_ASKEW,
    "The IMU does not sit as the rig file says.",
    "Fix it to the pole, and run rip setup.",
)
_SILENT = Fault(Code.SENSOR_SILENT, "The IMU went silent.", "Check its battery, range and cable.")
_ENCODER_SILENT = Fault(Code.SENSOR_SILENT, "The encoder went silent.", "Check its board's cable.")
_STUCK = Fault(
    Code.SENSOR_FROZEN,
    "The IMU is frozen on one reading, although the arm moves.",
    "Switch the sensor off and on.",
)
_CLOCK_STOPPED = Fault(
    Code.SENSOR_FROZEN,
    "The sensor's clock is frozen.",
    "Switch the sensor off and on, and see that its time is in seconds.",
)
_DETACHED = Fault(
    Code.SENSOR_DETACHED,
    "The arm turned and the IMU did not feel it: the IMU is not on the pole, or it is frozen.",
    "Fix it to the pole, and see that the arm is tight on the servo's horn.",
    latched=True,
)
_RUNAWAY = Fault(
    Code.RUNAWAY,
    "The arm ran away at nearly full speed.",
    "See that the pole is free, and that rip setup has measured this rig.",
    latched=True,
)
_FRAME_S = 0.005  # a gap comes on top of the usual wait for a sample
_UPSIDE_DOWN = Fault(
    Code.RUNAWAY,
    "The arm ran off, and this IMU first read upright, so it may be upside down.",
    "See how it sits on the pole, or run rip setup.",
    latched=True,
)
_LEAST_SWING_UP_S, _PUMPING_TIME = 6.0, 24  # about four times what an ideal pump needs
_AT_LIMIT_RAD, _BALANCING_ROOM_RAD = math.radians(25), math.radians(45)
_STALLED = "This program was suspended, or the computer stalled."


def fall(arm_rad: float, travel_rad: Range) -> Fault:
    low_rad, high_rad = inner_range_rad(travel_rad, _AT_LIMIT_RAD)
    return FELL if low_rad <= arm_rad <= high_rad else FELL_AT_LIMIT


def arm_target_rad(wanted_rad: float, target_rad: float, travel_rad: Range) -> float:
    """That direction, the shorter way round from `target_rad` if that leaves room to balance."""
    low_rad, high_rad = inner_range_rad(travel_rad, _BALANCING_ROOM_RAD)
    nearest_rad = target_rad + shortest_angle(wanted_rad - target_rad)
    if low_rad <= nearest_rad <= high_rad:
        return nearest_rad
    ways_rad = (nearest_rad, nearest_rad - math.copysign(math.tau, nearest_rad - low_rad))
    best_rad = min(ways_rad, key=lambda way_rad: max(low_rad - way_rad, way_rad - high_rad))
    return min(max(best_rad, low_rad), high_rad)


def swing_up_limit_s(rig: Rig) -> float:
    """Longer where a slow servo, a short arm or end stops add little to each swing."""
    scales, (low_rad, high_rad) = Scales.of(rig), arm_range_rad(rig)
    push = min(scales.top_push, scales.coupling * (high_rad - low_rad) / 4)
    needed_s = _PUMPING_TIME / (push * scales.frequency_rad_s)
    return min(max(round(needed_s), _LEAST_SWING_UP_S), POLICY_SWING_UP_LIMIT_S)


def swing_up_timeout(limit_s: float) -> Fault:
    return Fault(Code.SWING_UP_TIMEOUT, f"Swing-up gave up after {limit_s:g} s.")


def policy_fault(action: float, problem: str) -> Fault:
    if problem:
        return Fault(Code.POLICY_ERROR, problem, "Correct it.", latched=True)
    cause = f"The policy's output was {action}."
    return Fault(Code.NON_FINITE, cause, "Try it with rip check.", latched=True)


def stall_fault(stall_s: float, *, is_driving: bool, is_measuring: bool) -> Fault | None:
    """Whoever asked for a motion may be gone by now. Measuring moves unprompted, so it latches."""
    if is_measuring and stall_s >= EXPIRY_S:
        return Fault(Code.LOOP_STALLED, _STALLED, latched=True)
    return Fault(Code.LOOP_STALLED, _STALLED) if is_driving and stall_s > EXPIRY_S / 2 else None


class StartRule:
    """The policy takes a pole that is held upright, if it was seen down or a start is asked for.

    An IMU on the desk, or upside down on a hanging pole, reads as held upright too. The second
    even reads as lifted when the pole is raised and lowered, so an IMU that first reads upright
    is in doubt until it has swung through the bottom, and gets one start by itself.
    """

    HOLD_S = 0.3
    _UPRIGHT_RAD, _DOWN_RAD, _BOTTOM_RAD = map(math.radians, (10, 120, 177.5))
    _STILL_RAD_S, _FLYING_RAD_S = 0.5, 5.0

    def __init__(self) -> None:
        self.is_upright = True  # until a sample says otherwise
        self._time_s: float | None = None
        self._held_s = self._allowed_s = 0.0
        self._is_in_doubt: bool | None = None
        self._doubtful_starts = 0

    @property
    def is_doubtful(self) -> bool:
        """Of a start that `allows` has just allowed."""
        return bool(self._is_in_doubt) and self._allowed_s == math.inf

    @property
    def is_held(self) -> bool:
        return self._held_s > self.HOLD_S

    def reset(self) -> None:
        self._time_s = None
        self._held_s = self._allowed_s = 0.0

    def request(self) -> None:
        self._allowed_s = max(self._allowed_s, EXPIRY_S)

    def allows(self, pole: PoleSample) -> bool:
        step_s = 0.0 if self._time_s is None else pole.received_s - self._time_s
        self._time_s = pole.received_s
        self._allowed_s -= step_s
        tilt_rad, rate_rad_s = abs(pole.angle_rad), abs(pole.rate_rad_s)
        self.is_upright = tilt_rad < self._UPRIGHT_RAD
        is_leaving = pole.angle_rad * pole.rate_rad_s > 0
        if tilt_rad > self._DOWN_RAD and not pole.is_askew:
            swings_through = tilt_rad > self._BOTTOM_RAD and rate_rad_s > self._FLYING_RAD_S
            if self._is_in_doubt is None or swings_through:
                self._is_in_doubt = False
            if not (self._is_in_doubt and self._doubtful_starts):
                self._allowed_s = math.inf
        elif self.is_upright and rate_rad_s > self._FLYING_RAD_S and is_leaving:
            self._allowed_s = 0.0  # it swung through, as a dropped pole with an upside-down IMU
        # One sample after a long gap does not show that the pole was held all that time.
        is_still = self.is_upright and rate_rad_s < self._STILL_RAD_S
        self._held_s = self._held_s + min(step_s, self.HOLD_S / 3) if is_still else 0.0
        if not self.is_held or pole.is_askew:
            return False
        if self._is_in_doubt is None:
            self._is_in_doubt = self._allowed_s <= 0
        self._doubtful_starts += self.is_doubtful
        return self._allowed_s > 0


class Safety:
    """The rules for a running arm."""

    _STUCK_S, _STUCK_RAD = 0.25, math.radians(1.5)
    _RESTING_S, _STEADY_RAD_S2 = 1.0, 1.5
    # The encoder leads the IMU by the horn's play and the IMU's delay. The arm ends up as far as
    # it was commanded, so that is what is bounded.
    _PLAY_RAD, _UNFELT_RAD = math.radians(5), math.radians(20)
    _FELT_RAD, _FELT_SHARE = math.radians(0.3), 0.15
    _TRUST_S = 0.1  # in an IMU that has just felt the arm: a late one misses each reversal at first
    _GAP_S = 0.025
    # The share of top speed, averaged over this time constant: full speed gets there in 2 s.
    _RUNAWAY_SHARE, _RUNAWAY_MEAN_S = 0.8, 1.25
    _SAG_RAD_S = 0.6  # of a speed with no feedback, from friction and the pole's pull
    _PROBATION_S, _PROBATION_RAD = 10.0, math.pi

    def __init__(self, settings: SafetyConfig, top_speed_rad_s: float, period_s: float) -> None:
        """`period_s` is the policy's."""
        self.fall_angle_rad = math.radians(settings.fall_angle_deg)
        self.speed_cap_rad_s = settings.speed_cap_rad_s
        self._sensor_gap_s = settings.sensor_gap_s
        self._silence = Silence(settings.sensor_gap_s + _FRAME_S)
        self._believes_driver = self._was_driven = False
        self._frozen: Fault | None = None
        self._previous = PoleSample(math.nan, math.nan, 0.0, -math.inf)
        self._unstepped_s = 0.0
        self._changed = (0.0, 0.0, 0.0)  # the time, the arm and its goal at the last new reading
        self._agreed_at_rad = self._felt_rad = self._commanded_rad = 0.0
        self._trusted_until_s = -math.inf
        self._mean_speed_rad_s = self._probation_s = self._probation_rad = 0.0
        self._top_speed_rad_s = top_speed_rad_s
        self.encoder_rules: EncoderRules | None = None  # in place of those for an IMU
        self.set_policy(top_speed_rad_s, period_s)

    def set_policy(self, top_speed_rad_s: float, period_s: float) -> None:
        self._mean_speed_rad_s *= top_speed_rad_s / self._top_speed_rad_s  # the same share of it
        self._top_speed_rad_s, self._longest_step_s = top_speed_rad_s, self._sensor_gap_s + period_s

    def check(
        self,
        pole: PoleSample,
        arm_rad: float,
        velocity_rad_s: float | None,
        *,
        stepped: bool,
        is_balancing: bool = False,
    ) -> Fault | None:
        """Call for every sample. `stepped` says that its timestamp made the policy due."""
        previous, now_s = self._previous, pole.received_s
        self._previous, step_s = pole, now_s - previous.received_s
        self._silence.heard(now_s)
        self._unstepped_s = 0.0 if stepped else self._unstepped_s + min(step_s, self._GAP_S)
        is_new = (
            pole.rate_rad_s != previous.rate_rad_s
            or pole.angle_rad != previous.angle_rad
            or pole.yaw_rate_rad_s != previous.yaw_rate_rad_s
        )
        if is_new:
            self._frozen = None
        if is_new or velocity_rad_s is None:  # a quiet sensor on a still rig is no fault
            self._changed = now_s, arm_rad, velocity_rad_s or 0.0
        elif not self.encoder_rules and self._is_stuck(pole, arm_rad, velocity_rad_s):
            self._frozen = _STUCK
        if self._unstepped_s > self._longest_step_s:
            self._frozen = _CLOCK_STOPPED
        if self._frozen:
            return self._frozen

        if self.encoder_rules and velocity_rad_s is not None:
            return self.encoder_rules.check(pole, arm_rad, is_balancing=is_balancing)
        if not self._was_driven:  # it may have coasted unread, while its servo was set up again
            self._agreed_at_rad = arm_rad
        self._was_driven = velocity_rad_s is not None
        if velocity_rad_s is not None and pole.yaw_rate_rad_s is not None and step_s < 1:
            # Across a gap, the faster end stands for all of it.
            yaw_rad_s = max(abs(pole.yaw_rate_rad_s), abs(previous.yaw_rate_rad_s or 0.0))
            self._felt_rad += yaw_rad_s * step_s
            self._commanded_rad += velocity_rad_s * step_s
            moved_rad = abs(arm_rad - self._agreed_at_rad)
            if self._felt_rad < self._FELT_RAD or self._felt_rad < self._FELT_SHARE * moved_rad:
                is_far = max(moved_rad, abs(self._commanded_rad)) > self._UNFELT_RAD
                is_overdue = moved_rad > self._PLAY_RAD and now_s > self._trusted_until_s
                return _DETACHED if is_far and is_overdue else None
            self._trusted_until_s = now_s + self._TRUST_S
        self._agreed_at_rad, self._felt_rad, self._commanded_rad = arm_rad, 0.0, 0.0
        return None

    def _is_stuck(self, pole: PoleSample, arm_rad: float, velocity_rad_s: float) -> bool:
        since_s, since_rad, since_rad_s = self._changed
        # An encoder can rest on one count while the arm keeps its speed, though not for long.
        rested_s = pole.received_s - since_s
        is_steady = abs(velocity_rad_s - since_rad_s) < self._STEADY_RAD_S2 * rested_s
        may_rest = is_steady and pole.rate_rad_s == 0 and pole.yaw_rate_rad_s is None
        is_long = rested_s > (self._RESTING_S if may_rest else self._STUCK_S)
        return is_long and abs(arm_rad - since_rad) > self._STUCK_RAD

    def as_if_commanded(self, measured_rad_s: float) -> float:
        """Under a torque, an arm that is flat out stays a little short of its top speed."""
        top_rad_s = self._top_speed_rad_s
        is_flat_out = abs(measured_rad_s) > max(top_rad_s - self._SAG_RAD_S, top_rad_s / 2)
        return math.copysign(top_rad_s, measured_rad_s) if is_flat_out else measured_rad_s

    def check_speed(self, velocity_rad_s: float, step_s: float) -> Fault | None:
        """While the policy acts. An arm with no speed left to give chases no upright pole."""
        top_rad_s = self._top_speed_rad_s
        if abs(velocity_rad_s) > top_rad_s:
            velocity_rad_s = math.copysign(top_rad_s, velocity_rad_s)
        if self._probation_s > 0:
            self._probation_s -= step_s
            self._probation_rad += velocity_rad_s * step_s
            if abs(self._probation_rad) > self._PROBATION_RAD:
                return _UPSIDE_DOWN
        weight = step_s / self._RUNAWAY_MEAN_S
        self._mean_speed_rad_s += weight * (velocity_rad_s - self._mean_speed_rad_s)
        return _RUNAWAY if abs(self._mean_speed_rad_s) > self._RUNAWAY_SHARE * top_rad_s else None

    def begin_probation(self) -> None:
        """For a start that may be of a hanging pole: the arm gets half a turn to begin with."""
        self._probation_s, self._probation_rad = self._PROBATION_S, 0.0

    def reset(self) -> None:
        self._mean_speed_rad_s = self._probation_s = 0.0

    def sensor_fault(self, reported: Fault | None, now_s: float) -> Fault | None:
        """A driver may name a silence early. A stop would drop the pole, so gaps are ridden out."""
        is_lost = self._silence.is_too_long(now_s)
        if reported is None:
            self._believes_driver = False
            silent = _ENCODER_SILENT if self.encoder_rules else _SILENT
            return silent if is_lost else self._frozen
        is_final = reported.latched or reported.code is Code.SENSOR_UNPLUGGED
        is_gap = self._silence.silent_s > self._GAP_S and not (is_lost or is_final)
        self._believes_driver |= not is_gap
        return reported if self._believes_driver else self._frozen
