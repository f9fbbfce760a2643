"""Balancing from the rig's model alone, so that every policy is handed the same pole.

All of the pole's instability is in one number, its capture point: the tilt at rest from which it
would fall as it is going to, if the arm were told to stop now. Feedback on that and on where the
arm would come to rest places two poles, whatever the servo's lag and dead time.
"""

import math
from collections import deque

from rip_common.mechanics import Handedness
from rip_common.rig import Rig
from rip_common.signals import ArmSample, PoleSample

# Rates are in units of the pole's natural frequency.
_FAST_POLE, _SLOW_POLE, _GENTLE_POLE = 0.6, 0.6, 0.25
_MOMENTUM_GAIN, _BIAS_GAIN = 1.1, 0.15
_FRICTION_GAIN, _SLIPPING_RATE = 0.12, 0.005
_MOST_STICKING_RAD = math.radians(2.5)
_TRIM_GAIN, _TRIM_WITHIN_RAD = 0.02, 0.5
_CRUISE_SHARE = 0.65  # of the top speed
_LINK_DELAY_S = 0.008
_LONGEST_STEP_S, _ENCODER_FILTER_S = 0.02, 0.02
_NUDGE_GAIN, _NUDGE_SHARE, _DUE_SHARE = 1.5, 0.25, 0.8
_FALL_TIME, _NUDGE_GROWTH = 2.0, 0.3


class _DelayLine:
    """Gives a signal as it was a fixed time ago, with straight lines between its samples."""

    def __init__(self, delay_s: float) -> None:
        self._delay_s = delay_s
        self._samples: deque[tuple[float, float]] = deque()

    def delayed(self, time_s: float, value: float) -> float:
        samples, then_s = self._samples, time_s - self._delay_s
        samples.append((time_s, value))
        while len(samples) > 1 and samples[1][0] <= then_s:
            samples.popleft()
        first_s, first = samples[0]
        if then_s <= first_s:
            return first
        second_s, second = samples[1]
        return first + (second - first) * (then_s - first_s) / (second_s - first_s)


