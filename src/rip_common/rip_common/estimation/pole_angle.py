"""The angle of a pole that an IMU rides on, without the IMU's own sensor fusion.

An accelerometer on a moving pole does not feel where down is, so a fused attitude can be tens of
degrees off after a swing-up. The gyro is not fooled, but it drifts. What holds it here is gravity's
effect on the pole itself: with `momentum = pole' + coupling cos(pole) arm'`,

    momentum' = sin(pole) (stiffness - coupling arm' pole' + cos(pole) arm'²) - viscous pole'
                - friction sign(pole')

An extended Kalman filter fits the angle to that equation, together with the gyro's errors and the
equation's coefficients. It takes over from the sensor when the pole is below the horizontal,
or the attitude is seen to slip. Otherwise the sensor is better: it is not misled by a hand.
"""

import math
from math import pi, remainder, tau

import numpy as np

from rip_common.estimation.attitude_slip import SlipDetector
from rip_common.rig import Rig
from rip_common.signals import ArmSample, PoleSample

_ANGLE, _MOMENTUM, _BIAS, _SCALE, _COUPLING, _STIFFNESS, _FRICTION = range(7)
_IDENTITY = np.eye(7)
_WINDOW_S = 0.0195  # the filter works on means over this long, which smooths the arm's encoder
_LONGEST_GAP_S = 0.03  # that the gyro can bridge
# No fusion turns its attitude against the gyro faster than this: the pole itself was moved.
_JUMP_RAD, _JUMP_RAD_S = 0.05, 10.0
_HORIZONTAL_RAD = pi / 2
_SMOOTHING_S = 0.005  # of the correction, which would otherwise add the sensor's noise again

# Standard deviations at the start.
_UPRIGHT_RAD, _SWINGING_RAD = 0.05, 0.2
_UNKNOWN_RAD_S = 10.0
_BIAS_RAD_S, _SCALE_SHARE = 0.03, 0.02
_MEASURED_SHARE, _GUESSED_SHARE = 0.1, 0.5  # of the coefficients
_STICKING_RAD = 0.01  # the tilt that the hinge's dry friction holds
# Random walks, each per root of a second unless it says otherwise.
_ANGLE_WALK_RAD, _BIAS_WALK_RAD_S, _TORQUE_WALK_RAD_S = 0.002, 0.0003, 0.1
_SLOPE_WALK_RAD = 0.01  # per root of a radian of the arm: the base may be off level
_MODEL_SHARE = 0.1  # of each change in momentum
# Noise of the measured momentum.
_NOISE_RAD_S, _JITTER_SHARE, _SKEW_S = 0.06, 0.08, 0.01
_OUTLIER_SIGMAS = 3.0
_SLIPPING_RAD_S = 0.04
_LEAST_TELLING_RAD_S, _LEAST_TELLING_SINE = 0.5, 0.05  # below these, noise would teach it