class CapturePoint:
    """An observer of a pole near upright. It learns the angle's bias and the hinge's friction."""

    def __init__(self, rig: Rig, handedness: Handedness) -> None:
        mechanics, servo = rig.mechanics(), rig.servo_model
        frequency = self.frequency_rad_s = mechanics.natural_frequency_rad_s
        self.coupling = mechanics.coupling * (1 if handedness == "reference" else -1)
        self.servo_gain = servo.gain
        self.top_speed_rad_s = rig.top_speed_rad_s
        self.lag_s, self.delay_s = rig.servo_lag_s, servo.delay_s + rig.imu_delay_s + _LINK_DELAY_S
        self._imu_delay_s = rig.imu_delay_s
        self._lagged_coupling = self.coupling / (1 + frequency * self.lag_s)
        # How fast a commanded speed moves the capture point.
        self.leverage = self._lagged_coupling * math.exp(-frequency * self.delay_s)
        self._pending_leverage = (self._lagged_coupling + self.leverage) / 2
        self.tilt_rad = self.resting_rad = self.step_s = 0.0
        self._bias_rad = 0.0
        self._sticking_rad = mechanics.dry_friction_rad_s2 / frequency**2  # the tilt that it holds
        self.restart(0.0)

    def restart(self, arm_rate_rad_s: float) -> None:
        self._last: tuple[float, float, float] | None = None  # the time, the arm and its goal
        self._arms, self._goals = _DelayLine(self._imu_delay_s), _DelayLine(self.delay_s)
        self._momentum_rad_s = 0.0  # the rate that the pole would have if the arm stopped dead
        self._time_s = self._goal_rad = 0.0
        self.arm_rate_rad_s = arm_rate_rad_s

    def observe(self, pole: PoleSample, arm: ArmSample, commanded_rad_s: float) -> None:
        """Everything is as of the moment of the pole's reading."""
        frequency, angle_rad = self.frequency_rad_s, pole.angle_rad - self._bias_rad
        drag, last = self.coupling * math.cos(angle_rad), self._last
        step_s = pole.device_time_s - last[0] if last else 0.0
        self.step_s = min(max(step_s, 0.0), _LONGEST_STEP_S)
        self._time_s += self.step_s
        self._goal_rad += commanded_rad_s * self.servo_gain * self.step_s
        arm_rad = self._arms.delayed(self._time_s, arm.angle_rad)
        goal_rad = self._goals.delayed(self._time_s, self._goal_rad)
        self._last = pole.device_time_s, arm_rad, goal_rad
        if last and 0 < step_s <= _LONGEST_STEP_S:
            moved_rad_s = (arm_rad - last[1]) / step_s
            rate_rad_s = self.arm_rate_rad_s
            rate_rad_s += (goal_rad - last[2] - rate_rad_s * step_s) / (self.lag_s + step_s / 2)
            rate_rad_s += (moved_rad_s - rate_rad_s) * step_s / (_ENCODER_FILTER_S + step_s)
            self.arm_rate_rad_s = rate_rad_s
            error_rad = (pole.rate_rad_s + drag * moved_rad_s - self._momentum_rad_s) * step_s
            slip = math.tanh(pole.rate_rad_s / (_SLIPPING_RATE * frequency))
            sticking_rad = self._sticking_rad - _FRICTION_GAIN * slip * error_rad
            self._sticking_rad = min(max(sticking_rad, 0.0), _MOST_STICKING_RAD)
            falling_rad_s2 = frequency**2 * (math.sin(angle_rad) - self._sticking_rad * slip)
            self._momentum_rad_s += falling_rad_s2 * step_s + _MOMENTUM_GAIN * frequency * error_rad
            self._bias_rad -= _BIAS_GAIN * error_rad
        elif not last or step_s:
            self._momentum_rad_s = pole.rate_rad_s + drag * self.arm_rate_rad_s
        lagging_rad, pending_rad = self.lag_s * self.arm_rate_rad_s, self._goal_rad - goal_rad
        self.resting_rad = arm_rad + lagging_rad + pending_rad
        self.tilt_rad = (
            2 * math.sin(angle_rad / 2)
            + self._momentum_rad_s / frequency
            - self._lagged_coupling * lagging_rad
            - self._pending_leverage * pending_rad
        )

    def as_of_now(self, pole: PoleSample) -> tuple[float, float]:
        """The angle and momentum of a pole on a still arm, from this sample and its age."""
        momentum_rad_s = pole.rate_rad_s + self._lagged_coupling * self.arm_rate_rad_s
        age_s = self._imu_delay_s + _LINK_DELAY_S / 2
        return self.fallen(pole.angle_rad - self._bias_rad, momentum_rad_s, age_s)

    def fallen(self, angle_rad: float, rate_rad_s: float, time_s: float) -> tuple[float, float]:
        frequency = self.frequency_rad_s
        cosh, sinh = math.cosh(frequency * time_s), math.sinh(frequency * time_s)
        pull_rad = math.sin(angle_rad)
        return (
            angle_rad + pull_rad * (cosh - 1) + rate_rad_s * sinh / frequency,
            rate_rad_s * cosh + pull_rad * frequency * sinh,
        )