class PoleAngleEstimator:
    """Gives a correction a sample ahead, so that it can work after the command has gone out."""

    def __init__(self, rig: Rig) -> None:
        mechanics = rig.mechanics()
        is_mirrored = mechanics.handedness == "mirrored" and not rig.calibrated
        self._coupling = -mechanics.coupling if is_mirrored else mechanics.coupling
        self._stiffness_per_s2 = mechanics.natural_frequency_rad_s**2
        self._viscous_per_s = mechanics.viscous_friction_per_s
        self._friction_rad_s2 = mechanics.dry_friction_rad_s2
        self._delay_s = rig.imu_delay_s
        self._share = _MEASURED_SHARE if "coupling" in rig.measured_values else _GUESSED_SHARE
        self._correction_rad = self._sensor_rad = 0.0
        self._previous: PoleSample | None = None
        self._detector: SlipDetector | None = None  # while the sensor's angle is believed

    def correction_rad(self, pole: PoleSample, arm: ArmSample, is_driven: bool) -> float:
        """What to add to the next sample's angle. `pole` has had the last answer added.

        It is 0 unless the arm `is_driven`, and for a sensor that is no IMU.
        """
        if not is_driven or pole.yaw_rate_rad_s is None:
            self._previous, self._correction_rad = None, 0.0
            return 0.0
        previous, before_rad = self._previous, self._sensor_rad
        self._previous, self._sensor_rad = pole, pole.angle_rad - self._correction_rad
        if previous is None:
            self._detector = SlipDetector()
            return 0.0
        step_s = pole.device_time_s - previous.device_time_s
        gyro_rad = 0.5 * (pole.rate_rad_s + previous.rate_rad_s) * step_s
        moved_rad = remainder(self._sensor_rad - before_rad, tau)
        is_smooth = abs(moved_rad - gyro_rad) < _JUMP_RAD + _JUMP_RAD_S * step_s
        is_bridged = is_smooth and 0 < step_s <= _LONGEST_GAP_S
        if self._detector:
            if abs(pole.angle_rad) > _HORIZONTAL_RAD:
                self._start(pole, arm, _SWINGING_RAD)
            elif is_bridged and self._detector.slips(step_s, moved_rad, gyro_rad):
                self._start(pole, arm, _UPRIGHT_RAD)
        elif is_bridged:
            self._span_s += step_s
            self._turned_rad += gyro_rad
            # A frozen sensor must look frozen to the safety rules.
            is_new = pole.rate_rad_s != previous.rate_rad_s
            if is_new or pole.yaw_rate_rad_s != previous.yaw_rate_rad_s:
                self._correct(pole, arm, step_s)
        else:
            self._resume(pole, arm)
        return self._correction_rad

    def _correct(self, pole: PoleSample, arm: ArmSample, step_s: float) -> None:
        if self._span_s >= _WINDOW_S:
            self._filter(arm)
        state = self._state
        angle_rad = state[_ANGLE] + state[_SCALE] * self._turned_rad - state[_BIAS] * self._span_s
        error_rad = remainder(angle_rad - pole.angle_rad, tau)
        correction_rad = self._correction_rad + error_rad * step_s / (step_s + _SMOOTHING_S)
        if abs(correction_rad) < _HORIZONTAL_RAD:  # so that no failure here can hide a fall
            self._correction_rad = correction_rad

    def _start(self, pole: PoleSample, arm: ArmSample, angle_rad: float) -> None:
        """`angle_rad` is the standard deviation of the sensor's angle."""
        self._detector = None
        coupling, stiffness = self._coupling, self._stiffness_per_s2
        self._state = [pole.angle_rad, 0.0, 0.0, 1.0, coupling, stiffness, self._friction_rad_s2]
        deviations = (angle_rad, _UNKNOWN_RAD_S, _BIAS_RAD_S, _SCALE_SHARE)
        shares = (2 * self._share * coupling, self._share * stiffness, _STICKING_RAD * stiffness)
        self._covariance = np.diag(np.square(deviations + shares))
        self._arm_rate_rad_s = 0.0
        self._open_window(arm)

    def _resume(self, pole: PoleSample, arm: ArmSample) -> None:
        """Over what the gyro missed, the sensor's own change of angle is the best there is."""
        self._state[_ANGLE] = pole.angle_rad
        self._covariance[_ANGLE, _ANGLE] += (0.01 + 0.1 * abs(self._correction_rad)) ** 2
        self._covariance[_MOMENTUM, _MOMENTUM] += _UNKNOWN_RAD_S**2
        self._open_window(arm)

    def _open_window(self, arm: ArmSample) -> None:
        self._span_s = self._turned_rad = 0.0
        self._arm_rad, self._arm_s = arm.angle_rad, arm.received_s

    def _filter(self, arm: ArmSample) -> None:
        """Corrects the state at the window's start by its means, and moves it to its end."""
        span_s, half_s, covariance = self._span_s, self._span_s / 2, self._covariance
        angle, momentum, bias, scale, coupling, stiffness, friction = self._state
        arm_step_rad, arm_span_s = arm.angle_rad - self._arm_rad, arm.received_s - self._arm_s
        arm_rate = arm_step_rad / arm_span_s if arm_span_s > half_s else self._arm_rate_rad_s
        arm_rad_s2 = (arm_rate - self._arm_rate_rad_s) / span_s
        self._arm_rate_rad_s = arm_rate
        arm_rate -= arm_rad_s2 * self._delay_s
        gyro = self._turned_rad / span_s
        rate = scale * gyro - bias
        sin, cos = math.sin(angle + rate * half_s), math.cos(angle + rate * half_s)
        pull = stiffness - coupling * arm_rate * rate + cos * arm_rate**2
        slip = math.tanh(rate / _SLIPPING_RAD_S)
        push = sin * pull - self._viscous_per_s * rate - friction * slip
        push_per_rad = cos * pull - (sin * arm_rate) ** 2
        telling_rate = arm_rate if abs(arm_rate) > _LEAST_TELLING_RAD_S else 0.0
        telling_sin = sin if abs(sin) > _LEAST_TELLING_SINE else 0.0

        innovation = rate + coupling * cos * arm_rate - momentum - push * half_s
        per_rad = push_per_rad * half_s + coupling * sin * arm_rate
        per_coefficient = (-cos * telling_rate, telling_sin * half_s, -slip * half_s)
        jacobian = np.array((per_rad, 1.0, 1.0, -gyro, *per_coefficient))
        noise = _NOISE_RAD_S**2 + (coupling * _JITTER_SHARE * arm_rate) ** 2
        noise += (coupling * _SKEW_S * arm_rad_s2) ** 2
        cross = covariance.dot(jacobian)
        variance = float(cross.dot(jacobian)) + noise
        if innovation**2 > _OUTLIER_SIGMAS**2 * variance:  # a push, which says nothing of the angle
            covariance[_MOMENTUM, _MOMENTUM] += (kick := 10 * innovation**2)
            cross[_MOMENTUM] += kick
            variance += kick
        gain = cross / variance
        covariance -= gain[:, None] * cross
        moves = (gain * innovation).tolist()

        transition = _IDENTITY.copy()
        transition[_ANGLE, _BIAS], transition[_ANGLE, _SCALE] = -span_s, gyro * span_s
        transition[_MOMENTUM, _ANGLE] = push_per_rad * span_s
        transition[_MOMENTUM, _COUPLING] = -sin * telling_rate * rate * span_s
        transition[_MOMENTUM, _STIFFNESS] = telling_sin * span_s
        transition[_MOMENTUM, _FRICTION] = -slip * span_s
        covariance = self._covariance = transition.dot(covariance).dot(transition.T)
        slope_rad2 = _SLOPE_WALK_RAD**2 * abs(arm_step_rad)
        covariance[_ANGLE, _ANGLE] += _ANGLE_WALK_RAD**2 * span_s + slope_rad2
        unmodelled = (_MODEL_SHARE * push * span_s) ** 2
        covariance[_MOMENTUM, _MOMENTUM] += _TORQUE_WALK_RAD_S**2 * span_s + unmodelled
        covariance[_BIAS, _BIAS] += _BIAS_WALK_RAD_S**2 * span_s
        ahead = (angle + rate * span_s, momentum + push * span_s, *self._state[_BIAS:])
        self._state = (transition.dot(moves) + ahead).tolist()
        self._open_window(arm)