class Hold:
    """A `Manoeuvre` that balances the pole, and takes the arm to `centre_rad`. It never ends."""

    def __init__(self, observer: CapturePoint) -> None:
        self.observer = observer
        self.centre_rad = 0.0
        self.is_gentle = False  # slower to centre the arm, but it stands more error in the model
        self._speed_rad_s = self._trim_rad = 0.0

    def restart(self, arm_rate_rad_s: float) -> None:
        self.observer.restart(arm_rate_rad_s)
        self._speed_rad_s = arm_rate_rad_s

    def __call__(self, elapsed_s: float, pole: PoleSample, arm: ArmSample) -> float:
        observer = self.observer
        observer.observe(pole, arm, self._speed_rad_s)
        frequency, top_rad_s = observer.frequency_rad_s, observer.top_speed_rad_s
        slow_pole = _GENTLE_POLE if self.is_gentle else _SLOW_POLE
        tilt_gain = (1 + _FAST_POLE) * (1 + slow_pole) * frequency / observer.leverage
        arm_gain = _FAST_POLE * slow_pole * frequency
        # The error at which the arm would cruise home at its share of the top speed.
        most_rad = _CRUISE_SHARE * top_rad_s / arm_gain * ((1 + _FAST_POLE) * (1 + slow_pole) - 1)
        error_rad = observer.resting_rad - self.centre_rad
        if abs(error_rad) < _TRIM_WITHIN_RAD:  # for a gyro's bias
            self._trim_rad += _TRIM_GAIN * frequency * error_rad * observer.step_s
        error_rad = clip(error_rad + self._trim_rad, most_rad)
        speed_rad_s = tilt_gain * observer.tilt_rad + arm_gain * error_rad
        self._speed_rad_s = clip(speed_rad_s / observer.servo_gain, top_rad_s)
        return self._speed_rad_s


class Topple:
    """A `Manoeuvre`: the arm nudges a held pole, stops, and lets it fall.

    A pole that falls through about half of a tilt is as hard to catch as one let go at all of it:
    the same arm speed, reached after the servo's lag, would just bring either back to the top.
    """

    def __init__(self, observer: CapturePoint, tilt_rad: float) -> None:
        self._observer, self._wanted_rad = observer, tilt_rad
        self._speed_rad_s, self.is_due = 0.0, False
        self.tilt_rad = 0.0  # at rest, that is as hard to catch as the pole is now
        size_rad = abs(tilt_rad)
        needed_rad_s = observer.frequency_rad_s * size_rad / abs(observer.leverage)
        self._catching_rad_s = min(needed_rad_s, observer.top_speed_rad_s)
        self._due_rad_s = self._shortfall_rad_s(size_rad, 0.0)
        self._per_share_rad_s = (self._due_rad_s - self._shortfall_rad_s(0.95 * size_rad, 0)) / 0.05

    def __call__(self, elapsed_s: float, pole: PoleSample, arm: ArmSample) -> float:
        observer = self._observer
        observer.observe(pole, arm, self._speed_rad_s)
        side = math.copysign(1, self._wanted_rad)
        shortfall_rad_s = self._shortfall_rad_s(*(side * each for each in observer.as_of_now(pole)))
        share = 1 + (shortfall_rad_s - self._due_rad_s) / self._per_share_rad_s
        self.tilt_rad = share * self._wanted_rad
        # A pole that sticks, or that leans the other way than it seems to, gets more.
        late = max(observer.frequency_rad_s * elapsed_s - _FALL_TIME, 0.0)
        least_share = _NUDGE_SHARE + _NUDGE_GROWTH * late
        observed_share = observer.tilt_rad / self._wanted_rad
        is_nudging = observed_share < least_share
        # A loose horn's knock can make one reading look due, but not the observer.
        self.is_due = share >= 1 and (late > 0 or observed_share > _DUE_SHARE)
        nudge_rad = observer.tilt_rad - _NUDGE_GAIN * least_share * self._wanted_rad
        speed_rad_s = 2 * observer.frequency_rad_s * nudge_rad / observer.leverage
        self._speed_rad_s = clip(speed_rad_s, observer.top_speed_rad_s) * is_nudging
        return self._speed_rad_s

    def _shortfall_rad_s(self, angle_rad: float, rate_rad_s: float) -> float:
        """Of the rate toward the top that the pole would have on an arm at the catching speed."""
        model, arm_rad_s = self._observer, self._catching_rad_s
        angle_rad, rate_rad_s = model.fallen(angle_rad, rate_rad_s, model.lag_s + model.delay_s)
        by_weight_rad_s = 2 * model.frequency_rad_s * math.sin(angle_rad / 2)
        needed_rad_s = math.hypot(by_weight_rad_s, arm_rad_s * math.sin(angle_rad))
        given_rad_s = abs(model.coupling) * arm_rad_s * math.cos(angle_rad) - rate_rad_s
        return math.copysign(needed_rad_s, angle_rad) - given_rad_s


def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)
